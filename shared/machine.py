"""The cores, GPUs and memory that this process may use, within any container's limits."""

import ctypes
import itertools
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
DEVICES = Path("/dev")
MEMBERSHIP = Path("/proc/self/cgroup")


def count_cores() -> int:
    limits = [os.process_cpu_count() or 1]
    for quota_us, period_us in [
        *_read_cgroup_limits("", "cpu.max"),
        *_read_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]:
        limits.append(math.ceil(quota_us / period_us))
    return min(limits)


def count_gpus() -> int:
    """Return the number of visible NVIDIA GPUs, from device files, without importing torch."""
    installed_count = len(list(DEVICES.glob("nvidia[0-9]*")))
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return installed_count

    def is_valid(device: str) -> bool:
        return device.startswith(("GPU-", "MIG-")) or (
            device.isdecimal() and int(device) < installed_count
        )

    # CUDA ignores the list from its first invalid entry on.
    devices = list(itertools.takewhile(is_valid, map(str.strip, visible.split(","))))
    return min(len(devices), installed_count)


def get_memory_bytes() -> int:
    limits = [
        *_read_cgroup_limits("", "memory.max"),
        *_read_cgroup_limits("memory", "memory.limit_in_bytes"),
    ]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(limit for (limit,) in limits)])


def _read_cgroup_limits(controller: str, *files: str) -> Iterator[list[int]]:
    """Yield the numbers in `files` for this control group and each ancestor that sets a limit.

    The empty controller is that of cgroup v2.
    """
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            for level in (Path(group), *Path(group).parents):
                directory = CGROUPS / controller / level.relative_to("/")
                with suppress(OSError, ValueError):  # No limit is written as "max" or -1.
                    numbers = [int(n) for f in files for n in (directory / f).read_text().split()]
                    if numbers[0] > 0:
                        yield numbers


def release_memory() -> None:
    """Return freed memory to the system. Nodes tell glibc to keep it, for speed within a stage."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
