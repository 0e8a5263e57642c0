"""The Makefile's choice of an interpreter, the pins, and the download of the tests' models."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from fetch_models import fetch_model

ROOT = Path(__file__).parents[1]


def test_make_rejects_an_unusable_interpreter_and_recreates_the_environment(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    interpreter = tmp_path / ".venv/bin/python"
    interpreter.parent.mkdir(parents=True)
    interpreter.write_text("#!/bin/sh\nexit 1\n")
    interpreter.chmod(0o755)
    (tmp_path / ".venv/made").touch()
    (tmp_path / ".venv/pyvenv.cfg").touch()
    uv = shutil.which("uv", path=f"{os.environ['PATH']}:{ROOT / '.uv/bin'}")
    if uv is None:
        pytest.skip("uv is not installed")

    def run_make(python):
        command = ["make", ".venv/made", f"PYTHON={python}", f"UV={uv}"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    error = run_make(interpreter).stderr
    assert "needs Python 3.14" in error
    assert "python install 3.14" in error
    assert run_make(sys.executable).returncode == 0
    version = subprocess.check_output([interpreter, "-V"], text=True)
    assert version.split()[1] == sys.version.split()[0]


def test_every_dependency_has_an_exact_pin_and_no_url():
    constraints = (ROOT / "constraints.txt").read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    names = {re.match(r"[\w-]+", requirement)[0] for group in groups for requirement in group}
    assert all(groups)
    assert names - {"deepssc"} <= set(re.findall(r"^([\w-]+)==", constraints, re.MULTILINE))
    assert "://" not in constraints


def test_a_failed_download_is_retried_and_then_named():
    errors = [OSError("reset"), OSError("reset")]

    def download_model(name, **options):
        if errors:
            raise errors.pop()

    fetch_model("a/b", download_model, retry_delays_s=(0, 0))
    assert not errors
    errors += [OSError("reset")] * 3
    with pytest.raises(SystemExit, match="need the model a/b, and 3 downloads"):
        fetch_model("a/b", download_model, retry_delays_s=(0, 0))
