"""The channel process: carries frames to each receiver, and gradients back."""

import numpy as np

from ..shared import plugins
from ..shared.arrays import Array, Arrays
from ..shared.draws import Draws, derive_seed
from ..shared.errors import RunError
from ..shared.radio.layout import Layout, compute_channel_memory, get_cyclic_prefix, get_layout
from ..shared.roles import ALICE, BOB, JAMMER
from ..shared.wire.codec import WireError
from ..shared.wire.messages import (
    RECORDED,
    Announce,
    Feedback,
    Frame,
    Gradient,
    Message,
    Propagate,
    Reception,
    Setup,
    Slot,
    Sound,
)
from ..shared.wire.service import Node
from . import propagation
from .bridge import Bridge
from .links import ConversationPosition, Links
from .models import ChannelModel, Link


class Channel:
    """The channel node."""

    def __init__(self, node: Node, setup: Setup) -> None:
        self._node = node
        self._bridge: Bridge | None = None

    def handle_command(self, command: Message) -> Arrays:
        if not isinstance(command, Propagate):
            raise WireError(f"the channel has no use for {type(command).__name__}")
        with plugins.wrap_plugin_errors([command.radio.fading]):
            if command.turn is None:
                return self._run_round(command)
            if not command.turn:
                self._position = ConversationPosition(command.draws.seed, 0)
            return self._run_conversation(command)

    def _run_round(self, command: Propagate) -> Arrays:
        first: Message = self._node.receive_message(Sound, Frame, sender=ALICE)
        if isinstance(first, Frame):
            return self._propagate_frame(command, Links(command), first)
        assert isinstance(first, Sound)
        links = Links(command, first)
        self._node.send(links.build_sounding(first), ALICE)
        return self._propagate_frame(
            command, links, self._node.receive_message(Frame, sender=ALICE)
        )

    def _run_conversation(self, command: Propagate) -> Arrays:
        """Return the values of every block of every round, in turn."""
        rounds: list[Arrays] = []
        listening = [role for role in command.receivers if role not in command.idle_receivers]
        while True:
            notice: Message = self._node.receive_message(Sound, Announce, sender=ALICE)
            if isinstance(notice, Sound):
                position = self._position
                sounded = _build_round_command(command, len(rounds), notice.rows, notice.rows)
                self._node.send(Links(sounded, notice, position).build_sounding(notice), ALICE)
                frame = self._node.receive_message(Frame, sender=ALICE)
                used = _build_round_command(command, len(rounds), notice.rows, len(frame.signal))
                rounds.append(self._propagate_frame(used, Links(used, notice, position), frame))
                block_index = position.block_index + len(frame.signal)
                self._position = position._replace(block_index=block_index)
                notice = self._node.receive_message(Announce, sender=ALICE)
            assert isinstance(notice, Announce)
            for receiver in listening:
                self._node.send(notice, receiver)
            if notice.last:
                return {
                    name: np.concatenate([values[name] for values in rounds]) for name in rounds[0]
                }
            feedback = self._node.receive_message(Feedback, sender=BOB)
            for role in (ALICE, *(role for role in listening if role != BOB)):
                self._node.send(feedback, role)

    def _propagate_frame(self, command: Propagate, links: Links, frame: Frame) -> Arrays:
        batch, antennas, size = frame.signal.shape
        idle = np.zeros(batch, np.int64) if frame.idle is None else frame.idle
        layout = get_layout(command.radio, size)
        frames = {ALICE: frame}
        if command.jammer:
            self._node.send(Slot(symbols=size), JAMMER)
            frames[JAMMER] = self._node.receive_message(Frame, sender=JAMMER)
        drawn = {}
        signals = {ALICE: frame.signal}
        values = {}
        for receiver in command.receivers:
            drawn[receiver] = {ALICE: links.draw_alice_link(receiver, layout, antennas, idle)}
            if command.jammer:
                drawn[receiver][JAMMER] = links.draw_jammer_link(receiver, layout)
            if receiver == BOB and command.bridge:
                reception, sinr = self._transmit_over_bridge(command, frame)
            else:
                reception, sinr = _compute_reception(
                    command, links.model, layout, receiver, frames, drawn[receiver]
                )
            if receiver not in command.idle_receivers:
                self._node.send(_mask_channel_state(command, receiver, reception), receiver)
            signals[receiver] = reception.signal
            values[f"{receiver}/sinr"] = sinr
        self._node.activity.sinr = {r: values[f"{r}/sinr"] for r in command.receivers}
        gradients = {r: self._receive_gradient(r, signals[r].shape) for r in command.gradient_from}
        for role in command.gradient_to:
            sent = frames[role].signal
            parts = [links.model.adjoint(drawn[r][role], sent, g) for r, g in gradients.items()]
            total = _validate_signal(links.model, "adjoint", np.sum(parts, 0), sent.shape)
            self._node.send(Gradient(signal=total), role)
        if command.gradient_to:
            return {}
        if command.recorded_rows:
            rows = [row for row in command.recorded_rows if row < batch]
            values |= {
                RECORDED + role: _record_samples(command, layout, role, signal, rows)
                for role, signal in signals.items()
            }
        if command.radio.multipath:
            values |= {
                f"{receiver}/prefix_bits": _bound_prefix_bits(layout, frame, by_source[ALICE])
                for receiver, by_source in drawn.items()
                if receiver != BOB
            }
        energy = np.square(np.abs(frame.signal)).sum(1).mean(1)
        return values | {
            "power_mw": energy * 10 ** (links.power_dbm / 10),
            "papr_db": layout.compute_papr_db(frame.signal),
            "idle": idle,
            "symbols": np.full(batch, len(layout.data_indices)),
            "masked_symbols": np.count_nonzero(~frame.signal.any(1), axis=1),
        }

    def _transmit_over_bridge(self, command: Propagate, frame: Frame) -> tuple[Reception, Array]:
        assert command.bridge is not None
        if self._bridge is None or self._bridge.config != command.bridge:
            self._bridge = None  # Frees its port.
            self._bridge = Bridge(command.bridge, self._node)
        signal, gain = self._bridge.transmit_frames(frame.signal[:, 0], command.snr_db)
        reception = Reception(
            signal=signal[:, None],
            gain=gain[:, None, None],
            covariance=np.ones((len(gain), 1, 1, 1), np.complex128),
            header=frame.header,
        )
        return reception, np.square(np.abs(gain))

    def _receive_gradient(self, receiver: str, shape: tuple[int, ...]) -> Array:
        gradient = self._node.receive_message(Gradient, sender=receiver).signal
        if gradient.shape != shape:
            raise WireError(f"{receiver} sent a gradient of shape {gradient.shape}, not {shape}")
        return gradient


