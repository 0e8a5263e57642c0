"""The run directory: its layout, its record and its lock."""

import fcntl
import hashlib
import itertools
import json
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from ..errors import InputError
from ..scenario.loading import dump_table, dump_toml, read_toml, validate_table
from ..scenario.schema import Scenario
from ..scenario.tables import Table
from .capabilities import PluginCapabilities
from .storage import copy_atomically, write_atomically

FORMAT = 3
DATASET_FILES = ("tokenizer.model", "training.safetensors", "held-out.json", "summary.json")
_IMAGE_FILES = ("held-out.safetensors",)
_PACKAGES = ("deepssc", "torch", "numpy", "pyzmq", "sentencepiece", "sentencex")
_CHECKSUM_PREFIX = "# Only [compute] and [recovery] may be edited here."
_INITIAL_FILES = re.compile(
    r"lock|logs|imported(/\.?[0-9a-f]{16}\.[a-z.]+)?|\.(scenario\.toml|run\.json)\.draft"
    rf"|corpus(-\d+)?(/\.?({'|'.join(DATASET_FILES + _IMAGE_FILES)})(\.draft)?)?"
)


class RunRecord(BaseModel):
    """`run.json`."""

    format: int
    created: str
    packages: dict[str, str]
    corpus_hash: str
    compute: dict[str, list[dict[str, str]]] = {}
    """Each device and precision that a node has computed in."""
    model_revisions: dict[str, list[str]] = {}
    """Each revision of a pretrained model that an attack has loaded, by the model's name."""
    notes: list[str] = []
    traits: dict[str, PluginCapabilities] = {}
    """Of the user's classes, as they were when they ran."""
    rows: dict[str, int] = {}
    """How many each table had when it was last written, which shows one that was cut short."""


def choose_unused_directory(scenario: str) -> Path:
    name = f"{Path(scenario).stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    paths = (Path("runs", name + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _read_dataset_hash(directory: Path) -> str:
    return str(json.loads((directory / "summary.json").read_bytes())["hash"])


def _format_checksum_line(table: Table) -> str:
    """Return a comment that shows whether the keys behind the results have changed."""
    fixed = {key: value for key, value in table.items() if key not in ("compute", "recovery")}
    digest = hashlib.sha256(json.dumps(fixed, sort_keys=True, default=str).encode()).hexdigest()
    return f"{_CHECKSUM_PREFIX} Checksum: {digest[:16]}"


def _is_partially_created(path: Path) -> bool:
    """Return whether `path` holds only what `create_new` writes before `run.json`."""

    def is_generated(member: Path) -> bool:
        name = member.relative_to(path).as_posix()
        if name == "scenario.toml":
            return member.read_bytes().startswith(_CHECKSUM_PREFIX.encode())
        return bool(_INITIAL_FILES.fullmatch(name)) and not member.is_symlink()

    begun = (path / "logs").is_dir() or (path / "lock").is_file()
    return begun and all(map(is_generated, path.rglob("*")))


