"""Each token's posterior, from the channel's likelihood and a language model."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ....networks.decoder import Heard
from ....networks.output import split_rows
from ....networks.threads import count_search_threads
from ..language.model import LanguageModel
from ..language.search import Beam
from .codebook import Likelihood

_CHUNK_LOGITS = 1_000_000
_MIN_NATS = -40.0  # Keeps float32 clear of underflow, and one outlier from ruling a token out.


class Posterior(NamedTuple):
    """Of some of a batch's frames."""

    rows: slice
    log_likelihoods: Tensor
    marginals: Tensor
    """Both [rows, length, vocabulary]."""
    log_evidence: Tensor
    """[rows] ln Σ P(sentence) × likelihood."""


def iter_posteriors(
    likelihood: Likelihood, model: LanguageModel, heard: Heard, beam: Beam, decoding: bool = True
) -> Iterator[Posterior]:
    """Yield posteriors in chunks or, unless `decoding`, only the evidence of the plain model."""
    threads = count_search_threads()
    size = max(4, _CHUNK_LOGITS // (heard.length * model.size))
    with ThreadPoolExecutor(threads) as pool:
        for rows in split_rows(len(heard.sinr), size):
            logs = likelihood.compute_log_likelihoods(heard.select_rows(rows)).cpu()
            logs = logs.sub_(logs.amax(2, keepdim=True)).clamp_(min=_MIN_NATS)
            tilted = logs.exp().numpy()
            if decoding:
                tilted *= model.compute_length_tilt(heard.length)
            # Frames that say nothing all have the prior, which is the slowest search.
            copies = 1 if logs.any() else len(logs)
            tilted = tilted[::copies]
            # Small shares, since a frame in a deep fade takes ten times as long as a clear one.
            shares = np.array_split(tilted, min(len(tilted), 4 * threads - 3))
            result = list(
                pool.map(lambda item: model.compute_posteriors(item, beam, decoding), shares)
            )
            marginals, evidence = (
                np.concatenate(item * copies) for item in zip(*result, strict=True)
            )
            yield Posterior(rows, logs, torch.from_numpy(marginals), torch.from_numpy(evidence))