def _build_round_command(command: Propagate, number: int, sounded: int, used: int) -> Propagate:
    draws = Draws(seed=derive_seed(command.draws.seed, number), size=sounded, start=0, stop=used)
    return command.model_copy(update={"draws": draws, "snr_db": np.full(used, command.snr_db[0])})


def _draw_noise(command: Propagate, receiver: str, antennas: int, layout: Layout) -> Array:
    return command.draws.normal(f"noise/{receiver}", antennas, layout.size)


def _record_samples(
    command: Propagate, layout: Layout, role: str, signal: Array, rows: list[int]
) -> Array:
    """Return the baseband [rows, antennas, uses] of the `signal` that `role` sent or received."""
    if role == ALICE or not command.radio.multipath:
        return layout.to_baseband(signal[rows])
    antennas = signal.shape[1]
    noise = _draw_noise(command, role, antennas, layout)[rows]
    spare_noise = command.draws.normal(f"spare noise/{role}", antennas, layout.uses)[rows]
    return layout.sample_reception(signal[rows] - noise, noise, spare_noise)


def _compute_reception(
    command: Propagate,
    model: ChannelModel,
    layout: Layout,
    receiver: str,
    frames: dict[str, Frame],
    links: dict[str, Link],
) -> tuple[Reception, Array]:
    """Return the reception, and the SINR [batch] that bounds the information in it."""
    batch, _, antennas, _ = links[ALICE].gains.shape
    signal = _draw_noise(command, receiver, antennas, layout)
    covariance = random = np.tile(np.eye(antennas, dtype=np.complex128), (batch, 1, 1, 1))
    for transmitter, frame in frames.items():
        link = links[transmitter]
        signal += _validate_signal(model, "apply", model.apply(link, frame.signal), signal.shape)
        if frame.noise is not None:
            noise = layout.expand_to_symbols(frame.noise)
            interference = propagation.compute_received_covariance(link.gains, noise)
            covariance = covariance + interference
            # Eve may know what a hostile jammer sends, and anyone can learn a fixed pattern.
            is_noise_jammer = command.jammer is not None and command.jammer.kind == "noise"
            if transmitter == ALICE or (is_noise_jammer and receiver == BOB):
                random = random + interference
    alice = frames[ALICE]
    gain = (links[ALICE].gains * layout.expand_to_symbols(alice.beam)[:, :, None]).sum(3)
    sinr = propagation.compute_sinr(gain, random)
    return (
        Reception(signal=signal, gain=gain, covariance=covariance, header=alice.header),
        propagation.compute_equivalent_sinr(
            sinr if sinr.shape[1] == 1 else sinr[:, layout.data_indices]
        ),
    )


def _bound_prefix_bits(layout: Layout, frame: Frame, link: Link) -> Array:
    """Return [batch] an upper bound on what a receiver learns from the samples that OFDM discards.

    Those are the cyclic prefixes and the last path's tail. They receive the prefixes' energy, and
    artificial noise counts as signal, since it is not independent of that in the other samples.
    """
    energy = np.square(np.abs(layout.to_baseband(frame.signal))).sum((1, 2))
    prefix_energy = np.maximum(energy - np.square(np.abs(frame.signal)).sum((1, 2)), 0)
    prefix_samples = len(layout.times_s) * get_cyclic_prefix(layout.radio)
    sample_count = max(prefix_samples + compute_channel_memory(layout.radio), 1)
    power_gains = np.square(np.abs(link.gains)).sum(3).mean(1)
    snr = power_gains * prefix_energy[:, None] / sample_count
    return np.asarray(sample_count * np.log2(1 + snr).sum(1))


def _mask_channel_state(command: Propagate, receiver: str, reception: Reception) -> Reception:
    """Remove the gains from the reception of a receiver that must estimate them."""
    if command.radio.csi == "perfect":
        return reception
    radio = command.radio.model_copy(update={} if receiver == BOB else {"speed_m_s": 0.0})
    known: dict[str, object] = {"radio": radio}
    if receiver == BOB or command.receivers[receiver].estimates:
        known |= {"gain": None, "covariance": reception.covariance.mean(1, keepdims=True)}
    return reception.model_copy(update=known)


def _validate_signal(
    model: ChannelModel, method: str, signal: Array, shape: tuple[int, ...]
) -> Array:
    signal = np.asarray(signal, np.complex64)
    if signal.shape != shape or not np.isfinite(signal.sum()):
        raise RunError(f"{type(model).__name__}.{method}() must give finite numbers {list(shape)}")
    return signal
