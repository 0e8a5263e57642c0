"""What reaches each receiver, from a record of its traffic."""

import numpy as np
import pytest

from deepssc.channel.links import Links
from deepssc.nodes.coordinator.planning.plan import build_plan
from deepssc.nodes.coordinator.process import run_stage
from deepssc.nodes.modalities.text.systems.huffman import Huffman
from deepssc.shared.radio.layout import get_layout
from deepssc.shared.scenario.loading import load_scenario
from deepssc.shared.wire import messages
from deepssc.shared.wire.codec import encode
from harness import read_received, start_recording_nodes

SEED = 918273645


@pytest.fixture(scope="module")
def traffic(minimal_scenario, tmp_path_factory):
    attacks = ["frozen", "stolen", "retrained", "bayes", "candidates"]
    changes = {"seed": SEED, "eves.eve.attacks": attacks, "schemes": ["deepssc", "huffman-ldpc"]}
    stages = build_plan(scenario := load_scenario(minimal_scenario, changes))
    with start_recording_nodes(scenario, tmp_path_factory.mktemp("traffic") / "run") as session:
        for stage in stages:
            run_stage(session, stage)
    record = {role: read_received(session, role) for role in session.node_pool.peers}
    return session.get_dataset(stages[0].setting), record


def filter_by_type(envelopes, kind):
    return {e.job: e.message for e in envelopes if isinstance(e.message, kind)}


@pytest.mark.parametrize("role", ["bob", "eve"])
def test_no_test_sentence_or_index_arrives_before_the_answer(traffic, role):
    corpus, record = traffic
    secret = set(corpus.held_out["test"])
    sent = filter_by_type(record["alice"], messages.Transmit)
    tests = {job for job, m in sent.items() if secret & set(corpus.tokenizer.decode(m.tokens))}
    assert {s for job in tests for s in corpus.tokenizer.decode(sent[job].tokens)} == secret

    reads = filter_by_type(record[role], messages.Read)
    told = filter_by_type(record[role], (messages.Pick, messages.Measure))
    heard = tests & set(filter_by_type(record[role], messages.Reception))
    assert heard == (tests & set(reads)) | set(told)
    assert {
        s for job in heard & set(reads) for s in corpus.tokenizer.decode(sent[job].tokens)
    } == secret
    assert bool(told) == (role == "eve")
    # Test sentences come as candidates, and then as labels, only once all reading is over.
    order = [type(e.message).__name__ for e in record[role] if e.job in reads or e.job in told]
    order = [name for name in order if name != "Reception"]
    assert order == sorted(order, key=["Read", "Pick", "Measure"].index)
    assert set(messages.Read.model_fields) == {"batch_context", "shortlist"}
    assert set(messages.BatchContext.model_fields) == {
        "size_varies",
        "length",
        "turn",
        "frame_count",
        "reliable_snr_db",
        "seed",
        "keys",
        "cipher",
        "keystreams",
    }
    assert set(messages.Reception.model_fields) == {
        "signal",
        "gain",
        "covariance",
        "radio",
        "header",
    }
    # The only others with any text hold training sentences alone.
    kinds = {type(e.message).__name__ for e in record[role]} - {"Read", "Reception", "Train"}
    titles = {e.message.stage for e in record[role] if isinstance(e.message, messages.Caption)}
    assert all(len(title.partition(": ")[2].split()) <= 3 for title in titles)
    assert kinds - {"Caption"} <= {
        "Roll",
        "Setup",
        "Join",
        "Load",
        "Fetch",
        "Finish",
        "Pick",
        "Measure",
    }
    for batch in filter_by_type(record[role], messages.Train).values():
        assert not secret & set(corpus.tokenizer.decode(batch.tokens))
    for load in filter_by_type(record[role], messages.Load).values():
        for frames in (frames for network in load.networks.values() for frames in network.text):
            assert not secret & set(corpus.tokenizer.decode(frames))


