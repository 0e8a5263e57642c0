"""A finished run's networks, in the caller's own process."""

from collections.abc import Iterable
from pathlib import Path
from typing import cast

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ...nodes.coordinator.jobs.artifact_store import ArtifactStore
from ...nodes.modalities.image.data.dataset import LabelledImage
from ...nodes.modalities.image.data.tiles import count_tile_pixels, join_tiles
from ...nodes.modalities.image.scoring import Images, load_pixels
from ...nodes.modalities.text.data.corpus import Corpus
from ...nodes.modalities.text.tokens.tokenizer import Lexicon
from ...nodes.modalities.text.tokens.words import Normaliser
from ...nodes.networks.decoder import Heard
from ...nodes.runtime.model_factory import build_reader, build_transmitter
from ...nodes.systems.transmitter import infer_symbol_layout
from ...shared.arrays import Array
from ...shared.draws import create_generator
from ...shared.errors import InputError
from ...shared.roles import ALICE, BOB
from ...shared.runs.directory import RunDirectory
from ...shared.scenario.built_in import IMAGE
from ...shared.scenario.config import TRAINED_DECODER
from ..validation.allowlist import PluginAllowlist
from .trained import TrainedRun


class LoadedNetworks:
    """Alice's `encoder` and Bob's `decoder`, as modules on the CPU, with no channel or defence."""

    def __init__(self, run: RunDirectory, name: str | None, allowlist: PluginAllowlist) -> None:
        stores = ArtifactStore(run)
        trial = TrainedRun(run).get_trial(name, {"bob.receiver": TRAINED_DECODER})
        setting = self._setting = trial.setting
        alice = trial.transmitters[ALICE]
        bob = trial.receivers[BOB].network
        allowlist.require_unchanged(alice.iter_plugins())
        if setting.system.interactive:
            raise InputError(
                f"{trial.scheme} has no symbols for one sample alone; use `deepssc send`"
            )
        self._dataset = stores.get_dataset(setting)
        schema = stores.build_schema(setting, [bob])
        with torch.random.fork_rng([]):  # Building a network seeds torch, and the caller may mind.
            self._transmitter = build_transmitter(stores.load_network(alice, setting), schema)
            self.decoder = build_reader(stores.load_network(bob, setting), schema)
        self.encoder = self._transmitter.module
        self.key_size = setting.system.key_size
        self._default_key = create_generator(setting.seed, "key").random(self.key_size)

    def _build_heard(
        self, symbols: Tensor, snr_db: float, length: int, key: ArrayLike | None
    ) -> Heard:
        sinr = 10 ** (snr_db / 10)
        return Heard(
            symbols=symbols * (self._transmitter.system.design.amplitude * sinr / (1 + sinr)),
            sinr=torch.full((len(symbols),), sinr),
            length=length,
            key=self._convert_key(key, len(symbols)),
        )

    def _convert_key(self, key: ArrayLike | None, frame_count: int = 1) -> Tensor | None:
        if key is None and not self.key_size:
            return None
        values = torch.as_tensor(self._default_key if key is None else key).float().reshape(1, -1)
        if values.numel() != self.key_size or not ((values >= 0) & (values < 1)).all():
            raise InputError(
                f"key must be {self.key_size} numbers in [0, 1), not {values.numel()} "
                f"numbers that start {values[0, :3].tolist()}"
            )
        return values.repeat(frame_count, 1)


class TrainedImageScheme(LoadedNetworks):
    """A scheme for images. `webp-ldpc` keeps to the rate for 10 dB."""

    @torch.no_grad()
    def symbols(self, image: Images, key: ArrayLike | None = None) -> Tensor:
        """Return [tiles, symbols] complex, for a file or for pixels [height, width, 3]."""
        images = list(load_pixels(image, "image").values())
        if len(images) != 1:
            raise InputError(f"give one image, not {len(images)}")
        (bucket,) = self._dataset.build_frames([LabelledImage(images[0])]).values()
        tiles = torch.tensor(bucket.tokens) / 255
        return self._transmitter(tiles, self._convert_key(key, len(tiles)))

    @torch.no_grad()
    def image(
        self,
        symbols: ArrayLike,
        height: int,
        width: int,
        snr_db: float = 18.0,
        key: ArrayLike | None = None,
    ) -> Array:
        """Return the uint8 [height, width, 3] that Bob decodes from equalised `symbols`."""
        schema = self._transmitter.system.images
        received = torch.atleast_2d(torch.as_tensor(symbols, dtype=torch.cfloat))
        if len(received) != (count := len(count_tile_pixels(height, width, schema.tile_size))):
            raise InputError(
                f"an image of {height} × {width} has {count} tiles, not {len(received)}"
            )
        tiles = self.decoder.decode(self._build_heard(received, snr_db, 3, key))
        return join_tiles(schema.convert_answer(tiles).numpy(), height, width)


