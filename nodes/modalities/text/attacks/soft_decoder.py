"""An attack on separate source and channel coding that keeps the bits' probabilities."""

from typing import TYPE_CHECKING, override

from .....shared.arrays import Array
from ....attacks import Attack
from .bayes import Bayes

if TYPE_CHECKING:
    from .codebook import Likelihood


class SoftDecoder(Bayes):
    """The attack `bayes`, with a likelihood from the LDPC decoder's soft output."""

    knows = ("decoder", "text")
    needs = ("source code", "text")
    loss = Attack.loss  # Each position's likelihood already includes its neighbours' evidence.
    score = Attack.score

    @override
    def build_likelihood(self, text: list[Array]) -> Likelihood:
        from ..systems.separate_coding import SeparateCodec
        from .bit_likelihood import BitLikelihood

        assert isinstance(self.decoder, SeparateCodec)
        return BitLikelihood(self.decoder, self.vocabulary)
