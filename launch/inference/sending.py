"""`deepssc send`: a user's own text through the real nodes, with this process as coordinator."""

import io
import json
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import IO, cast

from rich.text import Text

from ...nodes.coordinator.jobs.run_context import RunContext
from ...nodes.coordinator.jobs.transmission import DrawKey
from ...nodes.coordinator.planning.stages import Trial
from ...nodes.modalities.text.data.corpus import Corpus
from ...nodes.modalities.text.data.framing import Framer
from ...shared.arrays import Array
from ...shared.errors import InputError
from ...shared.line_reader import stream_lines
from ...shared.runs.directory import RunDirectory
from ..processes.managed import start_fork_server
from ..report.highlighting import mark_words
from ..terminal import console, escape_control_characters, print_line
from .nodes import load_trial, open_trial, prepare_trial, send_samples, start_nodes
from .prompt import HELP, SendConfig, read_prompt_lines

_BATCH_FRAMES = 2048  # They are split by length, and small batches decode slowly.


Show = Callable[[str, dict[str, str]], None]
"""Takes a frame, and what each receiver read."""


def run_send_command(
    run: RunDirectory, text: str | None, choice: SendConfig, load: list[Path], as_json: bool
) -> None:
    """Send `text` or the input. With `as_json`, standard output has only a JSON line per frame."""
    if not as_json:
        _send_input(run, text, choice, load, _show_marked)
        return
    output = sys.stdout
    with redirect_stdout(sys.stderr):
        _send_input(run, text, choice, load, partial(_show_json, output))


def _show_json(output: IO[str], sent: str, read: dict[str, str]) -> None:
    print(json.dumps({"sent": sent} | read), file=output)


def _show_marked(sent: str, read: dict[str, str]) -> None:
    width = max(map(len, ["sent", *read])) + 2
    lines = [Text(escape_control_characters(f"\n{'sent':<{width}}{sent}"))]
    lines += [
        Text(f"{name:<{width}}") + mark_words(name, sent, text) for name, text in read.items()
    ]
    if console.is_terminal:
        console.print(Text("\n").join(lines), soft_wrap=True)
    else:  # Rendering would take longer than decoding did.
        print(*(line.plain for line in lines), sep="\n")


def _send_input(
    run: RunDirectory, text: str | None, choice: SendConfig, load: list[Path], show: Show
) -> None:
    trained, allowlist, trial = open_trial(run, choice, load)
    if text is not None:
        text = _decode_stream("the text", io.BytesIO(os.fsencode(text)))
    elif not sys.stdin.isatty():
        text = _decode_stream("standard input", sys.stdin.buffer)
    start_fork_server([trial])
    with start_nodes(run, allowlist) as context:
        context.node_pool.start_session(trial.setting.compute)
        load_trial(context, trial, choice)
        if text is not None:
            if not _send_text(context, trial, text, choice.snr_db, show):
                raise InputError("there are no words to send")
            return
        print_line(HELP)
        turn = 0
        for line_index, line in enumerate(read_prompt_lines(trained.scenario.schemes)):
            try:
                if line.startswith("/"):
                    requested = choice.apply_command(line, list(trained.scenario.eves))
                    trial = prepare_trial(trained, requested, allowlist)
                    choice = requested
                    load_trial(context, trial, choice)
                    turn = 0
                else:
                    passage = _decode_stream("that line", io.BytesIO(os.fsencode(line)))
                    # Two conversations that start alike must not spend the same credit.
                    nonce = secrets.randbits(63) if trial.setting.system.interactive else line_index
                    turn += _send_text(context, trial, passage, choice.snr_db, show, nonce, turn)
            except InputError as error:
                print_line(error)


def _decode_stream(name: str, stream: IO[bytes]) -> str:
    return "".join(stream_lines(name, stream))


def _send_text(
    context: RunContext,
    trial: Trial,
    text: str,
    snr_db: float,
    show: Show,
    nonce: int = 0,
    turn: int = 0,
) -> int:
    """Return the number of frames. `turn` is above 0 if a conversation is running."""
    framer = Framer(cast(Corpus, context.get_dataset(trial.setting)), trial.setting.corpus)
    if lost := framer.list_unsupported_units(text):
        print_line(f"The tokenizer cannot carry: {' '.join(lost)}")
    frames = framer.split_text(text)
    size = len(frames) // max(1, len(frames) // _BATCH_FRAMES) + 1  # With no small rest.
    for start in range(0, len(frames), size):
        part = frames[start : start + size]
        for sent, read in zip(
            part, _send_sentences(context, trial, part, snr_db, nonce, turn), strict=True
        ):
            show(sent, read)
    return len(frames)


def _send_sentences(
    context: RunContext, trial: Trial, frames: list[str], snr_db: float, nonce: int, turn: int
) -> list[dict[str, str]]:
    def get_draw_key(rows: Array, tokens: Array) -> DrawKey:
        return "send", nonce, "\n".join(frames[row] for row in rows)

    return send_samples(context, trial, frames, snr_db, get_draw_key, turn)
