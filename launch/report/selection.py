"""Choosing the numbers that a figure or a table shows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...nodes.coordinator.results.verdict_model import Status
from ...shared.errors import InputError, find_nearest
from ...shared.roles import BLIND, BOB
from ...shared.runs.capabilities import PluginCapabilities
from ...shared.runs.results import MEASURES, Row
from ...shared.scenario.config import HEADLINE_DB
from ...shared.scenario.error_messages import find_nearest_key
from ...shared.scenario.points import DEFAULT, get_value
from .findings import Finding
from .notation import RECEIVERS, escape_mathematics, format_key, format_settings, format_value

SNR = "snr_db"


@dataclass(frozen=True)
class SelectionQuery:
    """What the user asks for. Anything left empty has a default that suits the runs."""

    metric: str | None = None
    x: str | None = None
    y: str | None = None
    schemes: Sequence[str] = ()
    receivers: Sequence[str] = ()
    conditions: Sequence[str] = ()
    snr_db: Sequence[float] = ()
    where: Mapping[str, object] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)


class DataPoint(NamedTuple):
    """One value of a series, with its interval."""

    x: Any
    y: Any
    """On the second axis, if there is one."""
    value: float
    low: float | None
    high: float | None
    finding: Finding


@dataclass(frozen=True)
class Selection:
    """The series that a figure or a table shows."""

    metric: str
    x: str
    y: str | None
    series: dict[tuple[str, str], list[DataPoint]]
    """By group and receiver. A group is a scheme, with whatever else sets its curves apart."""
    labels: Mapping[str, str]
    snr_db: float | None
    """The one SNR, where that is on no axis."""
    notes: list[str]
    """What was left out without being asked."""

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(group for group, _ in self.series))

    @property
    def receivers(self) -> list[str]:
        return list(dict.fromkeys(receiver for _, receiver in self.series))

    def format_key(self, key: str) -> str:
        """Return the axis title for `key`, in the terms of the run's modality."""
        modality = next(iter(self.series.values()))[0].finding.modality
        labels = {metric.name: escape_mathematics(metric.label) for metric in modality.metrics}
        return labels.get(key) or format_key(key).replace("word", escape_mathematics(modality.unit))

    def get_label(self, receiver: str) -> str:
        return self.labels.get(receiver) or RECEIVERS.get(receiver, receiver)

    def format_status(self, group: str) -> str:
        """Return the status of a group's scheme, or each one that it has along the axes."""
        points = (
            p for (name, _), candidate in self.series.items() if name == group for p in candidate
        )
        statuses = {point.finding.verdict.status for point in points}
        return " / ".join(status for status in Status if status in statuses)

    def list_values(self, axis: int = 0) -> list[Any]:
        """Return the values on `axis`: sorted numbers, or names in order of occurrence."""
        findings = list(dict.fromkeys(p[axis] for points in self.series.values() for p in points))
        return sorted(findings) if all(type(v) in (int, float) for v in findings) else findings


def select_series(findings: list[Finding], choice: SelectionQuery) -> Selection:
    names = _list_scores(findings[0].modality)
    metric = _resolve_name(
        "--metric", choice.metric or names[0], (*MEASURES, *names, *findings[0].modality.columns)
    )
    notes: list[str] = []
    findings = _filter_findings(findings, choice)
    varying = [
        k
        for k in findings[0].bob["swept"]
        if len({repr(_get_axis_value(f, k)) for f in findings}) > 1
    ]
    x = choice.x or next((key for key in varying if key != choice.y), SNR)
    y = choice.y or (varying[1] if not choice.x and len(varying) > 1 else None)
    if x == y:
        raise InputError("--x and --y must differ")
    levels = sorted({finding.snr_db for finding in findings})
    if SNR not in (x, y) and len(levels) > 1 and not choice.snr_db:
        levels = [min(levels, key=lambda level: abs(level - HEADLINE_DB))]
        findings = [finding for finding in findings if finding.snr_db == levels[0]]
        notes.append(f"Only the scores at {levels[0]:g} dB are shown; --snr chooses others.")
    on_axis = SNR in (x, y)
    series: dict[tuple[str, str], list[DataPoint]] = {}
    receivers = _select_receivers(findings, choice, metric, y is not None)
    for finding in findings:
        group = _format_group(finding, choice, varying, (x, y), not on_axis and len(levels) > 1)
        for receiver in receivers:
            row = _select_row(finding, receiver, metric)
            if row and row[metric] is not None:
                ends = (row.get(f"{metric}_{end}") for end in ("low", "high"))
                index = _get_axis_value(finding, x), y and _get_axis_value(finding, y)
                point = DataPoint(*index, row[metric], next(ends), next(ends), finding)
                series.setdefault((group, receiver), []).append(point)
            elif choice.receivers or not (
                receiver == "papers-eve" or (receiver == BOB and metric.endswith("_accuracy"))
            ):
                who = RECEIVERS.get(receiver, receiver)
                notes.append(f"{group} has no {metric} for {who}, who is left out there.")
    if not series:
        raise InputError(f"no receiver chosen has {metric} in these results")
    for (group, _), points in series.items():
        if len({point[:2] for point in points}) < len(points):
            raise InputError(f"{group} has several scores at one {x}; choose with --condition")
    one_snr = None if on_axis or len(levels) > 1 else levels[0]
    return Selection(metric, x, y, series, choice.labels, one_snr, list(dict.fromkeys(notes)))


