"""One code block of 5G LDPC (3GPP TS 38.212, sections 5.3.2 and 5.4.2).

The base graphs are read from Sionna's tables. Its code is not imported, because the import takes
seconds, initialises CUDA and reseeds torch's global generator.
"""

import csv
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np
from scipy.sparse import csr_array

from ...shared.arrays import Array
from . import belief

MAX_BLOCK_BITS = {1: 8448, 2: 3840}
"""The maximum number of information bits in a block, by base graph."""
_SYSTEMATIC_COLUMNS = {1: 22, 2: 10}
_CORE_ROWS = 4
_LIFTING_SIZES = sorted(
    (factor << shift, set_index)
    for set_index, factor in enumerate((2, 3, 5, 7, 9, 11, 13, 15))
    for shift in range(8)
    if factor << shift <= 384
)


def select_base_graph(information_bits: int, coded_bits: int) -> int:
    """Return the base graph, 1 or 2, that the standard assigns to this size and rate."""
    rate = information_bits / coded_bits
    is_short = information_bits <= 292 or (information_bits <= 3824 and rate <= 0.67)
    return 2 if is_short or rate <= 0.25 else 1


def _select_lifting(information_bits: int, base_graph: int) -> tuple[int, int]:
    """Return the lifting size and the index of its set."""
    column_count = _SYSTEMATIC_COLUMNS[base_graph]
    if base_graph == 2:
        column_count = (6, 8, 9, 10)[np.searchsorted((192, 560, 640), information_bits)]
    return next(pair for pair in _LIFTING_SIZES if column_count * pair[0] >= information_bits)


@cache
def _read_base_graph(base_graph: int) -> Array:
    """Return [entries, 10]: each entry's row, its column, and its shift in each lifting set."""
    table = files("sionna").joinpath(f"phy/fec/ldpc/codes/5G_bg{base_graph}.csv").read_text()
    records = list(csv.reader(table.splitlines()[2:], delimiter=";"))
    entries = np.array([[int(cell or 0) for cell in record] for record in records])
    entries[:, 0] = np.maximum.accumulate(entries[:, 0])  # Only a row's first entry names it.
    return entries


@lru_cache(64)
def _build_parity_checks(base_graph: int, lifting_size: int, set_index: int) -> csr_array:
    entries = _read_base_graph(base_graph)
    offsets = np.arange(lifting_size)
    rows = entries[:, :1] * lifting_size + offsets
    shifted = (entries[:, 2 + set_index, None] + offsets) % lifting_size
    columns = entries[:, 1:2] * lifting_size + shifted
    return csr_array((np.ones(rows.size, np.uint8), (rows.ravel(), columns.ravel())))


class CodeBlock:
    """An encoder and decoder for `information_bits` in `coded_bits`, at any rate below 1.

    Coded bits come from the standard's circular buffer, so a low rate repeats the mother code.
    They are interleaved for a constellation of `bits_per_symbol`.
    """

    def __init__(
        self, information_bits: int, coded_bits: int, bits_per_symbol: int, base_graph: int
    ) -> None:
        self.information_bits = information_bits
        self.coded_bits = coded_bits
        self._lifting_size, set_index = _select_lifting(information_bits, base_graph)
        self._systematic_bits = _SYSTEMATIC_COLUMNS[base_graph] * self._lifting_size
        checks = _build_parity_checks(base_graph, self._lifting_size, set_index)
        # The first two columns are punctured, and filler bits are known to be 0.
        buffer = np.r_[
            2 * self._lifting_size : information_bits, self._systematic_bits : checks.shape[1]
        ]
        selected = np.resize(buffer, coded_bits)
        self._bit_indices = selected.reshape(bits_per_symbol, -1).T.ravel()
        core_end = self._systematic_bits + _CORE_ROWS * self._lifting_size
        variable_count = max(int(selected.max()) + 1, core_end)
        self._checks = checks[: variable_count - self._systematic_bits, :variable_count]

    def encode(self, bits: Array) -> Array:
        """Return [batch, coded_bits] for `bits` [batch, information_bits]."""
        size = self._lifting_size
        start = self._systematic_bits
        core_end = start + _CORE_ROWS * size
        core = self._checks[: _CORE_ROWS * size]
        codeword = np.zeros((self._checks.shape[1], len(bits)), np.uint8)
        codeword[: self.information_bits] = bits.T

        def compute_core_syndrome() -> Array:
            return np.asarray(core @ codeword).reshape(_CORE_ROWS, size, -1)

        # In the sum of the core's rows, all parity cancels but one rotation of the first column.
        rotation = core[:, [start]].toarray().reshape(_CORE_ROWS, size).sum(0) % 2
        first_parity = compute_core_syndrome().sum(0) % 2
        codeword[start : start + size] = np.roll(first_parity, -int(rotation.argmax()), 0)
        accumulated = compute_core_syndrome()[:-1].cumsum(0) % 2
        codeword[start + size : core_end] = accumulated.reshape(-1, len(bits))
        codeword[core_end:] = self._checks[_CORE_ROWS * size :] @ codeword % 2
        return np.asarray(codeword[self._bit_indices].T)

    def decode(self, llrs: Array, iterations: int = belief.ITERATIONS) -> Array:
        """Return posterior LLRs [batch, information_bits] from `llrs` [batch, coded_bits].

        Both are positive for a 0. The LLRs of a repeated bit are summed.
        """
        channel = np.zeros((len(llrs), self._checks.shape[1]), np.float32)
        np.add.at(channel.T, self._bit_indices, llrs.T)
        channel.clip(-belief.MAX_LLR, belief.MAX_LLR, out=channel)
        channel[:, self.information_bits : self._systematic_bits] = belief.MAX_LLR
        first_edge = self._checks.indptr.astype(np.uint32)
        variable = self._checks.indices.astype(np.uint32)
        beliefs = belief.propagate_beliefs(first_edge, variable, channel, iterations)
        return beliefs[:, : self.information_bits]
