"""Data parallelism: the copies of one role, started by torchrun, pool their gradients."""

import os
import socket
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import PrefixStore, Store  # type: ignore[attr-defined]
from torch.distributed.distributed_c10d import _abort_process_group
from torch.distributed.rendezvous import rendezvous

from ...shared.wire.service import Node

_abandoned: list[object] = []
"""Groups left mid-collective. Freeing a gloo group waits for its collectives, even once aborted."""


@cache
def _get_store() -> Store:
    store: Store = next(rendezvous("env://"))[0]
    return store


def choose_backend(gpus: list[str]) -> str:
    """Return `nccl` if all `gpus` are distinct and not empty, and otherwise `gloo`."""
    return "nccl" if all(gpus) and len(set(gpus)) == len(gpus) else "gloo"


class ReplicaGroup:
    """Each session has a new process group, since a fault can leave the last one mid-collective."""

    def __init__(self, node: Node, device: torch.device) -> None:
        self._node = node
        store = PrefixStore(str(node.session), _get_store())
        chains = node.bundle.chains
        gpu = ""
        if device.type == "cuda":  # NCCL tells GPUs apart by host and PCI address.
            card: Any = torch.cuda.get_device_properties(device)
            gpu = f"{socket.gethostname()} {card.pci_domain_id}:{card.pci_bus_id}"
        store.set(f"gpu/{node.chain}", gpu)
        store.add("present", 1)
        while store.add("present", 0) < chains:  # Unlike torch's own wait, this can be called off.
            node.wait_for_messages(20)
        if dist.is_initialized():
            _abort_process_group()  # destroy_process_group would wait for a peer that has gone.
        # torchrun turns this on, and NCCL's watchdog would then race the abort and end the process.
        os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "0"
        backend = choose_backend([store.get(f"gpu/{chain}").decode() for chain in range(chains)])
        dist.init_process_group(backend, store=store, rank=node.chain, world_size=chains)

    def sum_gradients(self, gradients: list[Tensor]) -> None:
        """Sum `gradients` over the replicas in place; each loss is a share of the mean."""
        flat = torch.cat([gradient.flatten() for gradient in gradients])
        work = dist.all_reduce(flat, async_op=True)
        _abandoned.append(dist.group.WORLD)
        while not work.is_completed():
            self._node.wait_for_messages(1)
        _abandoned.pop()
        work.wait()
        for gradient, pooled in zip(
            gradients, flat.split([g.numel() for g in gradients]), strict=True
        ):
            gradient.copy_(pooled.view_as(gradient))
