"""Alice's and Bob's ends of a conversation in one process, over a link that injects faults."""

from concurrent.futures import ThreadPoolExecutor
from queue import Queue
from types import SimpleNamespace

import numpy as np
import pytest

from deepssc.nodes.radio import blocks
from deepssc.nodes.radio.ledger import AdaptiveCode
from deepssc.nodes.radio.sender import Sender
from deepssc.nodes.radio.shaping import Shaper
from deepssc.nodes.radio.transcript import Transcript
from deepssc.shared.scenario.config import ChannelConfig
from deepssc.shared.secrecy.accounting import CreditPlan
from deepssc.shared.secrecy.hashing import PadSource
from deepssc.shared.wire.messages import Announce, Feedback, Frame, Reception, Sound, Sounding
from deepssc.shared.wire.specs import AssumedEve

TEXT = np.random.default_rng(0).integers(2, size=6000, dtype=np.uint8)


class Link:
    """Rayleigh fading, in place of Alice's node. The assumed Eve has a ninth of Bob's mean SNR."""

    def __init__(self, snr=63.0, erased_round=None, flipped_answer=None, **assumed):
        self.snr = snr
        self.frames = []
        self._rng = np.random.default_rng(0)
        self._erased_round = erased_round
        self._flipped_answer = flipped_answer
        self._answer_count = 0
        self._to_bob = Queue()
        self._answers = Queue()
        bob = SimpleNamespace(
            receive_message=lambda *_: self._to_bob.get(timeout=120), send=self._answers.put
        )
        self.bob = Transcript(bob, is_bob=True)
        self.alice = Sender(self, 7, Shaper(None, None), AssumedEve(**assumed), ChannelConfig())

    def transmit_bits(self, bits):
        with ThreadPoolExecutor() as pool:
            reception = pool.submit(self.bob.receive_message)
            ledger = self.alice.send_padded(bits)
            reception.result()
        return ledger

    def send(self, message):
        if isinstance(message, Sound):
            gains = self._rng.exponential(self.snr, (message.rows, 1, 1, 1)) ** 0.5
            self._gains = gains.astype(np.complex64)
        if isinstance(message, Announce):
            self._to_bob.put(message)
        if isinstance(message, Frame):
            gains = self._gains[: len(message.signal), 0]
            signal = gains * message.signal * (len(self.frames) != self._erased_round)
            noise = self._rng.normal(scale=0.5**0.5, size=(*signal.shape, 2)) @ [1, 1j]
            self.frames.append(message)
            self._to_bob.put(
                Reception(
                    signal=(signal + noise).astype(np.complex64),
                    gain=gains * message.beam,
                    covariance=np.ones((len(gains), 1, 1, 1), complex),
                )
            )

    def receive_message(self, kind):
        if kind is Sounding:
            ranks = np.ones((len(self._gains), 1))
            return Sounding(
                gains=self._gains, ranks=ranks, assumed_snr=self.snr / 9, line_of_sight_share=0
            )
        passed = self._answers.get(timeout=120).passed.copy()
        if self._answer_count == self._flipped_answer:
            passed[passed.argmax()] ^= True
        self._answer_count += 1
        return Feedback(passed=passed)

    def get_powers(self):
        return np.concatenate([np.square(np.abs(f.signal)).mean((1, 2)) for f in self.frames])


@pytest.mark.parametrize("snr", [2.0, 63.0])
def test_the_mean_power_never_exceeds_the_limit_and_poor_blocks_are_skipped(snr):
    link = Link(snr)
    link.transmit_bits(TEXT)
    np.testing.assert_array_equal(link.bob.get_prefix(), TEXT)
    powers = link.get_powers()
    assert (powers.cumsum() <= 1.0001 * np.arange(1, len(powers) + 1)).all()
    assert powers.min() == 0
    assert 1 < powers.max() <= 10
    assert powers.mean() > 0.7


