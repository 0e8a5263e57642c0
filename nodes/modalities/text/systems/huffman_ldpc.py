"""The classical baseline: Huffman coding, then 5G LDPC and QAM."""

from typing import TYPE_CHECKING, cast

from ....systems import System
from ..data.corpus import Corpus
from .huffman import Huffman

if TYPE_CHECKING:
    from torch import Tensor, nn

    from .separate_coding import SeparateCodec, SourceCode


class HuffmanLdpc(System):
    """Huffman source coding with 5G LDPC channel coding."""

    trainable = False
    header_bits = 7
    mean_power = True
    offers = ("source code",)
    standard_attacks = ("stolen",)  # The decoder is a published standard.

    def build_source_code(self) -> SourceCode:
        return Huffman(self.vocabulary.counts)

    def encoder(self) -> SeparateCodec:
        from .separate_coding import SeparateCodec

        return SeparateCodec(
            self.build_source_code(), self.model.symbols_per_token, self.vocabulary.end
        )

    def decoder(self) -> SeparateCodec:
        return self.encoder()

    def header(self, encoder: nn.Module, tokens: Tensor) -> Tensor:
        size_classes = cast("SeparateCodec", encoder).compress_frames(tokens.numpy(force=True))[1]
        return tokens.new_tensor(size_classes)

    def require_fit(self, corpus: Corpus) -> None:
        self.encoder().require_fit(corpus)
