"""From a scenario to its stages."""

from ....shared.roles import ALICE, BOB, CHANNEL, JAMMER
from ....shared.scenario.points import list_points
from ....shared.scenario.schema import Scenario
from .audit_plan import AuditPlan
from .catalogue import Catalogue
from .planner import Planner
from .stages import Phase, Stage, Trial
from .task_specs import TASK_SPECS
from .training_plan import TrainingPlan


def build_plan(scenario: Scenario, catalogue: Catalogue | None = None) -> list[Stage]:
    stages: list[Stage] = []
    phases: dict[str, Phase] = {}
    for point in list_points(scenario):
        for scheme in point.scenario.schemes:
            planner = Planner(point, scheme, catalogue or Catalogue(), stages, phases)
            training = TrainingPlan(planner)
            training.add_stages()
            AuditPlan(planner, training).add_stages()
    order = list(TASK_SPECS)
    return sorted(stages, key=lambda s: order.index(s.task) if isinstance(s, Trial) else 0)


def list_roles(scenario: Scenario) -> list[str]:
    """Return the nodes that a scenario needs, besides the coordinator."""
    needed = [ALICE, CHANNEL, BOB]
    for point in list_points(scenario):
        needed += [*point.scenario.eves, *([JAMMER] if point.scenario.jammer else [])]
    return list(dict.fromkeys(needed))
