"""The modern separate-coding baseline: arithmetic coding under the language model, then 5G LDPC."""

from typing import TYPE_CHECKING

from .huffman_ldpc import HuffmanLdpc

if TYPE_CHECKING:
    from .separate_coding import SourceCode


class LmLdpc(HuffmanLdpc):
    """Arithmetic source coding with 5G LDPC channel coding."""

    knows_text = True

    def build_source_code(self) -> SourceCode:
        from ..language.arithmetic_coding import ArithmeticCode
        from ..language.model import get_language_model

        return ArithmeticCode(
            get_language_model(self.text, len(self.vocabulary), self.vocabulary.end)
        )