@pytest.mark.parametrize(("role", "other"), [("bob", "eve"), ("eve", "bob")])
def test_a_receiver_learns_its_own_link_and_no_other(traffic, role, other):
    _, record = traffic
    orders = filter_by_type(record["channel"], messages.Propagate)
    everything = b"".join(b"".join(encode(envelope)) for envelope in record[role])
    for job, reception in filter_by_type(record[role], messages.Reception).items():
        link = Links(orders[job]).draw_alice_link(role, get_layout(orders[job].radio, 1), 1, 0)
        np.testing.assert_array_equal(reception.gain, link.gains[..., 0])
    for reception in filter_by_type(record[other], messages.Reception).values():
        assert reception.gain[0].tobytes() not in everything
    assert SEED.to_bytes(4) not in everything
    assert not any(order.draws.seed.to_bytes(8) in everything for order in orders.values())


@pytest.mark.parametrize("role", ["bob", "eve"])
def test_each_network_is_granted_what_it_declares_and_no_more(traffic, role):
    declared = {"bayes": {"encoder", "text"}, "candidates": {"encoder"}, "decoder": {"decoder"}}
    declared["soft-decoder"] = {"decoder", "text"}
    seen = set()
    for load in filter_by_type(traffic[1][role], messages.Load).values():
        for network in load.networks.values():
            kind = network.design.attack and network.design.attack.kind
            seen.add(kind)
            assert network.design.part != "encoder"
            assert {*network.granted, *["text"] * bool(network.text)} == declared.get(kind, set())
    assert seen == ({None} if role == "bob" else {None, *declared})


def test_nothing_but_the_signal_tells_the_truth_from_its_decoys(traffic):
    corpus, record = traffic
    training = {s for frames in corpus.training.values() for s in corpus.tokenizer.decode(frames)}
    sent = filter_by_type(record["alice"], messages.Transmit)
    indices = []
    for job, pick in filter_by_type(record["eve"], messages.Pick).items():
        candidates = pick.candidates["candidates"]
        truth = sent[job].tokens
        assert not training & set(corpus.tokenizer.decode(candidates))
        matches = (candidates.reshape(len(truth), 2, -1) == truth[:, None]).all(2)
        assert (matches.sum(1) == 1).all()
        indices += matches.argmax(1).tolist()
    assert 0.3 < np.mean(indices) < 0.7


def test_only_a_declared_header_arrives_and_it_holds_only_the_size(traffic):
    corpus, record = traffic
    sent = filter_by_type(record["alice"], messages.Transmit)
    lengths = Huffman(corpus.counts).lengths
    loads = filter_by_type(record["alice"], messages.Load)
    headed = 0
    for job, reception in filter_by_type(record["eve"], messages.Reception).items():
        system = loads[max(j for j in loads if j < job)].networks["alice"].design.system
        assert (reception.header is not None) == (system.code.kind == "huffman-ldpc")
        if reception.header is not None:
            tokens = sent[job].tokens
            headed = headed + 1
            classes = np.ceil(lengths[tokens].sum(1) / max(tokens.shape[1] // 2, 1))
            np.testing.assert_array_equal(
                reception.header, np.tile(classes, sent[job].draws.repeats)
            )
    assert headed


def test_copies_of_a_sentence_share_their_fading_and_not_their_noise(traffic):
    _, record = traffic
    frames = filter_by_type(record["channel"], messages.Frame)
    products = 0
    energy = 0
    for job, order in filter_by_type(record["channel"], messages.Propagate).items():
        if order.draws.repeats == 2 and "eve" in order.receivers:
            heard = filter_by_type(record["eve"], messages.Reception)[job]
            low, high = np.split(heard.gain, 2)
            np.testing.assert_allclose(high, low * 10 ** (18 / 20), rtol=1e-4)
            first, second = np.split(heard.signal - heard.gain * frames[job].signal, 2)
            products = products + np.vdot(first, second)
            energy = energy + first.size
    assert abs(products) / energy < 0.05
