"""An Eve who holds Alice's encoder and asks which of a few sentences was sent."""

from typing import TYPE_CHECKING

from . import Attack

if TYPE_CHECKING:
    from torch import Tensor

    from ..networks.decoder import Heard


class Candidates(Attack):
    """An attack that ranks samples by their likelihood under Alice's encoder."""

    knows = ("encoder",)
    mixed_precision = True
    uses_system_scale = False

    def pick(self, heard: Heard, candidates: Tensor) -> Tensor:
        from .likelihood import compute_candidate_scores

        return compute_candidate_scores(self.encoder, heard, candidates).argmax(1)

    def score(self, heard: Heard, sentences: Tensor) -> Tensor:
        from .likelihood import compute_pool_scores

        return compute_pool_scores(self.encoder, heard, sentences)
