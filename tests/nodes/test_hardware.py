"""Choosing a device, a precision and threads. Stand-ins play the hardware that may be missing."""

import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from deepssc.launch.processes.entry import build_environment
from deepssc.nodes.runtime import data_parallel
from deepssc.nodes.runtime.device import Compute
from deepssc.shared import machine
from deepssc.shared.errors import RunError
from deepssc.shared.scenario.config import ComputeConfig
from deepssc.shared.wire.bundles import find_free_port, make_local_bundles
from deepssc.shared.wire.sockets import Client


@pytest.fixture(autouse=True)
def denormals():
    """Restore the processor's handling of denormals, which `Compute` changes."""
    yield
    torch.set_flush_denormal(False)


def test_a_gpu_that_is_listed_but_unusable(monkeypatch):
    def raise_error(*_, **__):
        raise RuntimeError("no kernel image is available\nmore advice")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", raise_error)
    compute = Compute(ComputeConfig())
    assert compute.device.type == "cpu"
    assert compute.notes[0].endswith("cannot use cuda:0: no kernel image is available")
    with pytest.raises(RunError, match="no kernel image"):
        Compute(ComputeConfig(device="cuda"))


def test_bf16_instructions_are_not_enough_without_onednn(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"bf16": True})
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    assert Compute(ComputeConfig(device="cpu")).precision == "fp32"


def test_bf16_memory_stays_flat_over_many_shapes():
    script = """
import psutil, torch
weight = torch.ones(2048, 128, dtype=torch.bfloat16)
def held(rows):
    for n in rows: torch.ones(n, 128, dtype=torch.bfloat16) @ weight.T
    return psutil.Process().memory_info().rss
before = held(range(500, 450, -1))
print(held(range(450, 50, -1)) - before)"""
    assert (
        int(subprocess.check_output([sys.executable, "-c", script], env=build_environment())) < 30e6
    )


@pytest.mark.parametrize(("limit", "threads"), [("1", 1), ("3,1", 3), ("", 6)])
def test_omp_num_threads_is_honoured(monkeypatch, limit, threads):
    chosen = []
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    monkeypatch.setattr(machine, "count_cores", lambda: 6)
    monkeypatch.setattr(torch, "set_num_threads", chosen.append)
    Compute(ComputeConfig(device="cpu")).allocate_cores(1)
    assert chosen == [threads]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000", "memory.max": "9"}),
        (
            "2:cpu,cpuacct:/docker/x\n1:memory:/docker/x",
            {
                "cpu/cpu.cfs_quota_us": "300000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "9",
            },
        ),
    ],
)
def test_a_containers_limits(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert (machine.count_cores(), machine.get_memory_bytes()) == (3, 9)


def test_nccl_is_used_only_with_a_gpu_for_each_copy():
    cases = [["a 0", "a 1"], ["a 0", "b 0"], ["a 0", "a 0"], ["a 0", ""], ["", ""]]
    assert list(map(data_parallel.choose_backend, cases)) == ["nccl"] * 2 + ["gloo"] * 3


def reduce_after_fault(chain, port):
    variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "RANK": chain, "WORLD_SIZE": 2}
    os.environ.update(
        {name: str(value) for name, value in variables.items()}, GLOO_SOCKET_IFNAME="lo"
    )

    def run_session(number):
        node = SimpleNamespace(session=number, chain=chain, bundle=SimpleNamespace(chains=2))
        node.wait_for_messages = lambda ms: time.sleep(ms / 1000)
        return node, data_parallel.ReplicaGroup(node, torch.device("cpu"))

    node, first = run_session(1)
    if chain == 0:  # Its session ends inside a collective that the other copy never joins.
        node.wait_for_messages = lambda _: 1 / 0
        with pytest.raises(ZeroDivisionError):
            first.sum_gradients([torch.ones(1)])
    else:
        data_parallel._abandoned.append(torch.distributed.group.WORLD)  # Its sockets stay open.
    gradient = torch.tensor([chain + 1.0])
    run_session(2)[1].sum_gradients([gradient])
    print(gradient.item())
    torch.distributed.barrier()
    os._exit(0)


def test_copies_recover_from_an_unfinished_collective():
    script = "import nodes.test_hardware as t; t.reduce_after_fault(*map(int, t.sys.argv[1:]))"
    command = [sys.executable, "-u", "-c", script]
    port = str(find_free_port())
    directory = Path(__file__).parents[1]
    pair = [
        subprocess.Popen([*command, chain, port], cwd=directory, stdout=subprocess.PIPE, text=True)
        for chain in "01"
    ]
    try:
        assert [copy.communicate(timeout=120)[0] for copy in pair] == ["3.0\n"] * 2
    finally:
        for copy in pair:
            copy.kill()


@pytest.mark.parametrize(
    ("visible", "expected"),
    [(None, 4), ("", 0), ("-1", 0), ("2", 1), ("3, 0", 2), ("0,7,1", 1), ("GPU-8932f937", 1)],
)
def test_only_visible_gpus_are_counted(tmp_path, monkeypatch, visible, expected):
    for name in ("nvidia0", "nvidia1", "nvidia2", "nvidia3", "nvidiactl"):
        (tmp_path / name).touch()
    monkeypatch.setattr(machine, "DEVICES", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert machine.count_gpus() == expected


def test_the_fork_server_and_ldpc_never_query_cuda():
    script = """
import importlib, multiprocessing.forkserver as server, sys, torch
def fail(): raise SystemExit("CUDA was queried")
torch.cuda.is_available = torch.cuda.init = torch.cuda.device_count = fail
server.ensure_running = lambda: None
from deepssc.launch.processes.managed import start_fork_server
from deepssc.nodes.coordinator.planning.plan import build_plan
from deepssc.nodes.radio.ldpc import CodedModulation
from deepssc.shared.scenario.loading import load_scenario
start_fork_server(build_plan(load_scenario("quickstart")))
list(map(importlib.import_module, server._forkserver._preload_modules))
CodedModulation(100, 100)
print(sorted({"sionna.phy", "triton"} & sys.modules.keys()))"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("[]\n", "")


def test_the_documented_torchrun_commands_leave_each_copy_its_threads():
    manual = (Path(__file__).parents[2] / "docs/cluster.md").read_text()
    scripts = [block for block in manual.split("```")[1::2] if "torchrun" in block]
    assert len(scripts) == 2
    for script in scripts:
        assert script.index("export OMP_NUM_THREADS=") < script.index("torchrun --")


def test_sockets_have_tcp_keepalive():
    bundle = make_local_bundles(["alice", "channel"])["alice"]
    client = Client(bundle, "channel", bundle.channel)
    try:
        assert client.socket.tcp_keepalive == 1
        assert 0 < client.socket.tcp_keepalive_idle <= 60
    finally:
        client.close()
