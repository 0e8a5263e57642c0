"""deepssc from Python, for notebooks."""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..nodes.coordinator.verdict.decision import compute_verdicts
from ..nodes.modalities.text.data.transcripts import normalise_sentences
from ..nodes.modalities.text.metrics.bleu import compute_mean_scores
from ..shared.errors import CAUSE_FILE_VARIABLE, InputError, RunError
from ..shared.runs.directory import RunDirectory, choose_unused_directory
from ..shared.runs.results import MEASURES, RESULTS, Row
from ..shared.scenario import loading
from ..shared.scenario.loading import dump_toml
from ..shared.scenario.points import get_swept_values
from ..shared.scenario.schema import Scenario
from ..shared.scenario.tables import Table, flatten_table
from .notebook import convert_classes, locate_class
from .report.exporting import format_table
from .report.findings import build_findings, list_run_names, load_all_rows, load_scored_rows
from .report.notation import COLUMN_IN
from .report.selection import Selection, SelectionQuery, select_series

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from .inference.opened import OpenedRun

__all__ = [
    "InputError",
    "RunError",
    "attack",
    "load_scenario",
    "open_run",
    "plot",
    "read_results",
    "report",
    "results_frame",
    "run",
    "score",
    "send",
    "table",
    "verdict",
]

Runs = str | Path | Iterable[str | Path]
PluginFiles = str | Path | type | Iterable[str | Path | type]
_COMMAND = (sys.executable, "-P", "-m", "deepssc.launch")


def load_scenario(source: str | Path = "quickstart", changes: Table | None = None) -> Scenario:
    """Return a shipped scenario or a TOML file with `changes`, whose values may be classes."""
    return loading.load_scenario(source, convert_classes(changes))


def run(scenario: Scenario, out: str | Path | None = None) -> Path:
    """Run `scenario`, print its progress, and return the run directory.

    It goes through the command, so the caller needs no `__main__` guard and keeps its own
    environment and signal handlers.
    """
    directory = Path(out or choose_unused_directory("run"))
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "scenario.toml")
        file.write_text(dump_toml(scenario), "utf-8")
        _run_command("run", str(file), f"--out={directory}")
    return directory


def attack(
    folder: str | Path,
    attacks: str | type | Iterable[str | type],
    *,
    eves: str | Iterable[str] = (),
    changes: Table | None = None,
    replace: bool = False,
    load: PluginFiles = (),
) -> Path:
    """Add `attacks` to a finished run as `deepssc attack` does, and return the run directory.

    Each is a name, a `FILE.py:CLASS` or a class. By default every Eve runs them.
    """
    added = convert_classes([attacks] if isinstance(attacks, str | type) else list(attacks))
    options = [f"--with={name}" for name in added]
    options += [f"--eve={name}" for name in ([eves] if isinstance(eves, str) else eves)]
    options += ["--replace"] if replace else []
    _run_command("attack", *options, *_format_options(changes, load), "--", str(folder))
    return Path(folder)


def _run_command(*arguments: str) -> None:
    """Run a command, and print its output as it comes."""
    command = [*_COMMAND, *arguments]
    with _capture_failure() as environment:
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment
        ) as launcher:
            try:
                for line in launcher.stdout or ():
                    print(line, end="")
            except KeyboardInterrupt:
                launcher.terminate()
                launcher.communicate()
                raise
        if launcher.returncode:
            raise subprocess.CalledProcessError(launcher.returncode, command)


def _format_options(changes: Table | None, load: PluginFiles) -> list[str]:
    settings = flatten_table(convert_classes(changes or {})).items()
    return [
        *(f"--set={key}={json.dumps(value)}" for key, value in settings),
        *(f"--load={file}" for file in _list_plugin_files(load)),
    ]


def _list_plugin_files(load: PluginFiles) -> list[Path]:
    items = [load] if isinstance(load, str | Path | type) else load
    return [locate_class(item) if isinstance(item, type) else Path(item) for item in items]


def open_run(folder: str | Path, load: PluginFiles = ()) -> OpenedRun:
    """Return a finished run's networks. The plug-in files in `load` may then be executed."""
    from .inference.opened import OpenedRun  # It imports torch.

    return OpenedRun(folder, _list_plugin_files(load))


def read_results(folder: str | Path) -> list[Row]:
    """Return the rows of `results.csv`."""
    opened = RunDirectory.open_existing(Path(folder))
    swept = get_swept_values(opened.read_scenario())
    rows = RESULTS.read_verified(opened, opened.results)
    return [row | swept.get(row["condition"], {}) for row in rows]


def verdict(folder: str | Path) -> list[dict[str, Any]]:
    """Return each scheme's `status` and evidence by condition, as `deepssc verdict --json` does."""
    verdicts = compute_verdicts(RunDirectory.open_existing(Path(folder)))
    return [verdict.model_dump(mode="json") for verdict in verdicts]


