"""The verdict as data. `verdict.json` is a list of `Verdict`."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field

from ....shared.wire.specs import AssumedEve


class Status(StrEnum):
    """What the audit established about a scheme, from worst to best."""

    LEAKS = "leaks"
    DISTINGUISHABLE = "distinguishable"
    INCONCLUSIVE = "inconclusive"
    UNPROVEN = "unproven"
    PROVEN = "proven"

    @property
    def rank(self) -> int:
        """The index of this status, from 0 for the worst."""
        return list(Status).index(self)


class Certificate(BaseModel, frozen=True):
    """A proof of secrecy on one Eve's link, over every key, SNR and seed that it covers.

    Between any two texts with the same `public` information, no guess is right more often than
    1/2 + `max_advantage`. A computational guarantee adds any advantage against ChaCha20.
    """

    eve: str
    guarantee: Literal["information-theoretic", "computational"]
    max_advantage: float
    failure_probability: float
    """That the fading defeats a key agreement, summed over all of them."""
    public: list[str]
    assumed_eve: AssumedEve | None
    """Set if a key is agreed over the channel."""
    assumptions: list[str]


class MissingCertificate(BaseModel, frozen=True):
    """The reason why one Eve's link has no certificate."""

    eve: str
    reason: str
    is_lapsed: bool = False
    """The scheme has a proof, and a premise of it fails here."""


class LeakBound(BaseModel, frozen=True):
    """An upper bound on the mean information that one Eve gains beyond the public information."""

    eve: str
    snr_db: float
    bits_per_word: float
    exposed_share: float | None
    """At least this share of sentences fit whole into the link; None if that was not measured."""


class AttackResult(BaseModel, frozen=True):
    """One attack's score on one metric, against the score of knowing nothing."""

    attack: str
    metric: str
    """One of the modality's metrics, `read_share`, `accuracy` or `leak_lower_bits`."""
    seed: int
    snr_db: float
    value: float
    baseline: float
    p_value: float
    """One-sided, for the hypothesis that the score is no better than the baseline."""
    is_success: bool = False
    """The gain exceeds the metric's margin, and is significant among all of the scheme's tests."""

    sign: int = Field(default=1, exclude=True)
    """-1 if a lower value is better."""

    @property
    def gain(self) -> float:
        """The amount by which the score is better than the baseline."""
        return self.sign * (self.value - self.baseline)

    @property
    def is_recovery(self) -> bool:
        """Whether the metric measures recovered content, as opposed to telling texts apart."""
        return self.metric not in ("accuracy", "leak_lower_bits")


class Gap(BaseModel, frozen=True):
    """Evidence that is missing, stale or contradictory."""

    description: str
    commands: tuple[str, ...] = ()
    """The commands that supply it, in order."""
    is_contradiction: bool = False
    """An attack has beaten a certificate or a bound."""


class Verdict(BaseModel, frozen=True):
    """The status of one scheme under one condition, over all SNRs and seeds, with its evidence."""

    scheme: str
    condition: str
    status: Status
    public: list[str]
    """What every Eve is given, and no status protects."""
    evidence: str
    """One sentence that supports the status."""
    remedy: str
    """What would change the status."""
    causes: list[str] = []
    """Why the scheme's key fails, if it has one and an attack without it succeeds."""
    length_gain: float | None
    """The BLEU-1 that a blind guess gains from knowing each sentence's length."""
    attacks: list[AttackResult]
    """Each attack's best result on each metric."""
    not_applicable: dict[str, str]
    """The reason for each listed attack that cannot run against this system."""
    undertrained: list[str]
    """The attacks whose learning curves suggest that more training could change the status."""
    gaps: list[Gap]
    certificates: list[Certificate]
    missing_certificates: list[MissingCertificate]
    bounds: list[LeakBound]
    """For every Eve at every SNR, or empty if any is unknown or has been withdrawn."""
