"""The figures of a report."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...shared.errors import InputError
from ...shared.roles import BLIND, BOB
from ...shared.runs.results import Row
from ...shared.scenario.built_in import TEXT
from . import overviews
from .curves import build_curves_figure
from .findings import Finding, select_headlines
from .maps import LOW_BOUND_BITS, build_map_figure, is_geometry
from .notation import COLUMN_IN, format_plain_key
from .selection import SNR, Selection, SelectionQuery, select_series
from .style import PaperFigure

_GROUPS_A_FIGURE = 4
_MAX_SETS = 4
_MAX_BARS = 24
_READERS = (BOB, "strongest", "papers-eve", BLIND)
_ADDED = "with the strongest Eve and the blind guess added."
_AGAINST_SNR = {
    "figure3-bleu1": (f"The paper's Figure 3, {_ADDED} Bars are 95% intervals.", ["bleu1"]),
    "figure4-bleu3": (
        f"The paper's Figure 4, {_ADDED} BLEU-3 counts runs of three words, so it needs their "
        "order.",
        ["bleu3"],
    ),
    "figure5-sbleu": (
        f"The paper's Figure 5, {_ADDED} S-BLEU is the share of words (or of runs of three) that "
        "Bob gets right and Eve does not. A value above the blind guess's means that this Eve is "
        "misled, not that less information leaks.",
        ["sbleu1", "sbleu3"],
    ),
    "similarity": ("How alike in meaning the sentences sent and read are.", ["similarity"]),
}


class Chart(NamedTuple):
    """A figure of the report, which is drawn on demand."""

    name: str
    caption: str
    make: Callable[[], PaperFigure]


class Gallery:
    """The first chart is the one that opens the report."""

    def __init__(self, findings: list[Finding], learning: list[Row]) -> None:
        self.omissions: list[str] = []
        self._found = findings
        whole = [finding for finding in select_headlines(findings) if not finding.partial]
        swept = list(self._iter_sweep_charts())
        self.charts = swept if swept else list(self._iter_summary_charts(whole))
        self.charts += self._iter_snr_charts()
        self.charts += self._iter_overview_charts(whole, learning)

    def _iter_summary_charts(self, whole: list[Finding]) -> Iterator[Chart]:
        shown = self._limit_items(_MAX_BARS, whole, "schemes and conditions in the summary")
        if shown:
            caption = (
                f"{shown[0].metric.label} of Bob and the strongest Eve at "
                "one SNR, and each scheme's status, which covers every SNR and every attack."
            )
            yield Chart("summary", caption, partial(overviews.draw_summary, shown))

    def _iter_sweep_charts(self) -> Iterator[Chart]:
        keys = list(self._found[0].bob["swept"])
        if not keys or any(list(finding.bob["swept"]) != keys for finding in self._found):
            return
        trained = [finding for finding in self._found if not finding.bob["named_condition"]]
        position_keys = [key for key in keys if key.endswith((".distance_m", ".angle_deg"))]
        x, y = [*(position_keys if len(position_keys) == 2 else keys), None][:2]
        selection = select_series(trained, SelectionQuery(x=x, y=y))
        self.omissions += selection.notes
        if is_geometry(selection):
            name = "map"
            caption = (
                f"The strongest Eve's {trained[0].metric.label} from each place. Hatching marks "
                f"where her link carries at most {LOW_BOUND_BITS} bit a {trained[0].modality.unit} "
                "on "
                "average, which is no proof of secrecy."
            )
        else:
            name = f"sweep-{x}"
            caption = f"{trained[0].metric.label} against {format_plain_key(x or '')}"
            caption += f" and {format_plain_key(y)}." if y else "."
        for suffix, groups in self._iter_group_sets(selection.groups, "the sweep's figures"):
            part = _filter_groups(selection, groups)
            make = partial(build_map_figure, part) if y else partial(build_curves_figure, [part])
            yield Chart(name + suffix, caption, partial(make, COLUMN_IN))

    def _iter_snr_charts(self) -> Iterator[Chart]:
        if len({finding.snr_db for finding in self._found}) == 1:
            self.omissions.append("The paper's Figures 3 to 5 need more than one SNR.")
            return
        by_condition = defaultdict(list)
        for finding in self._found:
            by_condition[finding.condition].append(finding)
        few = len({finding.label for finding in self._found}) <= _GROUPS_A_FIGURE
        sets = [self._found] if few else list(by_condition.values())
        parts = [
            [finding for finding in findings if finding.label in labels]
            for findings in sets
            for labels in _split_groups(list(dict.fromkeys(finding.label for finding in findings)))
        ]
        charts = _AGAINST_SNR
        if self._found[0].bob["scenario"].modality != TEXT:
            charts = {
                m.name: (f"{m.label} against SNR.", [m.name])
                for m in self._found[0].modality.metrics
            }
        charts = charts | {
            column: (f"{format_plain_key(column)} against SNR.", [column])
            for column in self._found[0].modality.attribute_columns
        }
        for number, part in enumerate(
            self._limit_items(_MAX_SETS, parts, "sets of curves against SNR")
        ):
            where = "" if few or part[0].label == part[0].scheme else f" For {part[0].condition}."
            for name, (caption, metrics) in charts.items():
                with suppress(InputError):  # Nobody here has this metric.
                    chosen = [
                        select_series(part, SelectionQuery(m, SNR, receivers=_READERS))
                        for m in metrics
                    ]
                    make = partial(build_curves_figure, chosen, COLUMN_IN)
                    yield Chart(name + _format_suffix(number), caption + where, make)

    def _iter_overview_charts(self, whole: list[Finding], learning: list[Row]) -> Iterator[Chart]:
        if pads := self._limit_items(
            _GROUPS_A_FIGURE, overviews.select_pad_curves(self._found), "key rates"
        ):
            caption = "The rate of secret key against the secrecy capacity (eq. 11), and the cost."
            yield Chart("secret-rate", caption, partial(overviews.draw_secret_rate, pads))
        if whole:
            caption = "Reliability against leakage, a point for each setting. The top left is best."
            yield Chart("reliability-leakage", caption, partial(overviews.draw_trade_off, whole))
        for column in self._found[0].modality.attribute_columns:
            if classified := [
                finding
                for finding in select_headlines(self._found)
                if finding.get_largest_row(column)
            ]:
                caption = "Utility against privacy, a point for each setting. The top left is best."
                name = f"privacy-utility-{column.removesuffix('_accuracy')}"
                yield Chart(
                    name, caption, partial(overviews.draw_privacy_utility, classified, column)
                )
        if learning:
            caption = (
                "Attackers' learning curves, for the first condition and seed. One that still "
                "rises at its end understates the leak."
            )
            yield Chart(
                "learning-curves",
                caption,
                partial(overviews.draw_learning_curves, learning, self._found[0].metric),
            )

    def _iter_group_sets(self, groups: list[str], what: str) -> Iterator[tuple[str, list[str]]]:
        for number, part in enumerate(self._limit_items(_MAX_SETS, _split_groups(groups), what)):
            yield _format_suffix(number), part

    def _limit_items[T](self, maximum: int, items: list[T], what: str) -> list[T]:
        if len(items) > maximum:
            self.omissions.append(
                f"Only {maximum} of the {len(items)} {what} are drawn; `deepssc plot` draws any."
            )
        return items[:maximum]


def _split_groups(groups: list[str]) -> list[list[str]]:
    size = -(-len(groups) // -(-len(groups) // _GROUPS_A_FIGURE))
    return [groups[start : start + size] for start in range(0, len(groups), size)]


def _format_suffix(number: int) -> str:
    return f"-{number + 1}" if number else ""


def _filter_groups(selection: Selection, groups: list[str]) -> Selection:
    return replace(selection, series={k: v for k, v in selection.series.items() if k[0] in groups})
