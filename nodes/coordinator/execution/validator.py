"""Looking in on a phase with validation sentences. Nothing learns from them."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from ....shared.roles import BOB
from ....shared.runs.storage import load_arrays
from ...modalities.base import Bucket
from ..cluster.worker_group import Job, Reports
from ..jobs.decoding import DecodedSamples, build_decoding_job
from ..jobs.run_context import RunContext
from ..jobs.transmission import Transmission
from ..planning.stages import Phase, ReceiverSpec

_CURVE_POINTS = 4


class Validator:
    """The source of a phase's validation jobs and learning curve."""

    def __init__(self, context: RunContext, phase: Phase) -> None:
        self._context = context
        self._phase = phase
        self._dataset = context.get_dataset(phase.setting)
        self._sentences = context.get_dataset(phase.setting).held_out["validation"]
        self.curve = load_arrays(context.run.get_checkpoint_path(phase.name), "curve/")
        """An attacker's headline score on each validation sample, by training step."""

    def iter_sample_jobs(self, step: int) -> Iterator[Job]:
        """Yield the job that decodes one sample for the live view."""
        if (
            self._phase.kind == "attack" and self._phase.validation_db is None
        ):  # It does not decode.
            return
        sent = self._sentences[step % len(self._sentences)]
        snr_db = self._phase.training.snr_db[1]
        (bucket,) = self._dataset.build_frames([sent]).values()

        def show_sample(texts: DecodedSamples, reports: Reports) -> None:
            read = {
                role: self._dataset.format_sample(sentences[0]) for role, sentences in texts.items()
            }
            self._context.show_sample(
                reports, sent=self._dataset.format_sample(sent), read=read, snr_db=snr_db
            )

        yield self._build_job(step, bucket, snr_db, show_sample)

    def iter_curve_jobs(self, steps: int) -> Iterator[Job]:
        """Yield any jobs due at `steps`. All points use the same samples and draws."""
        phase = self._phase
        marks = [math.ceil(phase.steps * n / _CURVE_POINTS) for n in range(_CURVE_POINTS + 1)]
        if phase.validation_db is not None and steps in marks:
            self.curve[str(steps)] = np.zeros(0)
            for index, bucket in enumerate(self._buckets):
                yield self._build_job(
                    index, bucket, phase.validation_db, partial(self._record_scores, steps, bucket)
                )

    @cached_property
    def _buckets(self) -> list[Bucket]:
        """The commonest lengths, which give half the sentences in few batches."""
        buckets = self._dataset.build_frames(self._sentences[:512]).values()
        fullest = sorted(buckets, key=lambda bucket: -len(bucket.rows))
        totals = np.cumsum([len(bucket.rows) for bucket in fullest])
        return fullest[: int(np.searchsorted(totals, totals[-1] / 2)) + 1]

    def _record_scores(
        self, steps: int, bucket: Bucket, read: DecodedSamples, reports: Reports
    ) -> None:
        sent = [self._sentences[row] for row in bucket.rows]
        scores = self._dataset.compute_scores(sent, *read.values())[self._phase.setting.metric.name]
        self.curve[str(steps)] = np.concatenate([self.curve[str(steps)], scores])

    def _build_job(
        self,
        index: int,
        bucket: Bucket,
        snr_db: float,
        handle: Callable[[DecodedSamples, Reports], None],
    ) -> Job:
        phase = self._phase
        levels = np.full(len(bucket.rows), snr_db)
        receivers = {
            r: ReceiverSpec(r, phase.participants[r].network)
            for r in phase.setting.sites
            if r == BOB or phase.kind != "private"
        }
        batch = Transmission(phase.setting, ("probe", index), bucket.tokens, levels)
        return build_decoding_job(batch, receivers, self._dataset, handle)
