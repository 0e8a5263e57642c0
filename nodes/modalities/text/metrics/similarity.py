"""How alike two sentences are in meaning: the cosine of their sentence embeddings."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from .....shared.arrays import Array
from .....shared.errors import RunError
from .....shared.extras import limit_hub_timeouts, require_extra

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@cache
def load_model() -> Any:
    require_extra("similarity", "Sentence similarity")
    limit_hub_timeouts()
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(MODEL, device="cpu")
    except OSError as error:
        raise RunError(f"cannot load {MODEL}, which is downloaded on first use: {error}") from None


def select_unrelated(sentences: Sequence[str]) -> list[str]:
    """Return an unrelated sentence for each. Their similarity is what knowing nothing scores."""
    half = len(sentences) // 2
    return [*sentences[half:], *sentences[:half]]


def compute_similarities(sent: Sequence[str], *others: Sequence[str]) -> list[Array]:
    """Return [sentences] for each of `others`, against `sent`."""
    indices: dict[str, int] = {}
    rows = [[indices.setdefault(text, len(indices)) for text in texts] for texts in (sent, *others)]
    vectors = load_model().encode(list(indices), normalize_embeddings=True, show_progress_bar=False)
    return [np.einsum("ij,ij->i", vectors[rows[0]], vectors[other]) for other in rows[1:]]
