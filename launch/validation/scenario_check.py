"""`deepssc check`: what can be known of a scenario without running it, or by rehearsing it."""

from pathlib import Path

from ...nodes.coordinator.planning.plan import build_plan
from ...nodes.modalities.image.data.sources import list_source_files
from ...nodes.modalities.text.data.corpus import Corpus
from ...nodes.modalities.text.data.preparation import prepare_corpus
from ...nodes.modalities.text.data.sentences import parse_language_code
from ...nodes.modalities.text.data.sources import get_sources, require_sources
from ...nodes.modalities.text.tokens.published import import_tokenizer, import_vocabulary
from ...shared import plugins
from ...shared.errors import InputError
from ...shared.scenario.config import NAMED_IMAGE_SOURCES, ImagesConfig
from ...shared.scenario.points import list_custom_kinds, list_data_configs
from ...shared.scenario.schema import Scenario
from .allowlist import PluginAllowlist, list_scenario_plugin_files
from .feasibility import require_feasible
from .ineffective_settings import list_ineffective_settings
from .plugin_inspector import PluginInspector


def check_scenario(scenario: Scenario) -> list[str]:
    """Return notes on `scenario`, or raise InputError if it cannot run. No plug-in is executed."""
    PluginInspector(PluginAllowlist([])).inspect_classes(scenario)
    PluginAllowlist(list_scenario_plugin_files(scenario))
    for kind in list_custom_kinds(scenario):
        plugins.compute_plugin_digest(kind)
    for system in scenario.systems.values():
        if system.vocabulary:
            import_vocabulary(Path(system.vocabulary))
        if system.tokenizer and Path(system.tokenizer).is_absolute():  # A check downloads nothing.
            import_tokenizer(system.tokenizer)
    weight_files = [
        c.weights for table in (scenario.systems, scenario.attacks) for c in table.values()
    ]
    for file in filter(None, weight_files):
        if not Path(file).is_file():
            raise InputError(f"there is no file {file}")
    stages = build_plan(scenario)
    require_feasible(stages, local=True)
    coded = any(stage.setting.system.header_bits for stage in stages)
    for config in list_data_configs(scenario):
        if isinstance(config, ImagesConfig):
            for source in {config.source, config.test_source, config.labels} - set(
                NAMED_IMAGE_SOURCES
            ):
                if source:
                    list_source_files(Path(source))
            continue
        require_sources(config)
        parse_language_code(config.language)
        if coded and "europarl" not in get_sources(config).values():  # A check downloads nothing.
            require_feasible(stages, True, (config, Corpus(prepare_corpus(config), config)))
    return list_ineffective_settings(scenario)
