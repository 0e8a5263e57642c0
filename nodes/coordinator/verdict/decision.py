"""Computing each scheme's status. The first rule that applies decides it."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np
from pydantic import TypeAdapter

from ....shared.arrays import Array
from ....shared.plugins import is_custom
from ....shared.roles import BOB
from ....shared.runs.directory import RunDirectory
from ....shared.runs.migrations import read_migrated_scenario
from ....shared.runs.storage import write_atomically
from ....shared.scenario.schema import Scenario
from ....shared.statistics.balanced_accuracy import compute_balanced_accuracy
from ....shared.statistics.metric import Metric
from ..planning.stages import Trial
from ..results.bounds import compute_exposed_share, compute_leak_bound, is_bound_exceeded
from ..results.certificate import (
    build_link_certificate,
    list_public_information,
)
from ..results.score_store import StoredScores
from ..results.verdict_model import Certificate, Gap, LeakBound, MissingCertificate, Status, Verdict
from ..tasks.attributes import TRUTH
from . import statements
from .causes import list_key_failures
from .commands import CommandBuilder
from .evidence import SeedEvidence, find_evidence_gap, load_evidence
from .significance import evaluate_attacks

TRAINING_FACTOR = 4
"""An attack that is still improving is trained again with this many times its steps."""
LONG_SUFFIX = "-long"
_MIN_SENTENCES = 30  # With fewer, only a certificate can stand in for a failed attack.
_PROJECTED_DOUBLINGS = 3  # Each is taken to gain as much as the last doubling of the steps did.
_GOAL_MARGIN = 0.1
_MIN_CLASS_SAMPLES = 10
_VERDICT_LIST = TypeAdapter(list[Verdict])


def compute_verdicts(run: RunDirectory) -> list[Verdict]:
    """Return the verdict on each scheme under each condition, from the run's stored evidence."""
    scenario = read_migrated_scenario(run)
    commands = CommandBuilder(run, scenario)
    audits = (_Audit(seeds, scenario, commands) for seeds in load_evidence(run, scenario))
    return [audit.build_verdict() for audit in audits]


def serialize_verdicts(verdicts: list[Verdict]) -> bytes:
    """Return the contents of `verdict.json`."""
    return _VERDICT_LIST.dump_json(verdicts, indent=2) + b"\n"


def store_verdicts(run: RunDirectory, verdicts: list[Verdict]) -> None:
    """Write the run's `verdict.json`."""
    write_atomically(run.verdict, serialize_verdicts(verdicts))


def get_long_attack_name(attack: str) -> str:
    """Return the name of the attack that repeats `attack` with more steps."""
    return attack if attack.endswith(LONG_SUFFIX) else attack[:27] + LONG_SUFFIX


