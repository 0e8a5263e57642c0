"""Where a run's nodes are: on this machine, started by hand, or reached through ssh."""

from dataclasses import dataclass
from pathlib import Path

from ...nodes.coordinator.planning.plan import list_roles
from ...shared.errors import InputError
from ...shared.roles import COORDINATOR
from ...shared.scenario.points import list_variants
from ...shared.scenario.schema import Scenario
from ...shared.wire.bundles import Bundle, make_local_bundles
from .bundle_files import read_bundle
from .hosts import RemoteConfig, read_hosts


@dataclass(frozen=True)
class Placement:
    """The cluster directory or hosts file of a run; with neither, the run is local."""

    cluster: Path | None = None
    hosts: Path | None = None

    @property
    def is_local(self) -> bool:
        return not (self.cluster or self.hosts)

    def build_bundles(
        self, scenario: Scenario, local_chains: int = 1
    ) -> tuple[dict[str, Bundle], dict[str, RemoteConfig]]:
        """Return the bundles of the roles to start, and the remote roles' settings."""
        if self.cluster and self.hosts:
            raise InputError("give --cluster or --hosts, not both")
        if self.hosts:
            return read_hosts(self.hosts, list_roles(scenario))
        if not self.cluster:
            return make_local_bundles(list_roles(scenario), local_chains), {}
        bundle = read_bundle(self.cluster, COORDINATOR)
        if unknown_roles := [
            role for role in list_roles(scenario) if role not in bundle.public_keys
        ]:
            raise InputError(
                f"{self.cluster} has no key for {', '.join(unknown_roles)}; "
                "make a new one with deepssc cluster init DIR --scenario SCENARIO"
            )
        smallest = min(variant.training.batch for variant in list_variants(scenario))
        if smallest < bundle.chains and not bundle.side_by_side:
            raise InputError(f"training.batch must be at least the {bundle.chains} chains")
        return {COORDINATOR: bundle}, {}
