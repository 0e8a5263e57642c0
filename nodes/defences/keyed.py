"""The built-in cipher, which is the only one that can be certified."""

from typing import TYPE_CHECKING, override

from .cipher import Cipher, FrameKeys

if TYPE_CHECKING:
    from torch import Tensor

    from ..networks.decoder import Heard


class Keyed(Cipher):
    """A random unitary map of each frame, and a mask on its header."""

    @override
    def encrypt_frames(
        self, symbols: Tensor, header: Tensor | None, header_bits: int, key: FrameKeys
    ) -> tuple[Tensor, Tensor | None]:
        from .unitary_cipher import encrypt_unitary

        return encrypt_unitary(
            symbols, header, header_bits, list(filter(None, key.keys)), key.nonces
        )

    @override
    def decrypt_frames(
        self, heard: Heard, header_bits: int, key: FrameKeys | None, constellation: str
    ) -> Heard:
        from .unitary_cipher import decrypt_unitary

        keys, nonces = key or ([], None)
        return decrypt_unitary(heard, header_bits, keys, nonces, constellation)
