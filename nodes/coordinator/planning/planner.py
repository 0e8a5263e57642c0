"""The pieces from which one scheme's stages are made: settings, new networks and phases."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from ....shared.draws import derive_seed
from ....shared.errors import InputError
from ....shared.roles import BOB
from ....shared.runs.capabilities import PluginCapabilities
from ....shared.scenario.built_in import IMAGE
from ....shared.scenario.config import EveConfig, PhaseConfig, PositionConfig
from ....shared.scenario.points import SweepPoint
from ....shared.scenario.schema import Scenario
from ....shared.wire.messages import TRANSMITTERS, Site
from ....shared.wire.specs import ModelSpec, PluginSpec, SystemSpec
from .catalogue import Catalogue
from .stages import CheckpointReference, Participant, Phase, Setting, Snapshot, Stage


def build_system_spec(
    scenario: Scenario, name: str, capabilities: PluginCapabilities, modality: PluginCapabilities
) -> SystemSpec:
    config = scenario.systems[name]
    model = scenario.get_model_config(name)
    attributes = list(modality.attributes)
    if config.goal and config.goal not in attributes and modality.is_measured:
        raise InputError(
            f"systems.{name}.goal: {config.goal!r} is not one of the attributes {attributes}"
        )
    return SystemSpec(
        bandwidth_ratio=scenario.images.bandwidth_ratio,
        goal=[*attributes, config.goal].index(config.goal) if config.goal else None,
        code=PluginSpec(kind=config.kind, options=config.options, digest=capabilities.digest),
        model=model,
        codebook_seed=derive_seed(scenario.seed, "codebook") if model.codebook else None,
        amplitude=capabilities.amplitude,
        pads_itself=capabilities.frame_tokens > 0,
    )


class Planner:
    """The builder of one scheme's settings, networks and phases."""

    def __init__(
        self,
        point: SweepPoint,
        name: str,
        catalogue: Catalogue,
        stages: list[Stage],
        phases: dict[str, Phase],
    ) -> None:
        """Add to `stages`. `phases` has those among them by identity."""
        self.point = point
        self.scenario = point.scenario
        self.name = name
        self.catalogue = catalogue
        self.stages = stages
        self._phases = phases
        self.scheme = self.scenario.scheme(name)
        self.stem = f"point{point.index + 1}.{name}" if point.index else name
        self.label = f"{name} ({point.label})" if point.label else name
        self.capabilities = catalogue.get_system(
            self.scenario.systems[self.scheme.system], self.scenario
        )
        self.system = build_system_spec(
            self.scenario,
            self.scheme.system,
            self.capabilities,
            catalogue.get_modality(self.scenario),
        )

    def build_plain_setting(self, scenario: Scenario) -> Setting:
        """Return the setting with no defence or sounding, so sweeps over those share Phase I."""
        radio = scenario.channel.model_copy(update={"sounding_error": 0.0, "sounding_age_s": 0.0})
        bob = PositionConfig(distance_m=scenario.bob.distance_m, angle_deg=scenario.bob.angle_deg)
        channel = self.catalogue.recorded.get(radio.fading, PluginCapabilities())
        return Setting(
            scenario.seed,
            scenario.corpus,
            scenario.compute,
            self.capabilities,
            radio,
            bob,
            {},
            modality_kind=scenario.modality,
            modality=self.catalogue.get_modality(scenario),
            data=scenario.data_config,
            channel=channel,
        )

    def build_defended_setting(self, scenario: Scenario) -> Setting:
        """Return the setting with its defence but no cipher, which leaves Bob's noise unchanged."""
        setting = self.build_plain_setting(scenario)
        defence = scenario.scheme(self.name).defence
        if defence and not self.catalogue.get_cipher_options(defence):
            digest = self.catalogue.get_capabilities(defence).digest
            setting = replace(setting, defence=defence, defence_digest=digest)
        return _add_sounding(setting, scenario)

    def create_snapshot(
        self, role: str, part: Literal["encoder", "decoder", "pattern"]
    ) -> Snapshot:
        seed = derive_seed(self.scenario.seed, "weights", role)
        design = ModelSpec(part=part, system=self.system, seed=seed)
        is_image_pad = self.capabilities.interactive and self.scenario.modality == IMAGE
        text = 0 if self.capabilities.knows_text and not is_image_pad else None
        return Snapshot(design, known_sentences=text, knows_key=role == BOB)

    def add_cipher(self, setting: Setting, scenario: Scenario) -> Setting:
        defence = scenario.scheme(self.name).defence
        if not (defence and (cipher := self.catalogue.get_cipher_options(defence))):
            return setting
        salt = f"{self.name} {self.point.condition}"  # With the seed, these determine the encoder.
        code = self.catalogue.build_plugin_spec(defence)
        setting = replace(setting, cipher=cipher, cipher_code=code, cipher_salt=salt)
        return _add_sounding(setting, scenario)

    def add_phase(
        self,
        name: str,
        title: str,
        config: PhaseConfig,
        participants: dict[str, Participant],
        setting: Setting,
        known_sentences: int = 0,
        validation_db: float | None = None,
    ) -> dict[str, Snapshot]:
        """Add a phase, unless the plan has it already, and return each role's network after it."""
        if config.steps == 0:
            return {role: participant.network for role, participant in participants.items()}
        returns = any(participants[role].learns for role in TRANSMITTERS if role in participants)
        if returns and setting.channel.methods == ("apply",):
            raise InputError(
                f"channel.fading: {setting.radio.fading} defines apply() and no adjoint(), so "
                "nothing can train through it; define one, or name the class in a condition"
            )
        overrides = config.model_dump(include={"learning_rate", "snr_db"}, exclude_none=True)
        receivers = [role for role in participants if role not in TRANSMITTERS]
        phase = Phase(
            name=f"{self.stem}.{name}",
            title=f"{self.label}: {title}",
            caption=f"{self.name}: {title}",
            kind=name.partition(".")[0],
            steps=config.steps,
            training=self.scenario.training.model_copy(update=overrides),
            setting=add_receiver_sites(setting, self.scenario, receivers),
            participants=participants,
            known_sentences=known_sentences,
            validation_db=validation_db,
        )
        if self._phases.setdefault(phase.identity, phase) is phase:
            self.stages.append(phase)
        file = f"checkpoints/{self._phases[phase.identity].name}.safetensors"
        return {
            role: replace(
                participant.network, saved=CheckpointReference(file, role, phase.identity)
            )
            if participant.learns
            else participant.network
            for role, participant in participants.items()
        }


