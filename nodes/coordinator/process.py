"""The coordinator process: works through a run's plan, skipping what is already done."""

import signal
import threading
import time
from itertools import groupby

from ...shared.runs.directory import RunDirectory
from ...shared.runs.results import RowGroup
from ...shared.scenario.points import list_points, list_variants
from ...shared.scenario.schema import Scenario
from ...shared.wire.bundles import Bundle
from ...shared.wire.service import HEARTBEAT_INTERVAL_S
from ..modalities.text.metrics import similarity
from .cluster.node_pool import NodeFaultError, NodePool
from .execution.evaluator import Evaluator
from .execution.game import GameEvaluator
from .execution.scheduling import run_stages
from .execution.trainer import Trainer, read_completed_steps
from .jobs.run_context import RunContext
from .planning.dependencies import estimate_work
from .planning.plan import build_plan, list_roles
from .planning.stages import Phase, Stage, Trial


def run_coordinator(run: RunDirectory, bundle: Bundle) -> None:
    """Raise RunError if the run fails, and KeyboardInterrupt once it has saved and stopped."""
    node_pool = NodePool(bundle, list_roles(run.read_scenario()))
    context = RunContext(run, node_pool)
    outcome = "the run was interrupted"
    signal.signal(signal.SIGINT, lambda *_: context.request_stop())
    node_pool.on_metadata = context.record_metadata
    threading.Thread(target=_report_status, args=(context,), daemon=True).start()
    try:
        if any(test.evaluation.similarity for test in list_variants(context.scenario)):
            similarity.load_model()  # A failure to load it must come before the training.
        while not _try_plan(context):
            pass
        outcome = "the run finished"
    except Exception as error:
        outcome = f"the run failed: {error}"
        raise
    finally:
        node_pool.close(outcome)


def _try_plan(context: RunContext) -> bool:
    """Run the plan from the stored state, and return False if a node fault interrupts it."""
    stages = build_plan(context.scenario, context.catalogue)
    context.emit(
        "plan",
        stages=[{"name": s.name, "title": s.title, "work": estimate_work(s)} for s in stages],
    )
    context.results.order = context.learning.order = _list_row_order(context.scenario, stages)
    try:
        for missing in context.node_pool.wait_for_nodes():
            if context.stopping:
                raise KeyboardInterrupt
            context.emit("waiting", missing=missing)
        for compute, group in groupby(stages, lambda stage: stage.setting.compute):
            context.node_pool.start_session(compute)
            run_stages(context, list(group), run_stage)
    except NodeFaultError as fault:
        context.emit("fault", peer=fault.peer, kind=fault.kind, cause=str(fault))
        return False
    finally:
        context.results.flush()
        context.learning.flush()
    return True


def _list_row_order(scenario: Scenario, stages: list[Stage]) -> list[RowGroup]:
    """Return the row groups in plan order, with each named condition after the earlier ones."""
    rank = {name: n for point in list_points(scenario) for n, name in enumerate(point.tests)}
    trials = sorted((s for s in stages if isinstance(s, Trial)), key=lambda s: rank[s.condition])
    return list(dict.fromkeys((s.condition, s.setting.seed, s.scheme) for s in trials))


def run_stage(context: RunContext, stage: Stage) -> None:
    if not isinstance(stage, Phase):
        (GameEvaluator if stage.task == "distinguish" else Evaluator)(context, stage).run()
    elif read_completed_steps(context.run, stage) < stage.steps:
        Trainer(context, stage).run()
    context.emit("done", stage=stage.name)


def _report_status(context: RunContext) -> None:
    while True:
        nodes = {
            name: {
                "state": peer.state,
                "compute_s": round(peer.compute_s, 2),
                "bytes_sent": peer.bytes_sent,
                "bytes_received": peer.bytes_received,
            }
            for name, peer in context.node_pool.peers.items()
        }
        context.emit("status", nodes=nodes)
        time.sleep(HEARTBEAT_INTERVAL_S)
