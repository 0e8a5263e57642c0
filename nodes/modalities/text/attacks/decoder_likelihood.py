"""A decoder's logits as a likelihood, for symbols that have no block for each token."""

import torch
from torch import Tensor

from ....networks.decoder import Heard
from ....networks.reader import Reader
from ....systems import System


class DecoderLikelihood:
    """The decoder's posterior at each position, over the tokens' prior."""

    def __init__(self, decoder: Reader, system: System, key: Tensor | None = None) -> None:
        """Decode under `key` [1, key_size] if it is given, and otherwise under `heard.key`."""
        self._decoder = decoder
        self._system = system
        self._key = key

    def compute_log_likelihoods(self, heard: Heard) -> Tensor:
        """Return [batch, length, vocabulary], from symbols at the radiated scale."""
        heard = heard._replace(symbols=self._system.design.amplitude * heard.symbols)
        if self._key is not None:
            heard = heard._replace(key=self._key.repeat(len(heard.sinr), 1).to(heard.sinr.device))
        posteriors = torch.cat(list(self._decoder.iter_marginals(heard)))
        counts = torch.from_numpy(self._system.vocabulary.counts + 1.0).to(posteriors)
        return posteriors.clamp(min=1e-30).log() - counts.log()
