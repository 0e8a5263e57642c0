"""The jammer: a second transmitter, which sends noise or a pattern that it learns against Bob."""

import numpy as np
from torch import nn

from ..shared.arrays import Arrays
from ..shared.wire.messages import Frame, Jam, Message, Slot
from ..shared.wire.specs import Network
from .runtime.model_factory import build_pattern
from .runtime.network_node import NetworkNode


class Jammer(NetworkNode):
    """The jamming node."""

    def build_networks(self, networks: dict[str, Network]) -> list[nn.Module]:
        (network,) = networks.values()
        self._pattern = build_pattern(network, self.compute.device)
        return [self._pattern]

    def execute_command(self, command: Message) -> Arrays:
        assert isinstance(command, Jam)
        rows = command.draws.rows
        symbols = self.node.receive_message(Slot).symbols
        if command.learned:
            pattern = self._pattern(symbols).expand(rows, 1, -1)
            signal = pattern.numpy(force=True)
        else:
            signal = command.draws.normal("jamming", 1, symbols)
        # Pilots show a receiver how strong the interference is, and nothing of its pattern.
        power = np.ones((rows, 1, 1, 1), np.complex128)
        self.node.send(Frame(signal=signal, beam=np.zeros((rows, 1, 1), np.complex64), noise=power))
        if command.learning_rate is not None:
            self.apply_channel_gradient(pattern, command.learning_rate, sign=-1)
        return {}
