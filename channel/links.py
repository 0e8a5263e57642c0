"""Drawing a batch's links: each receiver's gains, and what Alice learns of Bob's."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..shared.arrays import Array
from ..shared.draws import Draws, derive_seed
from ..shared.errors import RunError
from ..shared.radio.layout import Layout
from ..shared.radio.statistics import compute_direct_path_rotation, get_profile
from ..shared.roles import BOB
from ..shared.scenario.config import ChannelConfig
from ..shared.wire.messages import Propagate, Site, Sound, Sounding
from . import budget
from .models import Link, create_channel_model
from .scattering import apply_doppler, compute_frequency_response, compute_steering

_RANK_SAMPLES = 1 << 16

_cached_model = lru_cache(8)(create_channel_model)


class ConversationPosition(NamedTuple):
    """The start of a round within its conversation."""

    seed: int
    block_index: int


class Links:
    """Each sentence has its own fading block on each link. Of the receivers, only Bob moves."""

    def __init__(
        self,
        command: Propagate,
        sounded: Sound | None = None,
        position: ConversationPosition | None = None,
    ) -> None:
        self._position = position
        self._command = command
        self._radio = command.radio
        self._draws = command.draws
        self._blocks = sounded.blocks if sounded else 1
        self._paths = len(get_profile(self._radio).powers)
        self.model = _cached_model(self._radio, command.channel_digest)
        self.power_dbm = budget.compute_transmit_power_dbm(
            self._radio, command.bob_distance_m, command.snr_db
        )
        """[batch] Alice's power limit."""

    def draw_alice_link(
        self, receiver: str, layout: Layout, antennas: int, idle: Array | int
    ) -> Link:
        """Return Alice's link to `receiver`, after she skips `idle` of the sounded blocks."""
        site = self._command.receivers[receiver]
        paths = self._draw_sounded_paths(receiver, site, antennas)
        chosen = paths[np.arange(len(paths)), idle if paths.shape[1] > 1 else 0]
        direct = compute_steering(np.array(site.angles_deg), antennas)
        return self._build_link(
            f"alice/{receiver}", receiver, layout, chosen, direct, site.distances_m
        )

    def draw_jammer_link(self, receiver: str, layout: Layout) -> Link:
        """Return the jammer's link, whose direct path is off the axis that faces Alice."""
        config = self._command.jammer
        name = f"jammer/{receiver}"
        assert config is not None
        antennas = len(self._command.receivers[receiver].distances_m)
        paths = self._draws.normal(f"fading/{name}", antennas, 1, self._paths, paired=True)
        distance_m = config.distance_m if receiver == BOB else config.eve_distance_m
        direct = compute_steering(config.angle_deg, antennas).T
        link = self._build_link(name, receiver, layout, paths, direct, [distance_m])
        return link._replace(gains=link.gains * np.float32(10 ** (config.power_db / 20)))

    def build_sounding(self, request: Sound) -> Sounding:
        """Return Alice's estimate of Bob's link. The first block is that of an unsounded frame."""
        command = self._command
        antennas = request.antennas
        bob = Site(distances_m=[command.bob_distance_m], angles_deg=[command.bob_angle_deg])
        true = self._draw_first_antenna(BOB, bob, antennas)
        error = self._draws.normal("sounding error", *true.shape[1:], paired=True)
        estimate = _add_estimation_error(self._radio, true, error)
        bob_snr = self._compute_mean_snr(bob.distances_m)
        for eve, site in command.spoofers.items():
            # Links are reciprocal, so her pilot adds her own link to Bob's.
            ratio = site.spoofing * self._compute_mean_snr(site.distances_m)[0, 0] / bob_snr[0, 0]
            estimate = estimate + ratio**0.5 * self._draw_first_antenna(eve, site, antennas)
        ranks = np.ones(estimate.shape[:2])
        if request.blocks > 1:
            law = _sample_strengths(
                self._radio, command.channel_digest, antennas, command.bob_angle_deg
            )
            ranks = np.searchsorted(law, _compute_strength(estimate)) / len(law)
        return Sounding(
            gains=(np.sqrt(bob_snr)[..., None, None] * estimate).astype(np.complex64),
            ranks=ranks,
            assumed_snr=float(self._compute_mean_snr([request.assumed_distance_m])[0, 0]),
            line_of_sight_share=get_profile(self._radio).line_of_sight_share,
        )

    def _draw_sounded_paths(self, receiver: str, site: Site, antennas: int) -> Array:
        """Return [batch, blocks, receiving, sending, paths], at the time of the sounding.

        An Eve whose link has no bearing on Alice's choice needs only one block.
        """
        shape = len(site.distances_m), antennas, self._paths
        paths = self._draws.normal(f"fading/alice/{receiver}", 1, *shape, paired=True)
        if self._position and site.coherence_blocks != 1:
            paths = _draw_slow_fading(self._position, receiver, site, paths.shape)
        elif self._blocks > 1 and (receiver == BOB or site.spoofing):
            name = "later blocks" if receiver == BOB else f"later blocks/{receiver}"
            later = self._draws.normal(name, self._blocks - 1, *shape, paired=True)
            paths = np.concatenate([paths, later], 1)
        if any(site.correlations):
            shared = np.array(site.correlations, np.float32)[:, None, None]
            bobs = self._draw_sounded_paths(
                BOB, Site(distances_m=[1.0], angles_deg=[0.0]), antennas
            )
            paths = shared * bobs + np.sqrt(1 - shared**2) * paths
        return paths

    def _draw_first_antenna(self, receiver: str, site: Site, antennas: int) -> Array:
        """Return coefficients [batch, blocks, subcarriers, sending] at the time of the sounding."""
        paths = self._draw_sounded_paths(receiver, site, antennas)[:, :, :1]
        scatter = compute_frequency_response(self._radio, paths)
        return self._draw_coefficients(scatter, compute_steering(site.angles_deg[0], antennas))[
            ..., 0, :
        ]

    def _build_link(
        self,
        name: str,
        receiver: str,
        layout: Layout,
        paths: Array,
        direct: Array,
        distances_m: list[float],
    ) -> Link:
        radio = self._radio
        draws = self._draws
        if receiver == BOB and radio.speed_m_s:
            times_s = radio.sounding_age_s + layout.times_s
            moving = apply_doppler(radio, paths, times_s, draws, f"motion/{name}")
            scatter = compute_frequency_response(radio, moving)[:, layout.period, layout.subcarrier]
            rotation = compute_direct_path_rotation(radio, times_s)[layout.period]
            direct = rotation[:, None, None] * direct
        else:
            scatter = layout.expand_to_symbols(compute_frequency_response(radio, paths))
        amplitude = np.sqrt(self._compute_mean_snr(distances_m))[:, None, :, None]
        gains = (amplitude * self._draw_coefficients(scatter, direct)).astype(np.complex64)
        return Link(gains, draws.model_copy(update={"seed": derive_seed(draws.seed, "link", name)}))

    def _draw_coefficients(self, scatter: Array, direct: Array) -> Array:
        coefficients = np.asarray(self.model.draw(scatter, direct))
        if coefficients.shape != scatter.shape or not np.isfinite(coefficients).all():
            name = type(self.model).__name__
            raise RunError(f"{name}.draw() must give finite numbers {list(scatter.shape)}")
        return coefficients

    def _compute_mean_snr(self, distances_m: list[float]) -> Array:
        return budget.compute_mean_snr(self._radio, self.power_dbm, np.array(distances_m))


