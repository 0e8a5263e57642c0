"""Key agreement through real processes, with a record of what reaches each."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from deepssc.nodes.coordinator.jobs.conversation import run_key_agreement
from deepssc.nodes.coordinator.jobs.decoding import build_decoding_job
from deepssc.nodes.coordinator.jobs.transmission import Transmission
from deepssc.nodes.coordinator.planning.plan import build_plan
from deepssc.nodes.coordinator.planning.stages import Trial
from deepssc.nodes.coordinator.process import run_stage
from deepssc.nodes.defences.cipher import generate_keystream
from deepssc.nodes.modalities.text.systems.one_time_pad import Padder, TextCode, Unpadder
from deepssc.nodes.networks.decoder import Heard
from deepssc.nodes.radio import blocks
from deepssc.nodes.radio.transcript import Transcript
from deepssc.shared.draws import create_generator
from deepssc.shared.scenario.loading import load_scenario
from deepssc.shared.wire import messages
from deepssc.shared.wire.codec import encode
from harness import read_received, start_recording_nodes

KEYS = {
    "schemes": ["wiretap", "keyed", "agreed"],
    "defences.agreed": {"kind": "keyed", "options": {"key": "channel"}},
    "eves.eve.attacks": ["stolen", "candidates"],
    "phase1.steps": 0,
    "evaluation.snr_db": [12, 18],
}


def run_bob_agreement(session, snr_db):
    start = len(read_received(session, "bob"))
    run_key_agreement(session.workers, build_trial(session, "agreed").setting, snr_db)
    heard = (envelope.message for envelope in read_received(session, "bob")[start:])
    return [message for message in heard if not isinstance(message, messages.Attend)]


def filter_by_type(session, role, kind):
    return [e.message for e in read_received(session, role) if isinstance(e.message, kind)]


def build_trial(session, scheme):
    return next(
        s for s in build_plan(session.scenario) if isinstance(s, Trial) and s.scheme == scheme
    )


def send(session, tokens, key, turn=0):
    """Return what each receiver read, and the reports."""
    trial = build_trial(session, "wiretap")
    result = []
    if not turn:
        session.load_receivers(trial.setting, trial.transmitters, trial.receivers)
    levels = np.full(len(tokens), 18.0)
    batch = Transmission(trial.setting, key, tokens, levels, turn=turn)
    dataset = session.get_dataset(trial.setting)
    session.workers.run_jobs(
        [build_decoding_job(batch, trial.receivers, dataset, lambda *item: result.extend(item))]
    )
    assert result[0]["bob"] == dataset.decode_frames(tokens)
    return result


class Replay:
    """Stands where a receiver's sockets would, to work out what it learned."""

    def __init__(self, heard):
        self._heard = iter(heard)

    def receive_message(self, *kinds):
        return next(self._heard)

    def send(self, message):
        pass

    def read_message(self):
        transcript = Transcript(self, is_bob=True)
        transcript.receive_message()
        return transcript.get_prefix()


@pytest.fixture(scope="module")
def session(minimal_scenario, tmp_path_factory):
    with start_recording_nodes(
        load_scenario(minimal_scenario, KEYS), tmp_path_factory.mktemp("wiretap") / "run"
    ) as session:
        for stage in build_plan(session.scenario):
            run_stage(session, stage)
        yield session


def test_no_key_or_keystream_reaches_eves_process(session):
    bob = Replay(filter_by_type(session, "bob", (messages.Reception, messages.Announce)))
    texts = [bob.read_message() for _ in range(2)]
    agreed = Replay(run_bob_agreement(session, 18.0)).read_message()
    assert len(agreed) == 256
    orders = filter_by_type(session, "alice", messages.Transmit)
    secrets = [form.tobytes()[:64] for key in (*texts, agreed) for form in (key, np.packbits(key))]
    shared = [
        order.keystream for order in orders if order.keystream and order.keystream.key is not None
    ]
    secrets += [
        shared[0].key.tobytes(),
    ]
    secrets += [
        generate_keystream(secrets[-1], item.nonces[0].tobytes(), 8).tobytes() for item in shared
    ]
    secrets += [order.draws.seed.to_bytes(8) for order in orders]
    everything = b"".join(b"".join(encode(envelope)) for envelope in read_received(session, "eve"))
    assert min(map(len, texts)) > 1000
    assert not any(secret in everything for secret in secrets)
    # The coordinator never has an agreed key, and so neither does any message of its.
    for role in ("alice", "bob"):
        assert secrets[5] not in b"".join(b"".join(encode(e)) for e in read_received(session, role))


