"""How Alice and Bob train under a scheme. `_train_scheme` is the paper's Algorithm 1."""

from dataclasses import replace

from ....shared.draws import derive_seed
from ....shared.errors import InputError
from ....shared.roles import ALICE, BOB, JAMMER
from ....shared.scenario.built_in import IMAGE
from ....shared.scenario.config import Phase2Config, PhaseConfig, SecrecyConfig
from ....shared.wire.messages import LossTerm
from ....shared.wire.specs import ModelSpec, PluginSpec
from .planner import Planner
from .stages import CheckpointReference, Participant, Snapshot


class TrainingPlan:
    """The builder of the phases that train one scheme's Alice and Bob."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._scenario = planner.scenario
        self._scheme = planner.scheme
        self.setting = planner.build_plain_setting(self._scenario)
        """What the phases so far have put on the air."""
        self.networks = {
            ALICE: planner.create_snapshot(ALICE, "encoder"),
            BOB: planner.create_snapshot(BOB, "decoder"),
        }
        if file := planner.capabilities.weights:
            for role, network in self.networks.items():
                self.networks[role] = replace(
                    network, saved=CheckpointReference(f"imported/{file}", role, file)
                )

    def add_stages(self) -> None:
        self._require_one_key()
        if "trainable" in self._planner.capabilities.offers:
            self._train_scheme()
        else:
            self._require_no_training()
            self.setting = self._planner.build_defended_setting(self._scenario)
        if self._scenario.jammer:
            self._add_jamming_phases()

    def _train_scheme(self) -> None:
        scenario = self._scenario
        training = self._scheme.training
        if self._list_loss_terms("at_eve") and training in ("no-phase2", "private"):
            raise InputError(
                f"schemes: {self._planner.name!r} has a loss with at_eve(), and trains against no "
                "decoder; add +deepssc, +integrated or +adversarial"
            )
        system = scenario.systems[self._scheme.system]
        if training != "integrated" and (system.phase1 or not system.weights):
            self._add_reconstruction_phase("phase1", "Phase I", system.phase1 or scenario.phase1)
        self.setting = self._planner.build_defended_setting(scenario)
        if training == "integrated":
            config = scenario.integrated
            self.networks |= {
                eve: self._planner.create_snapshot(eve, "decoder") for eve in self._targets
            }
            self._add_secrecy_phase(
                "integrated", "integrated loss", config, config.w1 + config.w2, config.w2, True
            )
        elif self.setting.defence:
            self._add_reconstruction_phase("tuning", "tuning to the defence", scenario.tuning)
        self._before_eve = self.setting, dict(self.networks)
        if training == "deepssc":
            phase_config = scenario.phase2
            self._add_secrecy_phase(
                "phase2",
                "Phase II",
                phase_config,
                phase_config.bob_weight,
                phase_config.eve_weight,
                False,
            )
        elif training == "private":
            self._add_privacy_phase()
        elif training == "adversarial":
            phase_config = scenario.adversarial
            self.setting = replace(self.setting, randomised=True)
            self._add_secrecy_phase(
                "adversarial",
                "adversarial phase",
                phase_config,
                phase_config.bob_weight,
                phase_config.eve_weight,
                True,
            )

    def _add_reconstruction_phase(self, name: str, title: str, config: PhaseConfig) -> None:
        """Add a phase in which Alice and Bob minimise Bob's cross-entropy."""
        participants = self.build_transmitters(jammer_learns=True) | self._build_learners(
            bob_weight=1.0
        )
        self.networks |= self._planner.add_phase(name, title, config, participants, self.setting)

    def _add_secrecy_phase(
        self,
        name: str,
        title: str,
        config: SecrecyConfig,
        bob_weight: float,
        eve_weight: float,
        eves_learn: bool,
    ) -> None:
        """Add a phase that minimises Bob's cross-entropy less the Eves' mean (eqs. 12 and 13)."""
        participants = self._build_learners(bob_weight)
        weight = -eve_weight / len(self._targets)
        cap = 0.0 if self._scheme.uncapped else config.cap
        terms = self._list_loss_terms("at_eve", 1 / len(self._targets))
        for eve in self._targets:
            participants[eve] = Participant(
                self.get_eve_decoder(eve), eves_learn, weight, cap, terms
            )
        uncapped_config = (
            config.uncapped if isinstance(config, Phase2Config) and self._scheme.uncapped else None
        )
        self.networks |= self._planner.add_phase(
            name, title, uncapped_config or config, participants, self.setting
        )

    def _add_privacy_phase(self) -> None:
        """Add a phase in which Alice also maximises the loss of each Eve's learning classifier."""
        planner = self._planner
        config = self._scenario.private
        modality = self.setting.modality
        is_known = modality.is_measured or self._scenario.modality != IMAGE
        if is_known and len(modality.attributes) <= (planner.system.goal is not None):
            raise InputError(
                f"schemes: {planner.name!r} has no attribute to hide, other than any goal"
            )
        participants = self._build_learners(bob_weight=1.0)
        for eve in self._targets:
            design = ModelSpec(
                part="attack",
                system=planner.system,
                seed=derive_seed(self._scenario.seed, "adversary", eve),
                attack=PluginSpec(kind="classifier", options={"ignores_goal": True}),
            )
            participants[eve] = Participant(
                Snapshot(design), True, -config.weight / len(self._targets), cap=1.0
            )
        trained = planner.add_phase(
            "private", "hiding the attributes", config, participants, self.setting
        )
        self.networks |= {role: trained[role] for role in (ALICE, BOB)}

    def get_eve_decoder(self, eve: str) -> Snapshot:
        """Return `eve`'s decoder: Bob's from before Phase II, adapted to her link."""
        if eve not in self.networks:
            setting, networks = self._before_eve
            copy = Participant(replace(networks[BOB], knows_key=False), learns=True)
            participants = {ALICE: Participant(networks[ALICE]), eve: copy}
            name = f"transfer.{eve}"
            title = f"transfer learning, {eve}"
            config = self._scenario.transfer
            self.networks[eve] = self._planner.add_phase(
                name, title, config, participants, setting
            )[eve]
        return self.networks[eve]

    def build_transmitters(self, jammer_learns: bool = False) -> dict[str, Participant]:
        """Return the transmitters, as trained so far."""
        result = {ALICE: Participant(self.networks[ALICE])}
        if jammer := self.setting.jammer:
            learns = jammer_learns and jammer.kind == "learned"
            result[JAMMER] = Participant(
                self.networks[JAMMER],
                learns,
                learning_rate=jammer.learning_rate if learns else None,
            )
        return result

    def _build_learners(self, bob_weight: float) -> dict[str, Participant]:
        return {
            ALICE: Participant(
                self.networks[ALICE], True, losses=self._list_loss_terms("at_alice")
            ),
            BOB: Participant(
                self.networks[BOB], True, bob_weight, losses=self._list_loss_terms("at_bob")
            ),
        }

    def _list_loss_terms(self, method: str, share: float = 1.0) -> tuple[LossTerm, ...]:
        catalogue = self._planner.catalogue
        return tuple(
            LossTerm(code=catalogue.build_plugin_spec(config), weight=share * config.weight)
            for config in self._scheme.losses
            if method in catalogue.get_capabilities(config).methods
        )

    def _add_jamming_phases(self) -> None:
        self.setting = replace(self.setting, jammer=self._scenario.jammer)
        self.networks[JAMMER] = self._planner.create_snapshot(JAMMER, "pattern")
        self._add_jammer_training("jamming")
        if self._scheme.hardened:
            self._add_reconstruction_phase(
                "hardening", "training under jamming", self._scenario.hardening
            )
            self._add_jammer_training("jamming.again")  # An attacker always trains last.

    def _add_jammer_training(self, name: str) -> None:
        if (config := self.setting.jammer) and config.kind == "learned":
            bob = Participant(self.networks[BOB], weight=1.0)
            participants = self.build_transmitters(jammer_learns=True) | {BOB: bob}
            title = "the jammer learns"
            self.networks |= self._planner.add_phase(
                name, title, config, participants, self.setting
            )

    def _require_one_key(self) -> None:
        planner = self._planner
        defence = self._scheme.defence
        cipher = defence and planner.catalogue.get_cipher_options(defence)
        if planner.capabilities.interactive and cipher:
            raise InputError(f"schemes: {planner.name!r} already has a key of its own")

    def _require_no_training(self) -> None:
        scheme = self._scheme
        jammer = self._scenario.jammer
        problem = f"schemes: {self._planner.name!r} has no gradients"
        if scheme.opposes_eve or scheme.losses:
            raise InputError(f"{problem}, so it takes neither a training nor a loss")
        if scheme.hardened or (jammer and jammer.kind == "learned"):
            raise InputError(f"{problem}, so it can face only a noise jammer")

    @property
    def _targets(self) -> list[str]:
        return [name for name, eve in self._scenario.eves.items() if eve.targeted]