@pytest.mark.parametrize(
    "fault", [{"erased_round": 2}, {"flipped_answer": 4}, {"corrupted_round": 2}]
)
def test_after_a_fault_the_text_goes_again_under_a_new_pad(fault, monkeypatch):
    link = Link(**{name: value for name, value in fault.items() if name != "corrupted_round"})
    decode_blocks = blocks.decode_blocks
    compute_pad = PadSource.compute_pad
    pads = []

    def corrupt_block(estimates, sinr, rates):
        bits, passed = decode_blocks(estimates, sinr, rates)
        bits[0] ^= len(link.frames) - 1 == fault.get("corrupted_round")
        return bits, passed

    def record_pad(source, size):
        pad = compute_pad(source, size)
        if size >= 64 and source is link.alice._pads:
            pads.append(pad[:64].tobytes())
        return pad

    monkeypatch.setattr(blocks, "decode_blocks", corrupt_block)
    monkeypatch.setattr(PadSource, "compute_pad", record_pad)
    ledger = link.transmit_bits(TEXT)
    np.testing.assert_array_equal(link.bob.get_prefix(), TEXT)
    first, last = ledger["round_blocks"].cumsum()[1:3]
    assert not ledger["accepted_bits"][first:last].any()
    assert ledger["text_bits"].sum() >= len(TEXT) + ledger["text_bits"][2] > len(TEXT)
    assert (np.diff(ledger["charged_bits"]) > ledger["text_bits"][1:]).all()
    assert len(set(pads)) == len(pads) > 3


def test_a_wrong_answer_to_a_tag_stalls_the_conversation_and_gives_no_wrong_text():
    link = Link(flipped_answer=5)
    ledger = link.transmit_bits(TEXT)
    released = link.bob.get_prefix()
    assert 0 < ledger["delivered_size"][0] <= len(released) < len(TEXT)
    np.testing.assert_array_equal(released, TEXT[: len(released)])


def test_a_resumed_conversation_repeats_and_another_text_meets_other_random_bits():
    links = [Link() for _ in range(3)]
    for link, bits in zip(links, (TEXT[:500], TEXT[:500], TEXT[1:501]), strict=True):
        link.transmit_bits(bits)
    first, resumed, other = ([frame.signal for frame in link.frames] for link in links)
    assert all(map(np.array_equal, first, resumed, strict=True))
    assert np.mean(first[0] == other[0], where=first[0] != 0) < 0.25


def test_a_later_message_uses_the_credit_of_earlier_ones():
    link = Link()
    block_counts = []
    for bits in np.split(TEXT[:2000], 5):
        block_counts.append(link.transmit_bits(bits)["round_blocks"].sum())
        np.testing.assert_array_equal(link.bob.get_prefix(), bits)
    assert max(block_counts[1:]) < block_counts[0] / 2


def test_alice_sends_no_text_if_the_assumed_eve_never_fades():
    link = Link(eve_coherence_blocks=1 << 20)
    assert not link.transmit_bits(TEXT)["text_bits"].any()
    assert not len(link.bob.get_prefix())


@pytest.mark.parametrize(("coherence_blocks", "stated"), [(1, 0.4), (1, 0.05), (8, 0.1)])
def test_the_assumed_eves_fading_beats_the_balance_less_often_than_stated(coherence_blocks, stated):
    link = Link(failure_probability=stated, eve_coherence_blocks=coherence_blocks)
    ledger = link.transmit_bits(TEXT)
    plan = CreditPlan.create_for_size(len(TEXT), stated)
    has_text = ledger["text_bits"] > 0
    first_blocks = (ledger["round_blocks"].cumsum() - ledger["round_blocks"])[has_text]
    powers = link.get_powers()
    rng = np.random.default_rng(0)

    def measure_failure_rate(snr, duration):
        fades = rng.exponential(snr, (2000, len(powers))).repeat(duration, 1)[:, : len(powers)]
        charges = ledger["charged_bits"][has_text]
        return np.mean(
            [
                plan.compute_shortfall(ledger["accepted_bits"], sinr, first_blocks, charges) > 0
                for sinr in fades * powers
            ]
        )

    assert 0 < measure_failure_rate(7.0, coherence_blocks) < stated
    assert measure_failure_rate(7.0, 1000) > stated / 2
    assert measure_failure_rate(70.0, 1) > 0.9


def test_an_adaptive_code_costs_the_entropy_and_little_more():
    symbols = np.random.default_rng(0).choice(3, 4000, p=[0.5, 0.25, 0.25])
    shares = np.bincount(symbols) / len(symbols)
    code = AdaptiveCode(4)
    bits = sum(map(code.count_bits, np.split(symbols, 4)))
    assert 0 < bits + len(symbols) * shares @ np.log2(shares) < 30