def results_frame(runs: Runs) -> pandas.DataFrame:
    """Return the rows of each run's `results.csv`, with its name in the column `run`.

    The receiver `strongest` repeats the best attack's row, and the column `attack` names that one.
    """
    import pandas  # Slow to import.

    opened = _open_runs(runs)
    named = zip(list_run_names(opened), opened, strict=True)
    frame = pandas.DataFrame(
        {"run": name} | row
        for name, run in named
        for row in (*read_results(run.path), *_list_strongest_rows(run))
    )
    return frame.astype(
        {
            name: float
            for name in frame
            if str(name).removesuffix("_low").removesuffix("_high") in (*MEASURES, "ms_ssim")
            or str(name).endswith("_accuracy")
        }
    )


def plot(
    runs: Runs,
    *,
    width_in: float = COLUMN_IN,
    xlabel: str | None = None,
    ylabel: str | None = None,
    **choice: Any,
) -> Figure:
    """Return the figure that `deepssc plot` draws. `choice` has the fields of `SelectionQuery`."""
    from .report.drawing import draw_selection  # Slow to import.

    return draw_selection(_select_results(runs, choice), width_in, xlabel, ylabel)


def table(runs: Runs, format: str = "markdown", *, intervals: bool = True, **choice: Any) -> str:
    """Return the table that `deepssc table` prints, in `latex`, `markdown` or `csv`."""
    return format_table(_select_results(runs, choice), format, intervals)


def report(runs: Runs, out: str | Path | None = None) -> Path:
    """Write the report of `runs` again, in `out` if given, and return the page's path."""
    from .report.page import rewrite_report  # Slow to import.

    return rewrite_report(_open_runs(runs), Path(out) if out else None)


def send(
    folder: str | Path,
    text: str | Path,
    scheme: str | None = None,
    snr_db: float = 18.0,
    changes: Table | None = None,
    load: PluginFiles = (),
) -> list[dict[str, Any]]:
    """Send `text`, and return for each frame what was `sent` and what each receiver decoded.

    For a run of images, `text` is a path. Receivers then have scores, and `picture` is the grid.
    """
    options = [f"--snr={snr_db}", *_format_options(changes, load)]
    options += [f"--scheme={scheme}"] if scheme else []
    command = [*_COMMAND, "send", "--json", *options, "--", str(folder)]
    with _capture_failure() as environment:
        data = str(text).encode(errors="replace")
        done = subprocess.run(command, input=data, capture_output=True, check=True, env=environment)
    print(done.stderr.decode(errors="replace"), end="")
    return [json.loads(line) for line in done.stdout.splitlines()]


def _list_strongest_rows(run: RunDirectory) -> list[Row]:
    """Return a row for each seed, scheme and SNR at which every attack has been scored."""
    stored = {tuple(row[name] for name in RESULTS.key): row for row in read_results(run.path)}
    by_seed = defaultdict(list)
    for row in load_scored_rows(run, compute_verdicts(run)):
        by_seed[row["seed"]].append(row)
    findings = (finding for rows in by_seed.values() for finding in build_findings(rows))
    best_rows = filter(None, (finding.get_headline_row() for finding in findings))
    return [
        stored[tuple(row[name] for name in RESULTS.key)]
        | {"receiver": "strongest", "attack": row["receiver"]}
        for row in best_rows
    ]


def _open_runs(runs: Runs) -> list[RunDirectory]:
    paths = [runs] if isinstance(runs, str | Path) else list(runs)
    if not paths:
        raise InputError("give at least one run folder")
    return [RunDirectory.open_existing(Path(path)) for path in paths]


def _select_results(runs: Runs, choice: dict[str, Any]) -> Selection:
    for name in ("schemes", "receivers", "conditions", "snr_db"):
        if isinstance(choice.get(name), str | int | float):
            choice[name] = [choice[name]]
    selection = select_series(
        build_findings(load_all_rows(_open_runs(runs))), SelectionQuery(**choice)
    )
    for note in selection.notes:
        warnings.warn(note, stacklevel=3)
    return selection


@contextmanager
def _capture_failure() -> Iterator[dict[str, str]]:
    """Yield a command's environment, and turn its failure into the error that it reported."""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as cause_file:
        try:
            yield os.environ | {CAUSE_FILE_VARIABLE: cause_file.name}
        except subprocess.CalledProcessError as error:
            cause = cause_file.read() or f"deepssc exited with status {error.returncode}"
            raise (InputError if error.returncode == 2 else RunError)(cause) from None


def score(sent: Any, bob: Any, eve: Any = None) -> dict[str, float]:
    """Return `bleu1` and `bleu3` and, given `eve`, S-BLEU, as `deepssc score` does.

    Each argument is a sentence or a list of them. Arrays of pixels, or the `Path`s of images or
    folders, give PSNR and SSIM instead.
    """
    from ..nodes.modalities.image.scoring import is_image_input, score_images

    if is_image_input(sent):
        return score_images(sent, bob, eve)
    texts = [normalise_sentences("sent", sent), normalise_sentences("bob", bob)]
    if eve is not None:
        texts.append(normalise_sentences("eve", eve))
    if len({len(text) for text in texts}) > 1 or not texts[0]:
        raise InputError("give the same number of sentences, at least one, for each party")
    return compute_mean_scores(*texts)
