"""An Eve who mixes a pretrained causal language model with the training text's counts."""

import torch
from pydantic import Field
from torch import Tensor

from .....shared.arrays import Array
from ..language.traversal import compute_next_probabilities
from .llm import Llm


class LlmWithCounts(Llm):
    """The attack `llm`, with its prior interpolated with the counted model."""

    knows = ("encoder", "text")

    class Options(Llm.Options):
        """The settings in the scenario's `options` table."""

        counts_weight: float = Field(0.5, ge=0, le=1)

    def get_known_text(self) -> list[Array]:
        return self.text

    def _log_prior(self, probabilities: Tensor, paths: Tensor, tokens: Tensor) -> Tensor:
        counted = compute_next_probabilities(
            self.model.automaton, paths.numpy(), tokens.contiguous().numpy()
        )
        mixed = (
            probabilities.cpu()
            .clamp(max=1)
            .lerp(torch.from_numpy(counted), self.options.counts_weight)
        )
        return super()._log_prior(mixed, paths, tokens)
