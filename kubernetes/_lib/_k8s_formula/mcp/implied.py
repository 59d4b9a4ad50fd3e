"""Writes into the pillar what an MCP model means without saying it, before the pillar is read.

The defaults of Mirantis' service classes are here, and not in the formula's classes, because each suits only
some releases, and a class cannot depend on the release.
"""

from __future__ import annotations

from typing import Any, Iterator, Mapping, NamedTuple

from _k8s_formula.core import releases
from _k8s_formula.core.paths import ADDONS
from _k8s_formula.core.releases import Release
from _k8s_formula.host.facts import Facts
from _k8s_formula.mcp import conventions, inherited, recognition
from _k8s_formula.mcp.spellings import Tree
from _k8s_formula.pillar.conventions import Conventions
from _k8s_formula.pillar.findings import Findings, spelling
from _k8s_formula.pillar.node import DEFAULT_API_PORT


class ClassDefault(NamedTuple):
    """Values that belong together. They apply unless the model sets or empties one of their keys."""

    branch: str
    values: Mapping[str, object]
    replaced_by: str = ""  # further keys of the branch, with spaces between them, that make the choice
    until: int = 16  # the first minor release that gets the formula's own default
    addon_file: str = ""  # If a master has this file with another value, the default would be a downgrade.
    only_in: tuple[str, ...] = ()  # An unsafe default applies only where one of these addon files has it.


_ADDONS = "common:addons"
_CONTROLLER = "contrail-network-controller/contrail-network-controller"
_CONTRAIL = "docker-prod-local.artifactory.mirantis.com/opencontrail-oc40/opencontrail"

# A running cluster has what these name. The checksum is the one that criproxy's makers gave in their class.
CLASS_DEFAULTS = (
    ClassDefault(
        f"{_ADDONS}:helm",
        {"tiller_image": "gcr.io/kubernetes-helm/tiller:v2.4.2"},
        replaced_by="image client:version client:source",
    ),
    ClassDefault(f"{_ADDONS}:dns", {"replicas": 1}),
    # etcd-operator would move a running etcd to any other version, and etcd cannot skip a minor release.
    ClassDefault(
        f"{_ADDONS}:coredns:etcd",
        {"version": "3.1.8"},
        replaced_by="image",
        addon_file="coredns-etcd/operator.yaml",
    ),
    *(
        ClassDefault(
            f"{_ADDONS}:netchecker",
            {f"{name}_image": f"mirantis/k8s-netchecker-{name}:stable"},
            addon_file="netchecker/netchecker.yaml",
        )
        for name in ("agent", "server")
    ),
    ClassDefault(
        f"{_ADDONS}:metrics-server",
        {"controller_image": "k8s.gcr.io/metrics-server-amd64:v0.3.1"},
        addon_file="metrics-server/metrics-server.yaml",
    ),
    ClassDefault(
        f"{_ADDONS}:virtlet",
        {
            "criproxy_version": "v0.10.0",
            "criproxy_source": "md5=52717b1f70f15558ef4bdb0e4d4948da",
        },
        replaced_by="criproxy_url",
    ),
    ClassDefault(
        f"{_ADDONS}:virtlet", {"image": "mirantis/virtlet:v1.0.3"}, addon_file="virtlet/virtlet.yaml"
    ),
    ClassDefault(
        f"{_ADDONS}:contrail_network_controller",
        {"image": "yashulyak/contrail-controller:latest"},
        until=20,
        only_in=(f"{_CONTROLLER}-deploy.yml", f"{_CONTROLLER}.yml"),
    ),
    *(
        ClassDefault(
            f"{_ADDONS}:opencontrail:{name}",
            {"image": f"{_CONTRAIL}-{name.replace('_', '-')}:latest"},
            until=20,
        )
        for name in ("controller", "analytics", "analyticsdb", "kube_manager")
    ),
)

# Mirantis' formula set these up on a master from the pool's branch, and read the master's only for addons.
_NODE_NETWORKS = ("calico", "genie", "sriov")


