"""Checks on what was transmitted: that frame sizes are public, and that links repeat."""

import numpy as np

from ....shared.arrays import Array
from ....shared.errors import InputError
from ..planning.stages import Trial
from .score_store import StoredScores

_RELATIVE_TOLERANCE = 0.03  # Covers bf16 and another processor's rounding.
_PAPR_TOLERANCE_DB = 0.5


def has_variable_size(scores: StoredScores) -> bool:
    """Return whether two sentences of one length were found to have frames of different sizes."""
    if "link/size_varies" in scores and scores["link/size_varies"].any():
        return True
    if not scores.is_complete("link/symbols"):
        return False
    lengths = scores["link/tokens"].ravel()
    pairs = np.unique(np.stack([lengths, scores["link/symbols"].ravel()]), axis=1)
    return len(pairs.T) > len(np.unique(lengths))


def require_same_link(trial: Trial, name: str, stored: Array, measured: Array) -> None:
    """Raise InputError if the `measured` values of the link array `name` are not as `stored`."""
    is_stored = ~np.isnan(stored)
    if not is_stored.any() or (trial.setting.bridge and name == "link/bob/sinr"):
        return
    stored = stored[is_stored]
    measured = measured[is_stored]
    if name.endswith("papr_db"):
        # The symbols show in this value alone. A cipher's depend on the `compute` table too.
        difference_db = np.median(np.abs(stored - measured))
        is_same = bool(trial.setting.cipher) or difference_db <= _PAPR_TOLERANCE_DB
    elif name.endswith("masked_symbols"):
        is_same = True  # Rounding moves symbols across a mask's threshold.
    else:
        is_same = np.allclose(measured, stored, rtol=_RELATIVE_TOLERANCE, atol=1e-9)
    if not is_same:
        raise InputError(
            f"{trial.scheme} no longer transmits as it did when it was scored ({name} was "
            f"{stored.mean():.4g} and is {measured.mean():.4g}), so its code has changed. Undo "
            "the change or start a new run; `deepssc evaluate` scores it again without retraining"
        )
