"""The bits of a message that Bob has yet to accept, which anyone can follow in public."""

import numpy as np

from ...shared.arrays import Array


class Outbox:
    """The indices of the pending bits, in the order in which they will be sent."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.pending = np.arange(size)

    @property
    def delivered_size(self) -> int:
        """The length of the longest prefix of the message that Bob has accepted."""
        return int(self.pending[0]) if len(self.pending) else self.size

    def remove_accepted(self, is_accepted: Array) -> None:
        """Remove those of the first pending bits for which `is_accepted` is true."""
        self.pending = np.delete(self.pending, np.flatnonzero(is_accepted))
