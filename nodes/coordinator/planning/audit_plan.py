"""How a trained scheme is attacked and scored. Each attack is granted only what it declares."""

from dataclasses import replace
from typing import Literal

from pydantic import ValidationError

from ....shared.draws import derive_seed
from ....shared.errors import InputError, format_validation_error
from ....shared.plugins import is_custom
from ....shared.roles import ALICE, BOB
from ....shared.runs.capabilities import PluginCapabilities
from ....shared.scenario.built_in import IMAGE, TEXT
from ....shared.scenario.config import TRAINED_DECODER, AttackConfig, ModelConfig
from ....shared.scenario.schema import Scenario, format_attacker_name
from ....shared.wire.specs import ModelSpec
from ...systems import PROPERTIES
from .planner import Planner, add_receiver_sites
from .radio_limits import require_supported_radio
from .required_attacks import (
    get_required_attacks,
    has_searchable_key,
    is_as_strong,
    list_companion_attacks,
)
from .stages import CheckpointReference, Participant, ReceiverSpec, Snapshot, Trial
from .task_specs import TASK_SPECS
from .training_plan import TrainingPlan

_NO_BOUND = "The upper bound on the leak does not apply to a channel that has its own apply()."


def _is_trained(config: AttackConfig, capabilities: PluginCapabilities) -> bool:
    return "frames" in capabilities.knows and config.steps > 0


