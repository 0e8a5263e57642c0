"""Optional packages."""

import os
import shlex
import sys
from importlib.util import find_spec

from .errors import InputError

_EXTRAS = {
    "llm": ("transformers", "transformers"),
    "similarity": ("sentence_transformers", "sentence-transformers"),
}
_MAX_HUB_TIMEOUT_S = 86_400


def limit_hub_timeouts() -> None:
    """Cap the hub client's timeouts before it is imported: its sockets overflow above 24 days."""
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        if int(os.environ.get(name) or 0) > _MAX_HUB_TIMEOUT_S:
            os.environ[name] = str(_MAX_HUB_TIMEOUT_S)


def require_extra(extra: str, feature: str) -> None:
    module, package = _EXTRAS[extra]
    if find_spec(module) is None:
        command = shlex.join([sys.executable, "-m", "pip", "install", package])
        raise InputError(f"{feature} needs the `{extra}` extra. Install it with: {command}")
