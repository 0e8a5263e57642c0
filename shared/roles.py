"""The fixed names of roles and receivers. Each Eve's role is her name in the scenario.

They are plain strings, because seeds derive from their `repr`.
"""

from typing import Final

ALICE: Final = "alice"
BOB: Final = "bob"
CHANNEL: Final = "channel"
COORDINATOR: Final = "coordinator"
JAMMER: Final = "jammer"
BLIND: Final = "blind"
"""In the results, the receiver that ignores the signal."""
