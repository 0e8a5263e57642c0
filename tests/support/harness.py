"""Driving the real command and real processes from tests."""

import io
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import psutil
import pytest

from deepssc.launch import api, cli
from deepssc.launch.processes import entry
from deepssc.launch.processes.managed import start_fork_server
from deepssc.nodes.coordinator.cluster.node_pool import NodePool
from deepssc.nodes.coordinator.jobs.run_context import RunContext
from deepssc.nodes.coordinator.planning.plan import list_roles
from deepssc.nodes.modalities.text.data.preparation import prepare_corpus
from deepssc.nodes.runtime.model_factory import build_attack, build_transmitter
from deepssc.shared import plugins
from deepssc.shared.runs.directory import RunDirectory
from deepssc.shared.runs.events import EventReader
from deepssc.shared.runs.results import RESULTS
from deepssc.shared.wire import codec
from deepssc.shared.wire.bundles import make_local_bundles
from deepssc.shared.wire.service import Node
from deepssc.shared.wire.specs import ModelSpec, Network, PluginSpec, SystemSpec

COMMAND = str(Path(sys.executable).with_name("deepssc"))
FIXTURES = Path(__file__).parents[1] / "fixtures"
EXAMPLES = Path(__file__).parents[2] / "docs/examples"
_logs = {}


def format_settings(changes):
    return [f"--set={key}={json.dumps(value)}" for key, value in changes.items()]


def enable_figures():
    return os.environ | {"DEEPSSC_NO_FIGURES": ""}


def call_main(arguments, cwd="."):
    """Run the command's entry point in this process, whose fork server has torch imported.

    The nodes are real processes, as they are under the installed command.
    """
    stdout = io.StringIO()
    stderr = io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["deepssc", *arguments]),
        mock.patch.dict(plugins._allowed, clear=True),
        chdir(cwd),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as stopped,
    ):
        cli.main()
    status = stopped.value.code or 0
    return subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())


def run_deepssc(*arguments, status=0, **options):
    """Run the command. Any option but `cwd` makes it a subprocess, which starts more slowly."""
    arguments = list(map(str, arguments))
    if options.keys() <= {"cwd"}:
        result = call_main(arguments, **options)
    else:
        result = subprocess.run(
            [COMMAND, *arguments], capture_output=True, text=True, timeout=300, **options
        )
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def create_network(part, model, vocabulary, attack=None):
    """Return an untrained part of the built-in Transformer, or an attack on its decoder."""
    system = SystemSpec(code=PluginSpec(kind="transformer"), model=model, codebook_seed=2)
    network = Network(design=ModelSpec(part=part, system=system, seed=1))
    if part == "encoder":
        return build_transmitter(network, vocabulary)
    design = ModelSpec(
        part="attack", system=system, seed=1, attack=PluginSpec(kind=attack or "decoder")
    )
    return build_attack(Network(design=design, granted={"decoder": network}), vocabulary)


def read_results(directory, condition="default"):
    rows = [row for row in RESULTS.read(directory / "results.csv") if row["condition"] == condition]
    return {(row["scheme"], row["receiver"], row["snr_db"]): row for row in rows}


def get_verdicts(run):
    """Return the run's verdicts by scheme and condition."""
    return {(item["scheme"], item["condition"]): item for item in api.verdict(run)}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.04)
    return value


def read_events(directory, kind):
    reader, seen = _logs.setdefault(directory, (EventReader(RunDirectory(directory).events), []))
    seen += reader.read()
    return [event for event in seen if event["event"] == kind]


class Gate:
    """A run that is started with `env` waits in each of `stages` until that one is opened."""

    def __init__(self, *stages):
        self._directory = tempfile.TemporaryDirectory()
        for stage in stages:
            Path(self._directory.name, stage).touch()
        hook = str(Path(__file__).with_name("gate"))
        self.env = os.environ | {"PYTHONPATH": hook, "TEST_GATE": self._directory.name}

    def wait_for_stage(self, stage, launcher):
        reached = Path(self._directory.name, f"{stage}.reached")
        wait_until(lambda: reached.exists() or launcher.poll() is not None, 300)
        assert launcher.poll() is None, launcher.stderr.read()

    def release_stage(self, stage):
        Path(self._directory.name, stage).unlink()


def get_pid(directory, role):
    return [e["pid"] for e in read_events(directory, "process") if e["role"] == role][-1]


def has_no_survivors(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_alive, processes))


@contextmanager
def run_in_background(*arguments, prefix=(), **options):
    """Yield the command, running. Whatever is left of it is ended afterwards."""
    process = psutil.Popen(
        [*prefix, COMMAND, *map(str, arguments)],
        **{"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True} | options,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            for member in [*process.children(recursive=True), process]:
                member.kill()
            process.wait()


def _serve_recording_node(bundle, record):
    """Run a real node that also records every message that it receives."""
    decode = codec.decode

    def record_envelope(frames):
        envelope = decode(frames)
        with record.open("ab") as stream:
            pickle.dump(envelope, stream)
        return envelope

    codec.decode = record_envelope
    plugins.register_allowed_files(EXAMPLES.glob("*.py"))
    entry.serve_role(Node(bundle))


def read_received(session, role):
    """Return the envelopes that have reached a recording node, in order."""
    envelopes = []
    with (session.run.path / f"{role}.tap").open("rb") as stream:
        while stream.peek():
            envelopes.append(pickle.load(stream))
    return envelopes


@contextmanager
def start_recording_nodes(scenario, directory):
    """Yield a session whose nodes are real processes, with the test as their coordinator."""
    run = RunDirectory.create_new(directory, scenario, [prepare_corpus(scenario.corpus)])
    bundles = make_local_bundles(list_roles(scenario))
    plugins.register_allowed_files(EXAMPLES.glob("*.py"))
    context = start_fork_server()
    nodes = [
        context.Process(
            target=_serve_recording_node, args=(bundles[role], directory / f"{role}.tap")
        )
        for role in list_roles(scenario)
    ]
    node_pool = NodePool(bundles["coordinator"], list_roles(scenario))
    try:
        for node in nodes:
            node.start()
        for _ in node_pool.wait_for_nodes():
            assert all(node.is_alive() for node in nodes)
        node_pool.start_session(scenario.compute)
        session = RunContext(run, node_pool)
        session.bundles = bundles
        yield session
    finally:
        node_pool.close()
        for node in nodes:
            node.kill()
            node.join()
