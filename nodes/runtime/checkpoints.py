"""Reading the weights from a user's checkpoint, without running any code from it."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from ...shared.errors import InputError
from ..networks.weights import format_names

_STATE_DICT_KEYS = ("state_dict", "model_state_dict", "model")
_LOAD_ERRORS = (
    pickle.UnpicklingError,
    safetensors.SafetensorError,
    RuntimeError,
    EOFError,
    LookupError,
    ValueError,
)


def _create_placeholder_class() -> type:
    """Return a class that accepts and discards the pickled state of any object."""

    class Placeholder:
        """A substitute for a class that the checkpoint names."""

        def __init__(self, *arguments: object) -> None:
            pass

        def __setstate__(self, state: object) -> None:
            pass

    return Placeholder


def _load_checkpoint(path: Path) -> Any:
    """Return the file's contents, with a placeholder for each object that is not plain data."""
    if path.suffix.lower() == ".safetensors":
        return safetensors.torch.load_file(path)
    with path.open("rb") as stream:
        if stream.read(1) == pickle.PROTO:
            raise InputError(
                f"{path} is a bare pickle, as torch wrote before 1.6, and cannot be read safely; "
                "if you trust it, load it with weights_only=False and save it again with torch.save"
            )
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(_create_placeholder_class(), name) for name in names]):
        return torch.load(path, "cpu", weights_only=True)


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """Return the tensors of a state dict or of a training checkpoint, by name.

    The prefixes that `DataParallel` and `torch.compile` add to the names are removed.
    """
    try:
        state = _load_checkpoint(path)
    except _LOAD_ERRORS:
        state = None
    for key in _STATE_DICT_KEYS:
        if isinstance(state, dict) and isinstance(state.get(key), dict):
            state = state[key]
    entries = state.items() if isinstance(state, dict) else ()
    tensors = {
        str(name).replace("_orig_mod.", ""): value
        for name, value in entries
        if isinstance(value, Tensor)
    }
    if not tensors:
        raise InputError(
            f"{path} is not a state dict, and has none under {', '.join(_STATE_DICT_KEYS)}; "
            "save one with torch.save(model.state_dict(), ...)"
        )
    if all(name.startswith("module.") for name in tensors):
        return {name.removeprefix("module."): value for name, value in tensors.items()}
    return tensors


def map_prefixes(
    tensors: Mapping[str, Tensor], prefixes: Mapping[str, str], source: object
) -> dict[str, Tensor]:
    """Return `tensors` under the modules' own names, or unchanged if `prefixes` is empty.

    `prefixes` maps a prefix of a module's keys to that in the checkpoint. Both are whole dotted
    parts, and the longest of the module's prefixes applies.
    """
    if not prefixes:
        return dict(tensors)
    mapped: dict[str, Tensor] = {}
    for target, origin in sorted(prefixes.items(), key=lambda item: len(item[0])):
        target, origin = (f"{part.strip('.')}.".lstrip(".") for part in (target, origin))
        selected = {
            f"{target}{f'{name}.'.removeprefix(origin)}".rstrip("."): tensor
            for name, tensor in tensors.items()
            if f"{name}.".startswith(origin)
        }
        if not selected:
            roots = format_names(dict.fromkeys(name.partition(".")[0] for name in tensors))
            raise InputError(
                f"no key in {source} starts with {origin!r}; its keys start with {roots}"
            )
        mapped = {n: t for n, t in mapped.items() if not f"{n}.".startswith(target)} | selected
    return mapped
