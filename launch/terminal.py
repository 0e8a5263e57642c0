"""Printing, such that a user's text stays text."""

import unicodedata

from rich.console import Console

console = Console(markup=False, emoji=False, highlight=False)
errors = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)


def escape_control_characters(text: object) -> str:
    """Return `text` with its control characters, and so its terminal escapes, made visible."""
    if (plain := str(text)).isprintable():
        return plain
    return "".join(
        repr(c)[1:-1] if c != "\n" and unicodedata.category(c) in ("Cc", "Cs") else c for c in plain
    )


def print_line(text: object = "") -> None:
    console.print(escape_control_characters(text), soft_wrap=True)


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def format_bytes(count: float) -> str:
    """Return a number of bytes in at most five characters."""
    power = min(max(len(str(round(count))) - 1, 0) // 3, 4)
    return f"{count / 1000**power:.0f}{('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def has_screen() -> bool:
    return console.is_terminal and not console.is_dumb_terminal
