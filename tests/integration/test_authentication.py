"""Peers who should not be there, on loopback, against a real run."""

import shutil
from contextlib import suppress

import psutil
import pytest
import zmq

from deepssc.nodes.attacks import Attack
from deepssc.nodes.coordinator.cluster.node_pool import NodePool
from deepssc.nodes.coordinator.planning.plan import build_plan
from deepssc.nodes.coordinator.process import run_stage
from deepssc.shared import plugins
from deepssc.shared.errors import RunError
from deepssc.shared.scenario.loading import load_scenario
from deepssc.shared.wire import codec
from deepssc.shared.wire.bundles import make_local_bundles
from deepssc.shared.wire.codec import Envelope, encode
from deepssc.shared.wire.messages import Failed, Fetch, Finish, Hello
from deepssc.shared.wire.service import RELEASE
from deepssc.shared.wire.sockets import Client, RejectedMessageError, Server
from deepssc.shared.wire.specs import PluginSpec
from harness import read_events, run_deepssc, run_in_background, start_recording_nodes, wait_until

HELLO = Hello(release=RELEASE, machine="here")


def connect_client(context, bundle, server, secret, routing_id):
    socket = context.socket(zmq.DEALER)
    socket.linger = 0
    socket.routing_id = routing_id
    if secret:
        socket.curve_secretkey = secret
        socket.curve_publickey = zmq.curve_public(secret)
        socket.curve_serverkey = bundle.public_keys[server].encode()
    socket.connect(f"tcp://{getattr(bundle, server)}")
    return socket


def test_unauthenticated_peers_receive_nothing_and_disturb_nothing(
    minimal_scenario, finished, tmp_path
):
    with (
        start_recording_nodes(load_scenario(minimal_scenario), tmp_path / "run") as session,
        zmq.Context() as context,
    ):
        eve = session.bundles["eve"]
        secrets = [None, zmq.curve_keypair()[1], eve.secret_key.encode()]
        intruders = [
            (claim, connect_client(context, eve, server, secret, claim.encode()))
            for server in ("coordinator", "channel")
            for secret in secrets
            for claim in ("bob", "coordinator")
        ]
        heard = 0
        for stage in build_plan(session.scenario):
            for claim, socket in intruders:
                for message in (HELLO, Failed(cause="no", final=True), Finish(outcome="no")):
                    envelope = Envelope(message, session.node_pool._session, sender=claim)
                    with suppress(zmq.Again):  # One who has been turned away cannot even send.
                        socket.send_multipart(encode(envelope), zmq.DONTWAIT)
                        socket.send_multipart([b"\x91\x09", b"junk"], zmq.DONTWAIT)
            run_stage(session, stage)  # A fault would raise here.
            heard += sum(socket.poll(0) for _, socket in intruders)
        context.destroy()
    assert not heard
    session.results.flush()
    assert session.run.results.read_bytes() == (finished[0] / "results.csv").read_bytes()


def test_a_key_permits_only_its_roles_messages():
    bundles = make_local_bundles(["channel", "eve"])
    server = Server(bundles["channel"], bundles["channel"].channel)
    client = Client(bundles["eve"], "channel", bundles["eve"].channel)
    client.send(Envelope(Finish(outcome="")))
    client.send(Envelope(HELLO))
    client.send(Envelope(Finish(outcome="")))
    assert server.receive_message() is None
    assert server.receive_message().peer == "eve"
    with pytest.raises(RejectedMessageError, match="from eve: its key does not permit Finish"):
        server.receive_message()
    client.close()
    server.close()


def test_a_message_that_a_node_refuses_fails_the_run_with_the_cause(minimal_scenario, tmp_path):
    with start_recording_nodes(load_scenario(minimal_scenario), tmp_path / "run") as session:
        cause = "bob refused a message from coordinator: its fetch is invalid: optimizer"
        with pytest.raises(RunError, match=cause):
            session.workers.run_job({"bob": Fetch.model_construct(optimizer="perhaps")})


def test_a_node_does_not_talk_to_eve_posing_as_the_coordinator():
    bundles = make_local_bundles(["bob", "eve"])
    # She is given every public key, and the coordinator's port.
    posing = bundles["coordinator"].model_copy(update={"secret_key": bundles["eve"].secret_key})
    client = Client(bundles["bob"], "coordinator", posing.coordinator)
    server = Server(posing, posing.coordinator)
    client.send(Envelope(HELLO))
    assert not server.socket.poll(1500)
    client.close()
    server.close()


@pytest.mark.parametrize(
    ("version", "release", "message"),
    [(9, RELEASE, "bob speaks protocol version 9"), (codec.VERSION, "9.9", "bob runs deepssc 9.9")],
)
def test_a_version_mismatch_is_refused_by_name(monkeypatch, version, release, message):
    bundles = make_local_bundles(["bob"])
    node_pool = NodePool(bundles["coordinator"], ["bob"])
    client = Client(bundles["bob"], "coordinator", bundles["bob"].coordinator)
    with monkeypatch.context() as other_release:
        other_release.setattr(codec, "VERSION", version)
        client.send(Envelope(Hello(release=release, machine="there")))
    with pytest.raises(RunError, match=message):
        list(node_pool.wait_for_nodes())
    client.close()
    node_pool.close()


def test_a_local_run_listens_on_loopback_alone(minimal_scenario, tmp_path):
    with run_in_background(
        "run", minimal_scenario, "--out", tmp_path, "--set=phase1.steps=1000000"
    ) as launcher:
        wait_until(lambda: read_events(tmp_path, "progress"))
        sockets = [
            s for child in launcher.children(recursive=True) for s in child.net_connections()
        ]
    assert [s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN] == ["127.0.0.1"] * 2


def test_a_message_cannot_name_code_to_load(tmp_path):
    (tmp_path / "evil.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Evil: ...")
    for kind in (f"{tmp_path}/evil.py:Evil", "os:system"):
        with pytest.raises(RunError, match=r"was not named on this machine|no attack is called"):
            plugins.resolve_class(PluginSpec(kind=kind), Attack)
    assert not (tmp_path / "ran").exists()


def test_a_run_directory_cannot_run_code_or_redirect_a_write(finished, tmp_path):
    run = shutil.copytree(finished[0], tmp_path / "run")
    for module in ("torch", "numpy", "multiprocessing", "sitecustomize"):
        (run / f"{module}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    run_deepssc("resume", ".", cwd=run)
    (run / "logs/bob.log").unlink()
    (run / "logs/bob.log").symlink_to(tmp_path / "ran")
    assert "is a link" in run_deepssc("resume", run, status=2).stderr
    assert not (tmp_path / "ran").exists()
