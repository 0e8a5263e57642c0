"""What one role needs to join a cluster: addresses, its secret key and its peers' public keys."""

import re
import secrets
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Annotated

import zmq
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from ..errors import RunError
from ..roles import CHANNEL, COORDINATOR
from .codec import MAX_CHAINS

LOOPBACK = "127.0.0.1"
SERVERS = (COORDINATOR, CHANNEL)
# Below the ports of outgoing connections, one of which could take a port before a node listens.
_PORTS = range(10_000, 20_000)
_PORT_TRIES = 1000


def _validate_host(name: str) -> str:
    if not re.fullmatch(r"(?a)(?!_)\w[\w-]{0,62}(\.[\w-]{1,63})*\.?", name):
        raise ValueError(f"{name[:80]!r} is neither a host name nor an IPv4 address")
    return name


Host = Annotated[str, AfterValidator(_validate_host)]
CurveKey = Annotated[str, Field(pattern=r"^[0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#-]{40}$")]


class Address(BaseModel):
    """A host and a TCP port."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    host: Host
    port: int = Field(ge=1, le=65535)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Bundle(BaseModel):
    """One role's keys and the cluster's addresses."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    role: str
    secret_key: CurveKey = Field(repr=False)
    public_keys: dict[str, CurveKey] = Field(repr=False)
    coordinator: Address
    channel: Address
    """Of the first chain's channel; each further chain's is one port higher."""
    listen: Host | None = None
    """The interface to listen on, if not that of the address."""
    chains: int = Field(1, ge=1, le=MAX_CHAINS)
    side_by_side: bool = False
    """Each chain takes whole stages. Otherwise all share each batch."""


def make_bundles(roles: Sequence[str], **layout: object) -> dict[str, Bundle]:
    """Create keys for the coordinator and `roles`. `layout` has a bundle's other fields."""
    pairs = {role: zmq.curve_keypair() for role in (COORDINATOR, *roles)}
    bundles = {}
    for role, (_, secret) in pairs.items():
        peers = [peer for peer in pairs if peer != role and (role in SERVERS or peer in SERVERS)]
        keys = {
            "secret_key": secret.decode(),
            "public_keys": {p: pairs[p][0].decode() for p in peers},
        }
        bundles[role] = Bundle.model_validate({"role": role, **keys, **layout})
    return bundles


def find_free_port(count: int = 1) -> int:
    """Return the first of `count` consecutive free ports."""
    for _ in range(_PORT_TRIES):
        port = secrets.choice(_PORTS)
        with ExitStack() as stack, suppress(OSError):
            for candidate in range(port, port + count):
                stack.enter_context(socket.create_server((LOOPBACK, candidate)))
            return port
    raise RunError(f"cannot listen on {LOOPBACK}, on any port from {_PORTS[0]} to {_PORTS[-1]}")


def make_local_bundles(roles: Sequence[str], chains: int = 1) -> dict[str, Bundle]:
    """Return a cluster on free loopback ports, for one run."""
    port = find_free_port(1 + chains)
    coordinator, channel = (Address(host=LOOPBACK, port=port + offset) for offset in (0, 1))
    return make_bundles(
        roles, coordinator=coordinator, channel=channel, chains=chains, side_by_side=True
    )
