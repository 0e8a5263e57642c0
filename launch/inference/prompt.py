"""The prompt of `deepssc send`: line editing, history, and commands that change the link."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ...shared.errors import InputError, find_nearest
from ...shared.scenario.loading import parse_settings
from ...shared.scenario.tables import Table

HELP = """\
Type a sentence to send it, or one of these. Ctrl-D ends.
  /snr DB          the mean SNR at Bob
  /scheme NAME     another of the run's schemes
  /eve METRES      every Eve's distance from Alice
  /set KEY=VALUE   any key that a condition may change"""
_COMMANDS = ("/snr", "/scheme", "/eve", "/set", "/help")


@dataclass(frozen=True)
class SendConfig:
    """What the text is sent through."""

    scheme: str | None
    snr_db: float
    changes: Table = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not -100 <= self.snr_db <= 100:
            raise InputError(f"--snr must be from -100 to 100 dB, not {self.snr_db}")

    def apply_command(self, line: str, eves: list[str]) -> SendConfig:
        """Return these settings as changed by the prompt command in `line`."""
        command, _, value = line.strip().partition(" ")
        command = command.lower()
        value = value.strip()
        if command not in _COMMANDS:
            raise InputError(
                f"{command} is unknown; did you mean {find_nearest(command, _COMMANDS)}?"
            )
        if command == "/help" or not value:
            raise InputError(HELP)
        if command == "/scheme":
            return replace(self, scheme=value)
        if command == "/set":
            return replace(self, changes=self.changes | parse_settings([value]))
        if command == "/snr":
            return replace(self, snr_db=_parse_number(value))
        moved = {f"eves.{eve}.distance_m": _parse_number(value) for eve in eves}
        return replace(self, changes=self.changes | moved)


def _parse_number(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise InputError(f"{text!r} is not a number")


def read_prompt_lines(schemes: list[str]) -> Iterator[str]:
    """Yield the lines typed at the prompt. The history may be private, so it is not stored."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import NestedCompleter

    commands = dict.fromkeys(_COMMANDS) | {"/scheme": set(schemes)}
    session: PromptSession[str] = PromptSession(
        completer=NestedCompleter.from_nested_dict(commands), complete_while_typing=False
    )
    with suppress(EOFError):
        while True:
            yield session.prompt("\nsay> ")
