"""Alice's whole transformation of a sample, as an attacker without her secrets can query it."""

import hashlib

import numpy as np
import torch
from torch import Tensor

from ..defences.cipher import Cipher, FrameKeys
from ..networks.decoder import Heard
from ..networks.encoder import SECRET_REALS
from ..networks.quantiser import quantise_symbols
from ..systems.transmitter import Transmitter


class SecretEncoder:
    """An encoder followed by any cipher, as a function of one key of uniform numbers.

    The key's last number selects the cipher's key. Private randomness is drawn anew in each call.
    """

    def __init__(self, encoder: Transmitter, cipher: Cipher | None = None) -> None:
        self.encoder = encoder
        self.cipher = cipher
        self.system = encoder.system
        self.key_size = self.system.key_size + (cipher is not None)

    @torch.no_grad()
    def __call__(self, tokens: Tensor, keys: Tensor | None = None) -> Tensor:
        """Return the symbols [batch, n] under `keys` [batch or 1, key_size], by default random."""
        keys = torch.rand(len(tokens), self.key_size) if keys is None else keys
        keys = keys.expand(len(tokens), -1)
        secret = None
        if self.encoder.randomised:
            secret = 0.5**0.5 * torch.randn(*tokens.shape, SECRET_REALS).to(tokens.device)
        symbols = self.encoder(tokens, self._get_system_keys(keys, tokens.device), secret)
        if self.cipher is None:
            return symbols
        ciphertext, _ = self.cipher.encrypt_frames(symbols, None, 0, _derive_frame_keys(keys))
        ciphertext = quantise_symbols(ciphertext, self.system.constellation)
        return ciphertext[:, : symbols.shape[1]].contiguous().to(tokens.device)

    def apply_key(self, heard: Heard, key: Tensor) -> Heard:
        """Return what Bob's decoder would get if `key` [batch or 1, key_size] were the true one."""
        keys = key.expand(len(heard.sinr), -1)
        if self.cipher is not None:
            plaintext = self.cipher.decrypt_symbols(
                heard.symbols.cpu().clone(), _derive_frame_keys(keys)
            )
            heard = heard._replace(symbols=plaintext.resolve_conj().contiguous().to(heard.symbols))
        symbols = self.system.design.amplitude * heard.symbols
        return heard._replace(symbols=symbols, key=self._get_system_keys(keys, symbols.device))

    def is_random(self, tokens: Tensor) -> bool:
        """Return whether the symbols of `tokens` depend on a key or on private randomness."""
        if self.key_size or self.encoder.randomised:
            return True
        return not torch.allclose(self(tokens), self(tokens), atol=1e-3)

    def _get_system_keys(self, keys: Tensor, device: torch.device) -> Tensor | None:
        size = self.system.key_size
        return keys[:, :size].contiguous().to(device) if size else None


def _derive_frame_keys(keys: Tensor) -> FrameKeys:
    digests = [hashlib.sha256(value.tobytes()).digest() for value in keys[:, -1].numpy(force=True)]
    return FrameKeys(digests, np.zeros((len(keys), 12), np.uint8))


def simulate_reception(symbols: Tensor, length: int, sinr: float) -> Heard:
    """Return `symbols` [batch, n] as they are received at `sinr`, always with the same noise."""
    generator = torch.Generator().manual_seed(1)
    noise = torch.randn(symbols.shape, dtype=torch.cfloat, generator=generator).to(symbols)
    estimates = (sinr * symbols + sinr**0.5 * noise) / (1 + sinr)
    return Heard(estimates, torch.full((len(symbols),), sinr, device=symbols.device), length=length)


def draw_stratified_keys(count: int, key_size: int) -> Tensor:
    """Return [count, key_size] from a Latin hypercube, which covers few dimensions evenly."""
    generator = torch.Generator().manual_seed(0)
    strata = torch.rand(count, key_size, generator=generator).argsort(0)
    return (strata + 0.999 * torch.rand(strata.shape, generator=generator)) / count
