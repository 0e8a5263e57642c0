"""An attack that trains nothing: it has the channel's likelihood and a counted language model."""

from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from .....shared.arrays import Array
from ....attacks import Attack
from ....defences.cipher import load_cipher

if TYPE_CHECKING:
    from torch import Tensor

    from ....attacks.secret_encoder import SecretEncoder
    from ....networks.decoder import Heard
    from .codebook import Likelihood
    from .posterior import Posterior


class Bayes(Attack):
    """An attack that computes each token's posterior under the counted language model."""

    knows: ClassVar[Collection[str]] = ("encoder", "text")
    needs: ClassVar[Collection[str]] = ("aligned", "text")
    uses_system_scale = False

    class Options(Attack.Options):
        """The settings in the scenario's `options` table."""

        answer: Literal["bag", "order"] | None = None
        """The words of highest expected BLEU-1, as Eve wants, or each position's, as Bob does."""
        tokens: int = Field(64, ge=1, le=1024)
        histories: int = Field(96, ge=1, le=1024)

    def setup(self) -> None:
        from ..language.model import get_language_model
        from ..language.search import Beam

        text = self.get_known_text()
        self.likelihood = self.build_likelihood(text)
        self.model = get_language_model(text, len(self.vocabulary), self.vocabulary.end)
        self.beam = Beam(self.options.tokens, self.options.histories)

    @cached_property
    def secret_encoder(self) -> SecretEncoder:
        """Alice's encoder, followed by any cipher whose key the attack lacks."""
        from ....attacks.secret_encoder import SecretEncoder

        return SecretEncoder(
            self.encoder, load_cipher(self.cipher_code) if self.cipher_code else None
        )

    def build_likelihood(self, text: list[Array]) -> Likelihood:
        """Return the model of the symbols. Any secret that the attack lacks is marginalised."""
        from .likelihood_selection import select_likelihood

        return select_likelihood(self.secret_encoder, text, self.device)

    def get_known_text(self) -> list[Array]:
        return self.text

    def compute_marginals(self, posterior: Posterior) -> Tensor:
        return posterior.marginals

    def decode(self, heard: Heard) -> Tensor:
        import torch

        from .bag_selection import select_likeliest_words
        from .posterior import iter_posteriors

        in_order = (self.options.answer or ("order" if self.is_bob else "bag")) == "order"
        parts = map(
            self.compute_marginals, iter_posteriors(self.likelihood, self.model, heard, self.beam)
        )
        return torch.cat(
            [p.argmax(2) if in_order else select_likeliest_words(p, self.vocabulary) for p in parts]
        )

    def loss(self, heard: Heard, tokens: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss, with each sentence's posterior cross-entropy on its first token."""
        from .posterior import iter_posteriors

        truth = tokens.cpu()
        nats = weights.new_zeros(weights.shape)
        prior = self.model.compute_joint_nats(truth.numpy())
        for part in iter_posteriors(self.likelihood, self.model, heard, self.beam, decoding=False):
            fit = part.log_likelihoods.gather(2, truth[part.rows, :, None]).sum((1, 2))
            sentence_nats = part.log_evidence - fit + part.log_evidence.new_tensor(prior[part.rows])
            nats[part.rows, 0] = sentence_nats.clamp(min=0).to(nats)
        return (nats * weights).sum(), nats

    def score(self, heard: Heard, sentences: Tensor) -> Tensor:
        from ....attacks.likelihood import compute_pool_scores

        return compute_pool_scores(self.encoder, heard, sentences)
