"""The pillar overrides that move a model to another Kubernetes release."""

from __future__ import annotations

from typing import Any, Iterator, Mapping, NamedTuple

from _k8s_formula.core import releases
from _k8s_formula.core.releases import Release
from _k8s_formula.mcp import spellings
from _k8s_formula.mcp.spellings import Tree
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Findings, Invalid
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema import root

# Some releases of reclass let no null replace a value. Empty text does so everywhere, and means unset.
UNSET = ""


class Pins(NamedTuple):
    """Keys of one branch whose values, if chosen before one of these minors, do not work from it on."""

    minors: tuple[int, ...]
    branch: str
    names: str


_ADDONS = "common:addons"
_CALICO = "image calicoctl_image cni_image kube_controllers_image " + " ".join(
    f"{program}_source {program}_source_hash" for program in ("calicoctl", "birdcl", "cni", "cni_ipam")
)

# 1.16 dropped the API versions that MCP-era software calls. 1.24 needs a newer runtime and CNI.
STALE = (
    Pins((10, 16), f"{_ADDONS}:dns", "image kubedns_image dnsmasq_image sidecar_image autoscaler:image"),
    Pins((10, 16), f"{_ADDONS}:coredns", "image etcd:operator_image etcd:base_image etcd:version"),
    Pins((10, 16), f"{_ADDONS}:externaldns", "image"),
    Pins((10, 16), f"{_ADDONS}:dashboard", "image"),
    Pins((10, 16), f"{_ADDONS}:netchecker", "agent_image server_image"),
    Pins((10,), f"{_ADDONS}:virtlet", "image criproxy_version criproxy_source"),
    Pins((16,), f"{_ADDONS}:helm", "tiller_image client:version client:source client:hash"),
    Pins((16,), f"{_ADDONS}:metallb", "controller_image speaker_image"),
    Pins((16,), f"{_ADDONS}:ingress-nginx", "image controller_image defaultbackend_image"),
    Pins((16,), f"{_ADDONS}:metrics-server", "image controller_image"),
    Pins((16,), f"{_ADDONS}:flannel", "image"),
    Pins((16,), "common:cloudprovider:params", "binary binary_hash"),
    Pins((16,), "master:network:calico", _CALICO),
    Pins((16,), "pool:network:calico", _CALICO),
    Pins((19,), "common:hyperkube", "pause_image"),
    Pins((24,), "common:cni:plugins", "source hash"),
    Pins((24,), "common:containerd", "package crictl:source crictl:hash"),
)


class Successor(NamedTuple):
    """From this minor on, `new` is switched on where `old` is. If it `replaces` the old, that goes off."""

    since: int
    old: str
    new: str
    replaces: bool


SUCCESSORS = (
    Successor(16, f"{_ADDONS}:dns", f"{_ADDONS}:coredns", replaces=True),
    Successor(10, f"{_ADDONS}:heapster_influxdb", f"{_ADDONS}:metrics-server", replaces=False),
    Successor(21, "master:network:genie", "master:network:multus", replaces=True),
    Successor(21, "pool:network:genie", "pool:network:multus", replaces=True),
)


# What a running cluster needs by hand, when the overrides touch one of these keys.
_BY_HAND = {
    f"{_ADDONS}:helm": "Tiller goes, and Helm 3 does not see its releases; convert them with helm-2to3 first",
    "common:cloudprovider:params:binary": "the in-tree Cinder volumes go with it; move them to Cinder CSI",
    "pool:network:calico": "Calico changes release; follow its own upgrade path first",
    "pool:network:genie": "Multus does not read Genie's cni annotation; change the pods that use it",
}


def cautions(changes: Mapping[str, Any]) -> list[str]:
    """Warnings for the result of `overrides`."""
    tree = Tree(changes["kubernetes"])
    return [
        f"kubernetes:{key}: {caution}"
        for key, caution in _BY_HAND.items()
        if any(tree.has(spelling) for spelling in spellings.spellings_of(key))
    ]


def overrides(pillar: Mapping[str, Any], version: Any, model: Node) -> dict[str, Any]:
    """To merge over the pillar. They copy none of its values, so hold no secret. Raises Invalid."""
    target = _target(version, model)
    typed = Tree(pillar.get("kubernetes"))
    changes = Tree({})
    changes.put(typed.as_typed("common:version"), target.version)
    for key in _stale(model, target):
        for spelling in spellings.spellings_of(key):
            if typed.get(spelling) is not None:
                changes.put(typed.as_typed(spelling), UNSET)
    current = Tree(spellings.rewrite(typed.root, Findings()))
    for key, value in _switches(model, current, target):
        changes.put(typed.as_typed(key), value)
    return {"kubernetes": changes.root}


def _target(version: Any, model: Node) -> Release:
    # Salt's command line makes a number of 1.34. That loses nothing, unless it ended in a zero.
    is_whole = isinstance(version, float) and len(str(version)) == len("1.34")
    wanted = Release(t.version(str(version) if is_whole else version))
    if wanted.major != 1 or not releases.OLDEST <= wanted.minor <= releases.NEWEST:
        raise Invalid(f"is not among the supported releases, 1.{releases.OLDEST} to 1.{releases.NEWEST}")
    installed = model.facts.installed_version
    running = releases.numbers(installed)[1] if installed else wanted.minor
    if wanted.minor < running:
        raise Invalid(f"is older than {installed}, which this node runs; Kubernetes has no downgrade")
    if wanted.minor > running + 1:
        by = ", with the formula that installed it" if running + 1 < releases.OLDEST else ""
        raise Invalid(f"skips a minor release: this node runs {installed}; go to 1.{running + 1} first{by}")
    if wanted.version.count(".") > 1:
        return wanted
    known = (model.release.version, installed or "", releases.PROVEN, f"{wanted.version}.0")
    return Release(next(each for each in known if each.startswith(f"{wanted.version}.")))


def _stale(model: Node, target: Release) -> Iterator[str]:
    hyperkube = model.common.hyperkube
    # A model whose version was raised by hand still shows its age here.
    of_hyperkube = releases.version_in(hyperkube.source) or releases.version_in(hyperkube.image)
    age = min(releases.numbers(each)[1] for each in (model.release.version, of_hyperkube) if each)
    if releases.numbers(of_hyperkube or model.release.version) != releases.numbers(target.version):
        yield from (f"common:hyperkube:{name}" for name in ("image", "source", "source_hash"))
    if releases.numbers(model.release.version) != releases.numbers(target.version):
        yield from (f"common:binaries:{name}:{pin}" for name in root.BINARIES for pin in ("source", "hash"))
    for minors, branch, names in STALE:
        if any(age < minor <= target.minor for minor in minors):
            yield from (f"{branch}:{name}" for name in names.split())


def _switches(model: Node, current: Tree, target: Release) -> Iterator[tuple[str, bool]]:
    containerd = model.common.containerd.enabled
    had_docker = model.conventions.prefers_docker if containerd is None else not containerd
    if had_docker and not target.has("dockershim") and not model.own["container-runtime-endpoint"]:
        yield "common:containerd:enabled", True
    for since, old, new, replaces in SUCCESSORS:
        if target.minor >= since and current.is_on(f"{old}:enabled"):
            if not current.is_on(f"{new}:enabled"):
                yield f"{new}:enabled", True
            if replaces:
                yield f"{old}:enabled", False
