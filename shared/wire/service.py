"""The loop that every node runs: take a command, do it, report, and keep a heartbeat."""

import logging
import socket
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Protocol

import zmq

from .. import machine
from ..arrays import Array, Arrays
from ..errors import InputError, RunError
from ..roles import CHANNEL, COORDINATOR
from .bundles import Bundle
from .codec import Envelope, WireError
from .messages import (
    Caption,
    Failed,
    Finish,
    Hardware,
    Heartbeat,
    Hello,
    Join,
    Message,
    PendingPeers,
    Refused,
    Report,
    Setup,
)
from .sockets import (
    Client,
    RejectedMessageError,
    Server,
    Traffic,
    UnreachableError,
    format_peer_name,
)

RELEASE = version("deepssc")
HEARTBEAT_INTERVAL_S = 1.0
_BUSY_CPU_S = 0.02
_BACKLOG = 16  # Messages kept from one peer; an honest one is never this far ahead.
_HELLO = Hello(release=RELEASE, machine=socket.gethostname())
log = logging.getLogger(__name__)


class Role(Protocol):
    """The interface of the object that executes a node's commands."""

    def handle_command(self, command: Message) -> Arrays: ...


class _SessionEnded(BaseException):
    """The coordinator has ended the session. Like an interrupt, it is nobody's error."""


@dataclass
class Activity:
    """What a node is doing, for its own view."""

    waiting_for: str = ""
    """Empty during a session."""
    outcome: str = ""
    caption: Caption | None = None
    jobs: int = 0
    compute_s: float = 0.0
    traffic: Traffic = field(default_factory=Traffic)
    losses: deque[float] = field(default_factory=lambda: deque(maxlen=400))
    """Of this stage."""
    format_sample: Callable[[Array], str] = str
    sentences: Arrays = field(default_factory=dict)
    """The latest tokens that this node sent, or that each of its networks read."""
    sinr: Arrays = field(default_factory=dict)
    """Of each frame in the latest batch, by receiver."""

    def start_stage(self, caption: Caption) -> None:
        self.caption = caption
        self.sentences = {}
        self.sinr = {}
        self.losses.clear()


