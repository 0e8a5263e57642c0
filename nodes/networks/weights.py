"""Loading weights strictly, since a network left with random ones would make a leak look small."""

from collections.abc import Collection, Mapping

import torch
from torch import nn

from ...shared.arrays import Arrays
from ...shared.errors import RunError

WEIGHTS = "weights/"


def extract_weights(state: Arrays) -> dict[str, torch.Tensor]:
    """Return the weights in a node's `state`, which may also hold an optimiser's."""
    return {
        name.removeprefix(WEIGHTS): torch.from_numpy(array)
        for name, array in state.items()
        if name.startswith(WEIGHTS)
    }


def export_state(module: nn.Module) -> Arrays:
    tensors = module.state_dict().items()
    return {WEIGHTS + name: tensor.contiguous().numpy(force=True) for name, tensor in tensors}


def format_names(names: Collection[str]) -> str:
    return ", ".join(list(names)[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def describe_mismatch(
    expected: Mapping[str, torch.Tensor], given: Mapping[str, torch.Tensor]
) -> str:
    """Return what keeps `given` from being loaded in place of `wanted`; empty if nothing does."""
    faults = {
        "missing": [name for name in expected if name not in given],
        "left over": [name for name in given if name not in expected],
        "of another shape": [
            f"{name} ({list(given[name].shape)} for {list(tensor.shape)})"
            for name, tensor in expected.items()
            if name in given and given[name].shape != tensor.shape
        ],
    }
    return "; ".join(f"{fault}: {format_names(names)}" for fault, names in faults.items() if names)


def load_strictly(module: nn.Module, weights: Mapping[str, torch.Tensor], owner: str) -> None:
    if fault := describe_mismatch(module.state_dict(), weights):
        raise RunError(f"the weights do not fit {owner}. Keys {fault}")
    module.load_state_dict(weights)
