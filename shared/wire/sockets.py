"""Encrypted sockets on which a peer is known by its key, and may send only its role's messages."""

import logging
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, override

import zmq
from zmq.auth.thread import ThreadAuthenticator
from zmq.utils import z85

from ..errors import RunError
from . import codec
from .bundles import Address, Bundle
from .codec import Envelope, VersionError, WireError
from .messages import Hello, list_permitted_types

_DOMAIN = "deepssc"
_KEEPALIVE_IDLE_S = 30
_KEEPALIVE_INTERVAL_S = 10
log = logging.getLogger(__name__)


def format_peer_name(role: str, chain: int) -> str:
    return f"{role}.{chain}" if chain else role


class Arrival(NamedTuple):
    """A received message with its authenticated sender."""

    peer: str
    envelope: Envelope


class RejectedMessageError(Exception):
    """A message from a required peer breaks the protocol."""


@dataclass
class Traffic:
    """In bytes."""

    sent: int = 0
    received: int = 0


class UnreachableError(Exception):
    """The named peer is not connected."""


class _Socket:
    def __init__(self, bundle: Bundle, kind: int, traffic: Traffic | None) -> None:
        self.role = bundle.role
        self._traffic = traffic or Traffic()
        self.mismatches: dict[str, str] = {}
        """Peers that speak another version of the protocol."""
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self.socket = self._context.socket(kind)
        self.socket.linger = 0
        self.socket.maxmsgsize = codec.MAX_TENSOR_BYTES + 64  # Room for CURVE's own bytes.
        self.socket.tcp_maxrt = 10_000  # Reconnect after a partition, rather than back off.
        # The channel's connections are idle during long stages, and a firewall would drop them.
        self.socket.tcp_keepalive = 1
        self.socket.tcp_keepalive_idle = _KEEPALIVE_IDLE_S
        self.socket.tcp_keepalive_intvl = _KEEPALIVE_INTERVAL_S
        self.socket.curve_secretkey = bundle.secret_key.encode()
        self.socket.curve_publickey = zmq.curve_public(bundle.secret_key.encode())

    def _send_frames(self, route: list[bytes], envelope: Envelope) -> None:
        frames = codec.encode(replace(envelope, sender=self.role))
        self.socket.send_multipart(route + frames, zmq.DONTWAIT, copy=False)
        self._traffic.sent += sum(map(len, frames))

    def _decode_frames(self, role: str, frames: list[zmq.Frame], trusted: bool) -> Arrival | None:
        """Decode `frames`. An invalid message raises an error if `trusted`, or is dropped."""
        self._traffic.received += sum(map(len, frames))
        try:
            envelope = codec.decode([frame.buffer for frame in frames])
            if envelope.sender != role:
                raise WireError(f"it claims to be {envelope.sender[:40]!r}")
            if not isinstance(envelope.message, list_permitted_types(role, self.role)):
                raise WireError(f"its key does not permit {type(envelope.message).__name__}")
        except WireError as error:
            if isinstance(error, VersionError):
                self.mismatches[role] = str(error)
            log.warning("refused a message from %s: %s", role, error)
            if trusted:
                raise RejectedMessageError(f"refused a message from {role}: {error}") from None
            return None
        return Arrival(format_peer_name(role, envelope.chain), envelope)

    def close(self, linger_ms: int = 0) -> None:
        self.socket.close(linger_ms)
        self._context.term()


class Client(_Socket):
    """A connection to the coordinator or the channel, which must prove that it has that key."""

    def __init__(
        self, bundle: Bundle, server: str, address: Address, traffic: Traffic | None = None
    ) -> None:
        super().__init__(bundle, zmq.DEALER, traffic)
        self._server = server
        # Anyone who is let in may claim any routing id, so this is one that nobody can guess.
        self.socket.routing_id = secrets.token_hex(16).encode()
        self.socket.sndhwm = 64
        self.socket.curve_serverkey = bundle.public_keys[server].encode()
        self.socket.connect(f"tcp://{address}")

    def send(self, envelope: Envelope) -> None:
        # The queue fills only when the server is long gone, and it then starts a new session.
        with suppress(zmq.Again):
            self._send_frames([], envelope)

    def receive_message(self) -> Arrival | None:
        return self._decode_frames(
            self._server, self.socket.recv_multipart(copy=False), trusted=True
        )


class _CurveAuthenticator(ThreadAuthenticator):
    """Admits the keys that it knows, and labels their messages with the key's role."""

    def __init__(self, context: zmq.Context[zmq.Socket[bytes]], keys: dict[str, str]) -> None:
        super().__init__(context)
        self._roles = {key.encode(): role for role, key in keys.items()}
        self.configure_curve_callback(_DOMAIN, self)

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._roles

    @override
    def curve_user_id(self, client_public_key: bytes) -> str:
        return self._roles[z85.encode(client_public_key)]


class Server(_Socket):
    """A listening socket that authenticates its peers."""

    def __init__(self, bundle: Bundle, address: Address, traffic: Traffic | None = None) -> None:
        super().__init__(bundle, zmq.ROUTER, traffic)
        self.routes: dict[str, bytes] = {}
        """Each peer's routing id, which is new whenever its process is."""
        self._roles: dict[bytes, str] = {}
        self._authenticator = _CurveAuthenticator(self._context, bundle.public_keys)
        self._authenticator.start()
        self.socket.curve_server = True
        self.socket.zap_domain = _DOMAIN.encode()
        self.socket.router_mandatory = True
        self.socket.router_handover = True
        try:
            self.socket.bind(
                f"tcp://{socket.gethostbyname(bundle.listen or address.host)}:{address.port}"
            )
        except (zmq.ZMQError, OSError) as error:
            self.close()
            raise RunError(f"{self.role} cannot listen on {address}: {error.strerror}") from None

    def send(self, peer: str, envelope: Envelope) -> None:
        try:
            self._send_frames([self.routes[peer]], envelope)
        except KeyError, zmq.ZMQError:
            raise UnreachableError(peer) from None

    def receive_message(self) -> Arrival | None:
        route, *frames = self.socket.recv_multipart(copy=False)
        role = str(frames[0].get("User-Id"))
        # Only a role's own connection can fail the run, not another made with its key.
        arrival = self._decode_frames(role, frames, self._roles.get(route.bytes) == role)
        if arrival and isinstance(arrival.envelope.message, Hello):
            self._roles.pop(self.routes.get(arrival.peer, b""), None)
            self.routes[arrival.peer] = route.bytes
            self._roles[route.bytes] = role
        return arrival

    def close(self, linger_ms: int = 0) -> None:
        self._authenticator.stop()
        super().close(linger_ms)
