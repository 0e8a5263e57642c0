"""Runs on several machines, and in several chains."""

import json
import os
import re
import signal
import stat
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
import tomli_w
import torch

import network
from deepssc.launch.cluster.bundle_files import read_bundle
from deepssc.nodes.coordinator.cluster.node_pool import NodePool
from deepssc.nodes.coordinator.execution.trainer import Trainer
from deepssc.nodes.coordinator.jobs.run_context import RunContext
from deepssc.nodes.coordinator.planning.plan import build_plan, list_roles
from deepssc.nodes.coordinator.planning.stages import Phase
from deepssc.shared.runs.directory import RunDirectory
from deepssc.shared.runs.results import RESULTS
from deepssc.shared.wire.bundles import find_free_port
from deepssc.shared.wire.messages import Fetch
from faults import LONGER
from harness import (
    COMMAND,
    Gate,
    format_settings,
    read_events,
    run_deepssc,
    run_in_background,
    start_recording_nodes,
    wait_until,
)
from network import ADDRESS, HOSTS, build_namespace_prefix


@pytest.fixture(scope="module")
def machines():
    with network.create_machines():
        yield


def test_bundles_are_private_and_hold_one_secret_each(minimal_scenario, tmp_path):
    run_deepssc("cluster", "init", tmp_path / "c")
    bundles = {path.stem: path for path in (tmp_path / "c").iterdir()}
    assert set(bundles) == set(HOSTS)
    for role, path in bundles.items():
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        bundle = json.loads(path.read_text())
        assert bundle["coordinator"]["host"] == bundle["channel"]["host"] == "127.0.0.1"
        assert [r for r, p in bundles.items() if bundle["secret_key"] in p.read_text()] == [role]
    for arguments, message in [
        (["cluster", "init", "c"], "never overwritten"),
        (["node", "mallory", "--cluster", "c"], "no bundle for mallory"),
        (
            ["run", minimal_scenario, "--cluster", "c", "--set=eves.near.antennas=2"],
            "no key for near",
        ),
    ]:
        assert message in run_deepssc(*arguments, cwd=tmp_path, status=2).stderr


@pytest.mark.slow
def test_by_hand_through_a_partition_and_then_another_run(
    machines, minimal_scenario, reference_results, finished, tmp_path
):
    cluster = tmp_path / "cluster"
    out = tmp_path / "run"
    run_deepssc("cluster", "init", cluster, *(f"--{host}={ADDRESS[host]}" for host in HOSTS[:2]))
    gate = Gate("deepssc.phase2")
    with ExitStack() as stack:

        def start_node(role):
            (tmp_path / role).mkdir()
            (cluster / f"{role}.json").rename(tmp_path / role / f"{role}.json")
            screen = stack.enter_context((tmp_path / f"{role}.txt").open("w"))
            arguments = ("node", role, "--cluster", tmp_path / role)
            stack.enter_context(
                run_in_background(*arguments, prefix=build_namespace_prefix(role), stdout=screen)
            )

        def run(directory, *keys):
            arguments = ("run", minimal_scenario, "--cluster", cluster, "--out", directory, *keys)
            options = {"prefix": build_namespace_prefix("coordinator"), "env": gate.env}
            return stack.enter_context(run_in_background(*arguments, **options))

        start_node("eve")
        wait_until(lambda: "waiting for the coordinator" in (tmp_path / "eve.txt").read_text())
        launcher = run(out, *format_settings(LONGER))
        wait_until(lambda: "waiting for alice, channel, bob" in (tmp_path / "eve.txt").read_text())
        for role in ("bob", "alice", "channel"):
            start_node(role)
        gate.wait_for_stage("deepssc.phase2", launcher)
        with network.partition_machine("bob"):
            gate.release_stage("deepssc.phase2")
            time.sleep(30)
            wait_until(lambda: read_events(out, "fault"))
            assert [fault["peer"] for fault in read_events(out, "fault")] == ["bob"]
        assert launcher.wait(120) == 0, launcher.stderr.read()
        assert run(tmp_path / "next").wait(120) == 0
    assert (out / "results.csv").read_bytes() == reference_results
    assert (tmp_path / "next/results.csv").read_bytes() == (
        finished[0] / "results.csv"
    ).read_bytes()


