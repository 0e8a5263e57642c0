"""The two kinds of failure that reach a user as a message and an exit status."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


CAUSE_FILE_VARIABLE = "DEEPSSC_CAUSE_FILE"
"""Names a file to which the command writes the cause of a failure, in place of printing it."""


class InputError(Exception):
    """Something that the user supplied cannot be used. Exit status 2."""


class RunError(Exception):
    """A run started and could not finish. Exit status 1."""


def find_nearest(name: str, valid: Iterable[str]) -> str:
    """Return the valid name that is most like a wrong one."""
    return difflib.get_close_matches(name.lower(), list(valid), n=1, cutoff=0)[0]


def format_validation_error(error: ValidationError) -> str:
    """Return the first few invalid fields and why. It leaves out the values, which may be keys."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg'].removeprefix('Value error, ')}"
        for problem in error.errors(include_url=False, include_input=False)[:4]
    )
