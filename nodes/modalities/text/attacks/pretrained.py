"""Loading a pretrained causal language model, and checking that the beam search can run it."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from .....shared.errors import RunError
from .....shared.extras import limit_hub_timeouts, require_extra

_MAX_TOTAL_VARIATION = 1e-3
_PROBE_TEXT = "The committee will meet again before the end of the year."


class PretrainedModel(NamedTuple):
    """A model with its tokenizer."""

    tokenizer: Any
    model: Any
    revision: str
    """The hub's commit or, for a directory, the SHA-256 of its weights."""


@cache
def load_language_model(name: str, revision: str, device: torch.device) -> PretrainedModel:
    """Load `name`, a directory or a hub repository at `revision`.

    Raises RunError if it cannot be loaded, or if its cache cannot serve the beam search.
    """
    require_extra("llm", "The attack llm")
    limit_hub_timeouts()
    from transformers import AutoModelForCausalLM, AutoTokenizer, logging
    from transformers.utils import cached_file, extract_commit_hash

    # A bar's lock outlives a node's process, and Python then warns of a leak.
    logging.disable_progress_bar()
    try:
        commit = extract_commit_hash(cached_file(name, "config.json", revision=revision), None)
        options = {"revision": commit or revision, "trust_remote_code": False}
        tokenizer = AutoTokenizer.from_pretrained(name, **options)
        model = AutoModelForCausalLM.from_pretrained(
            name, use_safetensors=True, dtype=torch.float32, **options
        )
    except (OSError, ValueError) as error:
        raise RunError(f"cannot load the language model {name}: {error}") from None
    model.to(device).eval().requires_grad_(False)
    try:
        _verify_cache(model, torch.tensor([tokenizer.encode(_PROBE_TEXT)], device=device))
    except Exception as error:  # Each architecture fails in its own way.
        raise RunError(
            f"the language model {name} ({model.config.model_type}) cannot be used, because the "
            "search needs a key-value cache whose entries can be masked, which recurrent and "
            f"hybrid models lack ({type(error).__name__}: {error}); set options.model to a "
            "causal Transformer"
        ) from None
    return PretrainedModel(tokenizer, model, commit or _hash_weights(Path(name)))


def _verify_cache(model: Any, tokens: torch.Tensor) -> None:
    """Raise an error unless a cache with masked entries predicts as a plain pass over `tokens`."""
    prefix_length = tokens.shape[1] - 1
    discarded = tokens[:, :3]
    cache = model(torch.cat([tokens[:, :-1], discarded], 1), use_cache=True).cache
    cache.batch_select_indices(tokens.new_zeros(2))
    mask = [1] * prefix_length + [0] * discarded.shape[1] + [1]
    cached = model(
        tokens[:, -1:].repeat(2, 1),
        attention_mask=tokens.new_tensor([mask] * 2),
        position_ids=tokens.new_full((2, 1), prefix_length),
        cache=cache,
        use_cache=True,
    )
    difference = cached.logits[1, -1].softmax(0) - model(tokens).logits[0, -1].softmax(0)
    if not (distance := float(difference.abs().sum()) / 2) <= _MAX_TOTAL_VARIATION:
        raise ValueError(f"cached predictions differ by a total variation of {distance:.3f}")


def _hash_weights(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(directory.glob("*.safetensors")):
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"