class TrainedScheme(LoadedNetworks):
    """A scheme for text."""

    def __init__(self, run: RunDirectory, name: str | None, allowlist: PluginAllowlist) -> None:
        super().__init__(run, name, allowlist)
        self._tokenizer = cast(Corpus, self._dataset).tokenizer
        config = self._setting.corpus
        self._normalise = Normaliser(config.lowercase, config.punctuation)

    def tokens(self, sentence: str) -> Tensor:
        """Return the tokens [length] of `sentence`."""
        buckets = self._tokenizer.build_frames(Lexicon.index_sentences([self._normalise(sentence)]))
        if not buckets:
            raise InputError(f"a frame holds 1 to {self._tokenizer.longest_frame} tokens")
        return torch.tensor(buckets.popitem()[1].tokens[0]).long()

    @torch.no_grad()
    def symbols(self, sentence: str, key: ArrayLike | None = None) -> Tensor:
        """Return [symbols] complex, within the power limit.

        `key` has `key_size` numbers in [0, 1). By default it is one fixed key, as in `text`.
        """
        return self._transmitter(self.tokens(sentence)[None], self._convert_key(key))[0]

    def header(self, sentence: str) -> int | None:
        """Return the system's side information, which `text` then needs."""
        header = self._transmitter.header(self.tokens(sentence)[None])
        return None if header is None else int(header[0])

    @torch.no_grad()
    def text(
        self,
        symbols: ArrayLike,
        snr_db: float = 18.0,
        length: int | None = None,
        header: int | None = None,
        key: ArrayLike | None = None,
    ) -> str:
        """Return the sentence that Bob decodes from equalised `symbols` with an SNR of `snr_db`.

        `length` is the sentence's tokens, where the number of symbols does not show it.
        """
        if header is None and self._transmitter.system.header_bits:
            raise InputError("this system has a header; give it, as header=scheme.header(sentence)")
        received = torch.as_tensor(symbols, dtype=torch.cfloat).reshape(1, -1)
        heard = self._build_heard(
            received, snr_db, length or self._infer_length(received.shape[1]), key
        )
        heard = heard._replace(header=None if header is None else torch.tensor([header]))
        return self._tokenizer.decode(self.decoder.decode(heard).numpy())[0]

    def _infer_length(self, symbols: int) -> int:
        def count_symbols(length: int) -> int:
            return self._transmitter.encode_unlimited(
                torch.full((1, length), self._tokenizer.unknown), self._convert_key(None)
            ).shape[1]

        if self._setting.has_fixed_frames:
            return self._tokenizer.longest_frame
        layout = infer_symbol_layout({length: count_symbols(length) for length in (4, 5, 8)})
        if layout is None or symbols <= layout[1] or (symbols - layout[1]) % layout[0]:
            raise InputError(f"{symbols} symbols do not show the sentence's length; give length=")
        return (symbols - layout[1]) // layout[0]


class OpenedRun:
    """A finished run, from which trained schemes can be loaded."""

    def __init__(self, directory: str | Path, load: Iterable[str | Path]) -> None:
        self._run = RunDirectory.open_existing(Path(directory))
        self._allowlist = PluginAllowlist(map(Path, load))
        self.scenario = self._run.read_scenario()

    def scheme(self, name: str | None = None) -> TrainedScheme | TrainedImageScheme:
        """Return the scheme `name`, by default the last, at a sweep's first point."""
        kind = TrainedImageScheme if self.scenario.modality == IMAGE else TrainedScheme
        return kind(self._run, name, self._allowlist)
