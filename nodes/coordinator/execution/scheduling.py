"""Running stages side by side, each on a free chain once its prerequisites are done.

Each stage is a greenlet that gives way while it waits for its nodes. So only one runs at a time
here, and the run directory needs no locks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from greenlet import getcurrent, greenlet

from ..cluster.worker_group import WorkerGroup
from ..jobs.run_context import RunContext
from ..planning.dependencies import estimate_concurrency, list_prerequisites
from ..planning.stages import Stage, Trial
from ..planning.task_specs import TASK_SPECS


@dataclass
class _Running:
    number: int
    task: greenlet
    job: int = 0
    """The one that it waits for."""


def run_stages(
    context: RunContext, stages: list[Stage], perform: Callable[[RunContext, Stage], None]
) -> None:
    """Raise KeyboardInterrupt if the user stops the run, once every stage has saved its work."""
    node_pool = context.node_pool
    needs = list_prerequisites(stages)
    yield_to_scheduler = getcurrent().switch
    everyone = tuple(range(node_pool.chains))
    chain_groups = [(chain,) for chain in everyone] if node_pool.side_by_side else [everyone]
    concurrencies = estimate_concurrency(stages, len(chain_groups))
    waiting = dict(enumerate(stages))
    done: set[int] = set()
    running: dict[tuple[int, ...], _Running] = {}

    def find_ready_stage(chains: tuple[int, ...]) -> int | None:
        # Each task shows receivers more of the test sentences, so no chain may go back to an
        # earlier one. Stages are in that order, and none starts while an earlier task waits.
        first = _get_task_rank(next(iter(waiting.values())))
        for number, stage in waiting.items():
            if _get_task_rank(stage) > first:
                break
            if needs[number] <= done and not (stage.setting.bridge and chains[0]):
                return number
        return None

    try:
        while running or (waiting and not context.stopping):
            for chains in chain_groups:
                free = chains not in running and waiting and not context.stopping
                if free and (number := find_ready_stage(chains)) is not None:
                    workers = WorkerGroup(
                        node_pool, chains, yield_to_scheduler, concurrencies[number]
                    )
                    task = greenlet(
                        partial(perform, context.bind_workers(workers), waiting.pop(number))
                    )
                    running[chains] = _Running(number, task)
            while running and not _advance_stages(context, running, done):
                node_pool.poll_messages()
    finally:
        for running_stage in running.values():
            running_stage.task.throw()
    if len(done) < len(stages):
        raise KeyboardInterrupt


def _advance_stages(
    context: RunContext, running: dict[tuple[int, ...], _Running], done: set[int]
) -> bool:
    """Let each stage go on as far as it can. Whether any has ended."""
    before = len(running)
    for chains, running_stage in list(running.items()):
        try:
            while not running_stage.task.dead and context.node_pool.is_answered(running_stage.job):
                running_stage.job = running_stage.task.switch()
            if running_stage.task.dead:
                done.add(running.pop(chains).number)
        except KeyboardInterrupt:
            del running[chains]
    return len(running) < before


def _get_task_rank(stage: Stage) -> int:
    return list(TASK_SPECS).index(stage.task) if isinstance(stage, Trial) else 0
