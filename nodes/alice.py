"""Alice: encodes sentences, transmits them, and learns from the gradient that comes back."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..shared import plugins
from ..shared.arrays import Array, Arrays
from ..shared.draws import create_generator
from ..shared.wire.messages import Agree, MeasureSizes, Message, Sounding, Transmit
from ..shared.wire.specs import AssumedEve, Network, PluginSpec
from . import losses
from .defences import Defence, Emission
from .defences.cipher import KEY_BITS, FrameKeys, load_cipher
from .networks.encoder import SECRET_REALS
from .networks.quantiser import quantise_symbols
from .radio import shaping
from .radio.sender import Sender
from .runtime.model_factory import build_transmitter
from .runtime.network_node import NetworkNode
from .systems import reliable_snr_db

_NOTABLE_EXCESS = 1.12  # Half a decibel.


class Alice(NetworkNode):
    """The transmitter node."""

    _warned: frozenset[str] = frozenset()
    _defence: tuple[object, Defence] | None = None

    def build_networks(self, networks: dict[str, Network]) -> list[nn.Module]:
        (network,) = networks.values()
        self.transmitter = build_transmitter(network, self.schema, self.compute.device)
        return [self.transmitter.module]

    def execute_command(self, command: Message) -> Arrays:
        if isinstance(command, Agree):
            sender = Sender(
                self.node, command.seed, shaping.Shaper(None, None), command.assumed, command.radio
            )
            # She uses the key even if Bob never gets it, since she must not send in the clear.
            key = create_generator(command.seed, "key").integers(2, size=KEY_BITS, dtype=np.uint8)
            self.agreed[command.slot] = np.packbits(key).tobytes()
            return sender.send_padded(key)
        if isinstance(command, MeasureSizes):
            return {"symbol_counts": self._measure_sizes(command)}
        assert isinstance(command, Transmit)
        reliable_snr_db.set(command.reliable_snr_db)
        self.node.activity.sentences = {"sent": command.tokens[-1]}
        return (
            self._send_frames(command) if command.turn is None else self._run_conversation(command)
        )

    @torch.no_grad()
    def _measure_sizes(self, command: MeasureSizes) -> Array:
        self.prepare_step(command.seed, learns=False)
        key_size = self.transmitter.system.key_size
        sizes = []
        for tokens in self.compute.to_tensor(command.tokens).split(1):
            key = torch.rand(1, key_size).to(tokens.device) if key_size else None
            sizes.append(self.transmitter.encode_unlimited(tokens, key).shape[1])
        return np.array(sizes, np.int64)

    def _run_conversation(self, command: Transmit) -> Arrays:
        if not command.turn:
            assumed = AssumedEve.extract_from(self.transmitter.system.options)
            self._sender = Sender(
                self.node, command.draws.seed, self._build_shaper(command), assumed, command.radio
            )
        encoder: Any = self.transmitter.module
        return self._sender.send_padded(*encoder.compress_frames(command.tokens))

    def _send_frames(self, command: Transmit) -> Arrays:
        draws = command.draws
        tokens = self.compute.to_tensor(command.tokens)
        self.prepare_step(draws.seed, command.learning_rate is not None)
        symbols = self._encode_batch(command, tokens)
        header = self.transmitter.header(tokens)
        header = None if header is None else header.repeat(draws.repeats)
        if command.cipher and (stream := command.keystream):
            keys = self.get_cipher_keys(stream)
            bits = self.transmitter.system.header_bits
            symbols, header = load_cipher(command.cipher).encrypt_frames(
                symbols, header, bits, FrameKeys(list(filter(None, keys)), stream.nonces)
            )
            symbols = quantise_symbols(symbols, self.transmitter.system.constellation)
        emission = Emission(torch.ones(draws.rows, 1, dtype=torch.cdouble))
        idle = None
        if command.defence:
            self.node.send((shaper := self._build_shaper(command)).build_request())
            _, emission, idle = shaper.shape(self.node.receive_message(Sounding))
        frame, signal = shaping.build_frame(symbols, emission, draws, command.radio)
        headers = None if header is None else header.numpy(force=True)
        self.node.send(frame.model_copy(update={"idle": idle, "header": headers}))
        if command.learning_rate is not None:
            extra_loss = losses.sum_loss_terms(
                command.losses, len(tokens), lambda f: f.at_alice(symbols, tokens)
            )
            self.apply_channel_gradient(
                signal, command.learning_rate, own_loss=extra_loss / draws.size
            )
            return {}
        return {"symbol_energy": symbols.detach().abs().square().mean(1).numpy(force=True)}

    def _encode_batch(self, command: Transmit, tokens: Tensor) -> Tensor:
        """Return symbols [repeats × batch, n], encoding a sample once if its copies agree."""
        repeats = command.draws.repeats
        key = None
        secret = None
        if command.key is not None or command.randomised:
            tokens = torch.cat([tokens] * repeats)
            repeats = 1
        if command.key is not None:
            key = self.compute.to_tensor(command.key)
        if command.randomised:
            drawn = command.draws.normal("secret", tokens.shape[1], SECRET_REALS // 2)
            secret = self.compute.to_tensor(drawn.view(np.float32))
        with self.compute.enable_autocast(
            self.compute.should_cast(
                self.transmitter.module, len(tokens) * self.schema.count_positions(tokens.shape[1])
            )
        ):
            symbols = self.transmitter(tokens, key, secret)
        system = self.transmitter.system
        energy = self.transmitter.mean_energy
        name = type(system).__name__
        # Brought weights are measured, and scaled, when they are imported.
        unscaled = not system.mean_power and system.design.amplitude == 1
        if unscaled and energy > _NOTABLE_EXCESS and name not in self._warned:
            self._warned |= {name}
            self.node.notes.append(
                f"{name}'s encoder is {10 * math.log10(energy):.1f} dB over the power limit of "
                "unit energy a complex symbol, so its frames are scaled down to the limit."
            )
        return symbols.repeat(repeats, 1)

    def _build_shaper(self, command: Transmit) -> shaping.Shaper:
        if (config := command.defence) is None:
            return shaping.Shaper(None, None)
        code = PluginSpec(kind=config.kind, digest=command.defence_digest)
        if self._defence is None or self._defence[0] != (config, code):
            self._defence = (config, code), plugins.resolve_class(code, Defence)(config)
        return shaping.Shaper(self._defence[1], config)
