"""The coordinator's line to the nodes: commands out, reports back, and who is still alive."""

import secrets
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from ....shared.arrays import Arrays
from ....shared.errors import RunError
from ....shared.roles import CHANNEL
from ....shared.scenario.config import ComputeConfig
from ....shared.wire.bundles import Bundle
from ....shared.wire.codec import Envelope, WireError
from ....shared.wire.messages import (
    Failed,
    Finish,
    Heartbeat,
    Hello,
    Join,
    Message,
    PendingPeers,
    Refused,
    Report,
    Setup,
)
from ....shared.wire.service import HEARTBEAT_INTERVAL_S, RELEASE
from ....shared.wire.sockets import (
    Arrival,
    RejectedMessageError,
    Server,
    UnreachableError,
    format_peer_name,
)

HEARTBEAT_TIMEOUT_S = 10.0
_STALL_TIMEOUT_S = 13.0
_POLL_S = 0.25


class NodeFaultError(Exception):
    """Something went wrong that need not go wrong again."""

    def __init__(
        self, kind: Literal["silent", "gone", "failed", "stalled"], peer: str, cause: str
    ) -> None:
        super().__init__(f"{peer} {cause}")
        self.kind = kind
        self.peer = peer


@dataclass
class Peer:
    """The coordinator's record of one node."""

    role: str
    route: bytes | None = None
    machine: str = ""
    silent_s: float = 0.0
    compute_s: float = 0.0
    bytes_sent: int = 0
    bytes_received: int = 0
    pending: deque[int] = field(default_factory=deque)
    """Jobs that it has yet to answer."""

    @property
    def state(self) -> str:
        if self.route is None:
            return "awaited"
        return "silent" if self.silent_s > 3 else "working" if self.pending else "idle"


