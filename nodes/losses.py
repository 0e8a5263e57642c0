"""The interface of a further term in the training loss of Alice and Bob."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..shared import plugins
from ..shared.errors import RunError
from ..shared.wire.messages import LossTerm
from .networks.decoder import Heard


class Loss(plugins.Plugin):
    """Define any of the methods. Each gives a value [batch], whose mean is minimised."""

    table = "losses"

    def at_alice(self, symbols: Tensor, tokens: Tensor) -> Tensor:
        """Return the term for Alice's complex `symbols` [batch, symbols], after the power limit."""
        raise NotImplementedError

    def at_bob(self, logits: Tensor, tokens: Tensor, heard: Heard) -> Tensor:
        """Return the term for `logits` [batch, length, vocabulary]; Alice gets its gradient."""
        raise NotImplementedError

    def at_eve(self, nats: Tensor, tokens: Tensor) -> Tensor:
        """Return the term for an Eve's mean cross-entropy `nats` [batch], for Alice alone."""
        raise NotImplementedError


def sum_loss_terms(
    terms: list[LossTerm], rows: int, value: Callable[[Loss], Tensor]
) -> Tensor | float:
    """Return the weighted terms, summed over a batch of `rows` sentences."""
    total: Tensor | float = 0.0
    for term in terms:
        loss = plugins.resolve_class(term.code, Loss)()
        loss.options = loss.read_options(term.code.options)
        values = torch.as_tensor(value(loss))
        if values.shape != (rows,) or values.is_complex():
            raise RunError(
                f"{type(loss).__name__} must give [{rows}] reals, not {list(values.shape)}"
            )
        total = total + term.weight * values.sum()
    return total


def differentiate_eve_terms(terms: list[LossTerm], nats: Tensor, tokens: Tensor) -> Tensor:
    """Return [batch] the derivative of the summed `at_eve` terms by each sentence's `nats`."""
    nats = nats.detach().requires_grad_()
    total = sum_loss_terms(terms, len(nats), lambda loss: loss.at_eve(nats, tokens))
    (derivative,) = torch.autograd.grad(total + 0 * nats.sum(), nats)
    return derivative
