"""The built-in systems for images. They import torch only when they build a network."""

from typing import TYPE_CHECKING, override

from pydantic import Field

from ....systems import System

if TYPE_CHECKING:
    from torch import nn


class LinearJscc(System):
    """The best linear code for patches of the training tiles, with its MMSE decoder."""

    trainable = False
    offers = ("analog",)
    standard_attacks = ("stolen",)  # The decoder follows from public statistics.

    @override
    def encoder(self) -> nn.Module:
        from .linear_code import LinearEncoder

        return LinearEncoder(self.images, self.count_tile_symbols())

    @override
    def decoder(self) -> nn.Module:
        from .linear_code import LinearDecoder

        return LinearDecoder(self.images, self.count_tile_symbols())


class DeepJscc(System):
    """`linear-jscc` with residual convolutions at both ends, as one model for every SNR."""

    mixed_precision = True
    offers = ("analog",)

    class Options(System.Options):
        """The settings in the scenario's `options` table."""

        width: int = Field(48, ge=8, le=512)
        """Channels for each 4×4 patch."""
        encoder_blocks: int = Field(2, ge=0, le=32)
        decoder_blocks: int = Field(3, ge=0, le=32)

    @override
    def encoder(self) -> nn.Module:
        from .deep_code import DeepEncoder

        return DeepEncoder(
            self.images, self.count_tile_symbols(), self.options.width, self.options.encoder_blocks
        )

    @override
    def decoder(self) -> nn.Module:
        from .deep_code import DeepDecoder

        goal = self.design.goal
        class_count = 0 if goal is None else len(self.images.list_class_counts()[goal])
        return DeepDecoder(
            self.images,
            self.count_tile_symbols(),
            self.options.width,
            self.options.decoder_blocks,
            class_count,
        )


class WebpLdpc(System):
    """WebP source coding with 5G LDPC, at the highest rate that most of Bob's frames support."""

    trainable = False
    mean_power = True
    standard_attacks = ("stolen",)  # The decoder is a published standard.

    @override
    def encoder(self) -> nn.Module:
        from .webp_ldpc import WebpCodec

        return WebpCodec(self.images, self.count_tile_symbols())

    decoder = encoder