class _Audit:
    """The evidence on one scheme under one condition, over all seeds."""

    def __init__(
        self, seeds: list[SeedEvidence], scenario: Scenario, commands: CommandBuilder
    ) -> None:
        self._seeds = seeds
        self._trial = seeds[0].trial
        self._metric = self._trial.setting.metric
        self._scenario = scenario
        self._commands = commands
        self._runs = [
            (seed_evidence.trial, seed_evidence.scores)
            for seed_evidence in seeds
            if seed_evidence.scores is not None
        ]
        self._snr_indices = list(range(len(self._trial.evaluation.snr_db)))
        gaps = (find_evidence_gap(evidence, commands) for evidence in seeds)
        self._evidence_gaps = list(dict.fromkeys(filter(None, gaps)))
        self._results = evaluate_attacks(seeds, use_table=bool(self._evidence_gaps))
        self._successes = [result for result in self._results if result.is_success]

    def build_verdict(self) -> Verdict:
        claims = [self._get_certificate(eve) for eve in self._trial.eves]
        certificates = [claim for claim in claims if isinstance(claim, Certificate)]
        missing = [claim for claim in claims if isinstance(claim, MissingCertificate)]
        gaps = [*self._evidence_gaps, *self._find_coverage_gaps()]
        if not self._evidence_gaps and not self._can_bob_decode():
            gaps.append(Gap(description="Bob reads little more than a blind guess, at every SNR."))
        is_audit_complete = not gaps
        contradictions = list(self._find_contradictions(certificates))
        if contradictions:
            reason = "a measurement contradicts its proof"
            missing += [
                MissingCertificate(eve=certificate.eve, reason=reason, is_lapsed=True)
                for certificate in certificates
            ]
            certificates = []
        if not self._evidence_gaps:
            gaps += self._find_sample_size_gaps(is_certified=not missing)
        gaps = contradictions + gaps
        length_gain = self._measure_length_gain()
        is_length_leak = length_gain is not None and length_gain > self._metric.decode_margin
        is_leak = is_length_leak or any(result.is_recovery for result in self._successes)
        could_change = is_audit_complete and not is_leak and bool(missing)
        undertrained = self._find_undertrained() if could_change else []
        gaps += map(self._build_training_gap, undertrained)

        if is_leak:
            status = Status.LEAKS
        elif self._successes:
            status = Status.DISTINGUISHABLE
        elif gaps:
            status = Status.INCONCLUSIVE
        elif missing:
            status = Status.UNPROVEN
        else:
            status = Status.PROVEN
        verdict = Verdict(
            scheme=self._trial.scheme,
            condition=self._trial.condition,
            status=status,
            public=list_public_information(self._trial),
            evidence="",
            remedy="",
            length_gain=length_gain,
            attacks=self._results,
            not_applicable=self._trial.inapplicable,
            undertrained=undertrained,
            gaps=gaps,
            certificates=certificates,
            missing_certificates=missing,
            bounds=[] if contradictions or self._evidence_gaps else self._list_bounds(),
        )
        if self._successes:
            verdict = verdict.model_copy(
                update={"causes": list_key_failures(self._seeds[0], self._successes)}
            )
        return statements.add_statements(verdict, self._trial, seed_count=len(self._seeds))

    def _get_certificate(self, eve: str) -> Certificate | MissingCertificate:
        if self._evidence_gaps:
            return MissingCertificate(eve=eve, reason="its evidence is incomplete")
        receivers = self._seeds[0].receivers.values()
        has_key = any(receiver.role == eve and receiver.network.knows_key for receiver in receivers)
        return build_link_certificate(self._runs, eve, self._snr_indices, has_key)

    def _find_coverage_gaps(self) -> Iterator[Gap]:
        trial = self._trial
        if missing := {eve: names for eve, names in trial.missing_attacks.items() if names}:
            yield Gap(
                description=statements.describe_missing_attacks(missing),
                commands=self._commands.build_missing_attacks(trial.condition, missing),
            )
        if is_custom(trial.system_code.kind) and trial.setting.system.interactive:
            yield Gap(description="The built-in attacks do not cover a user's own conversation.")

    def _can_bob_decode(self) -> bool:
        if goal := self._trial.goal:
            return all(_compute_goal_gain(scores, goal) >= _GOAL_MARGIN for _, scores in self._runs)
        gains = (_compute_gains(self._metric, scores, BOB).max() for _, scores in self._runs)
        return bool(min(gains) >= self._metric.decode_margin)

    def _find_sample_size_gaps(self, is_certified: bool) -> Iterator[Gap]:
        """Yield a gap if there are too few sentences for the failure of the attacks to count."""
        sentence_count = self._runs[0][1][f"{BOB}/{self._metric.name}"].shape[1]
        margin = self._metric.decode_margin if is_certified else self._metric.leak_margin
        is_in_doubt = any(
            result.metric == self._metric.name and not result.is_success and result.gain > margin
            for result in self._results
        )
        if not is_certified:
            yield from self._find_rare_class_gaps()
        if is_in_doubt or (sentence_count < _MIN_SENTENCES and not is_certified):
            noun, key = (
                ("images", "images.test_images")
                if self._trial.setting.is_image
                else ("sentences", "corpus.test_sentences")
            )
            is_limited = self._trial.evaluation.sentences == sentence_count
            commands = self._commands.build_more_sentences(self._trial.condition)
            yield Gap(
                description=f"{sentence_count} test {noun} are too few to show that the "
                f"attacks fail; raise {key} or evaluation.sentences.",
                commands=commands if is_limited else (),
            )

    def _find_rare_class_gaps(self) -> Iterator[Gap]:
        """Yield a gap for each attribute whose leak the test samples are too few to show."""
        scores = self._runs[0][1]
        for attribute in self._trial.setting.modality.attributes:
            if (name := f"{TRUTH}/{attribute}_class") in scores:
                labels = scores[name][0].astype(np.int64)
                class_sizes = np.bincount(labels[labels >= 0], minlength=1)
                if (count := int(class_sizes.sum() - class_sizes.max())) < _MIN_CLASS_SAMPLES:
                    yield Gap(
                        description=f"Only {count} test samples are outside the majority class of "
                        f"`{attribute}`, and {_MIN_CLASS_SAMPLES} are needed; hold out more."
                    )

    def _find_contradictions(self, certificates: list[Certificate]) -> Iterator[Gap]:
        """Yield a gap for each attack that beats a certificate or a bound on its Eve's link."""
        certified = {certificate.eve for certificate in certificates}
        successful = {result.attack for result in self._successes}
        for name, receiver in self._seeds[0].receivers.items():
            if receiver.role in certified and name in successful:
                description = f"Attack `{name}` contradicts the proof, which is withdrawn."
                yield Gap(description=description, is_contradiction=True)
            elif any(
                self._is_bound_exceeded(seed_evidence, name, receiver.role)
                for seed_evidence in self._seeds
            ):
                yield Gap(
                    description=f"Attack `{name}` learns more than the bound on its link allows, "
                    "so the bound is withdrawn.",
                    is_contradiction=True,
                )

    def _is_bound_exceeded(self, evidence: SeedEvidence, attack: str, eve: str) -> bool:
        if evidence.scores is None:
            return False
        candidate_count = evidence.get_candidate_count(attack)
        for index in self._snr_indices:
            bound = compute_leak_bound(evidence.trial, evidence.scores, eve, index)
            if bound and is_bound_exceeded(
                evidence.scores, self._metric, attack, index, bound, candidate_count
            ):
                return True
        return False

    def _list_bounds(self) -> list[LeakBound]:
        bounds = []
        for eve in self._trial.eves:
            for index, snr_db in enumerate(self._trial.evaluation.snr_db):
                intervals = [compute_leak_bound(*run, eve, index) for run in self._runs]
                shares = [compute_exposed_share(*run, eve, index) for run in self._runs]
                if None in intervals:
                    return []
                bounds.append(
                    LeakBound(
                        eve=eve,
                        snr_db=snr_db,
                        bits_per_word=fmean(interval.value for interval in intervals if interval),
                        exposed_share=None if None in shares else fmean(s or 0 for s in shares),
                    )
                )
        return bounds

    def _measure_length_gain(self) -> float | None:
        """Return the gain that the lengths give, from the score file or else the table."""
        names = (f"blind/{self._metric.name}", f"blind/uninformed_{self._metric.name}")
        gains = []
        for evidence in self._seeds:
            scores = evidence.scores
            if scores is not None and all(map(scores.is_complete, names)):
                gains.append(
                    self._metric.sign * float((scores[names[0]][0] - scores[names[1]][0]).mean())
                )
            if self._evidence_gaps:
                gains += [
                    row["bleu1"] - row["uninformed_bleu1"]
                    for row in evidence.rows
                    if None not in (row["bleu1"], row["uninformed_bleu1"])
                ]
        return max(gains, default=None)

    def _find_undertrained(self) -> list[str]:
        """Return the learners whose curves, if they went on rising, would pass the blind guess."""
        return [
            name
            for name, receiver in self._trial.receivers.items()
            if receiver.attack
            and not self._has_longer_version(name)
            and any(_can_pass_blind_guess(trial, scores, name) for trial, scores in self._runs)
        ]

    def _has_longer_version(self, name: str) -> bool:
        receiver = self._trial.receivers[name]
        longer = get_long_attack_name(receiver.attack or "")
        return longer != receiver.attack and any(
            (other.role, other.attack) == (receiver.role, longer)
            for other in self._trial.receivers.values()
        )

    def _build_training_gap(self, name: str) -> Gap:
        receiver = self._trial.receivers[name]
        attack = receiver.attack or ""
        steps = TRAINING_FACTOR * self._scenario.attacks[attack].steps
        return Gap(
            description=f"Attack `{name}` was still improving when its training stopped.",
            commands=(self._commands.build_longer_training(receiver.role, attack, steps),),
        )


