"""What a table of results says about each scheme."""

from collections import defaultdict
from dataclasses import dataclass

from ...nodes.coordinator.planning.catalogue import Catalogue
from ...nodes.coordinator.results.verdict_model import LeakBound, Verdict
from ...nodes.coordinator.verdict.decision import compute_verdicts
from ...shared.errors import InputError
from ...shared.roles import BLIND, BOB
from ...shared.runs.capabilities import PluginCapabilities
from ...shared.runs.directory import RunDirectory
from ...shared.runs.migrations import has_implicit_inapplicable_rows
from ...shared.runs.results import ESTIMATES, RESULTS, SHARES, SUMMARY, Row, build_interval_columns
from ...shared.scenario.config import HEADLINE_DB
from ...shared.scenario.points import get_swept_values, list_points
from ...shared.scenario.schema import format_attacker_name
from ...shared.statistics.intervals import Interval, compute_seed_interval
from ...shared.statistics.metric import Metric
from .verdict import format_label

_SUMMED = ("sentences", "failure_probability")


@dataclass(frozen=True)
class Finding:
    """One scheme at one SNR."""

    condition: str
    scheme: str
    snr_db: float
    rows: dict[str, Row]
    """By receiver."""
    partial: bool
    """Some attackers of this scheme were not scored here, so the strongest is unknown."""

    @property
    def label(self) -> str:
        return format_label(self.scheme, self.condition)

    @property
    def bob(self) -> Row:
        return self.rows[BOB]

    @property
    def modality(self) -> PluginCapabilities:
        """The metrics and the unit of the run's modality."""
        modality: PluginCapabilities = self.bob["modality"]
        return modality

    @property
    def metric(self) -> Metric:
        """The headline metric."""
        return self.modality.metrics[0]

    @property
    def goal_column(self) -> str | None:
        """The column of the attribute that Bob decodes in place of the sample, if any."""
        return next((c for c in self.modality.attribute_columns if self.bob[c] is not None), None)

    def is_lower_stronger(self, column: str) -> bool:
        """Return whether the strongest attacker is the one with the lowest value in `column`."""
        if column.startswith("sbleu") or column in (
            "attacker_bits",
            "secrecy_capacity_bits",
            "key_disagreement",
        ):
            return True
        return any(metric.name == column and metric.sign < 0 for metric in self.modality.metrics)

    @property
    def verdict(self) -> Verdict:
        """The verdict on this scheme and condition, over all SNRs."""
        verdict: Verdict = self.bob["verdict"]
        return verdict

    @property
    def attackers(self) -> list[Row]:
        return [
            row
            for name, row in self.rows.items()
            if name not in (BOB, BLIND) and not row["not_applicable"]
        ]

    @property
    def no_signal_bits(self) -> float | None:
        """The language model's cross-entropy for a word, if that was measured."""
        return min(filter(None, (row["no_signal_bits"] for row in self.attackers)), default=None)

    @property
    def paper_eve(self) -> Row | None:
        return next((row for row in self.attackers if row["papers_eve"]), None)

    def get_strongest_row(self, metric: str = "") -> Row:
        """Return the best attacker's row by `metric`, or the blind guess's if that is better."""
        metric = metric or self.metric.name
        sign = -1 if self.is_lower_stronger(metric) else 1
        rivals = [row for row in (self.rows[BLIND], *self.attackers) if row[metric] is not None]
        return max(rivals, key=lambda row: sign * row[metric])

    def get_headline_row(self, metric: str = "") -> Row | None:
        """Return the strongest attacker, unless a stronger one may have been left out."""
        return None if self.partial else self.get_strongest_row(metric)

    def get_largest_row(self, column: str) -> Row | None:
        """Return the attacker with the most in this column, if any has it."""
        rows = [row for row in self.attackers if row[column] is not None]
        if column == "leak_bits":  # Format 1 measured against weaker references, which inflate it.
            rows = [row for row in rows if row["no_signal_bits"] == self.no_signal_bits]
        return max(rows, key=lambda row: row[column], default=None)

    @property
    def advantage(self) -> float:
        """The strongest attacker's gain over the blind guess."""
        name = self.metric.name
        return float(self.metric.sign * (self.get_strongest_row()[name] - self.rows[BLIND][name]))

    @property
    def bound(self) -> LeakBound | None:
        """The upper bound on the leak to the best-placed Eve, if every Eve has one."""
        bounds = (
            leak_bound for leak_bound in self.verdict.bounds if leak_bound.snr_db == self.snr_db
        )
        return max(bounds, key=lambda leak_bound: leak_bound.bits_per_word, default=None)

    @property
    def estimate_is_doubtful(self) -> bool:
        """Whether the best estimate of the leak is above its bound, or below what is shown."""
        best = self.get_largest_row("leak_bits")
        lower = self.get_largest_row("leak_lower_bits")
        too_low = best and lower and max(best["leak_bits_high"], 0) < lower["leak_lower_bits_low"]
        return bool(too_low or (best and best["estimate_out_of_bounds"] and best["leak_bits"] > 0))


