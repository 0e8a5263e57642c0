"""Telling the views how far a stage has come."""

import time
from collections import defaultdict
from statistics import fmean

from ....shared.wire.messages import Caption
from ..jobs.run_context import RunContext
from ..planning.stages import Phase, Stage

_INTERVAL_S = 0.5


class Progress:
    """The emitter of one stage's progress and timing events."""

    def __init__(self, context: RunContext, stage: Stage, done: int, total: int) -> None:
        self._context = context
        self._stage = stage.name
        self._done = done
        self._total = total
        self._losses: dict[str, list[float]] = defaultdict(list)
        self._sentences = self._tokens = 0
        self._started = time.perf_counter()
        self._next_event = 0.0
        self._before = {n: (p.compute_s, p.bytes_sent) for n, p in context.workers.peers.items()}
        levels = stage.training.snr_db if isinstance(stage, Phase) else stage.evaluation.snr_db
        caption = Caption(stage=stage.caption, snr_db=[min(levels), max(levels)])
        context.node_pool.broadcast_message(caption, self._before)
        context.emit("stage", stage=stage.name, done=done, total=total, nodes=list(self._before))

    def record_batch(
        self, done: int, sentences: int, length: int, losses: dict[str, float] | None = None
    ) -> bool:
        """Return whether it is time to update the views."""
        self._done = done
        self._sentences += sentences
        self._tokens += sentences * length
        for role, loss in (losses or {}).items():
            self._losses[role].append(loss)
        if due := time.monotonic() >= self._next_event or done == self._total:
            self._next_event = time.monotonic() + _INTERVAL_S
            means = {role: round(fmean(values), 4) for role, values in self._losses.items()}
            self._losses.clear()
            self._context.emit(
                "progress",
                stage=self._stage,
                done=done,
                sentences=self._sentences,
                tokens=self._tokens,
                losses=means,
            )
        return due

    def finish_stage(self) -> None:
        """Record where the stage's time went. Raises KeyboardInterrupt if it was cut short."""
        seconds = time.perf_counter() - self._started
        roles = {}
        for name, peer in self._context.workers.peers.items():
            compute_s = peer.compute_s - self._before[name][0]
            roles[name] = {
                "compute_s": round(compute_s, 3),
                "waiting_s": round(max(seconds - compute_s, 0), 3),
                "bytes_sent": peer.bytes_sent - self._before[name][1],
            }
        self._context.emit(
            "timing",
            stage=self._stage,
            seconds=round(seconds, 3),
            sentences=self._sentences,
            roles=roles,
        )
        if self._done < self._total:
            raise KeyboardInterrupt
