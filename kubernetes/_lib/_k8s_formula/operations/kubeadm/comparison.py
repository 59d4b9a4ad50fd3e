"""Compares what kubeadm runs with what the pillar would give, so that no setting is lost silently."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from _k8s_formula.addons import coredns, dns_autoscaler
from _k8s_formula.components import plan
from _k8s_formula.containers import runtime
from _k8s_formula.core import formats, releases
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.errors import refuse_if_any
from _k8s_formula.core.parts import File
from _k8s_formula.core.paths import CONFIG
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import pki, secrets_bundle
from _k8s_formula.operations import unrenewed
from _k8s_formula.operations.kubeadm import containerd_config, installed, stock, translation
from _k8s_formula.operations.kubeadm.installed import Cluster, Program
from _k8s_formula.pillar.node import Node

_PARTS = ("etcd", "apiserver", "controller-manager", "scheduler", "runtime", "kubelet", "kube-proxy")
# With another value of one of these, the cluster would lose its data, its tokens or its pods.
_VITAL = re.compile(
    "(service-cluster-ip-range|cluster-cidr|service-account-issuer|advertise-address|secure-port"
    "|etcd-(servers|prefix)|encryption-provider-config|data-dir|wal-dir|initial-advertise-peer-urls"
    "|hostname-override|root-dir|cgroup-driver|cgroupDriver|clusterDNS|clusterDomain|root|state|snapshotter)"
)


class Difference(NamedTuple):
    """Something that the adoption would not carry over. The user may waive it by name, unless it is vital."""

    name: str
    text: str
    vital: bool = False


def of_node(
    node: Node, files: Files, theirs: Mapping[str, Program], cluster: Cluster | None
) -> list[Difference]:
    """Return the differences on one node. Only a master knows the `cluster`."""
    theirs = installed.with_etcd_of(list(node.masters.values()) if node.runs_etcd else (), theirs)
    if node.is_master != ("kube-apiserver" in theirs) or node.runs_etcd != ("etcd" in theirs):
        cause = f"kubeadm runs {', '.join(theirs)} here, which does not match the pillar"
        if node.runs_etcd and "kube-apiserver" in theirs:
            cause += "; an etcd that is not on exactly the masters belongs in master:etcd:members"
        return [Difference("role", cause, vital=True)]
    written = defaultdict(lambda: File(""), planned := planned_files(node, files))
    running = {**theirs, **({"kube-proxy": cluster.kube_proxy} if cluster and cluster.kube_proxy else {})}
    found = [
        *_keys(node, theirs),
        *_versions(node, theirs),
        *_containerd(node, written[runtime.CONFIG].contents),
    ]
    for name, program in running.items():
        found += _program(node, name, program, written)
    given = {path for paths in node.given_files.values() for path in paths}
    for path in (path for path in translation.files_named(theirs) if path in planned and path not in given):
        found.append(Difference("files", f"the formula would overwrite {path}; move that file", vital=True))
    for use in unrenewed.of_node(node, files, replaced=list(theirs)):
        advice = "waive this, and give it a file that is renewed after the adoption"
        found.append(Difference(use.path, f"{use.user} uses it, and the formula will not renew it; {advice}"))
    pause = theirs["kubelet"].pause_image
    if pause and pause != runtime.pause_image(node):
        found.append(_lost("containerd", "sandbox", pause, runtime.pause_image(node)))
    if cluster:
        found += _dns(node, cluster)
        if not node.runs_etcd:
            cause = "the formula neither backs up an outside etcd nor renews its certificates; do so yourself"
            found.append(Difference("etcd/snapshot", cause))
    return list(dict.fromkeys(found))


def planned_files(node: Node, files: Files) -> dict[str, File]:
    """Return each file that the formula gives the programs which kubeadm runs, by its path."""
    parts = (plan.part(node, files, name) for name in _PARTS if plan.PARTS[name].applies(node))
    return {file.path: file for part in parts for file in part.files}


def _program(node: Node, name: str, program: Program, written: Mapping[str, File]) -> Iterator[Difference]:
    flags = installed.flags_of(written[f"/etc/default/{name}"].settings.get("arguments", ()))
    for flag, values in stock.own_flags(name, program).items():
        if not _items(values) <= _items(flags.get(flag, [])):
            yield _lost(name, flag, f"--{flag}={','.join(values)}", ",".join(flags.get(flag, ())))
    text = written[f"{CONFIG}/{name}.yaml"].contents
    if name == "kube-scheduler" and program.configuration and "config" in flags:
        text = node.file(flags["config"][-1]) or ""
    ours = stock.leaves(next(iter(formats.documents(text)), {}))
    for path, value in stock.own_fields(name, program).items():
        if str(ours.get(path)) != str(value):
            yield _lost(name, ".".join(path), f"{'.'.join(path)}: {value}", ours.get(path))
    for extra in program.extras:
        yield Difference(f"{name}/{extra}", f"the unit does not get the {extra} of the static pod")


def _lost(program: str, setting: str, theirs: str, ours: Any) -> Difference:
    instead = "lacks it" if ours in (None, "") else f"gives {ours}"
    text = f"kubeadm has {theirs}, and the pillar {instead}"
    return Difference(f"{program}/{setting}", text, vital=bool(_VITAL.fullmatch(setting)))


def _items(values: list[str]) -> set[str]:
    """The formula adds items of its own to some lists, and may order them differently."""
    return {item.replace("[::1]", "127.0.0.1") for value in values for item in value.split(",") if item}


def _keys(node: Node, theirs: Mapping[str, Program]) -> Iterator[Difference]:
    if node.trust != "own" or secrets_bundle.is_kept(node):
        yield Difference("secrets", "the pillar lacks the bundle of k8s_pki.import_kubeadm", vital=True)
        return
    ours = {"ca.crt": secrets_bundle.cluster(node).ca_crt}
    if masters := node.secrets.masters:
        ours.update({"sa.key": masters.service_account_key, "front-proxy-ca.crt": masters.front_proxy_ca_crt})
        ours.update({installed.etcd_ca(theirs["etcd"])[0]: masters.etcd_ca_crt} if node.runs_etcd else {})
    for name, text in ours.items():
        if installed.key_file(name) != text:
            path = os.path.join(installed.PKI, name)
            cause = f"the bundle does not hold {path}; k8s_pki.import_kubeadm makes one that does"
            yield Difference("secrets", cause, vital=True)
    own = secrets_bundle.cluster(node)
    has_root = own.ca_chain or not all(map(pki.is_intermediate, pki.blocks(own.ca_crt)))
    if node.balanced and not has_root:
        cause = (
            "the CA is an intermediate, and haproxy needs the CAs above it; "
            "add them to cluster.sls as ca_chain"
        )
        yield Difference("secrets", cause, vital=True)


def _versions(node: Node, theirs: Mapping[str, Program]) -> Iterator[Difference]:
    """Another release could restart pods, and would leave no way back."""
    for name, program in theirs.items():
        version = program.version or program.image.partition("@")[0].rpartition(":")[2]
        wanted = node.etcd_version if name == "etcd" else node.release.version
        if releases.numbers(version)[:2] != releases.numbers(wanted)[:2]:
            cause = f"kubeadm runs {version}, and the pillar gives {wanted}; upgrade after the adoption"
            yield Difference(f"{name}/version", cause, vital=True)


def _containerd(node: Node, ours: str) -> Iterator[Difference]:
    theirs = containerd_config.own_settings(node.facts) if ours else {}
    for name, advice in containerd_config.lost(theirs, node, ours):
        yield Difference(
            f"containerd/{name}", f"{runtime.CONFIG} {advice}", vital=bool(_VITAL.fullmatch(name))
        )


def _dns(node: Node, cluster: Cluster) -> Iterator[Difference]:
    if not (cluster.corefile and coredns.ADDON.enabled(node)):
        return
    if cluster.dns_address not in (None, node.dns_address):
        cause = f"the Service has {cluster.dns_address}, and the pillar gives {node.dns_address}"
        yield Difference("coredns/address", f"{cause}; set common:addons:dns:server", vital=True)
    if cluster.dns_autoscaler and not dns_autoscaler.ADDON.enabled(node):
        cause = (
            "the Deployment dns-autoscaler is deleted, and common:addons:dns:autoscaler does not replace it"
        )
        yield Difference("coredns/autoscaler", cause)
    settings, corefile = coredns.Settings.of(node), stock.read_corefile(cluster.corefile)
    ours = {".": settings.upstreams or ["/etc/resolv.conf"], **settings.zones}
    for zone, servers in corefile.forwards.items():
        given = ours.get(zone.lower().rstrip(".") or ".", [])
        if not all(server in given or endpoint(server, 53) in given for server in servers):
            corefile.others.append(f"forward {zone} {' '.join(servers)}")
    corefile.others.extend(line for line in corefile.forward_options if line not in settings.forward_options)
    for directive in corefile.others:
        yield Difference(f"coredns/{directive.split()[0]}", f"the Corefile has `{directive}`")


def of_registered(registered: Mapping[str, str], cluster: Cluster) -> list[Difference]:
    """Return the differences between the Node objects and the names and addresses of the minions."""
    found, names = [], {node["metadata"]["name"]: translation.address_of(node) for node in cluster.nodes}
    for name, address in names.items():
        if name not in registered:
            cause = "no targeted minion has this node's name; every node must be adopted, or else deleted"
            found.append(Difference(f"node/{name}", cause, vital=True))
        elif address != registered[name]:
            cause = f"the node has the address {address}, and would get {registered[name]}; set pool:address"
            found.append(Difference(f"node/{name}", cause, vital=True))
    cause = "the cluster has no such node; give the minion the name of its node in pool:host:name"
    return found + [Difference(f"node/{name}", cause, vital=True) for name in registered if name not in names]


def require_waived(found: Mapping[Difference, Sequence[str]], waived: Sequence[str]) -> list[str]:
    """Refuse the differences that are not waived, or else describe them. `found` says where each one is."""
    lines = {item: f"{item.name} on {', '.join(names)}: {item.text}" for item, names in found.items()}
    refusals = [f"{line}. This cannot be waived." for item, line in lines.items() if item.vital]
    if open_items := [item for item in lines if not item.vital and item.name not in waived]:
        names = ",".join(sorted({*waived, *(item.name for item in open_items)}))
        refusals += [lines[item] for item in open_items]
        refusals.append(f"Put these in the pillar, or accept their loss with the option waive={names}")
    refuse_if_any(refusals)
    return list(lines.values())
