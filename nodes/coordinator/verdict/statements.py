"""The sentences of a verdict: its evidence, and what would change its status."""

import math

from ....shared.scenario.built_in import IMAGE, TEXT
from ..planning.required_attacks import has_searchable_key
from ..planning.stages import Trial
from ..results.verdict_model import AttackResult, Certificate, Status, Verdict

_RESULT_TEMPLATES = {
    "read_share": "recovers {value:.0%} of the {sample}s whole {where}",
    "accuracy": "picks the sent {sample} {value:.0%} of the time {where}; chance is {baseline:.0%}",
    "leak_lower_bits": "learns at least {value:.2g} bits a {unit} {where}",
}


def format_rounded_up(bound: float) -> str:
    """Return `bound` rounded up to hundredths or, if it is smaller, to one digit."""
    digits = max(2, -math.floor(math.log10(bound))) if bound > 0 else 2
    return f"{math.ceil(round(bound * 10**digits, 6)) / 10**digits:.{digits}f}"


def describe_missing_attacks(missing: dict[str, list[str]]) -> str:
    """Return a sentence that names the required attacks that each Eve has not run."""
    parts = [
        f"Eve `{eve}` has not run {', '.join(f'`{name}`' for name in names)} in full"
        for eve, names in missing.items()
    ]
    return "; ".join(parts) + "."


def add_statements(verdict: Verdict, trial: Trial, seed_count: int) -> Verdict:
    """Return `verdict` with its `evidence` and `remedy` written."""
    match verdict.status:
        case Status.LEAKS | Status.DISTINGUISHABLE:
            evidence, remedy = _describe_failure(verdict, trial, seed_count)
        case Status.INCONCLUSIVE:
            evidence = " ".join(gap.description for gap in verdict.gaps)
            remedy = _describe_completion(verdict)
        case Status.UNPROVEN:
            reason = verdict.missing_certificates[0].reason
            evidence = f"Every required attack failed, but there is no proof: {reason}."
            remedy = f"An attack that was not tried may succeed. {_describe_remedy(verdict, trial)}"
        case Status.PROVEN:
            evidence = _describe_guarantee(
                verdict.certificates, "texts" if trial.setting.modality_kind == TEXT else "inputs"
            )
            remedy = _describe_assumptions(verdict.certificates[0])
    return verdict.model_copy(update={"evidence": evidence, "remedy": remedy})


def _describe_failure(verdict: Verdict, trial: Trial, seed_count: int) -> tuple[str, str]:
    successes = [result for result in verdict.attacks if result.is_success]
    if verdict.status == Status.LEAKS and not any(
        attack_result.is_recovery for attack_result in successes
    ):
        return (
            f"The lengths alone, which are public, give {verdict.length_gain:.0%} of the words "
            "more than a guess without them.",
            'No cipher hides a length; set corpus.frame = "fixed".',
        )
    modality = trial.setting.modality
    metrics = [
        *(metric.name for metric in modality.metrics),
        *modality.attribute_columns,
        *_RESULT_TEMPLATES,
    ]
    best = min(successes, key=lambda result: (metrics.index(result.metric), -result.gain))
    evidence = _describe_result(best, trial, seed_count)
    inferred = [r for r in successes if r.metric in modality.attribute_columns]
    if inferred and best not in inferred:
        evidence += " " + _describe_result(max(inferred, key=lambda r: r.gain), trial, seed_count)
    contradictions = [gap.description for gap in verdict.gaps if gap.is_contradiction]
    remedy = _describe_remedy(verdict, trial)
    if verdict.causes:
        remedy = f"Its key fails: {'; '.join(verdict.causes)}. Compare the defence `keyed`."
    elif has_searchable_key(trial.setting):
        remedy = "Its symbols depend on the content under any key. Compare the defence `keyed`."
    if verdict.missing_certificates and verdict.missing_certificates[0].is_lapsed:
        remedy = f"Its proof lapses: {verdict.missing_certificates[0].reason}."
    if verdict.status == Status.DISTINGUISHABLE and (commands := _join_commands(verdict)):
        remedy += f" It may also leak content, since the audit is incomplete: {commands}"
    return " ".join([evidence, *contradictions[:1]]), remedy


def _describe_result(result: AttackResult, trial: Trial, seed_count: int) -> str:
    where = f"at {result.snr_db:g} dB"
    if seed_count > 1:
        where += f" with seed {result.seed}"
    modality = trial.setting.modality
    metric = next((metric for metric in modality.metrics if metric.name == result.metric), None)
    if result.metric in modality.attribute_columns:
        template = (
            "infers `{attribute}` with a balanced accuracy of {value:.0%} {where}; "
            "chance is {baseline:.0%}"
        )
    elif metric is None:
        template = _RESULT_TEMPLATES[result.metric]
    elif metric.subject:
        template = (
            "recovers {value:.0%} of the {metric.subject} {where}; "
            "a blind guess gets {baseline:.0%}"
        )
    else:
        template = "gets {metric.label} {value:.3g} {where}; a blind guess gets {baseline:.3g}"
    sample = {TEXT: "sentence", IMAGE: "tile"}.get(trial.setting.modality_kind, "sample")
    outcome = template.format(
        value=result.value,
        baseline=result.baseline,
        where=where,
        metric=metric,
        unit=modality.unit,
        sample=sample,
        attribute=result.metric.removesuffix("_accuracy"),
    )
    return f"Attack `{result.attack}` {outcome}."


def _join_commands(verdict: Verdict) -> str:
    return " && ".join(dict.fromkeys(command for gap in verdict.gaps for command in gap.commands))


def _describe_completion(verdict: Verdict) -> str:
    commands = _join_commands(verdict)
    if all(gap.commands for gap in verdict.gaps):
        return f"Complete it with: {commands}"
    if commands:
        return f"Part of that needs a new run with another scenario. For the rest: {commands}"
    return "No command on this run resolves that; change the scenario and run it again."


def _describe_remedy(verdict: Verdict, trial: Trial) -> str:
    if trial.setting.cipher or trial.setting.system.interactive:
        return "A proof needs the built-in scheme, with options that cover every Eve."
    if trial.setting.modality_kind not in (TEXT, IMAGE):
        return "A key would change this: compare the defence `keyed`."
    if trial.setting.defence:
        return "A key would change this: compare `keyed` or `wiretap`."
    return f"A key would change this: compare `{verdict.scheme}+keyed` or `wiretap`."


def _describe_guarantee(certificates: list[Certificate], noun: str) -> str:
    first = certificates[0]
    claim = f"Between two {noun} with the same public information ({', '.join(first.public)}), "
    advantage = max(certificate.max_advantage for certificate in certificates)
    limit = f"1/2 + {format_rounded_up(advantage)}" if advantage else "1/2"
    claim += f"no guess is right more often than {limit}"
    if first.guarantee == "computational":
        claim += ", unless Eve has the key or breaks ChaCha20"
    if failure_probability := sum(certificate.failure_probability for certificate in certificates):
        claim += f", except with probability {min(failure_probability, 1):.4g}"
    return f"{claim}."


def _describe_assumptions(certificate: Certificate) -> str:
    if not (assumed := certificate.assumed_eve):
        return "It lapses if the key is stolen or the keystream is reused."
    antennas = "1 antenna" if assumed.eve_antennas == 1 else f"{assumed.eve_antennas} antennas"
    blocks = assumed.eve_coherence_blocks
    return (
        f"It lapses if Eve is active, nearer than {assumed.eve_distance_m:g} m, has over "
        f"{antennas}, or fades with Bob or for over {blocks} block{'s' if blocks > 1 else ''}."
    )