class AuditPlan:
    """The builder of one scheme's attack phases and trials."""

    def __init__(self, planner: Planner, training: TrainingPlan) -> None:
        self._planner = planner
        self._training = training
        self._scenario = planner.scenario
        self._receivers: dict[str, dict[str, ReceiverSpec]] = {task: {} for task in TASK_SPECS}
        self._inapplicable: dict[str, tuple[str, str]] = {}
        """The attack, and why, by name in the results."""

        self._setting = planner.add_cipher(training.setting, self._scenario)
        self._offers = set(planner.capabilities.offers)
        if self._scenario.modality in (TEXT, IMAGE):
            self._offers.add(self._scenario.modality)
        if is_custom(planner.system.code.kind):
            self._offers.add("analog")
        if self._setting.modality.attributes:
            self._offers.add("attributes")
        if has_searchable_key(self._setting):
            self._offers.add("searchable key")
        if cipher := self._setting.cipher:
            self._offers.add("keyed")
            self._offers.discard("source code")
            # An attacker's training needs only frames that are enciphered, under any key.
            shared = cipher.model_copy(update={"key": "shared"})
            self._setting = replace(self._setting, cipher=shared)
        if not (cipher and cipher.key == "channel"):
            self._offers.add("given key")

    def add_stages(self) -> None:
        for eve, config in self._scenario.eves.items():
            system = self._planner.capabilities
            attacks = [*config.attacks, *system.standard_attacks]
            if {"bayes", "regression"} & set(attacks):
                attacks += list_companion_attacks(self._setting)
            for attack in dict.fromkeys(attacks):
                schemes = self._scenario.attacks[attack].schemes
                if schemes is None or self._planner.name in schemes:
                    self._add_attack(eve, attack)
        for task in TASK_SPECS:
            self._add_trials(task)

    def _is_scored(self, test: Scenario, attack: str | None = None) -> bool:
        """Return whether a condition scores this scheme, and that attack on it."""
        config = test.evaluation
        is_requested = attack is None or config.attacks is None or attack in config.attacks
        return is_requested and self._planner.name in (config.schemes or test.schemes)

    def _add_attack(self, eve: str, attack: str) -> None:
        config = self._scenario.attacks[attack]
        name = format_attacker_name(eve, attack)
        capabilities = self._planner.catalogue.get_attack(config)
        if unmet_requirement := self._find_unmet_requirement(config, capabilities):
            self._inapplicable[name] = attack, unmet_requirement
            return
        network = self._build_attack_spec(eve, config, capabilities)
        curve = None
        if _is_trained(config, capabilities):
            network = self._planner.add_phase(
                f"attack.{eve}.{attack}",
                f"attack, {name}",
                config,
                self._training.build_transmitters() | {eve: Participant(network, learns=True)},
                self._setting,
                config.known_sentences,
                self._scenario.evaluation.headline_db if "decode" in capabilities.methods else None,
            )[eve]
            curve = network.saved.file if network.saved else None
        receiver = ReceiverSpec(eve, network, attack, learned_in=curve)
        for task, spec in TASK_SPECS.items():
            if selected := spec.select_receiver(receiver, config, capabilities, self._setting):
                self._receivers[task][name] = selected

    def _list_missing_attacks(self, eve: str, test: Scenario) -> list[str]:
        """Return the required attacks that apply to this system, and that `eve` does not run."""
        scored = {
            receiver.attack
            for receivers in self._receivers.values()
            for receiver in receivers.values()
            if receiver.role == eve and self._is_scored(test, receiver.attack)
        }
        return [
            name
            for name, required in get_required_attacks(self._setting).items()
            if not self._find_unmet_requirement(
                required, self._planner.catalogue.get_attack(required)
            )
            and not any(is_as_strong(test.attacks[attack], required) for attack in scored if attack)
        ]

    def _build_bob_receiver(self, test: Scenario) -> tuple[ReceiverSpec, tuple[str, ...]]:
        """Return Bob's trained decoder or configured attack, and any note on the choice."""
        trained_decoder = ReceiverSpec(BOB, self._training.networks[BOB])
        name = test.bob.receiver
        if name == TRAINED_DECODER:
            return trained_decoder, ()
        config = test.attacks[name]
        capabilities = self._planner.catalogue.get_attack(config)
        if (
            _is_trained(config, capabilities)
            or "decode" not in capabilities.methods
            or "decoder" in capabilities.knows
        ):
            raise InputError(f"bob.receiver: {name!r} must read sentences with no trained decoder")
        keyed = "keyed" in self._planner.capabilities.offers and "key" not in capabilities.knows
        if unmet_requirement := self._find_unmet_requirement(config, capabilities) or (
            "it has a key" if keyed else None
        ):
            return trained_decoder, (
                f"Under {self._planner.name}, Bob keeps his own decoder, "
                f"since {unmet_requirement}.",
            )
        network = self._build_attack_spec(BOB, config, capabilities)
        design = network.design.model_copy(update={"part": "decoder"})
        return ReceiverSpec(BOB, replace(network, design=design, knows_key=True)), ()

    def _find_unmet_requirement(
        self, config: AttackConfig, capabilities: PluginCapabilities
    ) -> str | None:
        """Return why an attack does not apply to this system, if it does not."""
        needs = [*capabilities.needs, *(("keyed", "given key") if config.has_key else ())]
        if self._planner.capabilities.interactive and _is_trained(config, capabilities):
            needs.append("trainable")
        if "decoder" in capabilities.knows:
            if (config.start or capabilities.start) != "bob" or _is_trained(config, capabilities):
                needs.append("trainable")
            if config.layers or config.width:
                needs.append("transformer")
        missing = [need for need in needs if need not in self._offers]
        return PROPERTIES[missing[0]] if missing else None

    def _build_attack_spec(
        self, eve: str, config: AttackConfig, capabilities: PluginCapabilities
    ) -> Snapshot:
        system = self._planner.system
        granted: dict[Literal["encoder", "decoder"], Snapshot] = {}
        if "encoder" in capabilities.knows:
            alice = self._training.networks[ALICE]
            randomised = self._training.setting.randomised
            granted["encoder"] = replace(
                alice, design=alice.design.model_copy(update={"randomised": randomised})
            )
        if "decoder" in capabilities.knows:
            granted["decoder"] = self._get_initial_decoder(
                eve, config, config.start or capabilities.start
            )
            system = granted["decoder"].design.system
        knows_key = config.has_key or "key" in capabilities.knows
        design = ModelSpec(
            part="attack",
            system=system,
            seed=derive_seed(self._scenario.seed, "weights", eve),
            attack=self._planner.catalogue.build_plugin_spec(config),
            cipher=None if knows_key or eve == BOB else self._setting.cipher_code,
            is_imported=bool(config.weights),
        )
        text = config.known_sentences if "text" in capabilities.knows else None
        saved = None
        if file := self._planner.catalogue.get_attack_weights(config):
            saved = CheckpointReference(f"imported/{file}", "attack", file)
        return Snapshot(design, saved, granted, text, knows_key)

    def _get_initial_decoder(self, eve: str, config: AttackConfig, start: str) -> Snapshot:
        if start != "fresh":
            return (
                self._training.get_eve_decoder(eve)
                if start == "eve"
                else self._training.networks[BOB]
            )
        model = self._planner.system.model
        width = config.width or model.width
        sizes = {
            "layers": config.layers or model.layers,
            "width": width,
            "feedforward": max(1, model.feedforward * width // model.width),
            "codebook": False,
        }
        try:
            model = ModelConfig.model_validate(model.model_dump() | sizes)
        except ValidationError as error:
            raise InputError(
                f"an attacker of width {width} cannot be built: "
                f"{format_validation_error(error).lstrip(': ')}"
            ) from None
        conflict = model.find_transformer_conflict()
        if conflict and "transformer" in self._offers:
            raise InputError(f"an attacker of width {width} cannot be built: {conflict}")
        design = self._planner.create_snapshot(eve, "decoder").design
        system = design.system.model_copy(update={"model": model, "codebook_seed": None})
        return Snapshot(design.model_copy(update={"system": system}))

    def _add_trials(self, task: str) -> None:
        """Add a trial of `task` on the training channel, and one for each named condition."""
        planner = self._planner
        trained = self._training.setting
        has_bob = task == "read" or (task == "classify" and planner.system.goal is not None)
        for index, (condition, test) in enumerate(planner.point.tests.items()):
            bob, notes = self._build_bob_receiver(test)
            scored = ({BOB: bob} if has_bob else {}) | {
                name: receiver
                for name, receiver in self._receivers[task].items()
                if self._is_scored(test, receiver.attack)
            }
            if not scored or not self._is_scored(test):
                continue
            setting = replace(
                planner.build_defended_setting(test),
                randomised=trained.randomised,
                jammer=test.jammer,
                bridge=test.bridge,
            )
            setting = planner.add_cipher(setting, test)
            require_supported_radio(planner.name, setting, test)
            if not setting.has_capacity:
                notes += (_NO_BOUND,)
            trial = Trial(
                scores_name=f"{planner.stem}.condition{index}" if index else planner.stem,
                task=task,
                title=f"{planner.label}: {TASK_SPECS[task].title}"
                + (f", {condition}" if index else ""),
                caption=f"{planner.name}: {TASK_SPECS[task].title}",
                condition=condition,
                scheme=planner.name,
                evaluation=test.evaluation,
                setting=add_receiver_sites(setting, test, [BOB, *test.eves]),
                transmitters={
                    r: participant.network
                    for r, participant in self._training.build_transmitters().items()
                },
                receivers=scored,
                inapplicable={
                    name: reason
                    for name, (attack, reason) in self._inapplicable.items()
                    if task == "read" and self._is_scored(test, attack)
                },
                notes=notes,
                is_named_condition=index > 0,
                missing_attacks={eve: self._list_missing_attacks(eve, test) for eve in test.eves},
            )
            planner.stages.append(trial)