class Node:
    """A process's connections to the coordinator and the channel, and its command loop."""

    def __init__(self, bundle: Bundle, chain: int = 0, device: str | None = None) -> None:
        """Connect to the coordinator. `device` overrides the scenario's on this machine."""
        self.bundle = bundle
        self.chain = chain
        self.device = device
        self._coordinator = f"the coordinator at {bundle.coordinator}"
        self.activity = Activity(self._coordinator)
        self._channel_address = bundle.channel.model_copy(
            update={"port": bundle.channel.port + chain}
        )
        self._channel_socket: Server | Client | None = None
        if bundle.role == CHANNEL:
            self._channel_socket = Server(bundle, self._channel_address, self.activity.traffic)
        self._control = Client(bundle, COORDINATOR, bundle.coordinator, self.activity.traffic)
        self._commands: deque[Envelope] = deque()
        self._inboxes: dict[str, deque[Envelope]] = defaultdict(lambda: deque(maxlen=_BACKLOG))
        self.session = self._job = 0
        self.notes: list[str] = []
        self.hardware: Hardware | None = None
        self.model_revisions: dict[str, str] = {}
        """These three go out with the next report."""
        self._reported = Traffic()
        self._waited_s = self._polled_at = self._next_hello = self._pending_expiry = 0.0
        self._occupied_at = 0.0

    def serve_sessions(self, make_role: Callable[[Node, Setup], Role]) -> None:
        """Serve one session after another, for as long as the process lives."""
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        role: Role | None = None
        while True:
            envelope = self._wait_for_command()
            command = envelope.message
            started = time.perf_counter()
            try:
                values: Arrays = {}
                if isinstance(command, Finish):
                    self.activity.waiting_for = self._coordinator
                    self.activity.outcome = command.outcome
                    role = None
                    continue
                if isinstance(command, Setup):
                    self.activity.waiting_for = self.activity.outcome = ""
                    role = make_role(self, command)
                elif isinstance(command, Join):
                    self._connect_channel(command.peers)
                elif role is None:
                    continue
                else:
                    values = role.handle_command(command)
                self._send_report(values, time.perf_counter() - started - self._waited_s)
            except _SessionEnded:
                role = None
            except Exception as error:
                log.exception("%s failed", type(command).__name__)
                final = isinstance(error, InputError | RunError | WireError)
                cause = str(error) if final else f"{type(error).__name__}: {error}"
                self._notify_coordinator(Failed(cause=cause[:2000], final=final))
                role = None

    def send(self, message: Message, to: str = CHANNEL) -> None:
        envelope = self._wrap_message(message)
        if isinstance(self._channel_socket, Server):
            with suppress(UnreachableError):  # The coordinator notices, and names the right node.
                self._channel_socket.send(format_peer_name(to, self.chain), envelope)
        elif self._channel_socket is not None:
            self._channel_socket.send(envelope)

    def receive_message[M: Message](self, *kinds: type[M], sender: str = CHANNEL) -> M:
        """Wait for the message from `sender` that serves the current command."""
        inbox = self._inboxes[format_peer_name(sender, self.chain)]
        while True:
            while inbox:
                envelope = inbox.popleft()
                if envelope.job == self._job and isinstance(envelope.message, kinds):
                    return envelope.message
            self.wait_for_messages()

    def wait_for_messages(self, timeout_ms: int = 250) -> None:
        """Take in messages. Abandons the current command if its session is over."""
        started = time.perf_counter()
        self._poll_sockets(timeout_ms)
        self._waited_s += time.perf_counter() - started
        if self._commands and isinstance(self._commands[0].message, Setup | Finish):
            raise _SessionEnded

    def mark_busy(self) -> None:
        """Report progress while the role waits on something outside the cluster."""
        self.wait_for_messages(0)
        self._occupied_at = time.monotonic()

    def _wait_for_command(self) -> Envelope:
        while not self._commands:
            self._poll_sockets(250)
        envelope = self._commands.popleft()
        if isinstance(envelope.message, Setup):
            self._inboxes.clear()
        self.session = envelope.session
        self._job = envelope.job
        self._waited_s = 0.0
        return envelope

    def _connect_channel(self, peers: list[str]) -> None:
        if isinstance(self._channel_socket, Server):
            for peer in peers:
                self.receive_message(Hello, sender=peer)
            return
        if self._channel_socket is not None:
            self._channel_socket.close()
        self._channel_socket = Client(
            self.bundle, CHANNEL, self._channel_address, self.activity.traffic
        )
        self.send(_HELLO)

    def _poll_sockets(self, timeout_ms: int) -> None:
        self._polled_at = time.monotonic()
        if self._polled_at >= self._next_hello:  # A coordinator who restarts has to find us.
            self._next_hello = self._polled_at + HEARTBEAT_INTERVAL_S
            self._notify_coordinator(_HELLO)
            if self.activity.waiting_for and self._polled_at > self._pending_expiry:
                self.activity.waiting_for = self._coordinator
        sockets = [end.socket for end in (self._control, self._channel_socket) if end is not None]
        ready, _, _ = zmq.select(sockets, [], [], timeout_ms / 1000)
        try:
            self._read_sockets(ready)
        except RejectedMessageError as refusal:  # Whoever sent it would otherwise wait for ever.
            self._notify_coordinator(Refused(cause=str(refusal)[:2000]))

    def _read_sockets(self, ready: Sequence[object]) -> None:
        if self._control.socket in ready and (command := self._control.receive_message()):
            message = command.envelope.message
            if isinstance(message, Setup | Finish):
                self._commands.clear()
            if isinstance(message, PendingPeers):
                self.activity.waiting_for = ", ".join(message.missing)
                self._pending_expiry = self._polled_at + 3 * HEARTBEAT_INTERVAL_S
            elif isinstance(message, Caption):
                self.activity.start_stage(message)
                machine.release_memory()
            else:
                self._commands.append(command.envelope)
        if self._channel_socket is not None and self._channel_socket.socket in ready:
            arrival = self._channel_socket.receive_message()
            if arrival and arrival.envelope.session == self.session:
                self._inboxes[arrival.peer].append(arrival.envelope)

    def _send_report(self, values: Arrays, compute_s: float) -> None:
        before = self._reported
        self._reported = replace(self.activity.traffic)
        sent = self._reported.sent - before.sent
        received = self._reported.received - before.received
        self._notify_coordinator(
            Report(
                values=values,
                compute_s=compute_s,
                bytes_sent=sent,
                bytes_received=received,
                notes=self.notes,
                hardware=self.hardware,
                model_revisions=self.model_revisions,
            )
        )
        self.notes = []
        self.hardware = None
        self.model_revisions = {}
        self.activity.jobs += 1
        self.activity.compute_s += compute_s
        if "loss" in values:
            self.activity.losses.append(float(values["loss"].mean()))

    def _wrap_message(self, message: Message) -> Envelope:
        return Envelope(message, self.session, self._job, chain=self.chain)

    def _notify_coordinator(self, message: Message) -> None:
        self._control.send(self._wrap_message(message))

    def _send_heartbeats(self) -> None:
        """Send a heartbeat while the node polls or uses the processor. A hung node does neither."""
        line = Client(self.bundle, COORDINATOR, self.bundle.coordinator)
        while True:
            before = time.process_time()
            time.sleep(HEARTBEAT_INTERVAL_S)
            polling = time.monotonic() - self._polled_at < HEARTBEAT_INTERVAL_S
            if polling or time.process_time() - before > _BUSY_CPU_S:
                occupied = time.monotonic() - self._occupied_at < HEARTBEAT_INTERVAL_S
                line.send(self._wrap_message(Heartbeat(busy=occupied or not polling)))
