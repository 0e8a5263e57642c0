"""Provable secrecy: a one-time pad, agreed over the fading blocks, on the compressed samples."""

from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import Field

from ...shared.wire.specs import AssumedEve
from ..networks.schema import ImageSchema
from ..systems import System

if TYPE_CHECKING:
    from torch import Tensor, nn

    from ..networks.decoder import Heard
    from .image.systems.one_time_pad import TilePad
    from .text.systems.one_time_pad import TextCode, Unpadder


class Wiretap(System):
    """A one-time pad whose key is agreed over the channel."""

    trainable = False
    knows_text = True
    interactive = True
    standard_attacks = ("stolen",)  # The decoder is public, and tries every block.

    class Options(System.Options, AssumedEve):
        """The settings in the scenario's `options` table."""

        sentences_per_key: int = Field(2048, ge=1, le=8192)
        """Sentences in one conversation. More cost fewer channel uses a word."""
        bits_per_pixel: float = Field(1.5, ge=0.5, le=24)
        """Of images: every tile is compressed or padded to this size."""

    def encoder(self) -> nn.Module:
        if isinstance(self.schema, ImageSchema):
            return self.decoder()
        from .text.systems.one_time_pad import Padder

        return Padder(self.code)

    def decoder(self) -> Unpadder | TilePad:
        if isinstance(self.schema, ImageSchema):
            from .image.systems.one_time_pad import TilePad

            return TilePad(self.schema, self.options.bits_per_pixel)
        from .text.systems.one_time_pad import Unpadder

        return Unpadder(self.code)

    def compute_likelihood(self, heard: Heard, sentences: Tensor) -> Tensor:
        return self.decoder().compute_likelihood(heard, sentences)

    @cached_property
    def code(self) -> TextCode:
        from .text.systems.one_time_pad import TextCode

        return TextCode(self.text, self.vocabulary)
