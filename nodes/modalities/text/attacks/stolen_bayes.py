"""An attack that combines Bob's logits with the language model, whatever the symbols' layout."""

from typing import TYPE_CHECKING, override

from .....shared.arrays import Array
from ....attacks import Attack
from .bayes import Bayes

if TYPE_CHECKING:
    from .codebook import Likelihood


class StolenBayes(Bayes):
    """The attack `bayes`, with the decoder's posterior over its prior as the likelihood."""

    knows = ("decoder", "text")
    needs = ("text", "trainable")
    loss = Attack.loss  # Logits are not a calibrated likelihood.
    score = Attack.score

    @override
    def build_likelihood(self, text: list[Array]) -> Likelihood:
        from .decoder_likelihood import DecoderLikelihood

        return DecoderLikelihood(self.decoder, self.system)
