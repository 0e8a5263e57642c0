"""The chains that work on one stage: all of them under data parallelism, and otherwise one."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from ....shared.arrays import Arrays
from ....shared.wire.messages import Message
from ....shared.wire.sockets import format_peer_name
from .node_pool import NodePool

_PIPELINE_DEPTH = (
    2  # Jobs sent before the last is answered, so that no node waits for the coordinator.
)

Commands = Mapping[str, Message]
"""By role."""
Reports = dict[str, Arrays]
"""By role, with the chains' rows joined."""
Job = tuple[Callable[[Reports], None], list[Commands]]
"""What to do with the answers, and each chain's commands."""


class WorkerGroup:
    """The nodes that run one stage's jobs."""

    def __init__(
        self,
        node_pool: NodePool,
        chains: Sequence[int] | None = None,
        wait_for: Callable[[int], object] | None = None,
        concurrency: float = 1.0,
    ) -> None:
        """Use `chains`. `wait_until` blocks on a job, and `concurrency` groups share the cores."""
        self._node_pool = node_pool
        self._numbers = chains or range(node_pool.chains)
        self._wait_for = wait_for or node_pool.wait_for_job
        self._concurrency = concurrency
        self.chains = len(self._numbers)
        names = (
            format_peer_name(role, chain) for chain in self._numbers for role in node_pool.roles
        )
        self.peers = {name: node_pool.peers[name] for name in names}

    def compute_core_share(self, role: str, busy: list[str]) -> float:
        """Return a role's share of its machine. `busy` names a role once for each pass it makes."""
        machine = self._node_pool.peers[format_peer_name(role, self._numbers[0])].machine
        here = [peer.role for peer in self.peers.values() if peer.machine == machine]
        copies = sum((p.role, p.machine) == (role, machine) for p in self._node_pool.peers.values())
        busy = busy if role in busy else [role]
        return busy.count(role) / sum(map(busy.count, here)) / min(self._concurrency, copies)

    def run_job(self, *chains: Commands) -> Reports:
        return self._collect_reports(self._submit_job(chains))

    def broadcast_commands(self, commands: Commands) -> None:
        self.run_job(*[commands] * self.chains)

    def run_jobs(self, jobs: Iterable[Job]) -> None:
        """Run jobs in order, with the next ones already waiting at the nodes."""
        sent: deque[tuple[Callable[[Reports], None], int]] = deque()
        for handle, chains in jobs:
            sent.append((handle, self._submit_job(chains)))
            if len(sent) > _PIPELINE_DEPTH * self.chains:
                handle, job = sent.popleft()
                handle(self._collect_reports(job))
        for handle, job in sent:
            handle(self._collect_reports(job))

    def _submit_job(self, chains: Iterable[Commands]) -> int:
        return self._node_pool.submit_job(
            {
                format_peer_name(role, chain): command
                for chain, commands in zip(self._numbers, chains, strict=False)
                for role, command in commands.items()
            }
        )

    def _collect_reports(self, job: int) -> Reports:
        self._wait_for(job)
        answers = self._node_pool.pop_reports(job)
        shares = defaultdict(list)
        for name, peer in self.peers.items():
            if name in answers:
                shares[peer.role].append(answers[name])
        return {
            role: {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
            if len(parts) > 1
            else parts[0]
            for role, parts in shares.items()
        }
