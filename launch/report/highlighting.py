"""Samples in a terminal: words marked in a way that reads without colour, and thumbnails."""

from collections import Counter

import numpy as np
from rich.text import Text

from ...shared.arrays import Array
from ...shared.roles import BOB
from ...shared.thumbnails import decode_thumbnail
from ..terminal import console, escape_control_characters

LEGEND = "[wrong] at Bob, *leaked* to Eve"


def match_words(sent: str, read: str) -> list[tuple[str, bool]]:
    """Return each word read, and whether it counts towards BLEU-1."""
    unused = Counter(sent.split())
    words = []
    for word in read.split():
        words.append((word, unused[word] > 0))
        unused[word] -= 1
    return words


def mark_words(receiver: str, sent: str, read: str) -> Text:
    words = []
    for word, match in match_words(sent, read):
        if receiver == BOB:
            form, style = ("{}", "") if match else ("[{}]", "bold yellow")
        else:
            form, style = ("*{}*", "bold red") if match else ("{}", "dim")
        words.append(Text(form.format(escape_control_characters(word)), style))
    return Text(" ").join(words)


def render_labelled(texts: dict[str, Text], width: int, height: int) -> list[Text]:
    """Return each text beside its name, wrapped over its share of the lines."""
    span = max(map(len, texts)) + 2
    item = max(height // len(texts), 1)
    lines = []
    for name, text in texts.items():
        wrapped = list(text.wrap(console, max(width - span, 8)))
        kept = [*wrapped[: item - 1], Text().join(wrapped[item - 1 :])]
        lines += [
            Text.assemble((f"{'' if n else escape_control_characters(name):<{span}}", "bold"), part)
            for n, part in enumerate(kept)
            if part or not n
        ]
    return lines


def render_thumbnails(images: dict[str, Array], width: int, height: int) -> list[Text]:
    """Return as many of `images` [height, width, 3] as fit side by side, each under its name.

    A cell shows two pixels: the upper half block has the colour of one, on that of the other.
    """
    rows = max(min(height - 1, 8), 1)
    columns = 2 * rows
    lines = [Text() for _ in range(rows + 1)]
    span = max(columns, min(width // max(len(images), 1) - 1, 18))
    for name, pixels in list(images.items())[: max(width // (span + 1), 1)]:
        sampled = pixels[np.arange(columns) * len(pixels) // columns]
        sampled = sampled[:, np.arange(columns) * pixels.shape[1] // columns]
        lines[0].append(f"{escape_control_characters(name)[:span]:<{span}} ", "bold")
        for line, upper, lower in zip(lines[1:], sampled[::2], sampled[1::2], strict=True):
            for top, bottom in zip(upper, lower, strict=True):
                line.append("▀", f"#{top.tobytes().hex()} on #{bottom.tobytes().hex()}")
            line.append(" " * (span + 1 - columns))
    return lines


def decode_thumbnails(samples: dict[str, str]) -> dict[str, Array]:
    """Return the pixels of those `samples` that are thumbnails."""
    return {
        name: pixels
        for name, text in samples.items()
        if (pixels := decode_thumbnail(text)) is not None
    }
