"""A grid of images: each original, and what each receiver made of it."""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from ...nodes.coordinator.planning.catalogue import Catalogue
from ...nodes.coordinator.planning.plan import build_plan
from ...nodes.coordinator.planning.stages import Trial
from ...nodes.coordinator.results.score_store import StoredScores
from ...shared.arrays import Array
from ...shared.runs.directory import RunDirectory
from ...shared.runs.storage import load_pictures
from ...shared.scenario.built_in import IMAGE
from .notation import RECEIVERS, escape_mathematics
from .style import PaperFigure
from .verdict import format_label

_CELL_IN = 0.75
_MAX_GRIDS = 12


class Picture(NamedTuple):
    """An image with the caption under it."""

    pixels: Array
    caption: str = ""


PictureRows = list[dict[str, Picture]]
"""For each image, its pictures by column heading."""


def draw_picture_grid(rows: PictureRows, title: str) -> PaperFigure:
    """Return the grid. Every row must have the headings of the first."""
    aspects = [
        min(max(len(p.pixels) / p.pixels.shape[1], 0.3), 2)
        for p in (next(iter(row.values())) for row in rows)
    ]
    figure = PaperFigure(
        _CELL_IN * len(rows[0]) + 0.2, 0.55 + sum(_CELL_IN * aspect + 0.17 for aspect in aspects)
    )
    grid = figure.subplots(len(rows), len(rows[0]), squeeze=False, height_ratios=aspects)
    for row_index, row in enumerate(rows):
        for axes, (heading, picture) in zip(grid[row_index], row.items(), strict=True):
            axes.imshow(picture.pixels)
            axes.set(xticks=[], yticks=[])
            axes.set_xlabel(picture.caption or " ", size=6, labelpad=1)
            if row_index == 0:
                axes.set_title(
                    textwrap.fill(escape_mathematics(RECEIVERS.get(heading, heading)), 13), size=7
                )
    figure.suptitle(escape_mathematics(title), size=8)
    return figure


def iter_picture_grids(run: RunDirectory) -> Iterator[tuple[str, str, PictureRows]]:
    """Yield the name, title and rows of each scheme's first test images, at the headline SNR."""
    scenario = run.read_scenario()
    if scenario.modality != IMAGE:
        return
    stages = build_plan(scenario, Catalogue(run.read_record().traits))
    trials = [stage for stage in stages if isinstance(stage, Trial) and stage.task == "read"]
    for trial in trials[:_MAX_GRIDS]:
        pictures = load_pictures(run.get_pictures_path(trial.scores_name))
        if not pictures:
            continue
        scores = StoredScores(run, trial)
        snr_db = trial.evaluation.headline_db
        snr_index = trial.evaluation.snr_db.index(snr_db)
        names = [name for name in trial.receivers if scores.is_complete(f"{name}/psnr_db")]
        rows = [
            {"Original": Picture(pictures[f"~sent/{index}"])}
            | {
                name: Picture(
                    pictures[f"{name}/{index}"],
                    f"{scores[f'{name}/psnr_db'][snr_index, index]:.1f} dB",
                )
                for name in names
            }
            for index in range(len(pictures))
            if all(f"{name}/{index}" in pictures for name in ("~sent", *names))
        ]
        if rows:
            yield (
                trial.scores_name,
                f"{format_label(trial.scheme, trial.condition)}, at {snr_db:g} dB",
                rows,
            )
