"""Enciphering a frame by a random unitary map, drawn from a ChaCha20 keystream.

One more symbol brings every frame to the same energy. The map then makes it uniform on a sphere,
whatever it held. Noise is the same in every direction, so undoing the map costs Bob nothing.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...shared.arrays import Array
from ..networks.decoder import Heard
from ..networks.output import split_rows
from ..networks.quantiser import measure_quantiser_gain
from .cipher import generate_keystream

_CHUNK_ENTRIES = 2_000_000


def _apply_unitary_maps(
    frames: Tensor, keys: Sequence[bytes], nonces: Array, inverse: bool
) -> tuple[Tensor, Tensor]:
    """Apply each frame's map, or its inverse, and also return a mask [batch] for the header.

    The map is random phases and then a reflection for each dimension, which is Haar-distributed
    (Stewart, 1980).
    """
    size = frames.shape[1]
    done = []
    masks = []
    upper = torch.ones(size, size, dtype=torch.bool).triu()
    entries = size * (size + 1) // 2
    for rows in split_rows(len(frames), max(1, _CHUNK_ENTRIES // size**2)):
        pairs = zip(keys[rows], nonces[rows], strict=True)
        words = torch.from_numpy(
            np.stack([generate_keystream(k, n.tobytes(), 2 + size + 2 * entries) for k, n in pairs])
        )
        masks.append(words[:, 0].long() << 31 ^ words[:, 1])
        spread = ((words[:, 2:] >> 8) + 0.5) * 2.0**-23  # Uniform in (-1, 1).
        phases = torch.polar(torch.ones(()), torch.pi * spread[:, :size])[..., None]
        gaussians = torch.view_as_complex(spread[:, size:].erfinv().view(len(words), -1, 2))
        vectors = torch.zeros(len(words), size, size, dtype=torch.cfloat).masked_scatter_(
            upper, gaussians
        )
        heads = vectors.diagonal(0, 1, 2)
        norms = torch.view_as_real(vectors).flatten(2).norm(dim=2)
        scales = (1 + heads.abs() / norms).to(torch.cfloat)
        reflections = (vectors / (heads + heads.sgn() * norms)[..., None]).mT
        x = frames[rows, :, None]
        if inverse:
            done.append(torch.ormqr(reflections, scales, x, transpose=True) * phases.conj())
        else:
            done.append(torch.ormqr(reflections, scales, x * phases))
    return torch.cat(done)[..., 0], torch.cat(masks)


def encrypt_unitary(
    symbols: Tensor, header: Tensor | None, header_bits: int, keys: Sequence[bytes], nonces: Array
) -> tuple[Tensor, Tensor | None]:
    """Return frames [batch, symbols + 1] of exactly unit mean energy, and the masked header."""
    frames = symbols.detach().cpu()
    total = symbols.shape[1] + 1
    energy = frames.abs().square().sum(1, keepdim=True)
    frames = torch.cat(
        [frames * (total / energy).clamp(max=1).sqrt(), (total - energy).clamp(min=0).sqrt()], 1
    )
    frames, masks = _apply_unitary_maps(frames, keys, nonces, inverse=False)
    return frames, None if header is None else header.cpu() ^ masks % (1 << header_bits)


def decrypt_unitary(
    heard: Heard,
    header_bits: int,
    keys: Sequence[bytes | None],
    nonces: Array | None,
    constellation: str = "none",
) -> Heard:
    """Invert each frame's map. A frame with no key only loses its extra symbol.

    The inverse map turns the error of quantising the ciphertext to `constellation` into noise.
    """
    known = [row for row, key in enumerate(keys) if key is not None]
    enciphered = torch.ones_like(heard.sinr, dtype=torch.bool)
    enciphered[known] = False
    heard = heard._replace(enciphered=enciphered)
    if not known or nonces is None:
        sinrs = None if heard.symbol_sinr is None else heard.symbol_sinr[:, :-1]
        symbols = heard.symbols[:, :-1].contiguous()
        return heard._replace(symbols=symbols, header=None, symbol_sinr=sinrs)
    heard = heard._replace(symbol_sinr=None)  # The map spreads each symbol over the whole frame.
    if constellation != "none":
        gain = measure_quantiser_gain(constellation)
        sinr = gain**2 * heard.sinr / (1 + (1 - gain**2) * heard.sinr)
        heard = heard._replace(symbols=gain * heard.symbols, sinr=sinr)
    symbols = heard.symbols.detach().cpu().clone()
    header = heard.header
    symbols[known], masks = _apply_unitary_maps(
        symbols[known], [key for key in keys if key], nonces[known], inverse=True
    )
    if header is not None:
        plain = header[known] ^ (masks % (1 << header_bits)).to(header.device)
        header = torch.zeros_like(header).index_put_(
            (torch.tensor(known, device=header.device),), plain
        )
    return heard._replace(
        symbols=symbols[:, :-1].contiguous().to(heard.symbols.device), header=header
    )