def add_receiver_sites(setting: Setting, scenario: Scenario, receivers: Iterable[str]) -> Setting:
    positions = {BOB: scenario.bob, **scenario.eves}
    return replace(
        setting, sites={role: _build_site(positions[role], scenario) for role in receivers}
    )


def _add_sounding(setting: Setting, scenario: Scenario) -> Setting:
    if not setting.sounds:
        return setting
    spoofers = {
        name: _build_site(eve, scenario)
        for name, eve in scenario.eves.items()
        if eve.spoofing_db is not None
    }
    return replace(setting, radio=scenario.channel, spoofers=spoofers)


def _build_site(position: PositionConfig, scenario: Scenario) -> Site:
    if not isinstance(position, EveConfig):
        return Site(distances_m=[position.distance_m], angles_deg=[position.angle_deg])
    antennas = [
        eavesdropper_config
        for eavesdropper_config in (position, *position.colluders)
        for _ in range(eavesdropper_config.antennas)
    ]
    return Site(
        distances_m=[eavesdropper_config.distance_m for eavesdropper_config in antennas],
        angles_deg=[eavesdropper_config.angle_deg for eavesdropper_config in antennas],
        correlations=[eavesdropper_config.correlation for eavesdropper_config in antennas],
        estimates=position.csi == "pilots",
        spoofing=0.0 if position.spoofing_db is None else 10 ** (position.spoofing_db / 10),
        coherence_blocks=position.coherence_blocks or (None if scenario.channel.speed_m_s else 1),
    )
