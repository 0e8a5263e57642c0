"""Reading what a run directory stores for its stages: corpora and networks."""

from collections.abc import Iterable
from functools import lru_cache

from ....shared.arrays import Arrays
from ....shared.errors import RunError
from ....shared.runs.directory import RunDirectory
from ....shared.runs.storage import load_arrays
from ....shared.scenario.points import list_data_configs
from ....shared.wire.specs import Network, PluginSpec
from ...modalities.base import Dataset, DataSource, load_dataset
from ...networks.schema import SampleSchema
from ..planning.catalogue import Catalogue
from ..planning.stages import Setting, Snapshot


class ArtifactStore:
    """A loader of a run's datasets and weights."""

    def __init__(self, run: RunDirectory) -> None:
        self.run = run
        self.scenario = run.read_scenario()
        self.catalogue = Catalogue(run.read_record().traits)
        self._corpora = list_data_configs(self.scenario)
        self._get_dataset = lru_cache(2)(self._load_dataset)

    def get_dataset(self, setting: Setting) -> Dataset:
        system = setting.system
        source = DataSource(
            setting.data,
            self.run.get_corpus_path(self._corpora.index(setting.data) if self._corpora else 0),
            self.run.imported / system.vocabulary if system.vocabulary else None,
            system.frame_tokens,
            is_stream=system.interactive,
        )
        return self._get_dataset(setting.modality.digest, source)

    def _load_dataset(self, digest: str, source: DataSource) -> Dataset:
        return load_dataset(PluginSpec(kind=self.scenario.modality, digest=digest), source)

    def build_schema(self, setting: Setting, networks: Iterable[Snapshot]) -> SampleSchema:
        """Return the schema for `networks`, with token pairs (megabytes) only if one uses them."""
        pairs = any(
            snapshot.decodes and snapshot.design.system.model.shortlist for snapshot in networks
        )
        return self.get_dataset(setting).build_schema(pairs)

    def load_weights(self, snapshot: Snapshot) -> Arrays:
        if snapshot.saved is None:
            return {}
        if not (path := self.run.path / snapshot.saved.file).exists():
            raise RunError(f"{path} is missing")
        return load_arrays(path, f"{snapshot.saved.role}/")

    def load_network(self, snapshot: Snapshot, setting: Setting) -> Network:
        known = snapshot.known_sentences
        return Network(
            design=snapshot.design,
            state=self.load_weights(snapshot),
            granted={
                part: self.load_network(item, setting) for part, item in snapshot.granted.items()
            },
            text=[] if known is None else self.get_dataset(setting).get_known_frames(known),
        )
