"""What every stage needs: the nodes, and the run's files."""

import copy
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Unpack

import numpy as np

from ....shared.runs.directory import RunDirectory
from ....shared.runs.events import EventFields, EventWriter
from ....shared.runs.results import LEARNING, RESULTS, TableWriter
from ....shared.wire.messages import CONSTELLATION, Load, Report
from ...networks.vocabulary import serialize_schema
from ..cluster.node_pool import NodePool
from ..cluster.worker_group import Reports, WorkerGroup
from ..planning.stages import ReceiverSpec, Setting, Snapshot
from .artifact_store import ArtifactStore
from .transmission import group_by_role


class RunContext(ArtifactStore):
    """The nodes, files and event log that a stage uses."""

    def __init__(self, run: RunDirectory, node_pool: NodePool) -> None:
        super().__init__(run)
        self.node_pool = node_pool
        self.workers = WorkerGroup(node_pool)
        self.emit = EventWriter(run.events)
        self.results = TableWriter(RESULTS.add_metrics(run), run, run.results)
        self.learning = TableWriter(LEARNING.add_metrics(run), run, run.learning)
        self._stop = threading.Event()
        self._next_checkpoint = 0.0
        self.is_checkpoint_due()

    def bind_workers(self, workers: WorkerGroup) -> RunContext:
        """Return a copy of this context for a stage that runs on `workers`."""
        context = copy.copy(self)
        context.workers = workers
        context._next_checkpoint = 0.0
        context.is_checkpoint_due()
        return context

    @property
    def stopping(self) -> bool:
        """The user has asked to stop: stages save their work and raise KeyboardInterrupt."""
        return self._stop.is_set()

    def request_stop(self) -> None:
        if not self.stopping:
            self._stop.set()
            self.emit("stopping")

    def is_checkpoint_due(self) -> bool:
        """Say so once in each interval."""
        due = time.monotonic() >= self._next_checkpoint
        if due:
            self._next_checkpoint = time.monotonic() + self.scenario.recovery.checkpoint_s
        return due

    def record_metadata(self, peer: str, report: Report) -> None:
        self.record_notes(report.notes)
        for name, revision in report.model_revisions.items():
            with self.run.update_record() as record:
                if revision not in record.model_revisions.setdefault(name, []):
                    record.model_revisions[name].append(revision)
        if report.hardware:
            with self.run.update_record() as record:
                if (used := report.hardware.model_dump()) not in record.compute.setdefault(
                    peer, []
                ):
                    record.compute[peer].append(used)

    def record_notes(self, notes: Iterable[str]) -> None:
        """Store `notes` for the report, and emit each new one."""
        for note in notes:
            with self.run.update_record() as record:
                if note not in record.notes:
                    record.notes.append(note)
                    self.emit("note", text=note)

    def show_sample(self, reports: Reports, **fields: Unpack[EventFields]) -> None:
        """Emit the last sample of the batch that `reports` answer, with its constellations."""
        points = {
            role: np.round(report[CONSTELLATION].view(np.float32).astype(float), 1).tolist()
            for role, report in reports.items()
            if CONSTELLATION in report
        }
        fields["constellations"] = points
        self.emit("sample", **fields)

    def load_receivers(
        self,
        setting: Setting,
        transmitters: Mapping[str, Snapshot],
        receivers: Mapping[str, ReceiverSpec],
    ) -> None:
        """Load networks that will not learn into the transmitters and receivers."""
        held = {role: {role: network} for role, network in transmitters.items()} | group_by_role(
            receivers
        )
        busy = [x.role for x in receivers.values() for _ in range(x.network.relative_cost)]
        self.workers.broadcast_commands(
            {
                role: Load(
                    networks={
                        name: self.load_network(snapshot, setting)
                        for name, snapshot in networks.items()
                    },
                    sample_schema=serialize_schema(self.build_schema(setting, networks.values())),
                    training=None,
                    share=self.workers.compute_core_share(role, busy),
                )
                for role, networks in held.items()
            }
        )
