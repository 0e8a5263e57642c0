"""The report's figures that are not one metric along an axis."""

import textwrap
from collections import defaultdict

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from ...shared.roles import BLIND
from ...shared.runs.results import Row
from ...shared.statistics.metric import Metric
from .findings import Finding, group_curves
from .notation import escape_mathematics, format_key, format_settings
from .style import PaperFigure, get_group_style
from .verdict import STATUS_COLOURS


def draw_summary(schemes: list[Finding]) -> PaperFigure:
    figure = PaperFigure(height_in=0.45 + 0.32 * len(schemes))
    rows = np.arange(len(schemes))
    axes = figure.add_subplot()
    metric = schemes[0].metric
    scale = 100 if metric.subject else 1
    key: list[tuple[Artist, str]] = []
    for offset, name, colour, scores in (
        (-0.19, "Bob", "#9ecae1", [f.bob[metric.name] for f in schemes]),
        (0.19, "Strongest Eve", "#a63603", [f.get_strongest_row()[metric.name] for f in schemes]),
    ):
        bars = axes.barh(
            rows + offset, scale * np.array(scores), 0.36, color=colour, ec="k", lw=0.3
        )
        axes.bar_label(bars, fmt="%.0f%%" if metric.subject else "%.3g", padding=2, size=7)
        key.append((bars[0], name))
    floors = [scale * finding.rows[BLIND][metric.name] for finding in schemes]
    axes.vlines(floors, rows - 0.5, rows + 0.5, "k", ":")
    levels = {finding.snr_db for finding in schemes}
    names = [f"{f.label}, {f.snr_db:g} dB" if len(levels) > 1 else f.label for f in schemes]
    axes.set_yticks(rows, [textwrap.fill(escape_mathematics(name), 26) for name in names])
    at = f" at {min(levels):g} dB" if len(levels) == 1 else ""
    axes.set(
        ylim=(len(schemes) - 0.5, -0.5), xlabel=escape_mathematics(metric.label + at), xmargin=0.18
    )
    if metric.subject:
        axes.set(
            xlim=(0, 118),
            xlabel=escape_mathematics(f"{metric.subject.capitalize()} read right{at} (%)"),
        )
    for row, finding in enumerate(schemes):
        status = finding.verdict.status
        axes.annotate(
            status,
            xy=(1, row),
            xycoords=axes.get_yaxis_transform(),
            xytext=(4, 0),
            textcoords="offset points",
            va="center",
            color="w",
            size=7,
            weight="bold",
            bbox={"fc": STATUS_COLOURS[status], "ec": "none", "boxstyle": "round,pad=0.25"},
        )
    axes.spines[["top", "right"]].set_visible(False)
    figure.add_legend([*key, (Line2D([], [], c="k", ls=":"), "Blind guess")])
    return figure


def select_pad_curves(findings: list[Finding]) -> list[list[Finding]]:
    """Return the curves of the schemes whose secrecy rests on a key from the channel alone."""
    return [
        curve
        for curve in group_curves(findings).values()
        if len(curve) > 1
        and curve[0].bob["key_bits_per_use"] is not None
        and {row["guarantee"] for row in curve[0].attackers} - {"computational"}
    ]


def draw_secret_rate(keyed: list[list[Finding]]) -> PaperFigure:
    figure = PaperFigure(height_in=3.4)
    rate, cost = figure.subplots(2, sharex=True)
    key: list[tuple[Artist, str]] = []
    for index, curve in enumerate(keyed):
        levels = [finding.snr_db for finding in curve]
        style = get_group_style(index)
        (line,) = rate.plot(levels, [f.bob["key_bits_per_use"] for f in curve], **style)
        capacity = [min(row["secrecy_capacity_bits"] for row in f.attackers) for f in curve]
        rate.plot(levels, capacity, ls="--", fillstyle="none", **style)
        cost.plot(levels, [f.bob["uses_per_word"] for f in curve], **style)
        key.append((line, curve[0].label))
    rate.set(ylabel=format_key("key_bits_per_use"), ylim=(0, None))
    cost_label = format_key("uses_per_word").replace(
        "word", escape_mathematics(keyed[0][0].modality.unit)
    )
    cost.set(xlabel=format_key("snr_db"), ylabel=cost_label, ylim=(0, None))
    rate.grid()
    cost.grid()
    figure.add_legend([*key, (Line2D([], [], c="0.3", ls="--"), "Secrecy capacity")])
    return figure


