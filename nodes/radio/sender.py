"""Alice's side of a conversation: rounds of blocks, each answered by Bob's acknowledgements."""

import hashlib

import numpy as np

from ...shared.arrays import Array, Arrays
from ...shared.draws import Draws, create_generator, derive_seed
from ...shared.scenario.config import ChannelConfig
from ...shared.secrecy.accounting import CreditPlan
from ...shared.secrecy.hashing import TAG_BITS, PadSource
from ...shared.wire.messages import Announce, Feedback, Sounding
from ...shared.wire.service import Node
from ...shared.wire.specs import AssumedEve
from . import blocks, shaping
from .ledger import AdaptiveCode, Ledger
from .link_adaptation import POWERS, LinkAdapter
from .outbox import Outbox
from .sounded_blocks import SoundedBlocks

_MIN_SOUNDED_BLOCKS = 32
_MAX_SOUNDED_BLOCKS = 4096
_MIN_GOAL_BITS = 384
_GROWTH = 2
_STEADY_GOAL_BITS = 1 << 16
_TAIL_SHARE = 0.6
_LAST_GOAL_BITS = 1000
_PROGRESS_BLOCKS = 1024
"""Alice gives up once this many blocks have each been worth less than half a bit on average."""
_SIZE_BITS = 32
_SEED_BITS = 32


