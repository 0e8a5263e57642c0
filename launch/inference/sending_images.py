"""`deepssc send` for a run of images: a user's own files through the real nodes."""

import hashlib
import itertools
import json
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import cast

from ...nodes.coordinator.jobs.run_context import RunContext
from ...nodes.coordinator.planning.stages import Trial
from ...nodes.modalities.image.data.dataset import ImageDataset, LabelledImage
from ...nodes.modalities.image.data.files import read_image
from ...nodes.modalities.image.data.sources import list_image_files
from ...nodes.modalities.image.metrics import compute_mean_image_scores
from ...shared.errors import InputError
from ...shared.line_reader import stream_lines
from ...shared.roles import BLIND
from ...shared.runs.directory import RunDirectory
from ...shared.runs.storage import write_atomically
from ..processes.managed import start_fork_server
from ..report.highlighting import render_thumbnails
from ..report.pictures import Picture, draw_picture_grid
from ..report.style import apply_paper_style
from ..terminal import console, print_line
from .nodes import load_trial, open_trial, send_samples, start_nodes
from .prompt import SendConfig

_MAX_IMAGES = 16


def send_images(
    run: RunDirectory,
    source: str | None,
    choice: SendConfig,
    load: list[Path],
    as_json: bool,
    out: Path | None,
) -> None:
    """Send the file or folder `source`, or the files named on standard input, and draw the grid."""
    if source is None and sys.stdin.isatty():
        raise InputError("this run carries images; name a PNG, JPEG or WebP file")
    names = (
        [source]
        if source
        else [line.strip() for line in stream_lines("standard input", sys.stdin.buffer)]
    )
    paths = [path for name in filter(None, names) for path in list_image_files(Path(name))]
    if not 0 < len(paths) <= _MAX_IMAGES:
        raise InputError(f"name 1 to {_MAX_IMAGES} images, not {len(paths):,}")
    out = _choose_output_path(out, paths[0])
    images = [LabelledImage(read_image(path)) for path in paths]
    output = sys.stdout
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        _, allowlist, trial = open_trial(run, choice, load)
        start_fork_server([trial])
        with start_nodes(run, allowlist) as context:
            context.node_pool.start_session(trial.setting.compute)
            load_trial(context, trial, choice)
            results = [_send_image(context, trial, image, choice.snr_db) for image in images]
        for path, (pictures, scores) in zip(paths, results, strict=True):
            if as_json:
                print(json.dumps({"sent": str(path), "picture": str(out)} | scores), file=output)
            else:
                _print_result(path, pictures, scores)
        with apply_paper_style():
            figure = draw_picture_grid(
                [pictures for pictures, _ in results], f"{trial.scheme}, at {choice.snr_db:g} dB"
            )
        write_atomically(out, figure.encode_image("png"))
        print_line(f"\nThe pictures are in {out}")


def _choose_output_path(out: Path | None, first_image: Path) -> Path:
    if out is None:
        paths = (
            Path(f"sent-{first_image.stem}{f'-{n}' if n > 1 else ''}.png")
            for n in itertools.count(1)
        )
        return next(path for path in paths if not path.exists())
    if out.exists() or out.suffix.lower() != ".png" or not out.parent.is_dir():
        raise InputError(f"--out must be a new .png file in an existing folder, not {out}")
    return out


def _send_image(
    context: RunContext, trial: Trial, image: LabelledImage, snr_db: float
) -> tuple[dict[str, Picture], dict[str, dict[str, float]]]:
    """Return the pictures by column heading, and each receiver's scores."""
    dataset = cast(ImageDataset, context.get_dataset(trial.setting))
    digest = hashlib.sha256(image.pixels.tobytes()).hexdigest()
    tiles = send_samples(
        context, trial, [image], snr_db, lambda rows, _: ("send", digest, int(rows[0]))
    )
    pictures = {"Original": Picture(dataset.build_picture(image))}
    scores = {}
    for name in (*trial.receivers, BLIND):
        answer = (
            dataset.build_blind_guess(image)
            if name == BLIND
            else dataset.join_frames(image, [tile[name] for tile in tiles])
        )
        scores[name] = compute_mean_image_scores([image.pixels], [answer.pixels])
        pictures[name] = Picture(dataset.build_picture(answer), f"{scores[name]['psnr_db']:.1f} dB")
        del scores[name]["pooled_psnr_db"]
    return pictures, scores


def _print_result(
    path: Path, pictures: dict[str, Picture], scores: dict[str, dict[str, float]]
) -> None:
    print_line(f"\n{path}")
    if console.is_terminal:
        thumbnails = {name: picture.pixels for name, picture in pictures.items()}
        console.print(*render_thumbnails(thumbnails, console.width, 9), sep="\n", soft_wrap=True)
    width = max(map(len, scores)) + 2
    for name, values in scores.items():
        print_line(
            f"{name:<{width}}"
            + "  ".join(f"{metric} {value:.3f}" for metric, value in values.items())
        )
