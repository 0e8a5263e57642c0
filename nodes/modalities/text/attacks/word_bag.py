"""An Eve who does not try to write the sentence, only to name the words most likely to be in it.

On a weak link this scores well above greedy decoding, which commits to its first mistake.
"""

from typing import TYPE_CHECKING

from ....attacks.decoder import DecoderAttack

if TYPE_CHECKING:
    from torch import Tensor

    from ....networks.decoder import Heard


class WordBag(DecoderAttack):
    """An attack that predicts each position's token from the signal alone."""

    needs = ("text", "trainable")

    def decode(self, heard: Heard) -> Tensor:
        import torch

        from .bag_selection import select_likeliest_words

        parts = self.decoder.iter_marginals(heard)
        return torch.cat(
            [select_likeliest_words(marginals, self.vocabulary) for marginals in parts]
        )

    def loss(self, heard: Heard, tokens: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        return self.decoder.compute_marginal_loss(heard, tokens, weights)