def _get_interval(row: Row, column: str) -> Interval:
    """Return the interval of `column`; missing ends equal the value."""
    ends = (row[f"{column}_{end}"] for end in ("low", "high"))
    return Interval(row[column], *(row[column] if end is None else end for end in ends))


def aggregate_seeds(rows: list[Row]) -> list[Row]:
    """Return one row for all seeds. With several, intervals are those of the mean over seeds."""
    grouped = defaultdict(list)
    for row in rows:
        grouped[tuple(row[name] for name in SUMMARY.key)].append(row)
    merged = []
    for repeats in grouped.values():
        row = dict(repeats[0])
        metrics = {metric.name: metric for metric in row["modality"].metrics}
        shares = (*SHARES, *row["modality"].attribute_columns)
        names = dict.fromkeys((*RESULTS.values, *metrics, *shares, *row["modality"].columns))
        columns = {n: [r[n] for r in repeats if r[n] is not None] for n in names}
        for name, values in columns.items():
            if values and isinstance(values[0], bool):
                row[name] = any(values)
            elif values and not isinstance(values[0], str):
                row[name] = sum(values) if name in _SUMMED else sum(values) / len(values)
        if len({repeat["guarantee"] for repeat in repeats}) > 1:
            row["guarantee"] = "lapsed"
            row["failure_probability"] = None
        for name in dict.fromkeys((*ESTIMATES, *metrics, *shares)):
            if len(columns[name]) > 1:
                _, low, high = compute_seed_interval(
                    [_get_interval(r, name) for r in repeats if r[name] is not None]
                )
                ends = (max(low, 0.0), min(high, 1.0)) if name in shares else (low, high)
                if metric := metrics.get(name):
                    ends = metric.clamp_value(low), metric.clamp_value(high)
                row[f"{name}_low"], row[f"{name}_high"] = ends
        merged.append(row | {"seeds": len(repeats)})
    return merged


