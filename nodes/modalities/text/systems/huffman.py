"""A Huffman code over tokens."""

import heapq

import numpy as np

from .....shared.arrays import Array


class Huffman:
    """A Huffman code built from token counts."""

    def __init__(self, counts: Array) -> None:
        size = len(counts)
        heap = [(int(count) + 1, token) for token, count in enumerate(counts)]
        heapq.heapify(heap)
        self._children: list[tuple[int, int]] = []
        """Of the inner nodes, which are numbered after the tokens."""
        while len(heap) > 1:
            (left_count, left) = heapq.heappop(heap)
            (right_count, right) = heapq.heappop(heap)
            heapq.heappush(heap, (left_count + right_count, size + len(self._children)))
            self._children.append((left, right))
        codes: list[list[int]] = [[] for _ in range(2 * size - 1)]
        for node in range(2 * size - 2, size - 1, -1):
            for bit, child in enumerate(self._children[node - size]):
                codes[child] = [*codes[node], bit]
        self._codes = codes[:size]
        self.lengths = np.array([len(code) for code in self._codes])

    def encode(self, frame: Array) -> Array:
        return np.array([bit for token in frame.tolist() for bit in self._codes[token]], np.uint8)

    def decode(self, bits: Array, length: int) -> tuple[list[int], int]:
        size = len(self._codes)
        tokens = []
        node = root = 2 * size - 2
        for bit in bits.tolist():
            node = self._children[node - size][bit]
            if node < size:
                tokens.append(node)
                node = root
        return tokens[:length], int(self.lengths[tokens[:length]].sum())