class RunDirectory:
    """The paths, record and lock of one run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.events = path / "events.jsonl"
        self.results = path / "results.csv"
        self.learning = path / "learning.csv"
        self.verdict = path / "verdict.json"
        self.scores = path / "scores"
        self.imported = path / "imported"
        self.recordings = path / "recordings"

    def get_corpus_path(self, index: int = 0) -> Path:
        """Return the directory of a corpus. A sweep's are numbered in order of its points."""
        return self.path / (f"corpus-{index + 1}" if index else "corpus")

    def get_checkpoint_path(self, phase: str) -> Path:
        return self.path / "checkpoints" / f"{phase}.safetensors"

    def get_scores_path(self, name: str) -> Path:
        return self.scores / f"{name}.safetensors"

    def get_pictures_path(self, scores_name: str) -> Path:
        """Return the file of some images as each receiver decoded them."""
        return self.path / "pictures" / f"{scores_name}.safetensors"

    def get_log_path(self, role: str) -> Path:
        return self.path / "logs" / f"{role}.log"

    def list_saved_files(self) -> dict[Path, int]:
        """Return when each checkpoint and score file was written."""
        return {path: path.stat().st_mtime_ns for path in self.path.glob("*/*.safetensors")}

    @staticmethod
    def require_unused(path: Path) -> None:
        if path.exists() and not (
            path.is_dir() and (not any(path.iterdir()) or _is_partially_created(path))
        ):
            raise InputError(
                f"{path} already exists, and a run never overwrites; choose another --out"
            )

    @classmethod
    def create_new(
        cls,
        path: Path,
        scenario: Scenario,
        prepared: list[Path],
        traits: dict[str, PluginCapabilities] | None = None,
        imported: dict[str, bytes] | None = None,
    ) -> Self:
        """Create a run in `path`. `imported` has systems' weights and vocabularies by name."""
        cls.require_unused(path)
        run = cls(path)
        (path / "logs").mkdir(parents=True, exist_ok=True)
        with run.acquire_lock():
            cls.require_unused(path)  # Another command may have raced us to it.
            for stale in path.glob("corpus*"):
                shutil.rmtree(stale)
            # The run keeps its own copy, so that it still opens when the source or cache has gone.
            for index, directory in enumerate(prepared):
                run.store_corpus(index, directory)
            for name, data in (imported or {}).items():
                write_atomically(run.imported / name, data)
            run.write_scenario(scenario)
            run._write_record(
                RunRecord(
                    format=FORMAT,
                    created=time.strftime("%Y-%m-%dT%H:%M:%S%z"),
                    packages={name: version(name) for name in _PACKAGES},
                    corpus_hash=",".join(_read_dataset_hash(directory) for directory in prepared),
                    traits=traits or {},
                )
            )
        return run

    @classmethod
    def open_existing(cls, path: Path) -> Self:
        if _is_partially_created(path):
            raise InputError(
                f"{path} was left half made, before any work was done; "
                "repeat the `deepssc run` command with this folder as --out"
            )
        cls(path).read_record()
        for member in (*path.glob("*"), *path.glob("*/*")):
            if member.is_symlink():  # It could send a write to any file of the user's.
                raise InputError(f"{member} is a link, which a run folder never holds")
        return cls(path)

    def read_record(self) -> RunRecord:
        path = self.path / "run.json"
        if not path.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no run.json")
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] not in range(1, FORMAT + 1):
                raise InputError(
                    f"{self.path} has format {stored['format']!r}, which needs a newer deepssc"
                )
            return RunRecord.model_validate(stored)
        except ValueError, LookupError, TypeError, ValidationError:
            raise InputError(f"{path} is damaged, and `deepssc resume` cannot restore it") from None

    @contextmanager
    def update_record(self) -> Iterator[RunRecord]:
        """Yield the record, and store any change to it. The caller must hold the lock."""
        record = self.read_record()
        before = record.model_copy(deep=True)
        yield record
        if record != before:
            self._write_record(record)

    def _write_record(self, record: RunRecord) -> None:
        write_atomically(self.path / "run.json", record.model_dump_json(indent=2).encode())

    def store_corpus(self, index: int, prepared: Path) -> None:
        for path in sorted(prepared.iterdir()):
            copy_atomically(path, self.get_corpus_path(index) / path.name)

    def read_scenario(self) -> Scenario:
        path = self.path / "scenario.toml"
        table = read_toml(path)
        if _format_checksum_line(table) not in path.read_text("utf-8"):
            raise InputError(
                f"{path} has been edited or cut short, so the run's checkpoints may not match it; "
                "undo the change, or give the file to `deepssc run` for a new run"
            )
        return validate_table(table)

    def write_scenario(self, scenario: Scenario) -> None:
        text = f"{_format_checksum_line(dump_table(scenario))}\n{dump_toml(scenario)}"
        write_atomically(self.path / "scenario.toml", text.encode())

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Keep other writers out. The system releases the lock if this process dies."""
        with (self.path / "lock").open("ab") as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another command is writing to {self.path}") from None
            yield