def _list_scores(modality: PluginCapabilities) -> list[str]:
    return [*(metric.name for metric in modality.metrics), *modality.attribute_columns]


def _resolve_name(option: str, name: str, valid: Collection[str]) -> str:
    for candidate in valid:
        if candidate.lower() == name.lower():
            return candidate
    raise InputError(f"{option}: there is no {name!r}; did you mean {find_nearest(name, valid)!r}?")


def _filter_findings(findings: list[Finding], choice: SelectionQuery) -> list[Finding]:
    def list_scheme_names(finding: Finding) -> tuple[str, ...]:
        return finding.scheme, finding.bob["own_scheme"]

    def list_condition_names(finding: Finding) -> tuple[str, ...]:
        return finding.condition, finding.bob["named_condition"] or DEFAULT

    def list_snr_names(finding: Finding) -> tuple[str, ...]:
        return (format_value(finding.snr_db),)

    labelled = {
        *RECEIVERS,
        *(n for f in findings for n in (*list_scheme_names(f), *list_condition_names(f), *f.rows)),
    }
    for name in choice.labels.keys() - labelled:
        raise InputError(
            f"--label: there is no {name!r}; did you mean {find_nearest(name, labelled)!r}?"
        )
    for option, asked, names in (
        ("--snr", list(map(format_value, choice.snr_db)), list_snr_names),
        ("--condition", choice.conditions, list_condition_names),
        ("--scheme", choice.schemes, list_scheme_names),
    ):
        valid = {name for finding in findings for name in names(finding)}
        if requested := dict.fromkeys(_resolve_name(option, name, valid) for name in asked):
            ordered = (f for name in requested for f in findings if name in names(f))
            findings = list({id(finding): finding for finding in ordered}.values())
    for key, value in choice.where.items():
        if not (
            findings := [
                finding
                for finding in findings
                if _get_axis_value(finding, key) == _normalise_value(value)
            ]
        ):
            raise InputError(f"--where: no result has {key} = {value!r}")
    return findings


def _normalise_value(value: object) -> object:
    return value if type(value) in (int, float, str) else str(value)


def _get_axis_value(finding: Finding, key: str) -> object:
    if key == SNR:
        return finding.snr_db
    if key == "condition":
        return finding.bob["named_condition"] or DEFAULT
    if key == "seed":
        raise InputError("seeds are averaged, so `seed` can be no axis; results.csv has each one")
    try:
        return _normalise_value(get_value(finding.bob["scenario"], key))
    except LookupError:
        raise InputError(
            f"the scenario has no {key}; did you mean {find_nearest_key(key)}?"
        ) from None


def _format_group(
    finding: Finding,
    choice: SelectionQuery,
    varying: list[str],
    axes: tuple[object, ...],
    with_snr: bool,
) -> str:
    swept = finding.bob["swept"]
    bare_name = finding.bob["own_scheme"]
    scheme = finding.scheme.removesuffix(bare_name) + choice.labels.get(bare_name, bare_name)
    parts = [choice.labels.get(finding.scheme, scheme)]
    parts.append(
        format_settings({key: swept[key] for key in swept if key in varying and key not in axes})
    )
    # An axis that the sweep does not set runs over the conditions, so those are one curve.
    if all(axis in (SNR, None, *swept) for axis in axes) and len(choice.conditions) != 1:
        parts.append(choice.labels.get(named := finding.bob["named_condition"], named))
    parts.append(f"{finding.snr_db:g} dB" if with_snr else "")
    return ", ".join(filter(None, parts))


def _select_receivers(
    findings: list[Finding], choice: SelectionQuery, metric: str, is_map: bool
) -> list[str]:
    valid = {*RECEIVERS, *(name for finding in findings for name in finding.rows)}
    if choice.receivers:
        return list(
            dict.fromkeys(_resolve_name("--receiver", name, valid) for name in choice.receivers)
        )
    of_everyone = (
        "read_share",
        "similarity",
        "pooled_psnr_db",
        *_list_scores(findings[0].modality),
    )
    if metric in of_everyone and not is_map:
        return [BOB, "strongest", BLIND]
    of_the_link = metric not in of_everyone and any(f.bob[metric] is not None for f in findings)
    return [BOB if of_the_link else "strongest"]


def _select_row(finding: Finding, receiver: str, metric: str) -> Row | None:
    if receiver == "papers-eve":
        return finding.paper_eve
    if receiver != "strongest":
        return finding.rows.get(receiver)
    if finding.partial:
        return None
    rows = [row for row in (finding.rows[BLIND], *finding.attackers) if row[metric] is not None]
    if finding.is_lower_stronger(metric):
        return min(rows, key=lambda row: row[metric], default=None)
    if metric == "leak_bound_bits" and (bound := finding.bound):
        # An Eve who runs no attack has no row, and her link may be the best.
        rows.append({metric: round(bound.bits_per_word, 6)})
    if metric == "leak_bits":
        return finding.get_largest_row(metric)
    return max(rows, key=lambda row: row[metric], default=None)