def test_a_nonce_recurs_only_with_the_same_frame(session):
    frames = {}
    for order in filter_by_type(session, "alice", messages.Transmit):
        if stream := order.keystream:
            tokens = np.tile(order.tokens, (order.draws.repeats, 1))
            assert len(np.unique(stream.nonces, axis=0)) == len(tokens)
            for nonce, frame in zip(stream.nonces, tokens, strict=True):
                assert frames.setdefault(nonce.tobytes(), frame.tolist()) == frame.tolist()
    assert len(frames) == 2 * 80  # Each of the two ciphers has its own nonces.


def test_what_is_public_depends_neither_on_lengths_nor_on_how_well_the_text_compresses(session):
    training = session.get_dataset(build_trial(session, "wiretap").setting).training[6]
    public = []
    for tokens in (training[:30], np.full((30, 2), training[0, 0])):
        start = len(filter_by_type(session, "eve", messages.Announce))
        send(session, tokens, ("sizes",))
        notices = filter_by_type(session, "eve", messages.Announce)[start:]
        public.append([{name: value.tolist() for name, value in n.values.items()} for n in notices])
    assert public[0][0] == public[1][0]
    assert {name for item in public[0] for name in item} == {
        "rates",
        "public_seed",
        "size",
        "text_size",
        "tag",
    }


def test_text_that_overflows_its_budget_arrives_at_a_larger_public_size(session):
    rarest = np.argsort(session.get_dataset(build_trial(session, "wiretap").setting).counts)[2:8]
    _, reports = send(session, np.tile(rarest.astype(np.uint16), (30, 4)), ("overflow",))
    usual = session.get_dataset(build_trial(session, "wiretap").setting).training[6][:30]
    assert reports["alice"]["size"] > send(session, usual, ("usual",))[1]["alice"]["size"]


def test_a_running_conversation_keeps_its_credit_between_jobs(session):
    frames = session.get_dataset(build_trial(session, "wiretap").setting).training[6]
    ledgers = [send(session, frames[[t]], ("running", t), t)[1]["alice"] for t in range(4)]
    first, *later = (ledger["round_blocks"].sum() for ledger in ledgers)
    assert np.mean(later) < first / 2


def test_a_stream_that_is_cut_short_gives_whole_sentences_or_none(session):
    dataset = session.get_dataset(build_trial(session, "wiretap").setting)
    code = TextCode(dataset.get_known_frames(0), dataset.build_schema())
    (bucket,) = dataset.build_frames(dataset.held_out["test"][:8]).values()
    bits, _ = Padder(code).compress_frames(bucket.tokens)
    for size in range(len(bits) + 1):
        transcript = SimpleNamespace(get_prefix=bits[:size].copy)
        heard = Heard(None, torch.ones(9), length=bucket.tokens.shape[1], transcript=transcript)
        decoded = list(filter(None, dataset.decode_frames(Unpadder(code).decode(heard).numpy())))
        assert decoded == dataset.decode_frames(bucket.tokens)[: len(decoded)]
    assert len(decoded) == 8


def test_an_error_that_passes_its_crc_never_gives_a_wrong_key(session, monkeypatch):
    talk = run_bob_agreement(session, 12.0)
    decode = blocks.decode_blocks
    rng = create_generator("errors")

    def corrupt_blocks(estimates, sinr, rates):
        bits, passed = decode(estimates, sinr, rates)
        bits[rng.choice(np.flatnonzero(np.repeat(passed, blocks.PAYLOAD_BITS[rates])))] ^= 1
        return bits, passed

    monkeypatch.setattr(blocks, "decode_blocks", corrupt_blocks)
    assert not any(len(Replay(talk).read_message()) for _ in range(20))


@pytest.mark.parametrize("rate", [1, 4, 8, 12])
def test_a_rate_works_at_its_threshold_and_a_failed_block_is_known(rate):
    torch.manual_seed(0)
    rates = np.full(300, rate)
    bits = np.random.default_rng(0).integers(
        2, size=300 * blocks.PAYLOAD_BITS[rate], dtype=np.uint8
    )
    sent = blocks.encode_blocks(bits, rates)
    shares = []
    assert sent.abs().square().mean(1).max() <= 1 + 1e-5
    for snr in 10 ** ((blocks.RATES[rate].threshold_db - np.array([0, 3])) / 10):
        heard = (sent + torch.randn_like(sent) / snr**0.5) * snr / (1 + snr)
        read, passed = blocks.decode_blocks(heard, torch.full(heard.shape, snr), rates)
        assert ((read != bits).reshape(300, -1).any(1) & passed).sum() <= 1
        shares.append(passed.mean())
    assert shares[0] > 0.96
    assert shares[1] < 0.85
