"""Commands that look at scenarios, texts and runs."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ...shared.errors import InputError
from ..terminal import print_line
from .options import Json, Plain, Run, ScenarioName, Settings


def score_files(
    sent: Annotated[
        Path, typer.Argument(help="The sentences sent, one a line; or an image, or a folder.")
    ],
    bob: Annotated[Path, typer.Argument(help="What Bob read.")],
    eve: Annotated[Path | None, typer.Option(help="What Eve read; adds S-BLEU.")] = None,
    similarity: Annotated[bool, typer.Option("--similarity", help="Compare meanings too.")] = False,
    as_json: Json = False,
) -> None:
    """Compute BLEU and S-BLEU from text files, or PSNR and SSIM from images."""
    from ...nodes.modalities.image.scoring import is_image_input, score_images

    if is_image_input(sent):
        if similarity:
            raise InputError("--similarity compares sentences, and these are images")
        scores = score_images(sent, bob, eve)
    else:
        scores = _score_transcripts(sent, bob, eve, similarity)
    lines = (f"{name:<17} {round(value, 4)}" for name, value in scores.items())
    print_line(json.dumps(scores) if as_json else "\n".join(lines))


def _score_transcripts(
    sent: Path, bob: Path, eve: Path | None, similarity: bool
) -> dict[str, float]:
    from ...nodes.modalities.text.data.transcripts import read_transcripts
    from ...nodes.modalities.text.metrics.bleu import compute_mean_scores

    texts = read_transcripts([sent, bob, eve] if eve else [sent, bob])
    scores = compute_mean_scores(*texts)
    if similarity:
        from ...nodes.modalities.text.metrics.similarity import (
            compute_similarities,
            select_unrelated,
        )

        names = ("similarity_floor", "similarity", "eve_similarity")
        scores |= {
            n: float(v.mean())
            for n, v in zip(
                names,
                compute_similarities(texts[0], select_unrelated(texts[0]), *texts[1:]),
                strict=False,
            )
        }
    return scores


def list_scenarios() -> None:
    """List the shipped scenarios."""
    from ...shared.scenario.loading import list_shipped_scenarios, read_toml

    for name, path in list_shipped_scenarios().items():
        print_line(f"{name:<19} {read_toml(path)['description']}")


def validate_scenario(
    scenario: ScenarioName,
    settings: Settings = None,
    load: Annotated[
        bool, typer.Option("--load", help="Also run your own classes on one small batch.")
    ] = False,
    # Other commands' --load takes a file, so one given here by habit is no error.
    _files: Annotated[list[Path] | None, typer.Argument(hidden=True, exists=True)] = None,
) -> None:
    """Validate a scenario, and print it with every key resolved."""
    from ...shared.scenario.loading import dump_toml, load_scenario, parse_settings
    from ..runs.smoke_test import run_smoke_test
    from ..validation.scenario_check import check_scenario

    loaded = load_scenario(scenario, parse_settings(settings or []))
    notes = [*check_scenario(loaded), *(run_smoke_test(loaded) if load else [])]
    verdict = "is valid, and its classes ran" if load else "is valid"
    print_line(
        f"# {scenario} {verdict}.\n{dump_toml(loaded)}" + "".join(f"# Note: {n}\n" for n in notes)
    )


def inspect_corpus(
    source: Annotated[
        str, typer.Argument(metavar="PATH", help="A file, a folder or a corpus's name.")
    ],
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Show which of a text's sentences a run would keep, and why it would drop the others."""
    from ...nodes.modalities.text.data.filtering import collect_sentences, describe_skipped
    from ...shared.scenario.loading import load_scenario, parse_settings

    config = load_scenario(
        changes={"corpus.source": source} | parse_settings(settings or [])
    ).corpus
    filtered = collect_sentences(config, config.source)
    if as_json:
        summary = {
            "sentences": len(filtered.kept),
            "dropped": filtered.dropped,
            "examples": filtered.examples,
            "skipped": filtered.skipped,
        }
        print_line(json.dumps(summary))
        return
    print_line(f"{len(filtered.kept):>10,} sentences kept")
    for sentence in filtered.kept[:3]:
        print_line(f"{'':>13}{sentence}")
    reasons = {
        "too_short": f"under {config.min_words} words",
        "too_long": f"over {config.max_words} words",
        "duplicate": "seen before",
        "unknown_word": "has an unknown word, <unk>",
    }
    for reason, count in filtered.dropped.items():
        print_line(f"{count:>10,} dropped: {reasons[reason]}\n{'':>13}{filtered.examples[reason]}")
    for line in describe_skipped(filtered.skipped):
        print_line(line)


def show_run(run: Run, plain: Plain = False) -> None:
    """Attach to a run from another terminal, or replay one that has ended."""
    from ...shared.runs.directory import RunDirectory
    from ..dashboard.live import watch_run

    watch_run(RunDirectory.open_existing(run), plain)


def show_verdicts(
    run: Run,
    as_json: Json = False,
    required: Annotated[
        str | None,
        typer.Option(
            "--require",
            metavar="STATUS",
            help="Exit with status 1 if a scheme is below this one. From the lowest: leaks, "
            "distinguishable, inconclusive, unproven, proven.",
        ),
    ] = None,
) -> None:
    """Show each scheme's status, computed from the run's stored evidence."""
    from ...nodes.coordinator.results.verdict_model import Status
    from ...nodes.coordinator.verdict.decision import compute_verdicts, serialize_verdicts
    from ...shared.errors import RunError
    from ...shared.runs.directory import RunDirectory
    from ..report.verdict import format_label, print_verdicts

    if required is not None and required.lower() not in Status:
        raise InputError(f"--require takes one of {', '.join(Status)}, not {required!r}")
    verdicts = compute_verdicts(RunDirectory.open_existing(run))
    if as_json:
        print(json.dumps(json.loads(serialize_verdicts(verdicts))))
    else:
        print_verdicts(verdicts)
    minimum = Status(required.lower()) if required else Status.LEAKS
    if failed := [verdict for verdict in verdicts if verdict.status.rank < minimum.rank]:
        labels = (
            f"{format_label(verdict.scheme, verdict.condition)} ({verdict.status})"
            for verdict in failed
        )
        raise RunError(f"below the required status {minimum}: {'; '.join(labels)}")


def rebuild_report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="One run, or several to compare.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the report.")
    ] = None,
) -> None:
    """Write a run's report and figures again, or compare runs."""
    from ...shared.runs.directory import RunDirectory
    from ..report.page import rewrite_report

    rewrite_report([RunDirectory.open_existing(path) for path in runs], out)