def _draw_slow_fading(
    position: ConversationPosition, receiver: str, site: Site, shape: tuple[int, ...]
) -> Array:
    """Return paths of `shape` [blocks, ...] that are equal within each coherence interval."""
    block_indices = position.block_index + np.arange(shape[0])
    intervals = block_indices // (site.coherence_blocks or block_indices[-1] + 1)
    distinct, inverse = np.unique(intervals, return_inverse=True)
    draws = Draws(seed=position.seed, size=1, start=0, stop=1)
    paths = [draws.normal(f"slow fading/{receiver}/{index}", *shape[1:]) for index in distinct]
    return np.asarray(np.concatenate(paths)[inverse])


def _add_estimation_error(radio: ChannelConfig, true: Array, error: Array) -> Array:
    estimate: Array = (1 - radio.sounding_error) ** 0.5 * true + radio.sounding_error**0.5 * error
    return estimate


def _compute_strength(coefficients: Array) -> Array:
    """Return the mean power of `coefficients` [..., subcarriers, sending]."""
    return np.asarray(np.square(np.abs(coefficients)).sum(-1).mean(-1))


@lru_cache(16)
def _sample_strengths(radio: ChannelConfig, digest: str, antennas: int, angle_deg: float) -> Array:
    """Return sorted samples of an estimate's strength, whose law may have no closed form."""
    size = _RANK_SAMPLES // (radio.subcarriers // 4 + 1 if radio.multipath else 1)
    draws = Draws(seed=0, size=size, start=0, stop=size)
    paths = draws.normal("fading", 1, antennas, len(get_profile(radio).powers))
    scatter = compute_frequency_response(radio, paths)
    direct = compute_steering(angle_deg, antennas)
    true = _cached_model(radio, digest).draw(scatter, direct)[..., 0, :]
    return np.sort(
        _compute_strength(
            _add_estimation_error(radio, true, draws.normal("error", *true.shape[1:]))
        )
    )
