"""Running the chosen-plaintext game over each Eve's real link.

A fair coin selects the message of each test frame, and Eve never sees the coins. If her frames say
nothing of them, her number of right guesses is therefore exactly binomial, whatever she learned.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import override

import numpy as np

from ....shared.arrays import Array, Arrays
from ....shared.draws import create_generator, derive_seed
from ....shared.roles import ALICE
from ....shared.wire.messages import MeasureSizes, Play
from ...attacks.distinguisher import Distinguisher
from ...modalities.base import Bucket
from ..cluster.worker_group import Job
from ..jobs.conversation import run_key_agreement
from ..jobs.transmission import Transmission
from ..planning.stages import ReceiverSpec
from ..results.modes import get_batch_size
from ..results.score_store import WINS
from .evaluator import Evaluator
from .progress import Progress

_MAX_CONVERSATIONS = 4  # In one round.
_LARGE_SAMPLE_VALUES = 1024
_COSTLY_FRAME_DIVISOR = 4  # Of the budget, for conversations and large samples.


class GameEvaluator(Evaluator):
    """The executor of a trial of `distinguish`. Eve keeps state, so it uses one chain."""

    @override
    def _score_receivers(self, missing: dict[str, ReceiverSpec]) -> None:
        trial = self.trial
        self._message_sets = self.dataset.list_chosen_messages()
        self._done = 0
        round_count = len(self._message_sets) + 1 + len(trial.evaluation.snr_db)
        self._progress = Progress(self.context, trial, 0, len(missing) * round_count)
        self.context.load_receivers(trial.setting, trial.transmitters, missing)
        if trial.setting.cipher and trial.setting.cipher.key == "channel":
            for snr_db in trial.evaluation.snr_db:
                run_key_agreement(self.context.workers, trial.setting, snr_db)
        for name, receiver in missing.items():
            self.store.arrays[f"{name}/{WINS}"] = self._play_game(name, receiver)
            self._save_scores()
        self._progress.finish_stage()

    def _play_game(self, name: str, receiver: ReceiverSpec) -> Array:
        """Return [SNRs, frames]: 1 where the attack named the message that was sent."""
        assert receiver.network.design.attack is not None
        frame_count = Distinguisher.read_options(receiver.network.design.attack.options).frames
        is_large = self._message_sets[0][0].size > _LARGE_SAMPLE_VALUES
        if is_large or self.trial.setting.system.interactive:
            frame_count //= _COSTLY_FRAME_DIVISOR
        play_round = partial(self._play_round, name, receiver)
        best_db = self._find_best_snr(receiver.role)
        screenings = [
            play_round(f"screening {index}", messages, best_db, 3 * frame_count // 2)[0]
            for index, messages in enumerate(self._message_sets)
        ]
        best = int(np.argmax([answer["accuracy"][0] for answer in screenings]))
        pair = self._message_sets[best][screenings[best]["pair"]]
        play_round("training", pair, best_db, 2 * frame_count)
        tests = (play_round("test", pair, db, frame_count) for db in self.trial.evaluation.snr_db)
        return np.array([answer["guesses"] == labels for answer, labels in tests], np.float32)

    def _find_best_snr(self, eve: str) -> float:
        """Return the γ_T at which the link of `eve` is best: under artificial noise, any."""
        snr_db = self.trial.evaluation.snr_db
        if not self.store.is_complete(name := f"link/{eve}/sinr"):
            return max(snr_db)
        return snr_db[int(np.log1p(self.store[name]).mean(1).argmax())]

    def _play_round(
        self,
        name: str,
        receiver: ReceiverSpec,
        purpose: str,
        messages: Array,
        snr_db: float,
        frame_count: int,
    ) -> tuple[Arrays, Array]:
        """Send random `messages`, and return Eve's answer with each frame's message index."""
        if self.context.stopping:
            raise KeyboardInterrupt
        setting = self.trial.setting
        key = ("game", name, purpose, repr(snr_db))
        labels = create_generator(setting.seed, *key).integers(len(messages), size=frame_count)
        sizes = self._measure_message_sizes(messages)
        batches = list(self._iter_batches(messages[labels], sizes[labels]))
        answers: list[Arrays] = []
        jobs: list[Job] = []
        for index, (rows, tokens) in enumerate(batches):
            batch = Transmission(
                setting,
                (*key, index),
                tokens,
                np.full(len(rows), snr_db),
                turn=self._mode.first_turn,
                size_varies=bool(np.ptp(sizes)),
            )
            command = Play(
                batch_context=batch.build_batch_context(receiver.role, {name: receiver.network}),
                messages=messages,
                attack=name,
                labels=None if purpose == "test" else labels[rows],
                ends_round=index == len(batches) - 1,
            )
            commands = batch.build_commands([receiver.role]) | {receiver.role: command}
            jobs.append((lambda reports: answers.append(reports[receiver.role]), [commands]))
        self.context.workers.run_jobs(jobs)
        self._done += 1
        self._progress.record_batch(self._done, frame_count, messages.shape[1])
        return answers[-1], np.concatenate([labels[rows] for rows, *_ in batches])

    def _measure_message_sizes(self, messages: Array) -> Array:
        if not self.trial.has_custom_frames:
            return np.zeros(len(messages), np.int64)
        command = MeasureSizes(tokens=messages, seed=derive_seed(self.trial.setting.seed, "game"))
        return self.context.workers.run_job({ALICE: command})[ALICE]["symbol_counts"]

    def _iter_batches(self, frames: Array, sizes: Array) -> Iterator[tuple[Array, Array]]:
        """Yield each batch's rows and frames. A batch has frames of one size."""
        if self.trial.setting.system.interactive:
            buckets = {frames.shape[1]: Bucket(np.arange(len(frames)), frames)}
            yield from islice(self._mode.group_frames(buckets), _MAX_CONVERSATIONS)
            return
        batch_size = get_batch_size(self.trial.setting, frames)
        for size in np.unique(sizes):
            rows = np.flatnonzero(sizes == size)
            for part in np.array_split(rows, -(-len(rows) // batch_size)):
                yield part, frames[part]