def complete(
    kubernetes: Any, pillar: Mapping[str, Any], chosen: Conventions, facts: Facts, findings: Findings
) -> Any:
    """Return a copy of the ``kubernetes`` pillar, which has the current spellings, with what it implies."""
    tree = Tree(kubernetes)
    if tree.has_role("master"):
        _take_etcd_members(tree, Tree(pillar))
    if conventions.is_mcp(chosen):
        release = recognition.stated_release(tree) or Release(facts.installed_version or releases.PROVEN)
        for default in CLASS_DEFAULTS:
            if release.minor < default.until and _suits_addon_files(default, facts):
                _fill(tree, default)
        if tree.has_role("master"):
            _take_early_api_port(tree, Tree(pillar))
        if tree.has_role("master") and tree.has_role("pool"):
            _prefer_pool_networks(tree, findings)
    return tree.root


def _suits_addon_files(default: ClassDefault, facts: Facts) -> bool:
    if default.only_in:
        written = inherited.addon_files(facts, *default.only_in)
    elif not (default.addon_file and (written := facts.read(f"{ADDONS}/{default.addon_file}") or "")):
        return True
    # common:registry changes all but the end of an image's name.
    return all(str(value).rpartition("/")[2] in written for value in default.values.values())


def _fill(tree: Tree, default: ClassDefault) -> None:
    if any(tree.get(f"{default.branch}:{key}") for key in default.replaced_by.split()):
        return
    values = {f"{default.branch}:{key}": value for key, value in default.values.items()}
    # As with a class, a key that is there but empty clears the default.
    if all(not tree.has(key) or tree.get(key) == value for key, value in values.items()):
        for key, value in values.items():
            tree.put(key, value)


def _take_etcd_members(tree: Tree, whole: Tree) -> None:
    """Where only the etcd formula's pillar lists the members, use those, with their ports and TLS."""
    members = [each for each in recognition.etcd_members(whole) if each.get("host")]
    if not members or tree.get("master:etcd:members") or tree.is_on("master:etcd:managed"):
        return
    port = tree.get("master:etcd:port")
    tree.put(
        "master:etcd:members", [{"host": each["host"], "port": port or each.get("port")} for each in members]
    )
    if tree.get("master:etcd:ssl:enabled") is None:
        tree.put("master:etcd:ssl:enabled", whole.get("etcd:server:ssl:enabled"))


def _take_early_api_port(tree: Tree, whole: Tree) -> None:
    """Until August 2017 no class named the port, and haproxy expected 443 on each master's own address."""
    key = "master:apiserver"
    address = tree.get(f"{key}:address")
    is_early = whole.is_on("haproxy:proxy:enabled") and address and not tree.get(f"{key}:secure_port")
    if is_early and str(DEFAULT_API_PORT) not in str(whole.get("haproxy:proxy:listen")):
        tree.put(f"{key}:secure_port", conventions.MCP.api_host_port)
        # haproxy has the same port on the virtual address.
        tree.put(f"{key}:bind_address", tree.get(f"{key}:bind_address") or address)


def _prefer_pool_networks(tree: Tree, findings: Findings) -> None:
    for network in _NODE_NETWORKS:
        if not tree.is_on(f"pool:network:{network}:enabled"):
            continue
        for key in _leaves(tree, f"pool:network:{network}"):
            twin = key.replace("pool", "master", 1)
            is_for_addon = spelling(key).endswith(":kube_controllers_image") or (
                spelling(key).endswith(":policy:enabled") and not tree.is_on(key)
            )
            value, masters = tree.get(key), tree.get(twin)
            if masters is not None and str(masters).lower() != str(value).lower() and not is_for_addon:
                tree.put(twin, value)
                cause = f"is not used: kubernetes:{key} has another value, which an MCP model prefers"
                findings.warn(twin, cause)


def _leaves(tree: Tree, key: str) -> Iterator[str]:
    value = tree.get(key)
    if isinstance(value, Mapping):
        for name in value:
            yield from _leaves(tree, f"{key}:{name}")
    elif value is not None:
        yield key
