"""Bob's link through an outside flowgraph, over GNU Radio's ZeroMQ blocks.

Those carry raw complex64 with no authentication. So the flowgraph is on loopback unless this
machine's user says otherwise: a scenario or a run directory cannot send samples anywhere else.
"""

import math
import os
import secrets
import time
import weakref
from contextlib import suppress

import numpy as np
import zmq

from ..shared.arrays import Array
from ..shared.errors import RunError
from ..shared.radio.bursts import Burst, Recovered, count_frames_per_burst
from ..shared.scenario.config import BridgeConfig
from ..shared.wire.bundles import LOOPBACK
from ..shared.wire.service import Node

_POLL_MS = 10
_PADDING = np.zeros(2048, np.complex64)  # Pushes a burst out of the flowgraph's filters.
_MAX_MESSAGE_BYTES = 1 << 26
_SEARCHED_SAMPLES = 4096  # Of a stream with no preamble, the end is kept: one may start there.
_NOTABLE_DB = 1.5


def _close_sockets(context: zmq.Context[zmq.Socket[bytes]], *sockets: zmq.Socket[bytes]) -> None:
    """Close `sockets` and `context`, which alone would wait for ever on collected sockets."""
    for socket in sockets:
        socket.close(linger=0)
    context.term()


class Bridge:
    """A connection to an external flowgraph that carries Bob's link."""

    def __init__(self, config: BridgeConfig, node: Node) -> None:
        self.config = config
        self._node = node
        self._noted = False
        host = os.environ.get("DEEPSSC_BRIDGE_HOST") or LOOPBACK
        listen = os.environ.get("DEEPSSC_BRIDGE_LISTEN") or LOOPBACK
        self._name = f"the flowgraph at {host}, ports {config.send_port} and {config.receive_port},"
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._out = context.socket(zmq.PUSH)
        self._in = context.socket(zmq.PULL)
        weakref.finalize(self, _close_sockets, context, self._out, self._in)
        self._out.sndhwm = 16
        self._in.maxmsgsize = _MAX_MESSAGE_BYTES
        try:  # GNU Radio's source connects, and its sink listens.
            self._out.bind(f"tcp://{listen}:{config.send_port}")
            self._in.connect(f"tcp://{host}:{config.receive_port}")
        except zmq.ZMQError as error:
            raise RunError(
                f"the bridge cannot listen on {listen}:{config.send_port} and connect to "
                f"{host}:{config.receive_port}: {error.strerror}"
            ) from None

    def transmit_frames(self, frames: Array, snr_db: Array) -> tuple[Array, Array]:
        """Return Bob's signal for `frames` [batch, symbols] and his gains, over unit noise."""
        amplitudes = 10 ** ((snr_db - self.config.snr_db) / 20)
        size = frames.shape[1]
        scaled = frames * amplitudes[:, None]
        step = count_frames_per_burst(size)
        bursts = [
            self._exchange_burst(scaled[at : at + step]) for at in range(0, len(frames), step)
        ]
        heard, gains = (np.concatenate([burst[part] for burst in bursts]) for part in (0, 1))
        power = float(np.square(gains).mean())
        noise = max(float(np.mean([burst.noise for burst in bursts])), 1e-9 * power)
        self._check_snr(10 * math.log10(power / noise))
        return (
            (heard / noise**0.5).astype(np.complex64),
            (gains * amplitudes / noise**0.5).astype(np.complex64),
        )

    def _check_snr(self, measured_db: float) -> None:
        if abs(measured_db - self.config.snr_db) > _NOTABLE_DB and not self._noted:
            self._noted = True
            self._node.notes.append(
                f"The flowgraph gives {measured_db:.0f} dB at full scale, and bridge.snr_db is "
                f"{self.config.snr_db:g}, so Bob's true SNR differs from its label by as much."
            )

    def _exchange_burst(self, frames: Array) -> Recovered:
        burst = Burst(secrets.token_hex(8), frames)
        unsent = burst.samples
        stream = _PADDING[:0]
        start = None
        answered = False
        deadline = time.monotonic() + self.config.timeout_s
        while start is None or len(stream) < start + len(burst.samples):
            if time.monotonic() > deadline:
                raise RunError(
                    f"{self._name} {self._describe_timeout(answered, start is not None)}"
                )
            if len(unsent):
                with suppress(zmq.Again):
                    self._out.send(np.concatenate([unsent, _PADDING]).tobytes(), zmq.DONTWAIT)
                    unsent = unsent[:0]
            self._node.mark_busy()
            if not self._in.poll(_POLL_MS):
                with suppress(zmq.Again):
                    self._out.send(_PADDING.tobytes(), zmq.DONTWAIT)
                continue
            if start is None:
                stream = stream[-_SEARCHED_SAMPLES:]
            stream = np.concatenate([stream, self._receive_samples()])
            answered = True
            start = burst.find_start(stream) if start is None else start
        return burst.recover_frames(stream[start : start + len(burst.samples)])

    def _receive_samples(self) -> Array:
        data = self._in.recv()
        samples = np.frombuffer(data, np.complex64, len(data) // 8)
        if len(data) % 8 or not np.isfinite(samples).all():
            raise RunError(f"{self._name} must send finite complex samples, with no tags")
        return samples

    def _describe_timeout(self, answered: bool, result: bool) -> str:
        waited = f"within {self.config.timeout_s:g} s"
        if result:
            return f"stopped in the middle of a burst, and did not finish it {waited}"
        if answered:
            return f"returned samples, but no preamble {waited}; check its signal path and noise"
        return f"returned no samples {waited}; is it running?"
