"""The interface of an attack. Like the default attacks, it imports torch only when it must."""

from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from ...shared.arrays import Array
from ...shared.plugins import Plugin
from ...shared.wire.specs import PluginSpec
from ..networks.vocabulary import Vocabulary
from ..systems import System

if TYPE_CHECKING:
    from torch import Tensor, device, nn

    from ..networks.decoder import Heard
    from ..networks.reader import Reader
    from ..systems.transmitter import Transmitter

KNOWLEDGE = ("decoder", "encoder", "frames", "key", "text")
METHODS = ("decode", "pick", "score", "classify", "loss")


class Attack(Plugin):
    """An attack on any system: given what it declares, and scored by the methods it defines."""

    table = "attacks"
    knows: ClassVar[Collection[str]] = ()
    """Of `KNOWLEDGE`. With `frames`, it trains on labelled ones. The key comes in `heard.key`."""
    needs: ClassVar[Collection[str]] = ()
    """Of a system's `PROPERTIES`."""
    start: ClassVar[Literal["eve", "bob"]] = "bob"
    """Whose decoder it is given, unless the scenario says."""
    mixed_precision: ClassVar[bool] = False
    uses_system_scale: ClassVar[bool] = True
    """Symbols, both received and from `encoder`, have the scale of the system's imported weights.

    Otherwise they have the radiated scale, at which the noise variance is 1/SINR.
    """

    is_bob = False
    """Bob may use an attack as his receiver."""
    cipher_code: PluginSpec | None = None
    """The scheme's cipher, unless the attack is given its key."""

    decoder: Reader
    encoder: Transmitter
    text: list[Array]
    """The training frames [n, length] by length or, of images, a sample of uint8 tiles."""

    def __init__(
        self, system: System, options: dict[str, Any], device: device, granted: dict[str, Any]
    ) -> None:
        self.system = system
        self.device = device
        self.options = self.read_options(options)
        self.model_revisions: dict[str, str] = {}
        """The revision of each pretrained model that `setup` loads, for the run's record."""
        self.diagnostics: dict[str, float] = {}
        """What it has measured of the key, which the verdict uses to explain a leak."""
        vars(self).update(granted)
        self.setup()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The tokens of a text run."""
        return self.system.vocabulary

    def setup(self) -> None:
        """Create the attack's state. Modules stored as attributes are trained and saved."""

    @cached_property
    def network(self) -> nn.Module:
        """The modules that it trains."""
        from torch import nn

        return nn.ModuleDict({n: m for n, m in vars(self).items() if isinstance(m, nn.Module)})

    def decode(self, heard: Heard) -> Tensor:
        """Return each frame's decoding [batch, length]. An empty one counts as a blind guess."""
        raise NotImplementedError

    def pick(self, heard: Heard, candidates: Tensor) -> Tensor:
        """Return [batch]: which of each frame's `candidates` [batch, K, length] was sent."""
        raise NotImplementedError

    def score(self, heard: Heard, sentences: Tensor) -> Tensor:
        """Return [batch, K] the log-likelihoods of `sentences` [K, length], up to a constant."""
        raise NotImplementedError

    def classify(self, heard: Heard) -> dict[int, Tensor]:
        """Return logits [batch, classes] by attribute index, as if all classes were as common."""
        raise NotImplementedError

    def loss(self, heard: Heard, tokens: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss summed with `weights`, and each position's [batch, length], in nats."""
        raise NotImplementedError
