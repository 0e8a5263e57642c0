"""What transmitters and receivers have in common: they hold the networks that they are sent."""

import torch
from torch import Tensor, nn

from ...shared import plugins
from ...shared.arrays import Arrays
from ...shared.wire.messages import Fetch, Gradient, Hardware, Keystream, Load, Message, Setup
from ...shared.wire.service import Node
from ...shared.wire.specs import Network
from ..networks.vocabulary import deserialize_schema
from .data_parallel import ReplicaGroup
from .device import Compute
from .optimizer import Optimizer


class NetworkNode:
    """The base of the nodes that hold neural networks."""

    def __init__(self, node: Node, setup: Setup) -> None:
        self.node = node
        self.compute = Compute(setup.compute, node.device)
        pools = node.bundle.chains > 1 and not node.bundle.side_by_side
        self._pool = ReplicaGroup(node, self.compute.device).sum_gradients if pools else None
        self.agreed: dict[str, bytes | None] = {}
        """Keys from the channel, by slot. They never leave this process."""
        self._kinds: list[str] = []
        self._learning: nn.Module | None = None
        node.notes += self.compute.notes
        node.hardware = Hardware(device=str(self.compute.device), precision=self.compute.precision)

    def handle_command(self, command: Message) -> Arrays:
        if isinstance(command, Fetch):
            return self.optimizer.export_state(command.optimizer)
        if isinstance(command, Load):
            designs = [network.design for network in command.networks.values()]
            codes = [
                code
                for model_spec in designs
                for code in (model_spec.system.code, model_spec.attack)
                if code
            ]
            self._kinds = list(dict.fromkeys(code.kind for code in codes))
        with plugins.wrap_plugin_errors(self._kinds):
            return (
                self._load_networks(command)
                if isinstance(command, Load)
                else self.execute_command(command)
            )

    def build_networks(self, networks: dict[str, Network]) -> list[nn.Module]:
        """Replace the node's networks, and return the module that holds each one's weights."""
        raise NotImplementedError

    def execute_command(self, command: Message) -> Arrays:
        raise NotImplementedError

    def get_cipher_keys(self, stream: Keystream) -> list[bytes | None]:
        """Return each frame's key, or None where this node lacks it."""
        copies = (
            [self.agreed.get(s) for s in stream.slots]
            if stream.key is None
            else [stream.key.tobytes()]
        )
        return [key for key in copies for _ in range(len(stream.nonces) // len(copies))]

    def prepare_step(self, seed: int, learns: bool) -> None:
        """Seed dropout, and enable it only if the step `learns`."""
        torch.manual_seed(seed)
        if self._learning is not None and self._learning.training != learns:
            self._learning.train(learns)

    def apply_channel_gradient(
        self, sent: Tensor, learning_rate: float, sign: int = 1, own_loss: Tensor | float = 0.0
    ) -> None:
        """Wait for the gradient with respect to `sent`, and update the weights."""
        gradient = sign * self.compute.to_tensor(self.node.receive_message(Gradient).signal)
        # The same as sent.backward(gradient), which would spend half a second importing sympy.
        if (loss := (gradient.conj() * sent).real.sum() + own_loss).requires_grad:
            loss.backward()
        self.optimizer.update_weights(learning_rate)

    def _load_networks(self, command: Load) -> Arrays:
        self.compute.allocate_cores(command.share)
        self.schema = deserialize_schema(command.sample_schema)
        self._learning = None
        self.node.activity.format_sample = self.schema.format_sample
        modules = self.build_networks(command.networks)
        if command.training is not None:
            (self._learning,) = modules
            (network,) = command.networks.values()
            self.optimizer = Optimizer(self._learning, command.training, network.state, self._pool)
            return {}
        for module in modules:
            for member in module.requires_grad_(False).modules():
                if isinstance(member, nn.RNNBase):  # cuDNN has no backward pass in eval mode.
                    member.train().dropout = 0.0
        return {}
