"""Attribute inference: an attack that learns each frame's labels from its symbols."""

from collections.abc import Collection
from typing import TYPE_CHECKING, ClassVar, override

from ..networks.schema import ImageSchema
from . import Attack

if TYPE_CHECKING:
    from torch import Tensor

    from ..networks.decoder import Heard

_TEXT_START_SYMBOLS = 64
_MAX_START_SYMBOLS = 2048


class Classifier(Attack):
    """An attack that trains a new classifier on labelled frames."""

    knows: ClassVar[Collection[str]] = ("frames",)
    needs: ClassVar[Collection[str]] = ("attributes",)
    uses_system_scale = False

    class Options(Attack.Options):
        """The settings in the scenario's `options` table."""

        ignores_goal: bool = False
        """It does not learn the attribute that is the system's goal."""

    @override
    def setup(self) -> None:
        from ..networks.symbol_classifier import SymbolClassifier

        system = self.system
        start_symbols = _TEXT_START_SYMBOLS
        if isinstance(system.schema, ImageSchema):
            start_symbols = min(system.count_tile_symbols(), _MAX_START_SYMBOLS)
        class_counts = list(map(len, system.schema.list_class_counts()))
        self.symbol_classifier = SymbolClassifier(
            class_counts, start_symbols, system.model.symbols_per_token
        )

    @override
    def classify(self, heard: Heard) -> dict[int, Tensor]:
        logits: dict[int, Tensor] = self.symbol_classifier(heard)
        return logits

    @override
    def loss(self, heard: Heard, tokens: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        from ..networks.attribute_loss import compute_attribute_loss

        logits = self.classify(heard)
        if self.options.ignores_goal and self.system.design.goal is not None:
            del logits[self.system.design.goal]
        return compute_attribute_loss(logits, heard.labels, weights, self.system.schema)
