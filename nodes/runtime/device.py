"""Where a node's networks run, in what precision and on how many cores."""

import math
import os
from contextlib import AbstractContextManager

import torch

from ...shared import machine
from ...shared.arrays import Array
from ...shared.errors import RunError
from ...shared.scenario.config import ComputeConfig
from ..networks.threads import limit_threads

_NATIVE_BF16 = ("amx_bf16", "avx512_bf16", "bf16")
_MIN_BF16_WORK = 6e8  # Parameters times tokens.


def _probe_gpu(device: torch.device) -> str | None:
    """Return why torch cannot compute on `device`, such as a missing driver, or None if it can."""
    try:
        (torch.ones(2, 2, device=device) @ torch.ones(2, 2, device=device)).sum().item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0]
    return None


def convert_frames(frames: torch.Tensor) -> torch.Tensor:
    """Return tokens as int64 and 8-bit tiles as floats in [0, 1]. Other types are unchanged."""
    if frames.dtype == torch.uint8:
        return frames / 255
    return frames.long() if frames.dtype == torch.uint16 else frames


class Compute:
    """A node's device, precision and thread count."""

    def __init__(self, config: ComputeConfig, device: str | None = None) -> None:
        self.notes: list[str] = []
        """What the user should know of the choice."""
        self.device = self._choose_device(device or config.device)
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device.index or 0)
            # With warn_only, attention's backward pass would keep its non-deterministic kernel.
            torch.use_deterministic_algorithms(True)
        self.bf16 = (
            self._has_native_bf16() if config.precision == "auto" else config.precision == "bf16"
        )
        self._casts_always = config.precision == "bf16" or self.device.type == "cuda"
        self._cores = config.threads or machine.count_cores()
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        self._max_threads = min(
            (int(limit) if limit.isdecimal() else 0) or self._cores, self._cores
        )
        limit_threads(self._max_threads)
        # Softmax makes many denormals, and some processors multiply those very slowly.
        torch.set_flush_denormal(True)

    @property
    def precision(self) -> str:
        return "bf16" if self.bf16 else "fp32"

    def _choose_device(self, name: str) -> torch.device:
        if name == "cpu" or (name == "auto" and not torch.cuda.device_count()):
            return torch.device("cpu")
        if name == "auto":  # Under torchrun, the copies on one machine spread over its GPUs.
            index = int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
            device = torch.device("cuda", index)
        else:
            device = torch.device(name)
        if not (fault := _probe_gpu(device)):
            return device
        if name != "auto":
            raise RunError(f"its device is {name}, which torch cannot use there: {fault}")
        self.notes.append(f"Computing on the CPU, because torch cannot use {device}: {fault}")
        return torch.device("cpu")

    def _has_native_bf16(self) -> bool:
        if self.device.type == "cuda":
            return torch.cuda.get_device_capability(self.device)[0] >= 8
        # The instructions help only through oneDNN, which some ARM builds of torch lack.
        return (
            any(map(torch.cpu.get_capabilities().get, _NATIVE_BF16))
            and torch.backends.mkldnn.is_available()
            and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
        )

    def allocate_cores(self, share: float) -> None:
        """Use `share` of the cores, rounded up so that the busiest node can use idle ones."""
        torch.set_num_threads(min(math.ceil(self._cores * share), self._max_threads))

    def should_cast(self, network: torch.nn.Module, tokens: int) -> bool:
        """Return whether a pass over `tokens` is large enough to repay building bf16 kernels."""
        work = tokens * sum(weight.numel() for weight in network.parameters())
        return self._casts_always or work >= _MIN_BF16_WORK

    def enable_autocast(self, allowed: bool = True) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16 and allowed)

    def to_tensor(self, array: Array) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        return convert_frames(tensor.to(self.device) if tensor.dtype == torch.uint8 else tensor).to(
            self.device
        )
