"""Why a scheme's key does not protect it, from what the attacks measured."""

from ..results.verdict_model import AttackResult
from .evidence import SeedEvidence


def list_key_failures(evidence: SeedEvidence, successes: list[AttackResult]) -> list[str]:
    """Return the causes, each as a clause, or none if only attacks with the key succeed."""
    setting = evidence.trial.setting
    receivers = evidence.receivers
    is_broken = any(
        result.attack in receivers and not receivers[result.attack].network.knows_key
        for result in successes
    )
    if not (is_broken and (setting.cipher or setting.system.key_size)):
        return []
    arrays = evidence.scores.arrays if evidence.scores else {}
    measured = {
        name.partition("/")[2]: float(values.flat[0])
        for name, values in arrays.items()
        if name.partition("/")[2].startswith("key_") and not name.startswith("link/")
    }
    causes = []
    if (bits := measured.get("key_bits", 64)) < 0.5:
        causes.append("the key hardly changes the symbols")
    elif bits < 64:
        causes.append(f"the key has about {bits:.0f} effective bit{'s' if bits >= 1.5 else ''}")
    if (share := measured.get("key_wrong_share", 0)) >= 0.9:
        causes.append("a wrong key decodes as well as the right one")
    elif share >= 0.25:
        causes.append(f"a wrong key decodes {share:.0%} as much as the right one")
    if setting.cipher.reuse_keystream if setting.cipher else not setting.system.key_per_frame:
        causes.append("the key is reused")
    if bits >= 0.5 and measured.get("key_magnitude_correlation", 0) >= 0.8:
        causes.append("the symbols' magnitudes survive")
    elif bits >= 0.5 and measured.get("key_sorted_error", 1) < 1e-3:
        causes.append("the key only moves the symbols' values")
    if setting.system.key_source == "csi" and any(
        any(site.correlations) for site in setting.sites.values()
    ):
        causes.append("Eve's channel is correlated with the one that gives the key")
    return causes
