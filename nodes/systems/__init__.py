"""The interface of a system. Like the built-in systems, it imports torch only when it must."""

from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from ...shared.arrays import Array
from ...shared.errors import RunError
from ...shared.plugins import Plugin
from ...shared.wire.specs import SystemSpec
from ..networks.schema import ImageSchema, SampleSchema
from ..networks.vocabulary import Vocabulary, require_vocabulary

if TYPE_CHECKING:
    from torch import Tensor, nn

    from ..networks.decoder import Heard

reliable_snr_db: ContextVar[float] = ContextVar("reliable_snr_db", default=10.0)
"""The SNR that most of Bob's frames reach in the current batch, which everyone knows."""

PROPERTIES = {
    "image": "its samples are not images",
    "attributes": "the samples have no attributes",
    "analog": "its symbols are a digital code",
    "text": "its samples are not text",
    "trainable": "its decoder is a fixed algorithm, with nothing to train",
    "aligned": "its symbols do not line up with its tokens",
    "keyed": "it has no key",
    "searchable key": "it has no key, or one that is too large to search",
    "source code": "it is not a source code followed by a channel code, in the clear",
    "given key": "its key is agreed over the channel, so nobody can hand it to her",
    "transformer": "it is not the built-in Transformer",
}
"""What an attack may need of a system, each with what to say of a system that lacks it."""


class System(Plugin):
    """An encoder for Alice and a decoder for Bob."""

    table = "systems"
    trainable: bool = True
    """Both are networks that learn by gradient descent."""
    key_size: int = 0
    """How many numbers Alice and Bob secretly share, each uniform in [0, 1)."""
    key_per_frame: bool = True
    """Each frame has a new key. Otherwise one key serves for the whole run."""
    knows_text: ClassVar[bool] = False
    """Both ends are given the training frames, as `text`."""
    interactive: ClassVar[bool] = False
    """Alice and Bob converse in blocks, and its encoder has `compress_frames(frames)`."""
    header_bits: int = 0
    """The size of the side information that `header` gives."""
    mean_power: bool = False
    """The power limit applies to the mean over frames, as for QAM, and not to each frame."""
    mixed_precision: bool = False
    """The networks may run under bf16 autocast."""
    offers: ClassVar[tuple[str, ...]] = ()
    """Further `PROPERTIES`. A user's system is tried out to see whether it is aligned."""
    standard_attacks: ClassVar[tuple[str, ...]] = ()
    """Attacks that every Eve runs against it, listed or not."""

    def __init__(
        self, design: SystemSpec, schema: SampleSchema, text: list[Array] | None = None
    ) -> None:
        self.text = text or []
        self.design = design
        self.model = design.model
        self.schema = schema
        self.options = self.read_options(design.code.options)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The tokens of a text run."""
        return require_vocabulary(self.schema)

    @cached_property
    def images(self) -> ImageSchema:
        """The tiles of an image run."""
        if not isinstance(self.schema, ImageSchema):
            raise RunError(f"{type(self).__name__} needs images, and the samples are not")
        return self.schema

    def count_tile_symbols(self) -> int:
        """Return the complex symbols that `images.bandwidth_ratio` allows for one tile."""
        return int(self.design.bandwidth_ratio * self.images.mean_tile.size + 0.5)

    @property
    def constellation(self) -> str:
        """The constellation of the radiated symbols: `model.constellation` if the system trains."""
        return self.model.constellation if self.trainable else "none"

    def encoder(self) -> nn.Module:
        """Return a module from tokens [batch, length], and any key [batch, key_size], to symbols.

        They are complex [batch, ...], or real with real and imaginary parts in turn.
        """
        raise NotImplementedError(f"{type(self).__name__} must define encoder()")

    def decoder(self) -> nn.Module:
        """Return a `Reader`, or a module from `(heard, previous)` to logits [batch, t, vocabulary].

        `previous` [batch, t] has the start token, and then the tokens so far.
        """
        raise NotImplementedError(f"{type(self).__name__} must define decoder()")

    def encode(
        self, encoder: nn.Module, tokens: Tensor, key: Tensor | None, secret: Tensor | None
    ) -> Tensor:
        """Call the encoder. `secret` is Alice's private randomness in adversarial training."""
        symbols: Tensor = encoder(tokens, key) if self.key_size else encoder(tokens)
        return symbols

    def header(self, encoder: nn.Module, tokens: Tensor) -> Tensor:
        """Return [batch] integers below 2^header_bits, which every receiver gets free of errors."""
        raise NotImplementedError(f"{type(self).__name__} has header_bits, so must define header()")

    def longest_answer(self, length: int) -> int:
        """Return how many tokens a receiver may answer to a frame of `length`."""
        return length

    def compute_likelihood(self, heard: Heard, sentences: Tensor) -> Tensor:
        """Return an interactive system's scores [batch, K] of `sentences` [K, length]."""
        raise NotImplementedError

    def require_fit(self, dataset: Any) -> None:
        """Raise InputError, before a run starts, if it cannot carry `dataset`."""
