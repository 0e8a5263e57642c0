"""The cache of compiled loops."""

import os
import subprocess
import sys

import pytest

from deepssc.shared.cache import create_staging_directory
from deepssc.shared.errors import InputError

HEADER = "from deepssc.shared.compiled import compile_kernel\n"


def run_caller(directory, value, **environment):
    """Return the output of a compiled function that calls one in another file."""
    environment["PYTHONPATH"] = str(directory)
    (directory / "callee.py").write_text(
        f"{HEADER}@compile_kernel\ndef get_value(): return {value}\n"
    )
    if not (caller := directory / "caller.py").exists():
        caller.write_text(
            f"{HEADER}from callee import get_value\n"
            "@compile_kernel\ndef call_callee(): return get_value()\nprint(call_callee())\n"
        )
    return int(
        subprocess.check_output([sys.executable, "-B", caller], env=os.environ | environment)
    )


def test_editing_a_callee_recompiles_its_callers(tmp_path):
    assert [run_caller(tmp_path, value) for value in (1, 22)] == [1, 22]
    assert list(tmp_path.rglob("*.nbi"))


def test_compilation_needs_no_writable_directory(tmp_path):
    blocker = tmp_path / "__pycache__"
    blocker.touch()  # Unlike permissions, a file also stops root from creating the directory.
    unwritable = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "DEEPSSC_CACHE"), str(blocker / "home"))
    assert run_caller(tmp_path, 3, **unwritable) == 3
    with pytest.raises(InputError, match="set DEEPSSC_CACHE to a writable directory"):
        create_staging_directory(blocker / "cache")