def load_scored_rows(run: RunDirectory, verdicts: list[Verdict]) -> list[Row]:
    """Return the run's results, with what its scenario says of each row.

    That is the `scenario` as it was scored, the `swept` values and any `named_condition` that make
    up its condition, its scheme's `training`, whether the receiver is the `papers_eve`, and whether
    the scheme's rows are `partial`, because an attacker was left out or has yet to run. Each row
    also gets its `verdict`, and loses any bound that the verdict does not uphold.
    """
    rows = RESULTS.read_verified(run, run.results)
    scored = {tuple(row[name] for name in RESULTS.key) for row in rows}
    if any((*key[:3], name, key[4]) not in scored for key in scored for name in (BOB, BLIND)):
        raise InputError(f"{run.results} has lost rows; `deepssc resume` restores it")
    scenario = run.read_scenario()
    tests = {name: test for p in list_points(scenario) for name, test in p.tests.items()}
    swept = get_swept_values(scenario)
    names = ("", *scenario.conditions)
    named = {c: name for p in list_points(scenario) for c, name in zip(p.tests, names, strict=True)}
    rows_optional = has_implicit_inapplicable_rows(run)
    modality = Catalogue(run.read_record().traits).get_modality(scenario)
    by_scheme = {(verdict.condition, verdict.scheme): verdict for verdict in verdicts}
    for row in rows:
        verdict = by_scheme.get((row["condition"], row["scheme"]))
        if verdict is None:
            raise InputError(
                f"{run.results} has a row that is not of this run; delete the file, and `deepssc "
                f"resume` restores it"
            )
        test = tests[row["condition"]]
        row["verdict"] = verdict
        row["modality"] = modality
        if not verdict.bounds:
            row |= build_interval_columns("leak_bound_bits", (None, None, None))
        attacks = {
            format_attacker_name(name, attack): attack
            for name, eve in test.eves.items()
            for attack in eve.attacks
            if row["scheme"] in (test.attacks[attack].schemes or test.schemes)
        }
        key = [row[name] for name in RESULTS.key]
        absent = any((*key[:3], name, key[4]) not in scored for name in attacks)
        row["partial"] = absent and not (rows_optional and test.evaluation.attacks is None)
        row["swept"] = swept[row["condition"]]
        row["scenario"] = test
        row["named_condition"] = named[row["condition"]]
        row["training"] = test.scheme(row["scheme"]).training
        attack = attacks.get(row["receiver"])
        marked = {name for name in attacks.values() if test.attacks[name].papers_eve}
        row["papers_eve"] = attack in (marked - {"frozen"} or marked)  # The user's choice wins.
    return rows


def list_run_names(runs: list[RunDirectory]) -> list[str]:
    names = [run.path.resolve().name for run in runs]
    if len(set(names)) < len(names):
        return [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return names


def concatenate_runs(runs: list[RunDirectory], tables: list[list[Row]]) -> list[Row]:
    """Return each run's rows. Where there are several runs, a scheme is named `RUN: SCHEME`."""
    prefixes = [f"{name}: " if len(runs) > 1 else "" for name in list_run_names(runs)]
    return [
        row | {"scheme": prefix + row["scheme"], "own_scheme": row["scheme"]}
        for prefix, rows in zip(prefixes, tables, strict=True)
        for row in rows
    ]


def load_all_rows(
    runs: list[RunDirectory], verdicts: list[list[Verdict]] | None = None
) -> list[Row]:
    """Return the rows of all `runs`. Each run's `verdicts` are computed unless they are given."""
    tables = list(map(load_scored_rows, runs, verdicts or map(compute_verdicts, runs), strict=True))
    for run, rows in zip(runs, tables, strict=True):
        if not rows:
            raise InputError(f"{run.path} has no results yet; see `deepssc resume`")
    if len({rows[0]["modality"].metrics for rows in tables}) > 1:
        raise InputError("these runs have different metrics, so they cannot be compared")
    return concatenate_runs(runs, tables)


def build_findings(rows: list[Row]) -> list[Finding]:
    """Group the rows of `load_scored_rows` by condition, scheme and SNR."""
    grouped: dict[tuple[str, str, float], dict[str, Row]] = defaultdict(dict)
    for row in aggregate_seeds(rows):
        grouped[row["condition"], row["scheme"], row["snr_db"]][row["receiver"]] = row
    partial = {(row["condition"], row["scheme"]) for row in rows if row["partial"]}
    return [Finding(*key, receivers, key[:2] in partial) for key, receivers in grouped.items()]


def group_curves(findings: list[Finding]) -> dict[tuple[str, str], list[Finding]]:
    """Return findings by condition and scheme, in order of SNR."""
    grouped = defaultdict(list)
    for finding in findings:
        grouped[finding.condition, finding.scheme].append(finding)
    return {key: sorted(curve, key=lambda f: f.snr_db) for key, curve in grouped.items()}


def select_headlines(findings: list[Finding]) -> list[Finding]:
    """Return each curve at its SNR nearest to the paper's highest."""
    return [
        min(curve, key=lambda f: abs(f.snr_db - HEADLINE_DB))
        for curve in group_curves(findings).values()
    ]
