"""Preparing and checking a run's stored data, whichever built-in modality it has."""

from pathlib import Path

from ...nodes.coordinator.planning.catalogue import Catalogue
from ...nodes.modalities.image.data.dataset import find_damaged_image_file
from ...nodes.modalities.image.metrics import MIN_MS_SSIM_SIDE, MS_SSIM
from ...nodes.modalities.text.data.corpus import find_damaged_file, read_summary
from ...nodes.modalities.text.data.preparation import prepare_corpus
from ...shared.errors import InputError
from ...shared.runs.capabilities import PluginCapabilities
from ...shared.scenario.built_in import IMAGE
from ...shared.scenario.config import CorpusConfig, DataConfig
from ...shared.scenario.schema import Scenario


def prepare_dataset(config: DataConfig) -> Path:
    """Return the cache's directory of the prepared data."""
    if isinstance(config, CorpusConfig):
        return prepare_corpus(config)
    from ...nodes.modalities.image.data.preparation import prepare_images  # Slow to import.

    return prepare_images(config)


def find_damaged_dataset_file(directory: Path, config: DataConfig) -> Path | None:
    """Return the first of the prepared files that is missing or cut short, if any."""
    if isinstance(config, CorpusConfig):
        return find_damaged_file(directory, config)
    return find_damaged_image_file(directory)


def describe_modality(scenario: Scenario, directories: list[Path]) -> PluginCapabilities | None:
    """Return the modality's record for the prepared data, or None for text with no attributes."""
    summaries = list(map(read_summary, directories))
    if not summaries or not (
        scenario.modality == IMAGE or any(s.get("attributes") for s in summaries)
    ):
        return None
    if len({tuple(summary["attributes"]) for summary in summaries}) > 1:
        raise InputError("sweep: every dataset of a run must have the same attributes")
    modality = Catalogue().get_modality(scenario)
    metrics = modality.metrics
    if all(summary.get("shortest_side", 0) >= MIN_MS_SSIM_SIDE for summary in summaries):
        metrics += (MS_SSIM,)
    attributes = {name: tuple(classes) for name, classes in summaries[0]["attributes"].items()}
    return modality.model_copy(
        update={"metrics": metrics, "attributes": attributes, "is_measured": True}
    )
