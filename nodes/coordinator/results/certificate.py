"""The only code that issues a certificate. `docs/security.md` has the arguments behind it."""

from collections.abc import Sequence

import numpy as np

from ....shared.scenario.built_in import TEXT
from ....shared.secrecy.accounting import compute_guess_advantage
from ....shared.wire.specs import AssumedEve
from ...modalities.wiretap import Wiretap
from ..planning.stages import Trial
from .link_checks import has_variable_size
from .score_store import StoredScores
from .verdict_model import Certificate, MissingCertificate

_KEY_AGREEMENT_ASSUMPTIONS = (
    "Eve is passive, and her noise and fading are independent of Bob's",
    "the public discussion is authentic",
    "Alice's random bits are uniform and secret",
)
_CIPHER_ASSUMPTIONS = ("Eve lacks the key", "Eve cannot tell ChaCha20 from random")


def has_trusted_pad(trial: Trial) -> bool:
    """Return whether the system is the built-in `wiretap`, and not a class derived from it."""
    return trial.system_code.kind == "wiretap"


def has_trusted_cipher(trial: Trial) -> bool:
    """Return whether the cipher is the built-in `keyed`, and not a class derived from it."""
    return trial.setting.cipher_code is not None and trial.setting.cipher_code.kind == "keyed"


def list_public_information(trial: Trial) -> list[str]:
    """Return what the scheme gives every Eve by design."""
    if trial.setting.system.interactive:
        return ["each conversation's padded size"]
    is_fixed = trial.setting.has_fixed_frames
    public = ["the number of sentences" if is_fixed else "each sentence's length"]
    if trial.setting.modality_kind != TEXT:
        public = ["each image's size" if trial.setting.is_image else "each sample's shape"]
    if trial.has_custom_frames and trial.setting.cipher:
        # The sizes were checked on a sample of sentences, which proves nothing about the others.
        public.append("each frame's size")
    return public


def build_link_certificate(
    runs: Sequence[tuple[Trial, StoredScores]], eve: str, snr_indices: Sequence[int], has_key: bool
) -> Certificate | MissingCertificate:
    """Return the certificate for `eve`'s link in `runs`, one for each seed, or why there is none.

    `has_key` says that the scenario gives her any cipher's key.
    """
    trial = runs[0][0]
    cipher = trial.setting.cipher
    if not (has_trusted_cipher(trial) or has_trusted_pad(trial)):
        return MissingCertificate(eve=eve, reason="it has no trusted pad or cipher")
    assumed = _get_assumed_eve(trial)
    totals = ["failure_probability", "max_key_leak_bits", f"{eve}/lapses"] if assumed else []
    required = [f"talk/{name}" for name in totals]
    if cipher:
        required += ["link/symbols", "link/tokens"]
    if trial.has_custom_frames:
        required.append("link/size_varies")
    if not all(s.is_verified and all(map(s.is_complete, required)) for _, s in runs):
        return MissingCertificate(eve=eve, reason="the record of its transmissions is incomplete")

    def sum_total(name: str) -> float:
        arrays = (scores[f"talk/{name}"][snr_indices] for _, scores in runs)
        return float(sum(array.sum(dtype=np.float64) for array in arrays)) if assumed else 0.0

    reason = None
    if cipher:
        reason = _find_cipher_violation(runs, has_key)
    if assumed and not reason:
        reason = _find_eve_violation(trial, eve, assumed)
    if sum_total(f"{eve}/lapses") > 0 and not reason:
        reason = f"the fading of Eve `{eve}` gave her more of the pads than the proof allows"
    if reason:
        return MissingCertificate(eve=eve, reason=reason, is_lapsed=True)
    return Certificate(
        eve=eve,
        guarantee="computational" if cipher else "information-theoretic",
        max_advantage=compute_guess_advantage(sum_total("max_key_leak_bits")),
        # The stored shares are float32, whose rounding would otherwise show.
        failure_probability=float(f"{min(sum_total('failure_probability'), 1):.5g}"),
        public=list_public_information(trial),
        assumed_eve=assumed,
        assumptions=[
            *(_CIPHER_ASSUMPTIONS if cipher else ()),
            *(_KEY_AGREEMENT_ASSUMPTIONS if assumed else ()),
        ],
    )


def _get_assumed_eve(trial: Trial) -> AssumedEve | None:
    if cipher := trial.setting.cipher:
        return AssumedEve.extract_from(cipher) if cipher.key == "channel" else None
    return AssumedEve.extract_from(Wiretap.read_options(trial.system_code.options))


def _find_cipher_violation(runs: Sequence[tuple[Trial, StoredScores]], has_key: bool) -> str | None:
    if any(trial.setting.cipher and trial.setting.cipher.reuse_keystream for trial, _ in runs):
        return "its keystream is reused"
    if has_key:
        return "an attack is given the key"
    if any(has_variable_size(scores) for _, scores in runs):
        return "the size of a frame depends on its content, and no cipher hides a size"
    return None


def _find_eve_violation(trial: Trial, eve: str, assumed: AssumedEve) -> str | None:
    """Return how `eve` may be stronger than the `assumed` Eve, or None if she cannot be."""
    site = trial.setting.sites[eve]
    radio = trial.setting.radio
    distance_m = min(site.distances_m)
    if trial.setting.spoofers:
        return "an Eve spoofs Bob's pilot, and the proof assumes that all are passive"
    if any(site.correlations):
        return f"the fading of Eve `{eve}` is correlated with Bob's"
    if distance_m < assumed.eve_distance_m and radio.path_loss_exponent > 0:
        return (
            f"Eve `{eve}` is at {distance_m:g} m, and eve_distance_m is {assumed.eve_distance_m:g}"
        )
    if len(site.distances_m) > assumed.eve_antennas:
        antenna_count = len(site.distances_m)
        return (
            f"Eve `{eve}` has {antenna_count} antennas, and eve_antennas is {assumed.eve_antennas}"
        )
    if radio.fading == "awgn":
        return None
    if site.coherence_blocks is None:
        return (
            f"Eve `{eve}` stands still, so her fading never changes, and eve_coherence_blocks is "
            f"{assumed.eve_coherence_blocks}"
        )
    if site.coherence_blocks > assumed.eve_coherence_blocks:
        return (
            f"the fading of Eve `{eve}` lasts {site.coherence_blocks} blocks, and "
            f"eve_coherence_blocks is {assumed.eve_coherence_blocks}"
        )
    return None