def _compute_gains(metric: Metric, scores: StoredScores, receiver: str) -> Array:
    """Return [SNRs] the mean gain of `receiver` over the blind guess."""
    differences = scores[f"{receiver}/{metric.name}"] - scores[f"blind/{metric.name}"]
    return np.asarray(metric.sign * differences.mean(1))


def _compute_goal_gain(scores: StoredScores, goal: str) -> float:
    """Return Bob's highest balanced accuracy on the attribute `goal`, less that of chance."""
    labels = scores[f"{TRUTH}/{goal}_class"][0]
    accuracies = (
        compute_balanced_accuracy(labels, row).value for row in scores[f"{BOB}/{goal}_class"]
    )
    return max(accuracies) - 1 / max(len(np.unique(labels[labels >= 0])), 1)


def _can_pass_blind_guess(trial: Trial, scores: StoredScores, attack: str) -> bool:
    if not scores.is_complete(f"{attack}/training_gain"):
        return False
    index = trial.evaluation.snr_db.index(trial.evaluation.headline_db)
    advantage = _compute_gains(trial.setting.metric, scores, attack)[index]
    training_gain = scores[f"{attack}/training_gain"][index, 0]
    projected = advantage + _PROJECTED_DOUBLINGS * training_gain
    return bool(training_gain > 0 and projected > trial.setting.metric.leak_margin)
