"""Runs an attacker who is a plain module, built from `(model, vocabulary)` as `Decoder` is."""

from typing import Any

from torch import Tensor, nn

from .....shared.errors import RunError
from ....attacks import Attack
from ....networks.decoder import Decoder, Heard
from ....networks.weights import describe_mismatch


class BareModule(Attack):
    """An adapter from a plain module to the `Attack` interface."""

    mixed_precision = True
    module_class: type[nn.Module]
    inherits: bool
    """Whether it starts from a trained decoder's weights, or from the codebook."""

    def setup(self) -> None:
        self.network = self.module_class(self.system.model, self.vocabulary)
        module_state = self.network.state_dict()
        given = self.decoder.state_dict()
        has_built_in_decoder = any(isinstance(member, Decoder) for member in self.network.modules())
        if not self.inherits or not (has_built_in_decoder or module_state.keys() & given.keys()):
            return
        # The module may have more weights, but must take all of the decoder's.
        if describe_mismatch(module_state, module_state | given):
            raise RunError(
                f"the decoder's weights do not fit {self.module_class.__name__}. Keys "
                f"{describe_mismatch(module_state, given)}. To wrap the decoder, subclass "
                'Attack; to start from nothing, set start = "fresh"'
            )
        self.network.load_state_dict(module_state | given)

    def decode(self, heard: Heard) -> Tensor:
        network: Any = self.network
        tokens: Tensor = network.decode(heard)
        return tokens

    def loss(self, heard: Heard, tokens: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        total, nats = self.network(heard, tokens, weights)
        return total, nats