def test_through_ssh_with_a_hung_node(machines, minimal_scenario, reference_results, tmp_path):
    out = tmp_path / "run"
    hosts = tmp_path / "hosts.toml"
    with network.start_ssh_servers(tmp_path) as options:
        remote = {r: {"host": ADDRESS[r], "command": COMMAND, "ssh": options} for r in HOSTS[1:]}
        hosts.write_text(tomli_w.dumps({"coordinator": ADDRESS["coordinator"], "roles": remote}))
        arguments = (
            "run",
            minimal_scenario,
            "--hosts",
            hosts,
            "--out",
            out,
            *format_settings(LONGER),
        )
        gate = Gate("no-phase2.phase1")
        with run_in_background(
            *arguments, prefix=build_namespace_prefix("coordinator"), env=gate.env
        ) as launcher:
            gate.wait_for_stage("no-phase2.phase1", launcher)
            running = [
                psutil.Process(pid) for host in HOSTS for pid in network.list_processes(host)
            ]
            exposed = "".join(" ".join(process.cmdline()) for process in running)
            on_channel = map(psutil.Process, network.list_processes("channel"))
            (channel,) = (p for p in on_channel if "spawn_main" in " ".join(p.cmdline()))
            channel.send_signal(signal.SIGSTOP)
            gate.release_stage("no-phase2.phase1")
            assert launcher.wait(180) == 0, launcher.stderr.read()
        wait_until(lambda: all(len(network.list_processes(host)) == 1 for host in HOSTS[1:]), 20)
    assert (out / "results.csv").read_bytes() == reference_results
    exposed += "".join(path.read_text() for path in [*out.glob("logs/*"), *out.glob("*.*")])
    assert not re.search("secret_key|public_keys", exposed)


def test_a_host_that_cannot_start_its_role_is_named(machines, minimal_scenario, tmp_path):
    hosts = tmp_path / "hosts.toml"
    bob = {"host": ADDRESS["bob"], "ssh": ["-F", os.devnull]}  # No sshd listens there.
    hosts.write_text(tomli_w.dumps({"coordinator": ADDRESS["coordinator"], "roles": {"bob": bob}}))
    arguments = ("run", minimal_scenario, "--hosts", hosts, "--out", tmp_path / "run")
    with run_in_background(*arguments, prefix=build_namespace_prefix("coordinator")) as launcher:
        assert re.search("bob could not be started.*refused", launcher.communicate(timeout=60)[1])


def read_first_gradients(session):
    """Return each learning role's gradients at the first step of each phase of a finished run."""
    result = {}
    for phase in build_plan(session.scenario):
        if isinstance(phase, Phase):
            training = Trainer(session, phase)
            training.load_networks()
            session.workers.run_job(*training.build_step_commands(0, *training.draw_batch(0)))
            states = session.workers.run_job(
                dict.fromkeys(training.learners, Fetch(optimizer=True))
            )
            for role, state in states.items():
                means = [torch.tensor(a).ravel() for n, a in state.items() if n.startswith("mean/")]
                result[phase.name, role] = torch.cat(means)
    return result


@pytest.mark.slow
def test_two_chains_under_torchrun(minimal_scenario, tmp_path):
    cluster = tmp_path / "cluster"
    out = tmp_path / "run"
    run_deepssc("cluster", "init", cluster, "--chains", 2, "--port", 20000 + os.getpid() % 3000 * 3)
    keys = {
        "training.batch": 15,
        "training.clip": 0,
        "evaluation.snr_db": [18],
        "schemes": ["deepssc+artificial-noise", "integrated"],
    }
    with ExitStack() as stack:
        for role in HOSTS[1:]:
            torchrun = [Path(COMMAND).with_name("torchrun"), "--nproc-per-node=2", "--no-python"]
            torchrun += ["--master-addr=127.0.0.1", f"--master-port={find_free_port()}"]
            options = {"prefix": torchrun, "env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}}
            stack.enter_context(
                run_in_background(
                    "node", role, "--cluster", cluster, stderr=subprocess.DEVNULL, **options
                )
            )
        run_deepssc(
            "run",
            minimal_scenario,
            "--cluster",
            cluster,
            "--out",
            out,
            *format_settings(keys),
            env=os.environ,
        )
        run = RunDirectory.open_existing(out)
        scenario = run.read_scenario()
        node_pool = NodePool(read_bundle(cluster, "coordinator"), list_roles(scenario))
        stack.callback(node_pool.close)
        list(node_pool.wait_for_nodes())
        node_pool.start_session(scenario.compute)
        two = read_first_gradients(RunContext(run, node_pool))
    with start_recording_nodes(scenario, tmp_path / "one") as session:
        one = read_first_gradients(RunContext(run, session.node_pool))
    assert {role for _, role in one} == {"alice", "bob", "eve"}
    for key, gradient in one.items():
        assert (two[key] - gradient).norm() < 1e-5 * gradient.norm(), key
    rows = RESULTS.read(run.results)
    assert next(row["bleu1"] for row in rows if row["snr_db"] == 18) > 0.9
