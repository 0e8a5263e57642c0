"""Refusing the combinations of scheme and radio that the emulator cannot model truthfully."""

from collections.abc import Iterator

from ....shared.errors import InputError
from ....shared.plugins import is_custom
from ....shared.radio.layout import (
    compute_channel_memory,
    compute_symbol_period_s,
    get_cyclic_prefix,
)
from ....shared.radio.statistics import compute_doppler_hz
from ....shared.scenario.schema import Scenario
from .stages import Setting

_MAX_CYCLES_PER_SYMBOL = 0.02  # Interference between subcarriers is then 32 dB down.
_MAX_CYCLES_PER_SOUNDING = 20


def require_supported_radio(scheme: str, setting: Setting, scenario: Scenario) -> None:
    for problem in (
        *_find_radio_conflicts(scenario),
        *_find_scheme_conflicts(scheme, setting, scenario),
    ):
        raise InputError(problem)


def _find_radio_conflicts(scenario: Scenario) -> Iterator[str]:
    radio = scenario.channel
    if radio.options and not is_custom(radio.fading):
        yield "channel.options is for a channel model of your own"
    if (memory := compute_channel_memory(radio)) > radio.subcarriers:
        yield (
            f"channel.delay_spread_s: the last path is {memory:,} samples late, which is longer "
            "than an OFDM symbol; raise channel.subcarriers"
        )
    if get_cyclic_prefix(radio) < memory:
        yield (
            f"channel.cyclic_prefix must be at least {memory}, the last path's delay in samples, "
            "since interference between OFDM symbols is not modelled"
        )
    if compute_doppler_hz(radio) * compute_symbol_period_s(radio) > _MAX_CYCLES_PER_SYMBOL:
        yield (
            f"channel.speed_m_s: a Doppler shift of {compute_doppler_hz(radio):,.0f} Hz "
            "changes the channel within one symbol, which is not modelled; raise "
            "channel.bandwidth_hz"
        )
    if compute_doppler_hz(radio) * radio.sounding_age_s > _MAX_CYCLES_PER_SOUNDING:
        yield (
            f"channel.sounding_age_s is over {_MAX_CYCLES_PER_SOUNDING} Doppler periods; for a "
            "sounding that says nothing, set channel.sounding_error = 1"
        )
    for name, eve in scenario.eves.items():
        if eve.csi == "pilots" and radio.csi != "pilots":
            yield f'eves.{name}.csi: Alice sends pilots only with channel.csi = "pilots"'
    if bridge := scenario.bridge:
        if radio.multipath or scenario.jammer:
            yield "bridge: its receiver has one carrier and no equaliser, and hears no jammer"
        if max(scenario.evaluation.snr_db) > bridge.snr_db:
            yield f"evaluation.snr_db goes above bridge.snr_db, which is {bridge.snr_db:g} dB"
        if bridge.send_port == bridge.receive_port:
            yield "bridge.send_port and bridge.receive_port must differ"


def _find_scheme_conflicts(scheme: str, setting: Setting, scenario: Scenario) -> Iterator[str]:
    radio = scenario.channel
    if setting.system.key_source == "csi" and (radio.fading == "awgn" or is_custom(radio.fading)):
        yield f"schemes: {scheme!r} takes its key from built-in fading, which {radio.fading} is not"
    if setting.sounds and scenario.bridge:
        yield f"schemes: {scheme!r} sounds Bob's link, and the bridge runs only one way"
    if setting.has_conversations:
        proof = f"schemes: {scheme!r} agrees a key, and its proof needs"
        if radio.multipath:
            yield f"{proof} Eve's fading to be flat, which {radio.fading} is not"
        if is_custom(radio.fading):
            yield f"{proof} the law of Eve's fading, which is known only for built-in channels"
        if scenario.jammer:
            yield f"schemes: {scheme!r} sets its rates by a sounding, which misses a jammer"
