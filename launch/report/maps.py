"""A selection over two axes: a heat map or, for an Eve's distance and angle, a map of the area."""

import re
import textwrap
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ...nodes.coordinator.results.verdict_model import Status
from ...shared.arrays import Array
from ...shared.runs.results import SHARES
from .curves import format_metric_label
from .findings import Finding
from .notation import escape_mathematics, format_key, format_value
from .selection import DataPoint, Selection
from .style import PaperFigure

LOW_BOUND_BITS = 0.5
"""The map hatches where no decoder can learn more than this of a word, on average."""
_COLOURS = "YlOrRd"  # Its lightness falls steadily, so it survives greyscale.
_PANEL_IN = 3.0
_MAX_TICKS = 8
_READS: dict[str, Any] = {"marker": "X", "color": "k", "mec": "w", "mew": 0.4, "ms": 4, "ls": ""}
_DISTINGUISHES: dict[str, Any] = _READS | {"marker": "o", "ms": 3}
_STATUS_MARKERS = {Status.LEAKS: _READS, Status.DISTINGUISHABLE: _DISTINGUISHES}
_ABOVE_NODES = 6
_NODE: dict[str, Any] = {"color": "w", "mec": "k", "ms": 7, "ls": "", "clip_on": False, "zorder": 5}


def is_geometry(selection: Selection) -> bool:
    axes = " ".join(sorted([selection.x, selection.y or ""]))
    return bool(re.fullmatch(r"(eves\.[^.]+)\.angle_deg \1\.distance_m", axes))


def build_map_figure(selection: Selection, width_in: float) -> PaperFigure:
    """Return one panel for each group and receiver."""
    polar = is_geometry(selection)
    count = len(selection.series)
    across = min(max(int(width_in / _PANEL_IN), 1), count)
    down = -(-count // across)
    figure = PaperFigure(width_in, 0.45 + down * (0.55 if polar else 0.6) * width_in / across)
    values = [point.value for points in selection.series.values() for point in points]
    limits = (0, 1) if selection.metric in SHARES else (min(values), max(values))
    scale = ScalarMappable(Normalize(*limits), _COLOURS)
    for index, ((group, receiver), points) in enumerate(selection.series.items(), 1):
        axes = figure.add_subplot(down, across, index, polar=polar)
        title = (
            f"{group}: {selection.get_label(receiver)}" if len(selection.receivers) > 1 else group
        )
        axes.set_title(textwrap.fill(escape_mathematics(title), 55), pad=0 if polar else 3)
        (_draw_area if polar else _draw_grid)(axes, selection, points, scale)
    label = format_metric_label(selection)
    if len(selection.receivers) == 1:
        label = f"{escape_mathematics(selection.get_label(selection.receivers[0]))}: {label}"
    figure.colorbar(scale, ax=figure.axes, location="bottom", aspect=40, pad=0.01, label=label)
    if polar:
        key: list[tuple[Artist, str]] = [
            (Line2D([], [], marker="^", **_NODE), "Alice"),
            (Line2D([], [], marker="o", **_NODE), "Bob"),
            (Line2D([], [], **_READS), "Status: leaks"),
            (Line2D([], [], **_DISTINGUISHES), "Status: distinguishable"),
            (Patch(fc="w", ec="k", lw=0.4, hatch="////"), f"Mean leak ≤ {LOW_BOUND_BITS} bit/word"),
        ]
        figure.add_legend(key)
    return figure


def _draw_grid(axes: Axes, selection: Selection, points: list[DataPoint], scale: Any) -> None:
    xs = selection.list_values(0)
    ys = selection.list_values(1)
    grid = np.full((len(ys), len(xs)), np.nan)
    for point in points:
        column = xs.index(point.x)
        row = ys.index(point.y)
        grid[row, column] = point.value
        if max(grid.shape) <= _MAX_TICKS:
            ink = "w" if scale.norm(point.value) > 0.6 else "k"
            axes.text(column, row, f"{point.value:.2f}", ha="center", va="center", c=ink, size=7)
    edges = (np.arange(len(item) + 1) - 0.5 for item in (xs, ys))
    axes.pcolormesh(*edges, grid, cmap=scale.cmap, norm=scale.norm)
    for axis, values, key in ((axes.xaxis, xs, selection.x), (axes.yaxis, ys, selection.y)):
        ticks = range(0, len(values), -(-len(values) // _MAX_TICKS))
        axis.set_ticks(ticks, [escape_mathematics(format_value(values[tick])) for tick in ticks])
        axis.set_label_text(format_key(key or ""))


def _draw_area(axes: Any, selection: Selection, points: list[DataPoint], scale: Any) -> None:
    """Draw a polar map around Alice, with broadside upwards and logarithmic distance."""
    far = int(selection.x.endswith("angle_deg"))
    distances = selection.list_values(far)
    angles = selection.list_values(1 - far)
    bob = points[0].finding.bob["scenario"].bob
    rings = _compute_edges(np.log(distances), 0.3)
    centre = min(rings[0], np.log(bob.distance_m)) - 0.12 * np.ptp(rings)

    def compute_radius(metres: Any) -> Any:
        return np.log(metres) - centre

    spokes = np.radians(_compute_edges(np.array(angles, float), 10).clip(-90, 90))
    for point in points:
        distance, angle = (point.y, point.x) if far else (point.x, point.y)
        ring = distances.index(distance)
        spoke = angles.index(angle)
        axes.bar(
            spokes[spoke],
            rings[ring + 1] - rings[ring],
            spokes[spoke + 1] - spokes[spoke],
            rings[ring] - centre,
            align="edge",
            color=scale.to_rgba(np.array(point.value)),
            edgecolor="0.45",
            linewidth=0.2,
            hatch="////" if _has_low_bound(point.finding) else "",
        )
        if marker := _STATUS_MARKERS.get(point.finding.verdict.status):
            axes.plot(np.radians(angle), compute_radius(distance), zorder=_ABOVE_NODES, **marker)
    axes.plot(0, 0, marker="^", **_NODE)
    axes.plot(np.radians(bob.angle_deg), compute_radius(bob.distance_m), marker="o", **_NODE)
    outermost = max(rings[-1] - centre, 1.05 * compute_radius(bob.distance_m))
    axes.set(theta_offset=np.pi / 2, theta_direction=-1, thetamin=-90, thetamax=90, rmax=outermost)
    axes.set_thetagrids(range(-90, 91, 30), [f"{angle}°" for angle in range(-90, 91, 30)])
    ticks = distances[:: -(-len(distances) // 3)]
    axes.set_rgrids(compute_radius(ticks), [format_value(tick / 1000) for tick in ticks])
    axes.text(0.5, 0.17, "Distance (km)", transform=axes.transAxes, ha="center", va="top")
    axes.tick_params(pad=0, labelsize=7)
    axes.grid(False)


def _compute_edges(centres: Array, lone_half_width: float) -> Array:
    halves = np.diff(centres) / 2 if len(centres) > 1 else np.array([lone_half_width])
    inner = (centres[:-1] + centres[1:]) / 2
    return np.concatenate([[centres[0] - halves[0]], inner, [centres[-1] + halves[-1]]])


def _has_low_bound(finding: Finding) -> bool:
    return finding.bound is not None and finding.bound.bits_per_word <= LOW_BOUND_BITS
