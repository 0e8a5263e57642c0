"""The hosts file: which roles to start on which machines."""

from pathlib import Path

from pydantic import Field, ValidationError

from ...shared.errors import InputError, find_nearest, format_validation_error
from ...shared.scenario.config import DEVICE, Section
from ...shared.scenario.loading import read_toml
from ...shared.wire.bundles import Bundle, Host, make_bundles


class RemoteConfig(Section):
    """The settings for starting one role through ssh."""

    host: str = Field(pattern=r"^\w[^\s]*$")
    """As ssh takes it."""
    command: str = "deepssc"
    """As the remote shell takes it."""
    ssh: list[str] = Field([])
    device: str | None = Field(None, pattern=DEVICE)
    load: list[str] = Field([])


class _HostsFile(Section):
    coordinator: Host
    channel: Host | None = None
    port: int = Field(7470, ge=1, le=65534)
    listen: Host | None = None
    roles: dict[str, RemoteConfig]


def read_hosts(path: Path, roles: list[str]) -> tuple[dict[str, Bundle], dict[str, RemoteConfig]]:
    """Return bundles with new keys, and the roles that are remote."""
    try:
        hosts = _HostsFile.model_validate(read_toml(path))
        for role in hosts.roles.keys() - set(roles):
            raise InputError(
                f"{path}: this run has no {role}; did you mean {find_nearest(role, roles)}?"
            )
        remote = hosts.roles.get("channel")
        channel = hosts.channel or (remote.host.rpartition("@")[2] if remote else hosts.coordinator)
        bundles = make_bundles(
            roles,
            coordinator={"host": hosts.coordinator, "port": hosts.port},
            channel={"host": channel, "port": hosts.port + 1},
            listen=hosts.listen,
        )
    except ValidationError as error:
        raise InputError(f"{path}: {format_validation_error(error)}") from None
    return bundles, hosts.roles
