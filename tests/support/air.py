"""Alice's radio and the channel in one process, with this class where their sockets would be."""

from types import SimpleNamespace

import numpy as np
import torch

from deepssc.channel.process import Channel
from deepssc.nodes.radio.combining import equalise_signal
from deepssc.nodes.radio.shaping import Shaper, build_frame
from deepssc.shared.draws import Draws
from deepssc.shared.scenario.config import ChannelConfig
from deepssc.shared.wire.messages import Frame, Propagate, Site, Sound, Sounding


class Air:
    def __init__(
        self, symbols, snr_db, radio, defence=None, eve=None, jammer=None, recorded_rows=()
    ):
        """Send `symbols` [batch, n]. `eve` has fields of Eve's site."""
        self.radio = ChannelConfig(**radio)
        self.heard = {}
        size = len(symbols)
        self.activity = SimpleNamespace()
        self._symbols = torch.tensor(symbols, dtype=torch.cfloat)
        self._shaper = defence and Shaper(defence, defence.config)
        self._draws = Draws(seed=7, size=size, start=0, stop=size)
        self._emission = SimpleNamespace(beam=torch.ones(size, 1), noise=None), None
        eve = Site(**{"distances_m": [3000.0], "angles_deg": [20.0]} | (eve or {}))
        self.report = Channel(self, None).handle_command(
            Propagate(
                radio=self.radio,
                bob_distance_m=1000.0,
                bob_angle_deg=20.0,
                jammer=jammer,
                receivers={"bob": Site(distances_m=[1000.0], angles_deg=[20.0]), "eve": eve},
                spoofers={"eve": eve} if eve.spoofing else {},
                snr_db=np.full(size, float(snr_db)),
                draws=self._draws,
                gradient_from=[],
                gradient_to=[],
                recorded_rows=list(recorded_rows),
            )
        )

    def receive_message(self, *kinds, sender):
        if sender == "jammer":
            noise = self._draws.normal("jam", 1, self.frame.signal.shape[2])
            rows = self._draws.rows
            beam = np.zeros((rows, 1, 1), np.complex64)
            power = np.ones((rows, 1, 1, 1), complex)
            return Frame(signal=noise, beam=beam, noise=power)
        if Sound in kinds and self._shaper:
            return self._shaper.build_request()
        emission, idle = self._emission
        frame = build_frame(self._symbols, emission, self._draws, self.radio)[0]
        self.frame = frame.model_copy(update={"idle": idle})
        return self.frame

    def send(self, message, to):
        self.heard[to] = message
        if isinstance(message, Sounding):
            self._emission = self._shaper.shape(message)[1:]

    def equalise_reception(self, role):
        return equalise_signal(torch.from_numpy(self.heard[role].signal), self.heard[role])
