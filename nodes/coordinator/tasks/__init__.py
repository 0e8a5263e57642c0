"""The questions that are put to receivers."""

from .attributes import InferAttributes
from .base import Task
from .distinguish import Distinguish
from .identify import Identify
from .leakage import Leakage
from .reconstruct import Reconstruct

TASKS: dict[str, type[Task]] = {
    "read": Reconstruct,
    "classify": InferAttributes,
    "pick": Identify,
    "measure": Leakage,
    "distinguish": Distinguish,
}
