"""Lists the defaults that differ between a plain pillar and an MCP model."""

from __future__ import annotations

from typing import NamedTuple


class Conventions(NamedTuple):
    """The defaults are those of a plain pillar. mcp/conventions.py holds the values for an MCP model."""

    # Nodes and the control plane
    trust_without_bundle: str = "own"
    prefers_docker: bool = False  # The runtime is Docker, if the release can still use it.
    taints_single_master: bool = False
    api_host_port: int | None = None  # pool:apiserver:host listens here. None means the API servers' port.
    controller_cluster_name: str | None = None  # None means common:cluster_name.
    etcd_client_port: int = 2379  # This applies to an etcd that the formula does not run.
    etcd_uses_tls: bool = True
    upgrades_by_states: bool = False  # A plain state run takes a node to the next minor release.
    tolerates_conflicts: bool = False  # Some conflicts between keys are warnings instead of errors.
    tolerates_near_misses: bool = False  # So is an unknown key that is very like a known one.

    # Pod networks
    calico_keeps_own_pool: bool = False
    calico_enforces_policies: bool = True  # This applies to the etcd datastore.
    flannel_uses_node_address: bool = True

    # Addons
    dns_key_asks_for_any_dns: bool = False  # With addons:dns:enabled, the release chooses the DNS server.
    further_dns_domain: str | None = None
    externaldns_publishes_internal_services: bool = False
    dashboard_has_floating_address: bool = False  # This applies only with OpenContrail.
    netchecker_service_type: str = "ClusterIP"
    prometheus_uses_api_proxy: bool = False
    rbd_secret: str | None = None  # None means one Secret for each storage class.
    has_cinder_volumes: bool = False

    # kubernetes:control and kubernetes:client
    entries_are_enabled: bool = True  # This applies where `enabled` is unset.
    commands_have_inner_quotes: bool = False
    switches_were_on_by_presence: bool = False

    def is_enabled(self, switch: bool | None) -> bool:
        """Return the value of an `enabled` key whose default is true, except in an MCP model."""
        return self.entries_are_enabled if switch is None else switch
