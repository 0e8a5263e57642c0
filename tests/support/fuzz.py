"""Feeds the message decoder damaged messages under a memory cap: `python fuzz.py COUNT`."""

import random
import resource
import sys

import msgpack
import numpy as np
import psutil

from deepssc.shared.draws import Draws
from deepssc.shared.scenario.config import ChannelConfig, DefenceConfig
from deepssc.shared.wire import messages
from deepssc.shared.wire.codec import MAX_HEADER_BYTES, Envelope, WireError, decode, encode

SIGNAL = np.ones((2, 1, 3), np.complex64)
SEEDS = [
    encode(Envelope(message, 1, 2, "bob"))
    for message in (
        messages.Hello(release="1", machine="m"),
        messages.Join(peers=["alice", "bob"]),
        messages.Report(
            values={"a": np.zeros(3), "b": SIGNAL}, compute_s=1.0, bytes_sent=1, bytes_received=1
        ),
        messages.Frame(signal=SIGNAL, beam=SIGNAL[..., :1], noise=None),
        messages.Transmit(
            tokens=np.ones((2, 3), np.uint16),
            radio=ChannelConfig(),
            draws=Draws(seed=1, size=2, start=0, stop=2),
            learning_rate=0.1,
            defence=DefenceConfig(),
            randomised=False,
        ),
    )
]
ODD_VALUES = [
    *map(msgpack.packb, (None, True, -1, 2**64 - 1, float("nan"), "", b"x", [], {}, {1: 2})),
    *(
        msgpack.packb(msgpack.ExtType(1, msgpack.packb(v)))
        for v in (["float64", 2**29, 2**29, 0], 7, {"a": 1}, [[]])
    ),
    *(b"\xdd\xff\xff\xff\xff", b"\xdf\xff\xff\xff\xff", b"\xdb\xff\xff\xff\xff", b"\x91" * 2000),
    b"\xc7\x0c\xff" + b"\xff" * 12,
]
# As many empty lists as a header can hold, which is the most that one can expand.
BOMB = b"\x97\x01\xa4join\0\0\xa0\0" + msgpack.packb(
    {"peers": [[[]] * 1000] * (MAX_HEADER_BYTES // 1010)}
)


def corrupt_frames(rng):
    header, *tensors = rng.choice(SEEDS)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(header) + 1)
        patch = rng.choice([rng.randbytes(1), rng.randbytes(4), rng.choice(ODD_VALUES), b""])
        header = header[:at] + patch + header[at + rng.choice([0, 1, 1, 1, 9, 999]) :]
    if rng.random() < 0.1:
        tensors = [rng.randbytes(rng.choice([0, 12, 48])) for _ in range(rng.randrange(4))]
    return [header, *tensors]


def main(count):
    cap = psutil.Process().memory_info().vms + (256 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    rng = random.Random(0)
    refused = 0
    for n in range(count):
        try:
            decode(corrupt_frames(rng) if n else [BOMB])
        except WireError:
            refused += 1
    print(refused)


if __name__ == "__main__":
    main(int(sys.argv[1]))
