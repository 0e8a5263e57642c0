"""A selection as curves: a marker for each scheme, and a line style for each receiver."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from ...shared.roles import BLIND, BOB
from ...shared.runs.results import SHARES
from .notation import escape_mathematics, format_key, format_value
from .selection import DataPoint, Selection
from .style import PaperFigure, get_group_style

_DASHES: list[Any] = [
    (0, (5, 2)),
    (0, (5, 1.5, 1, 1.5)),
    (0, (2, 2)),
    (0, (8, 1.5, 1, 1.5, 1, 1.5)),
]
_BLIND: dict[str, Any] = {"color": "0.4", "linestyle": ":", "linewidth": 1.1}
_MAX_TICKS = 9


def format_metric_label(selection: Selection) -> str:
    at = "" if selection.snr_db is None else rf" at $\gamma_T$ = {selection.snr_db:g} dB"
    return selection.format_key(selection.metric) + at


def draw_curves(axes: Axes, selection: Selection) -> list[tuple[Artist, str]]:
    """Draw the curves with 95% intervals, and return the legend's entries."""
    xs = selection.list_values()
    groups = selection.groups
    numeric = all(type(x) in (int, float) for x in xs)
    eves = [name for name in selection.receivers if name not in (BOB, BLIND)]
    lines: dict[str, dict[str, Any]] = {BOB: {"linestyle": "-"}}
    for index, name in enumerate(eves):
        fill = ("none", "bottom", "left", "top", "right")[index % 5]
        lines[name] = {"linestyle": _DASHES[index % len(_DASHES)], "fillstyle": fill}
    floors = set()
    for (group, receiver), points in selection.series.items():
        points = sorted(points, key=lambda point: xs.index(point.x))
        positions = [point.x if numeric else xs.index(point.x) for point in points]
        values = [point.value for point in points]
        if receiver != BLIND:
            style = get_group_style(groups.index(group)) | lines[receiver]
            axes.plot(
                positions,
                values,
                label=escape_mathematics(f"{group}, {selection.get_label(receiver)}"),
                **style,
            )
            lows, highs = zip(*map(_get_interval_ends, points), strict=True)
            axes.vlines(positions, lows, highs, colors=style["color"], lw=0.5)
        elif (floor := (*positions, *values)) not in floors:  # Schemes usually share it.
            floors.add(floor)
            axes.plot(positions, values, marker="_" if len(positions) == 1 else "", **_BLIND)
    _configure_axes(axes, selection, xs, numeric)
    entries: list[tuple[Artist, str]] = [
        (
            Line2D([], [], linestyle="", **get_group_style(index)),
            f"{group} ({selection.format_status(group)})",
        )
        for index, group in enumerate(groups)
    ]
    for name in selection.receivers:
        style = _BLIND if name == BLIND else {"color": "0.3", "marker": "o"} | lines[name]
        entries.append((Line2D([], [], **style), selection.get_label(name)))
    return entries


def build_curves_figure(selections: list[Selection], width_in: float) -> PaperFigure:
    """Return one panel for each, all with the same groups."""
    figure = PaperFigure(width_in, 0.3 + 1.9 * len(selections))
    entries: dict[str, Artist] = {}
    for axes, selection in zip(
        figure.subplots(len(selections), squeeze=False).flat, selections, strict=True
    ):
        entries |= {text: handle for handle, text in draw_curves(axes, selection)}
    figure.add_legend([(handle, text) for text, handle in entries.items()])
    return figure


def _get_interval_ends(point: DataPoint) -> tuple[float, float]:
    if point.low is None or point.high is None or not np.isfinite(point.high - point.low):
        return point.value, point.value
    return point.low, point.high


def _configure_axes(axes: Axes, selection: Selection, xs: list[Any], numeric: bool) -> None:
    axes.set(xlabel=format_key(selection.x), ylabel=format_metric_label(selection))
    axes.grid()
    if selection.metric in (*SHARES, "read_share", "similarity"):
        axes.set_ylim(min(axes.get_ylim()[0], -0.03), 1.03)
    if not numeric:
        slant: dict[str, Any] = (
            {"rotation": 25, "ha": "right"} if len("".join(map(str, xs))) > 45 else {}
        )
        axes.set_xticks(range(len(xs)), [escape_mathematics(x) for x in xs], **slant)
        return
    if len(xs) > 2 and xs[0] > 0 and xs[-1] / xs[0] >= 10 and xs[len(xs) // 2] < xs[-1] / 2.5:
        axes.set_xscale("log")
    if len(xs) <= _MAX_TICKS:
        axes.set_xticks(xs, list(map(format_value, xs)))
        axes.xaxis.set_minor_locator(NullLocator())
