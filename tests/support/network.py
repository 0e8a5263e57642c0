"""Machines for tests: network namespaces on a private bridge, with a real sshd."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from harness import wait_until

HOSTS = ["coordinator", "channel", "alice", "bob", "eve"]
ADDRESS = {host: f"10.77.0.{n}" for n, host in enumerate(HOSTS, 1)}


def create_namespace(host):
    return f"deepssc-{os.getpid()}-{host}"


def build_namespace_prefix(host):
    return ["ip", "netns", "exec", create_namespace(host)]


def run_ip(host, command):
    subprocess.run(["ip", "-n", create_namespace(host), *command.split()], check=True)


@contextmanager
def create_machines():
    """Create machines on a bridge in a separate namespace, isolated from the real network."""
    with ExitStack() as stack:
        for host in ["switch", *HOSTS]:
            make = ["ip", "netns", "add", create_namespace(host)]
            if not shutil.which("ip") or subprocess.run(make, capture_output=True).returncode:
                pytest.skip("making network namespaces needs iproute2 and root")
            stack.callback(subprocess.run, ["ip", "netns", "delete", create_namespace(host)])
        run_ip("switch", "link add name lan up type bridge")
        for host in HOSTS:
            run_ip(
                "switch",
                f"link add name to-{host} type veth peer eth0 netns {create_namespace(host)}",
            )
            run_ip("switch", f"link set to-{host} master lan up")
            run_ip(host, f"address add {ADDRESS[host]}/24 dev eth0")
            run_ip(host, "link set eth0 up")
            run_ip(host, "link set lo up")
        yield


@contextmanager
def partition_machine(host):
    """Drop the machine's packets, with no change to the state of its link."""
    run_ip("switch", f"link set to-{host} nomaster")
    try:
        yield
    finally:
        run_ip("switch", f"link set to-{host} master lan")


@contextmanager
def start_ssh_servers(directory):
    """Start an sshd on each host, and yield the options with which ssh logs in."""
    sshd = shutil.which("sshd", path=os.defpath + ":/usr/sbin")
    if not sshd:
        pytest.skip("sshd is not installed")
    os.makedirs("/run/sshd", exist_ok=True)  # noqa: PTH103
    for name in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / name], check=True
        )
    (directory / "known").write_text("* " + (directory / "host.pub").read_text())
    with ExitStack() as stack:
        for host in HOSTS[1:]:
            settings = {
                "ListenAddress": ADDRESS[host],
                "HostKey": directory / "host",
                "AuthorizedKeysFile": directory / "user.pub",
                "PidFile": directory / f"{host}.pid",
                "StrictModes": "no",
                "PasswordAuthentication": "no",
                "UsePAM": "yes",
            }
            options = [f"-o{name}={value}" for name, value in settings.items()]
            server = subprocess.Popen(
                [*build_namespace_prefix(host), sshd, "-D", "-f", os.devnull, *options]
            )
            stack.enter_context(server)
            stack.callback(server.terminate)
            wait_until((directory / f"{host}.pid").exists)
        yield [
            "-F",
            os.devnull,
            "-i",
            str(directory / "user"),
            f"-oUserKnownHostsFile={directory}/known",
        ]


def list_processes(host):
    return [
        int(pid)
        for pid in subprocess.check_output(["ip", "netns", "pids", create_namespace(host)]).split()
    ]
