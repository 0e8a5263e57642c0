"""Finding the capabilities of a user's classes, and importing their systems' files."""

import hashlib
import math
from collections.abc import Callable
from pathlib import Path

from ...channel.models import ChannelModel
from ...nodes.attacks import Attack
from ...nodes.coordinator.planning.catalogue import (
    BARE_MODULE,
    Catalogue,
    compute_system_entry,
    compute_weights_entry,
    get_attack_capabilities,
    list_overridden_methods,
)
from ...nodes.coordinator.planning.planner import build_system_spec
from ...nodes.defences import Defence
from ...nodes.defences.cipher import Cipher
from ...nodes.modalities.base import Dataset, DataSource, Modality, load_dataset
from ...nodes.modalities.text.data.corpus import Corpus
from ...nodes.modalities.text.tokens.published import (
    import_tokenizer,
    import_vocabulary,
    parse_tokenizer,
)
from ...nodes.systems import System
from ...shared import plugins
from ...shared.errors import InputError
from ...shared.runs.capabilities import PluginCapabilities
from ...shared.runs.results import RESULTS
from ...shared.scenario.built_in import TEXT
from ...shared.scenario.config import (
    AttackConfig,
    ChannelConfig,
    DataConfig,
    DefenceConfig,
    LossConfig,
)
from ...shared.scenario.points import list_points, list_variants
from ...shared.scenario.schema import Scenario
from ...shared.wire.specs import PluginSpec
from .allowlist import PluginAllowlist

_MAX_UNKNOWN = 0.5


