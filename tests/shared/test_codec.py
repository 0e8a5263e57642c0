import subprocess
import sys
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from deepssc.nodes.networks.vocabulary import Vocabulary, serialize_schema
from deepssc.shared.draws import Draws
from deepssc.shared.scenario.config import ModelConfig
from deepssc.shared.wire.codec import Envelope, VersionError, WireError, decode, encode
from deepssc.shared.wire.messages import VERSION, Gradient, Load
from deepssc.shared.wire.specs import ModelSpec, Network, PluginSpec, SystemSpec

SIGNAL = np.ones((2, 1, 3), np.complex64)


@given(arrays(np.complex64, array_shapes(min_dims=3, max_dims=3, min_side=0)))
def test_tensors_cross_unchanged(signal):
    opened = decode(encode(Envelope(Gradient(signal=signal.transpose(2, 0, 1)), 5, 6, "bob", 7)))
    assert (opened.session, opened.job, opened.chain) == (5, 6, 7)
    np.testing.assert_array_equal(opened.message.signal, signal.transpose(2, 0, 1))


def header(dtype="complex64", shape=(2, 1, 3), name="gradient", version=VERSION):
    tensor = msgpack.ExtType(1, msgpack.packb([dtype, *shape]))
    return msgpack.packb([version, name, 0, 0, "", 0, {"signal": tensor}])


def test_the_layout_is_as_documented():
    assert encode(Envelope(Gradient(signal=SIGNAL))) == [header(), SIGNAL.tobytes()]


@pytest.mark.parametrize(
    "frames",
    [
        [],
        [b""],
        [header()],
        [header(), SIGNAL.tobytes(), b"extra"],
        [header(shape=(2, 1, 4)), SIGNAL.tobytes()],
        [header(shape=(-2, -1, 3)), SIGNAL.tobytes()],
        [header(shape=(6,)), SIGNAL.tobytes()],
        [header(dtype="float64"), SIGNAL.tobytes()],
        [header(dtype="object"), SIGNAL.tobytes()],
        [header(name="eval"), SIGNAL.tobytes()],
    ],
)
def test_malformed_messages_are_refused(frames):
    with pytest.raises(WireError):
        decode(frames)


def test_another_version_is_named():
    with pytest.raises(VersionError, match="version 9"):
        decode([header(version=9)])


def test_draws_are_the_same_however_a_batch_is_split():
    def draw_rows(start, stop):
        return Draws(seed=1, size=10, start=start, stop=stop).normal("noise", 2, 3)

    np.testing.assert_array_equal(
        np.concatenate([draw_rows(0, 3), draw_rows(3, 10)]), draw_rows(0, 10)
    )


def test_a_million_damaged_messages_get_clean_refusals():
    fuzz = Path(__file__).parents[1] / "support/fuzz.py"
    refused = int(subprocess.check_output([sys.executable, fuzz, "1000000"]))
    assert 900_000 < refused < 1_000_000


def test_each_copy_has_its_own_draws_however_the_copies_are_grouped():
    def draw_copies(first, count, **options):
        draws = Draws(seed=1, size=3, start=0, stop=3, repeats=count, first_copy=first)
        return draws.normal("artificial noise", 4, **options)

    np.testing.assert_array_equal(
        np.concatenate([draw_copies(0, 1), draw_copies(1, 2)]), draw_copies(0, 3)
    )
    assert len(np.unique(draw_copies(0, 3))) == 36
    assert len(np.unique(draw_copies(1, 2, paired=True))) == 12


def test_long_option_lists_and_tables_are_transmitted():
    options = {"taps": [0.5] * 20_000, "table": {str(index): index for index in range(10_000)}}
    system = SystemSpec(code=PluginSpec(kind="a.py:A", options=options), model=ModelConfig())
    counts = np.ones(3, np.int64)
    command = Load(
        networks={"alice": Network(design=ModelSpec(part="encoder", system=system, seed=0))},
        sample_schema=serialize_schema(Vocabulary(counts, counts > 0, np.ones(3))),
        training=None,
        share=1.0,
    )
    decoded = decode(encode(Envelope(command))).message
    assert decoded.networks["alice"].design.system.code.options == options
