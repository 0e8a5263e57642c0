"""The interface of a cipher: a defence that transforms the symbols under a key."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from cryptography.hazmat.primitives import ciphers

from ...shared import plugins
from ...shared.arrays import Array
from ...shared.errors import RunError
from ...shared.plugins import Plugin
from ...shared.scenario.config import DefenceConfig
from ...shared.wire.specs import AssumedEve, PluginSpec
from . import Defence

if TYPE_CHECKING:
    from torch import Tensor

    from ..networks.decoder import Heard

KEY_BITS = 256


def generate_keystream(key: bytes, nonce: bytes, words: int) -> Array:
    """Return [words] int32, from a key of 32 bytes and a nonce of 12."""
    cipher = ciphers.Cipher(ciphers.algorithms.ChaCha20(key, bytes(4) + nonce), None)
    return np.frombuffer(cipher.encryptor().update(bytes(4 * words)), "<i4")


class CipherOptions(Plugin.Options, AssumedEve):
    """The source of a cipher's key, and the Eve that a key agreement assumes."""

    key: Literal["shared", "channel"] = "shared"
    """Shared beforehand, or agreed over the channel against the assumed Eve."""
    reuse_keystream: bool = False
    """The classic mistake, to show what it costs."""


class FrameKeys(NamedTuple):
    """The key and the nonce of each frame in a batch."""

    keys: Sequence[bytes | None]
    """None where the receiver failed to agree that frame's key."""
    nonces: Array

    def draw_uniform(self, count: int) -> Tensor:
        """Return [batch, count] secret numbers in [0, 1), equal at both ends and in each call."""
        import torch

        pairs = zip(self.keys, self.nonces, strict=True)
        words = np.stack([generate_keystream(k or bytes(32), n.tobytes(), count) for k, n in pairs])
        return torch.from_numpy((words.view("<u4") >> 8).astype(np.float32) / 2**24)


class Cipher(Defence):
    """A transformation of each frame's symbols, which Bob inverts after equalising."""

    class Options(CipherOptions):
        """The source of the key, and any settings that a subclass adds."""

    def encrypt_symbols(self, symbols: Tensor, key: FrameKeys) -> Tensor:
        """Return the ciphertext of complex `symbols` [batch, n], with no more energy."""
        raise NotImplementedError

    def decrypt_symbols(self, symbols: Tensor, key: FrameKeys) -> Tensor:
        """Return the plaintext of noisy, equalised `symbols` [batch, n]."""
        raise NotImplementedError

    def encrypt_frames(
        self, symbols: Tensor, header: Tensor | None, header_bits: int, key: FrameKeys
    ) -> tuple[Tensor, Tensor | None]:
        """Return the symbols and the header that Alice radiates. The header stays in the clear."""
        symbols = symbols.detach().cpu()
        limit = symbols.abs().square().mean(1).clamp(min=1) * (1 + 1e-4)
        ciphertext = self._validate_output(self.encrypt_symbols(symbols, key), symbols)
        if not (ciphertext.abs().square().mean(1) <= limit).all():
            raise RunError(f"{type(self).__name__}.encrypt_symbols() exceeds the power limit")
        return ciphertext, header

    def decrypt_frames(
        self, heard: Heard, header_bits: int, key: FrameKeys | None, constellation: str
    ) -> Heard:
        """Return what a receiver's networks are given: without `key`, the ciphertext."""
        is_enciphered = [k is None for k in key.keys] if key else [True] * len(heard.sinr)
        heard = heard._replace(enciphered=heard.sinr.new_tensor(is_enciphered).bool())
        if key is None:
            return heard
        plaintext = self.decrypt_symbols(heard.symbols.detach().cpu().clone(), key)
        symbols = self._validate_output(plaintext, heard.symbols)
        return heard._replace(symbols=symbols, symbol_sinr=None)

    def _validate_output(self, output: Tensor, symbols: Tensor) -> Tensor:
        if output.shape != symbols.shape or not output.is_complex():
            raise RunError(
                f"{type(self).__name__} must return complex {list(symbols.shape)}, not "
                f"{output.dtype} {list(output.shape)}"
            )
        return output.to(symbols).resolve_conj().contiguous()


def load_cipher(code: PluginSpec) -> Cipher:
    """Return the cipher that `code` names."""
    return plugins.resolve_class(code, Cipher)(DefenceConfig(kind=code.kind, options=code.options))