class PluginInspector:
    """A validator of plug-in classes, which records their capabilities."""

    def __init__(
        self,
        allowlist: PluginAllowlist,
        recorded: dict[str, PluginCapabilities] | None = None,
        stored: Path | None = None,
    ) -> None:
        """Start from a run's `recorded` capabilities and its imported files in `stored`."""
        self._allowlist = allowlist
        self._stored = stored
        self.catalogue = Catalogue(recorded)
        self.imported: dict[str, bytes] = {}
        self.notes: list[str] = []

    def inspect_classes(self, scenario: Scenario) -> None:
        """Validate each class's options, and record the capabilities of all but the systems."""
        self._inspect_modality(scenario.modality)
        seen: set[str] = set()
        for variant in list_variants(scenario):
            schemes = list(map(variant.scheme, variant.schemes))
            used = [variant.attacks[name] for eve in variant.eves.values() for name in eve.attacks]
            used += filter(None, [variant.attacks.get(variant.bob.receiver)])
            for config in (*used, *(k for s in schemes for k in (s.defence, *s.losses) if k)):
                if self._allowlist.is_allowed(config.kind) and repr(config) not in seen:
                    seen.add(repr(config))
                    self._inspect_class(config)
            self.inspect_channel(variant.channel)
            for system in (variant.systems[scheme.system] for scheme in schemes):
                if self._allowlist.is_allowed(system.kind) and repr(system) not in seen:
                    seen.add(repr(system))
                    plugins.resolve_class(PluginSpec(kind=system.kind), System).read_options(
                        system.options
                    )

    def _inspect_modality(self, kind: str) -> None:
        if not (plugins.is_custom(kind) and self._allowlist.is_allowed(kind)):
            return
        modality = plugins.resolve_class(PluginSpec(kind=kind), Modality)
        names = [metric.name for metric in modality.metrics]
        reserved = {
            *RESULTS.key,
            *RESULTS.values,
            "nats",
            "contrast_nats",
            "training_gain",
            "steps",
            "seeds",
        }
        if not names or len(set(names) - reserved) < len(names):
            raise InputError(
                f"{modality.__name__}.metrics must have distinct names that are not built-in "
                f"columns, and at least one; it has {names}"
            )
        self.catalogue.recorded[kind] = PluginCapabilities(
            digest=plugins.compute_plugin_digest(kind),
            metrics=tuple(modality.metrics),
            unit=modality.unit,
        )

    def inspect_channel(self, config: ChannelConfig) -> None:
        if not (plugins.is_custom(config.fading) and self._allowlist.is_allowed(config.fading)):
            return
        kind = plugins.resolve_class(PluginSpec(kind=config.fading), ChannelModel)
        kind.read_options(config.options)
        self.catalogue.recorded[config.fading] = PluginCapabilities(
            digest=plugins.compute_plugin_digest(config.fading),
            methods=list_overridden_methods(kind, ChannelModel, ("apply", "adjoint")),
        )

    def _inspect_class(self, config: AttackConfig | DefenceConfig | LossConfig) -> None:
        code = PluginSpec(kind=config.kind)
        is_custom = plugins.is_custom(config.kind)
        capabilities = PluginCapabilities()
        digest = plugins.compute_plugin_digest(config.kind) if is_custom else ""
        kind: type[plugins.Plugin]
        if isinstance(config, DefenceConfig):
            kind = plugins.resolve_class(code, Defence)
            if issubclass(kind, Cipher):
                capabilities = PluginCapabilities(methods=("encipher", "decipher"))
        elif isinstance(config, LossConfig):
            from ...nodes.losses import Loss

            kind = plugins.resolve_class(code, Loss)
            capabilities = PluginCapabilities(
                methods=list_overridden_methods(kind, Loss, ("at_alice", "at_bob", "at_eve"))
            )
            if not capabilities.methods:
                raise InputError(f"{kind.__name__} must define at_alice(), at_bob() or at_eve()")
        elif is_custom and _is_module(result := plugins.load_custom_class(code)):
            kind = Attack
            capabilities = BARE_MODULE
            if getattr(result, "forward").__name__ == "_forward_unimplemented":  # noqa: B009
                capabilities = capabilities.model_copy(
                    update={"knows": ("decoder",), "methods": ("decode",)}
                )
        else:
            kind = plugins.resolve_class(code, Attack)
            capabilities = get_attack_capabilities(kind)
        kind.read_options(config.options)
        if isinstance(config, AttackConfig):
            self._import_attack_weights(config)
        if is_custom:
            self.catalogue.recorded[config.kind] = capabilities.model_copy(
                update={"digest": digest}
            )

    def _import_attack_weights(self, config: AttackConfig) -> None:
        if not config.weights or self.catalogue.get_attack_weights(config):
            return
        import safetensors.numpy

        from ...nodes.networks.weights import WEIGHTS
        from ...nodes.runtime.checkpoints import map_prefixes, read_state_dict

        tensors = map_prefixes(
            read_state_dict(Path(config.weights)), config.prefixes, config.weights
        )
        arrays = {
            f"attack/{WEIGHTS}{name}": (t.float() if t.is_floating_point() else t)
            .contiguous()
            .numpy(force=True)
            for name, t in tensors.items()
        }
        file = self._store_imported_file(safetensors.numpy.save(arrays), "safetensors")
        self.catalogue.recorded[compute_weights_entry(config)] = PluginCapabilities(weights=file)

    def inspect_systems(
        self, scenario: Scenario, get_directory: Callable[[DataConfig], Path]
    ) -> None:
        """Try out each system that is the user's, or brings files, and is new or edited."""
        for point in list_points(scenario):
            variant = point.scenario
            for name in dict.fromkeys(variant.scheme(scheme).system for scheme in variant.schemes):
                config = variant.systems[name]
                is_custom = plugins.is_custom(config.kind)
                entry = compute_system_entry(config, variant)
                if (
                    is_custom
                    or config.weights
                    or config.vocabulary
                    or config.tokenizer
                    or config.key == "csi"
                ) and self._allowlist.is_allowed(config.kind):
                    digest = plugins.compute_plugin_digest(config.kind) if is_custom else ""
                    known = self.catalogue.recorded.get(entry)
                    if known is None or known.digest != digest:
                        directory = (
                            Path()
                            if plugins.is_custom(variant.modality)
                            else get_directory(variant.data_config)
                        )
                        self.catalogue.recorded[entry] = self._inspect_system(
                            variant, name, digest, known, directory
                        )

    def _inspect_system(
        self,
        scenario: Scenario,
        name: str,
        digest: str,
        known: PluginCapabilities | None,
        directory: Path,
    ) -> PluginCapabilities:
        from .system_inspector import SystemInspector

        config = scenario.systems[name]
        stored = None
        tokens_file = None
        weights, vocabulary = (known.weights, known.vocabulary) if known else (None, None)
        if self._stored:  # An existing run keeps the files that it began with.
            if known is None:
                raise InputError(f"the run's run.json has lost its record of systems.{name}")
            if vocabulary:
                tokens_file = (self._stored / vocabulary).read_bytes(), vocabulary.partition(".")[2]
            stored = (self._stored / weights).read_bytes() if weights else None
        elif config.tokenizer:
            tokens_file = import_tokenizer(config.tokenizer)
        elif config.vocabulary:
            tokens_file = import_vocabulary(Path(config.vocabulary))
        dataset: Dataset
        if tokens_file:
            if scenario.modality != TEXT:
                raise InputError(f"systems.{name} has a tokenizer, and the samples are not text")
            vocabulary = self._store_imported_file(*tokens_file)
            dataset = Corpus(
                directory, scenario.corpus, parse_tokenizer(*tokens_file, scenario.corpus)
            )
            self._check_coverage(
                f"{name}.{'tokenizer' if config.tokenizer else 'vocabulary'}", dataset
            )
        else:
            dataset = load_dataset(
                PluginSpec(kind=scenario.modality), DataSource(scenario.data_config, directory)
            )
        design = build_system_spec(
            scenario, name, PluginCapabilities(digest=digest), self.catalogue.get_modality(scenario)
        )
        inspector = SystemInspector(design, dataset, stored)
        if config.weights and not self._stored:
            weights = self._store_imported_file(
                inspector.import_weights(Path(config.weights), config.prefixes), "safetensors"
            )
        traits = inspector.measure_capabilities(brought_weights=bool(weights))
        if traits.amplitude > 1:
            self.notes.append(
                f"{name}'s encoder is {20 * math.log10(traits.amplitude):.1f} dB over the power "
                "limit of unit energy a complex symbol, so it is scaled down to the limit."
            )
        if config.key == "csi" and not traits.key_size:
            raise InputError(f'systems.{name}.key is "csi", and its class has no key_size')
        if traits.frame_tokens:
            self.notes.append(
                f"{name}'s frames have one size and its decoder ignores heard.length, so no "
                "receiver is told a sentence's length."
            )
        files = {"weights": weights, "vocabulary": vocabulary}
        return traits.model_copy(update=files | {"digest": digest, "key_source": config.key})

    def _check_coverage(self, key: str, corpus: Corpus) -> None:
        if corpus.tokenizer.unknown == corpus.tokenizer.end:  # It can spell any text.
            return
        unknown = corpus.counts[corpus.tokenizer.unknown] / corpus.counts.sum()
        lack = f"systems.{key} lacks {unknown:.0%} of the corpus's words"
        if unknown > _MAX_UNKNOWN:
            raise InputError(f"{lack}; it must list whole words, in the corpus's language")
        if unknown >= 0.005:
            self.notes.append(f"{lack}, and an unknown word never counts as read.")

    def _store_imported_file(self, data: bytes, suffix: str) -> str:
        name = f"{hashlib.sha256(data).hexdigest()[:16]}.{suffix}"
        self.imported[name] = data
        return name


def _is_module(kind: type) -> bool:
    from torch import nn

    return issubclass(kind, nn.Module) and not issubclass(kind, Attack)