class Sender:
    """Alice's state in one conversation, which may have several messages."""

    def __init__(
        self,
        node: Node,
        seed: int,
        shaper: shaping.Shaper,
        assumed: AssumedEve,
        radio: ChannelConfig,
    ) -> None:
        self._radio = radio
        self._node = node
        self._seed = seed
        self._shaper = shaper
        self._assumed = assumed
        self._public_seed = derive_seed(seed, "public") % (1 << _SEED_BITS)
        self._pads = PadSource(self._public_seed)
        self._adapter = LinkAdapter()
        self._rate_code = AdaptiveCode(len(blocks.RATES))
        self._answer_code = AdaptiveCode(2)
        self._round = 0
        self._text_rounds = 0
        self._block_count = 0
        self._charged_bits = 0

    def send_padded(self, bits: Array, first_size: int | None = None) -> Arrays:
        """Send `bits` under one-time pads, and return the ledger. Their number is public.

        It ends when Bob has accepted every bit, or when the link makes no progress. The ledger's
        delay is that of the `first_size` leading bits, or of all.
        """
        # No two texts meet the same random bits, and so none meet the same pads.
        self._seed = derive_seed(self._seed, hashlib.sha256(bits.tobytes()).hexdigest())
        self._ledger = ledger = Ledger()
        opening = {"size": np.array([len(bits)])}
        ledger.control_bits += _SIZE_BITS
        if not self._round:
            self._plan = CreditPlan.create_for_size(
                len(bits), self._assumed.failure_probability, self._assumed.eve_coherence_blocks
            )
            self._credits = np.zeros(len(self._plan.sizes))
            opening["public_seed"] = np.array([self._public_seed])
            ledger.control_bits += _SEED_BITS
        outbox = Outbox(len(bits))
        self._pair = int(
            np.abs(np.log(self._plan.sizes / (self._charged_bits + len(bits)))).argmin()
        )
        self._credit_table: Array | None = None
        checked_blocks = 0
        checked_progress = self._measure_progress(outbox)
        first_round = self._round
        delay_rounds = 0
        while len(outbox.pending):
            self._send_round(bits, outbox, opening)
            opening = {}
            if not delay_rounds and outbox.delivered_size >= (first_size or len(bits)):
                delay_rounds = self._round - first_round
            if (block_count := ledger.block_count - checked_blocks) >= _PROGRESS_BLOCKS:
                if (
                    progress := self._measure_progress(outbox)
                ) - checked_progress < block_count / 2:
                    break
                checked_blocks = ledger.block_count
                checked_progress = progress
        self._node.send(Announce(values={}, last=True))
        ledger.append_values(
            size=len(bits),
            delivered_size=outbox.delivered_size,
            delay_rounds=delay_rounds or self._round - first_round,
            balance=self._compute_balance(),
        )
        return ledger.build_arrays() | {
            "failure_probability": np.array([self._assumed.failure_probability])
        }

    def _compute_balance(self) -> int:
        net_credits = self._credits - self._charged_bits
        return max(int(self._plan.compute_balance(net_credits, self._text_rounds + 1)), 0)

    def _measure_progress(self, outbox: Outbox) -> float:
        return float(self._credits[self._pair] - self._charged_bits - len(outbox.pending))

    def _send_round(self, bits: Array, outbox: Outbox, opening: Arrays) -> None:
        text_size = min(self._compute_balance(), len(outbox.pending))
        sounded, rates, powers, credits = self._plan_round(text_size, outbox)
        sizes = blocks.PAYLOAD_BITS[rates]
        text_size = min(text_size, int(sizes.sum()))
        generator = create_generator(self._seed, "random bits", self._round)
        payloads = generator.integers(2, size=sizes.sum(), dtype=np.uint8)
        mask = self._pads.compute_pad(text_size) ^ self._pads.draw_dither(text_size)
        payloads[:text_size] = bits[outbox.pending[:text_size]] ^ mask
        self._send_blocks(sounded, rates, powers, payloads)

        is_sent = rates != blocks.IDLE
        notice = opening | {"rates": rates, "text_size": np.array([text_size])}
        passed = self._request_feedback(notice) & is_sent
        tag = self._pads.compute_tag(passed, payloads[np.repeat(passed, sizes)])
        accepted = passed & self._request_feedback({"tag": tag}).all()
        is_accepted = np.repeat(accepted, sizes)
        self._pads.finish_round(accepted, payloads[is_accepted])
        outbox.remove_accepted(is_accepted[:text_size])
        self._adapter.record_round(sounded.sinr[: len(rates)], powers, passed)

        ledger = self._ledger
        ledger.control_bits += (
            2 * len(rates).bit_length()  # Their number, in Elias's gamma code.
            + self._rate_code.count_bits(rates)
            + int(sizes.sum()).bit_length()
            + self._answer_code.count_bits(passed[is_sent].astype(np.int64))
            + TAG_BITS
            + 1
        )
        ledger.block_count += len(rates)
        ledger.append_values(
            payload_bits=sizes,
            accepted_bits=sizes * accepted,
            round_blocks=len(rates),
            text_bits=text_size,
            charged_bits=self._charged_bits + text_size,
            control_bits=ledger.control_bits,
        )
        self._credits += accepted @ credits
        self._charged_bits += text_size + int(is_sent.sum()) + TAG_BITS + 1
        self._block_count += len(rates)
        self._text_rounds += text_size > 0
        self._round += 1

    def _plan_round(
        self, text_size: int, outbox: Outbox
    ) -> tuple[SoundedBlocks, Array, Array, Array]:
        """Return the sounding, with the rates, powers and credits [blocks, pairs] of the round.

        The round ends once it can carry `text_size` bits and would earn the next round's text.
        """
        unsent = len(outbox.pending) - text_size
        sent = outbox.size - unsent
        goal = max(_MIN_GOAL_BITS, min(_GROWTH * sent, _STEADY_GOAL_BITS), sent // 4)
        # The last round's credit is wasted, so the rounds shrink towards the end.
        goal = min(goal, unsent if unsent <= _LAST_GOAL_BITS else int(_TAIL_SHARE * unsent))
        sounded = self._request_sounding(self._estimate_block_count(goal + text_size // 2))
        rates, powers = self._select_rates(sounded)
        rows = np.flatnonzero(rates != blocks.IDLE)
        credits = np.zeros((len(rates), len(self._credits)))
        credits[rows] = self._compute_credits(sounded, rows, powers[rows])[
            :, rates[rows], np.arange(len(rows))
        ].T
        charges = self._charged_bits + text_size + TAG_BITS + 1 + (rates != blocks.IDLE).cumsum()
        balances = self._plan.compute_balance(
            self._credits + credits.cumsum(0) - charges[:, None], self._text_rounds + 2
        )
        is_enough = (blocks.PAYLOAD_BITS[rates].cumsum() >= text_size) & (balances.clip(0) >= goal)
        count = int(is_enough.argmax()) + 1 if is_enough.any() else len(rates)
        return sounded, rates[:count], powers[:count], credits[:count]

    def _estimate_block_count(self, goal_bits: int) -> int:
        """Return how many blocks to sound, at the yield so far."""
        count = self._block_count
        if (earned := self._credits[self._pair]) > count / 2:
            count = int(1.3 * (goal_bits + _MIN_GOAL_BITS) * count / earned)
        return min(_MIN_SOUNDED_BLOCKS + count, _MAX_SOUNDED_BLOCKS)

    def _select_rates(self, sounded: SoundedBlocks) -> tuple[Array, Array]:
        if self._shaper.has_defence:
            return self._adapter.select_highest_rates(sounded.sinr)
        if self._credit_table is None:
            rows = np.zeros(len(POWERS), np.int64)
            self._credit_table = self._compute_credits(sounded, rows, POWERS)[self._pair]
        return self._adapter.allocate_power(sounded.sinr, self._credit_table)

    def _compute_credits(self, sounded: SoundedBlocks, rows: Array, powers: Array) -> Array:
        """Return [pairs, rates, rows] the credits of the blocks `rows` at `powers`."""
        emission = sounded.scale_emission(rows, powers)
        law = sounded.build_eve_law(emission, self._assumed.eve_antennas, self._radio)
        return self._plan.compute_credits(blocks.PAYLOAD_BITS, law)

    def _request_sounding(self, count: int) -> SoundedBlocks:
        request = self._shaper.build_request().model_copy(
            update={"rows": count, "assumed_distance_m": self._assumed.eve_distance_m}
        )
        self._node.send(request)
        return SoundedBlocks.create_from(self._node.receive_message(Sounding), self._shaper)

    def _send_blocks(
        self, sounded: SoundedBlocks, rates: Array, powers: Array, payloads: Array
    ) -> None:
        count = len(rates)
        emission = sounded.scale_emission(np.arange(count), powers)
        draws = Draws(seed=derive_seed(self._seed, self._round), size=count, start=0, stop=count)
        symbols = blocks.encode_blocks(payloads, rates)
        frame, _ = shaping.build_frame(symbols, emission, draws, self._radio)
        self._node.send(frame.model_copy(update={"idle": sounded.idle[:count]}))

    def _request_feedback(self, values: Arrays) -> Array:
        self._node.send(Announce(values=values, last=False))
        return self._node.receive_message(Feedback).passed
