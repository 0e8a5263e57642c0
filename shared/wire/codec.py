"""Messages as ZeroMQ frames: a small msgpack header, then each tensor's raw bytes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np
from pydantic import BaseModel, ValidationError

from ..arrays import Array
from ..errors import format_validation_error
from .messages import TYPES, VERSION, Message

MAX_HEADER_BYTES = 1 << 20
MAX_TENSOR_BYTES = 1 << 29
MAX_TENSORS = 8192
MAX_RANK = 6
MAX_CHAINS = 64
_TENSOR = 1  # The msgpack extension type that stands for the next frame.
_DTYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in (
        "bool",
        "uint8",
        "uint16",
        "int32",
        "int64",
        "float32",
        "float64",
        "complex64",
        "complex128",
    )
}


class WireError(Exception):
    """A message breaks the protocol."""


class VersionError(WireError):
    """A message is in another version of the protocol."""


@dataclass(frozen=True)
class Envelope:
    """A message with its routing fields."""

    message: Message
    session: int = 0
    """Messages left over from another session are dropped."""
    job: int = 0
    """The command that this message is, answers or serves."""
    sender: str = ""
    """The role that it claims, which must be the role of its key."""
    chain: int = 0
    """The sender's copy of its role."""


def encode(envelope: Envelope) -> list[bytes]:
    tensors: list[bytes] = []

    def serialize_value(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return vars(value)
        tensors.append(value.astype(_DTYPES[value.dtype.name], copy=False).tobytes())
        return msgpack.ExtType(_TENSOR, msgpack.packb([value.dtype.name, *value.shape]))

    name = envelope.message.wire_type
    route = [envelope.session, envelope.job, envelope.sender, envelope.chain]
    fields = [VERSION, name, *route, envelope.message]
    frames = [msgpack.packb(fields, default=serialize_value), *tensors]
    _check_sizes(frames)  # ZeroMQ answers an oversize frame by silently hanging up.
    return frames


def decode(frames: Sequence[bytes | memoryview]) -> Envelope:
    """Raise WireError, and nothing else, for frames that are not a valid message."""
    _check_sizes(frames)
    unused = list(frames[:0:-1])

    def deserialize_tensor(code: int, description: bytes) -> Array:
        name, *shape = msgpack.unpackb(description, max_array_len=1 + MAX_RANK)
        if code != _TENSOR or not all(type(n) is int and 0 <= n <= 1 << 29 for n in shape):
            raise WireError("a tensor's description is malformed")
        data = unused.pop()
        dtype = _DTYPES[name]
        if math.prod(shape) * dtype.itemsize != len(data):
            raise WireError("a tensor's frame does not match its shape")
        return np.frombuffer(data, dtype).reshape(shape).copy()

    try:
        # The version is read alone, since another version may lay out the rest differently.
        start = msgpack.Unpacker(max_buffer_size=16)
        start.feed(frames[0][:16])
        start.read_array_header()
        if type(version := start.unpack()) is not int:
            raise WireError("the header has no version")
        if version != VERSION:
            raise VersionError(f"speaks protocol version {version}, and this is version {VERSION}")
        # Skipping allocates nothing, and fails on a list that claims more items than it holds.
        whole = msgpack.Unpacker(read_size=len(frames[0]), max_buffer_size=MAX_HEADER_BYTES)
        whole.feed(frames[0])
        whole.skip()
        _, name, session, job, sender, chain, body = msgpack.unpackb(
            frames[0], ext_hook=deserialize_tensor
        )
        numbers = all(type(number) is int for number in (session, job, chain))
        if unused or not numbers or type(sender) is not str or not 0 <= chain < MAX_CHAINS:
            raise WireError("the header does not describe the message")
        return Envelope(TYPES[name].model_validate(body), session, job, sender, chain)
    except ValidationError as error:
        raise WireError(f"its {name} is invalid: {format_validation_error(error)[:1000]}") from None
    except (ValueError, TypeError, LookupError, msgpack.UnpackException) as error:
        raise WireError(f"the header is malformed ({type(error).__name__})") from None


def _check_sizes(frames: Sequence[bytes | memoryview]) -> None:
    if not 1 <= len(frames) <= 1 + MAX_TENSORS:
        raise WireError(f"a message has a header and at most {MAX_TENSORS} tensors")
    if len(frames[0]) > MAX_HEADER_BYTES:
        raise WireError(f"a header has at most {MAX_HEADER_BYTES >> 20} MiB")
    if max(map(len, frames)) > MAX_TENSOR_BYTES:
        raise WireError(f"a tensor has at most {MAX_TENSOR_BYTES >> 20} MiB")