class NodePool:
    """The connections to all nodes, with their pending jobs and heartbeats."""

    def __init__(self, bundle: Bundle, roles: list[str]) -> None:
        self.chains = bundle.chains
        self.roles = roles
        self.side_by_side = bundle.side_by_side
        self.peers = {format_peer_name(r, c): Peer(r) for c in range(self.chains) for r in roles}
        self._server = Server(bundle, bundle.coordinator)
        self._session = self._job = 0
        self._reports: dict[int, dict[str, Arrays]] = defaultdict(dict)
        self._stall_duration_s = 0.0
        self._stall_timeout_s = _STALL_TIMEOUT_S
        self.on_metadata: Callable[[str, Report], None] = lambda peer, report: None
        """Called with each report that has notes or names its node's hardware."""

    def wait_for_nodes(self) -> Iterator[list[str]]:
        """End any session and waits for every node, giving those missing once a second."""
        self._session = 0
        next_announcement = time.monotonic() + 2 * HEARTBEAT_INTERVAL_S
        self._reports.clear()
        for peer in self.peers.values():
            peer.pending.clear()
        while missing := [name for name, peer in self.peers.items() if peer.route is None]:
            for role, mismatch in self._server.mismatches.items():
                if role in missing:
                    raise RunError(f"{role} {mismatch}")
            if time.monotonic() >= next_announcement:
                next_announcement = time.monotonic() + HEARTBEAT_INTERVAL_S
                self.broadcast_message(PendingPeers(missing=missing), self.peers)
                yield missing
            self.poll_messages()

    def start_session(self, compute: ComputeConfig) -> None:
        """Has every node start afresh."""
        self._session = secrets.randbits(62) + 1
        self._stall_duration_s = 0.0
        on_air = [role for role in self.roles if role != CHANNEL]
        for command in (Setup(compute=compute), Join(peers=on_air)):
            self.wait_for_job(job := self.submit_job(dict.fromkeys(self.peers, command)))
            self.pop_reports(job)

    def close(self, outcome: str = "") -> None:
        self.broadcast_message(Finish(outcome=outcome[:2000]), self.peers)
        self._server.close(linger_ms=1000)

    def broadcast_message(self, message: Message, peers: Iterable[str]) -> None:
        """Send `message`, which has no answer, to each of `peers`."""
        for name in peers:
            with suppress(UnreachableError):
                self._server.send(name, Envelope(message, self._session))

    def submit_job(self, commands: Mapping[str, Message]) -> int:
        """Send each peer its command, and return the job's number."""
        self._job += 1
        for name, command in commands.items():
            self.peers[name].pending.append(self._job)
            try:
                self._server.send(name, Envelope(command, self._session, self._job))
            except UnreachableError:
                self.peers[name].route = None
                raise NodeFaultError("gone", name, "closed its connection") from None
            except WireError as error:
                raise RunError(f"a message for {name} is too large: {error}") from None
        return self._job

    def is_answered(self, job: int) -> bool:
        return not any(job in peer.pending for peer in self.peers.values())

    def wait_for_job(self, job: int) -> None:
        while not self.is_answered(job):
            self.poll_messages()

    def pop_reports(self, job: int) -> dict[str, Arrays]:
        """Remove and return the reports of `job`, by peer."""
        return self._reports.pop(job, {})

    def poll_messages(self) -> None:
        started = time.monotonic()
        arrival = None
        try:
            if self._server.socket.poll(int(_POLL_S * 1000)):
                arrival = self._server.receive_message()
        except RejectedMessageError as refusal:
            raise RunError(f"the coordinator {refusal}") from None
        # Only time spent listening counts, or a pause here would be blamed on the nodes.
        listened_s = min(time.monotonic() - started, 2 * _POLL_S)
        self._stall_duration_s += listened_s
        if arrival and arrival.peer in self.peers:
            self._handle_arrival(arrival)
        for name, peer in self.peers.items():
            peer.silent_s += listened_s
            if self._session and peer.silent_s > HEARTBEAT_TIMEOUT_S:
                peer.route = None
                raise NodeFaultError(
                    "silent", name, f"has not answered for {HEARTBEAT_TIMEOUT_S:.0f} s"
                )
        if self._session and self._stall_duration_s > self._stall_timeout_s:
            # A message was lost, or is crossing a slow link: allow longer from now on.
            self._stall_timeout_s *= 2
            waiting = ", ".join(name for name, peer in self.peers.items() if peer.pending)
            raise NodeFaultError(
                "stalled",
                waiting,
                f"made no progress for {self._stall_duration_s:.0f} s; check that each "
                "can reach the channel's address",
            )

    def _handle_arrival(self, arrival: Arrival) -> None:
        name, envelope = arrival
        peer = self.peers[name]
        message = envelope.message
        peer.silent_s = 0.0
        if isinstance(message, Hello):
            if message.release != RELEASE:
                raise RunError(
                    f"{name} runs deepssc {message.release}, and the coordinator {RELEASE}"
                )
            known = peer.route
            peer.route = self._server.routes[name]
            peer.machine = message.machine
            if self._session and known != peer.route:
                raise NodeFaultError("gone", name, "was restarted, or is running twice")
        elif isinstance(message, Heartbeat):
            if message.busy:
                self._stall_duration_s = 0.0
        elif isinstance(message, Refused) and self._session:
            raise RunError(f"{name} {message.cause}")
        elif not self._session or envelope.session != self._session:
            return
        elif isinstance(message, Failed):
            if message.final:
                raise RunError(f"{name} failed: {message.cause}")
            raise NodeFaultError("failed", name, f"failed: {message.cause}")
        elif isinstance(message, Report) and envelope.job in peer.pending:
            self._stall_duration_s = 0.0
            peer.pending.remove(envelope.job)
            peer.compute_s += message.compute_s
            peer.bytes_sent += message.bytes_sent
            peer.bytes_received += message.bytes_received
            self._reports[envelope.job][name] = message.values
            if message.notes or message.hardware or message.model_revisions:
                self.on_metadata(name, message)