def draw_trade_off(schemes: list[Finding]) -> PaperFigure:
    figure = PaperFigure()
    by_scheme = defaultdict(list)
    axes = figure.add_subplot()
    for finding in schemes:
        by_scheme[finding.scheme].append((finding.advantage, finding.bob[finding.metric.name]))
    key: list[tuple[Artist, str]] = []
    for index, (name, points) in enumerate(by_scheme.items()):
        (line,) = axes.plot(*zip(*points, strict=True), ls="", **get_group_style(index))
        key.append((line, name))
    metric = schemes[0].metric
    label = escape_mathematics(metric.label)
    axes.set(
        xlabel=f"Strongest Eve's gain in {label} over the blind guess", ylabel=f"Bob's {label}"
    )
    if metric.is_share:
        axes.set(xlim=(-0.03, 1), ylim=(min(axes.get_ylim()[0], 0.9), 1.005))
    axes.yaxis.set_inverted(not metric.is_higher_better)
    axes.grid()
    figure.add_legend(key)
    return figure


def draw_privacy_utility(findings: list[Finding], column: str) -> PaperFigure:
    """Draw Bob's score against the strongest Eve's balanced accuracy in `column`."""
    figure = PaperFigure()
    axes = figure.add_subplot()
    by_scheme = defaultdict(list)
    for finding in findings:
        by_scheme[finding.scheme].append(finding)
    goals = {finding.goal_column for finding in findings}
    utility = (goals.pop() if len(goals) == 1 else None) or findings[0].metric.name
    key: list[tuple[Artist, str]] = []
    for index, (name, curve) in enumerate(by_scheme.items()):
        points = [(f.get_strongest_row(column)[column], f.bob[utility]) for f in curve]
        (line,) = axes.plot(*zip(*points, strict=True), **get_group_style(index))
        key.append((line, name))
        for finding, point in zip(curve, points, strict=True):
            label = escape_mathematics(format_settings(finding.bob["swept"]))
            axes.annotate(label, point, (3, 4), textcoords="offset points", size=6)
    chance = axes.axvline(findings[0].rows[BLIND][column], c="k", ls=":")
    utility_label = (
        findings[0].metric.label if utility == findings[0].metric.name else format_key(utility)
    )
    axes.set(
        xlabel=f"Strongest Eve: {format_key(column)}",
        ylabel=f"Bob: {escape_mathematics(utility_label)}",
    )
    axes.margins(0.2, 0.12)
    axes.grid()
    figure.add_legend([*key, (chance, "Chance")])
    return figure


def draw_learning_curves(rows: list[Row], metric: Metric) -> PaperFigure:
    """Draw each attack's score against its training steps, for the first condition and seed."""
    figure = PaperFigure()
    result = defaultdict(list)
    axes = figure.add_subplot()
    for row in rows:
        if (row["condition"], row["seed"]) == (rows[0]["condition"], rows[0]["seed"]):
            result[f"{row['scheme']}: {row['receiver']}"].append((row["steps"], row[metric.name]))
    key: list[tuple[Artist, str]] = [
        (axes.plot(*zip(*curve, strict=True), **get_group_style(index))[0], name)
        for index, (name, curve) in enumerate(result.items())
    ]
    ylabel = f"Validation {escape_mathematics(metric.label)} at {rows[0]['snr_db']:g} dB"
    axes.set(xlabel="Attacker's training steps", ylabel=ylabel)
    if metric.is_share:
        axes.set_ylim(-0.03, 1.03)
    axes.grid()
    figure.add_legend(key)
    return figure
