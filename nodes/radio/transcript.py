"""A receiver's side of a conversation. Eve hears all that Bob does, and his answers too."""

import numpy as np
import torch

from ...shared.arrays import Array, Arrays
from ...shared.secrecy.hashing import PadSource
from ...shared.wire.messages import Announce, Feedback, Reception
from ...shared.wire.service import Node
from . import blocks
from .combining import equalise_signal
from .outbox import Outbox


class Transcript:
    """What a receiver made of a conversation's latest message, having tried every block."""

    def __init__(self, node: Node, is_bob: bool) -> None:
        self.constellation = torch.zeros(0, dtype=torch.cfloat)
        self._node = node
        self._is_bob = is_bob
        self._has_all_payloads = True

    def receive_message(self) -> None:
        """Follow Alice's next message to its end."""
        while isinstance(reception := self._node.receive_message(Reception, Announce), Reception):
            notice = self._node.receive_message(Announce).values
            if "size" in notice:
                self._start_message(notice)
            self._receive_round(reception, notice["rates"], int(notice["text_size"][0]))

    def get_prefix(self, only_if_sure: bool = True) -> Array:
        """Return the message's leading bits that were checked, or else all whose pad is known."""
        is_known = self._is_checked if only_if_sure else self._has_pad
        return self._message[: len(is_known) if is_known.all() else is_known.argmin()]

    def _start_message(self, notice: Arrays) -> None:
        if "public_seed" in notice:
            self._pads = PadSource(int(notice["public_seed"][0]))
        self._outbox = Outbox(int(notice["size"][0]))
        self.ciphertext = np.zeros(self._outbox.size, np.uint8)
        """The best guess of each bit under its latest pad."""
        self._message = np.zeros(self._outbox.size, np.uint8)
        self._has_pad = np.zeros(self._outbox.size, bool)
        self._is_checked = np.zeros(self._outbox.size, bool)

    def _receive_round(self, reception: Reception, rates: Array, text_size: int) -> None:
        heard = equalise_signal(torch.from_numpy(reception.signal), reception)
        self.constellation = heard.symbols[rates.argmax()]
        payloads, decoded = blocks.decode_blocks(heard.symbols, heard.sinrs, rates)
        sizes = blocks.PAYLOAD_BITS[rates]
        passed = self._exchange_answer(decoded)
        tag = self._pads.compute_tag(passed, payloads[np.repeat(passed, sizes)])
        is_match = np.array_equal(tag, self._node.receive_message(Announce).values["tag"])
        accepted = passed & self._exchange_answer(np.array([is_match])).all()
        is_accepted = np.repeat(accepted, sizes)

        indices = self._outbox.pending[:text_size]
        text_size = len(indices)  # Fewer only if Alice misheard an answer, and then no tag matches.
        self.ciphertext[indices] = payloads[:text_size] ^ self._pads.draw_dither(text_size)
        if self._has_all_payloads:
            plaintext = self.ciphertext[indices] ^ self._pads.compute_pad(text_size)
            is_open = ~self._is_checked[indices]
            self._message[indices[is_open]] = plaintext[is_open]
            self._has_pad[indices] = True
            # Bob releases only what the tag confirms, and Eve whatever passes her CRC.
            is_checked = is_accepted if self._is_bob else np.repeat(decoded, sizes)
            self._is_checked[indices] |= is_checked[:text_size]
        self._has_all_payloads &= is_match or not accepted.any()
        self._pads.finish_round(accepted, payloads[is_accepted])
        self._outbox.remove_accepted(is_accepted[:text_size])

    def _exchange_answer(self, own_answer: Array) -> Array:
        """Return Bob's answer, which he sends and Eve hears."""
        if not self._is_bob:
            return self._node.receive_message(Feedback).passed
        self._node.send(Feedback(passed=own_answer))
        return own_answer
