"""Cordons, drains and uncordons nodes, as `kubectl drain --ignore-daemonsets --delete-emptydir-data` does.

No disruption budget refuses a drain beforehand, because operators such as Longhorn and CloudNativePG lift
theirs only once the node is cordoned.

The formula annotates each node that it cordons. That way a later run can tell its own cordon from an
administrator's, even if the first run was killed.
"""

from __future__ import annotations

import functools
from typing import Callable, Iterable, Iterator, Sequence
from urllib.parse import quote

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.api.node_labels import MASTER_ROLES, NODES
from _k8s_formula.core import waiting
from _k8s_formula.core.errors import FormulaError, refuse_if_any
from _k8s_formula.core.parts import Object

CORDONED_BY_US = "salt-formula-kubernetes/cordoned"
POLL_SECONDS = 0.5
_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


class Blocked(FormulaError):
    """A drain did not finish in time, because a pod could not be evicted or did not terminate."""


def node_path(name: str) -> str:
    """Return the URL path of a Node."""
    return f"{NODES}/{quote(name, safe='')}"


def is_ready(item: Object) -> bool:
    """Return whether the Ready condition of a Node or a pod is true."""
    conditions = item.get("status", {}).get("conditions") or ()
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def is_available(item: Object) -> bool:
    """Return whether a Node or a pod is Ready, and is not being deleted."""
    return is_ready(item) and "deletionTimestamp" not in item["metadata"]


def is_master(node: Object) -> bool:
    """Return whether a Node has the role label of a master."""
    return any(role in (node["metadata"].get("labels") or {}) for role in MASTER_ROLES)


def controller(pod: Object) -> Object:
    """Return the reference to a pod's controller, which is empty if it has none."""
    owners = pod["metadata"].get("ownerReferences") or ()
    return next((owner for owner in owners if owner.get("controller")), {})


def is_cordoned_by_us(node: Object) -> bool:
    """Return whether the formula cordoned a Node."""
    return CORDONED_BY_US in (node["metadata"].get("annotations") or {})


def cordon(client: Client, name: str) -> bool:
    """Cordon a node, and return whether it was schedulable before.

    A node that someone else has cordoned gets no annotation, so the formula never uncordons it.
    """
    if client.get(node_path(name))["spec"].get("unschedulable"):
        return False
    client.patch(
        node_path(name),
        {"metadata": {"annotations": {CORDONED_BY_US: "true"}}, "spec": {"unschedulable": True}},
    )
    return True


def uncordon(client: Client, names: Iterable[str]) -> list[str]:
    """Uncordon those of the nodes that the formula cordoned, and return their names."""
    cordoned = [name for name in names if is_cordoned_by_us(client.find(node_path(name)) or {"metadata": {}})]
    for name in cordoned:
        client.patch(
            node_path(name),
            {"metadata": {"annotations": {CORDONED_BY_US: None}}, "spec": {"unschedulable": None}},
        )
    return cordoned


def evictable_pods(client: Client, names: Iterable[str]) -> list[Object]:
    """Return the pods that a drain evicts: all but finished pods, static pods and those of DaemonSets.

    kubectl also deletes the finished ones. Nothing of them runs, so they keep their logs here.
    """
    exists = functools.lru_cache(maxsize=None)(lambda path: client.find(path) is not None)
    return [
        pod
        for pod in _unfinished_pods(client, names)
        if "kubernetes.io/config.mirror" not in (pod["metadata"].get("annotations") or {})
        and not ((path := _daemon_set_path(pod)) and exists(path))
    ]


def check(client: Client, names: Sequence[str], force: bool) -> list[str]:
    """Raise Refused if a drain of these nodes would. Return a note on each pod that may hold it up."""
    pods = {full_name(pod): pod for pod in _to_evict(client, names, force)}
    covering: dict[str, list[Object]] = {}
    for budget, covered in _budgets(client) if pods else ():
        for name in covered & pods.keys():
            covering.setdefault(name, []).append(budget)
    return [
        f"{_where(pods[name])}: {cause}"
        for name, budgets in sorted(covering.items())
        if (cause := _hindrance(pods[name], budgets))
    ]


def drain(
    client: Client, names: Sequence[str], timeout: float, say: Callable[[str], None] = waiting.quiet
) -> list[str]:
    """Cordon the nodes, evict their pods, and return the names of those pods.

    If the drain fails, the nodes that the formula cordoned are uncordoned again.
    """
    try:
        for name in names:
            cordon(client, name)
        return _evict_all(client, names, timeout, say)
    except (Blocked, ApiError):
        uncordon(client, names)
        raise


def vacate(
    client: Client, names: Sequence[str], timeout: float, *, force: bool, say: Callable[[str], None]
) -> list[str]:
    """Drain the nodes. Without `force`, refuse if that would evict a pod that nothing replaces."""
    _to_evict(client, names, force)
    return drain(client, names, timeout, say)


def full_name(item: Object) -> str:
    """Return "namespace/name" for an object."""
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def _where(pod: Object) -> str:
    return f"pod {full_name(pod)} on {pod['spec']['nodeName']}"


def _unfinished_pods(client: Client, names: Iterable[str]) -> list[Object]:
    return [
        pod
        for name in names
        for pod in client.list("/api/v1/pods", fieldSelector=f"spec.nodeName={name}")
        if pod["status"].get("phase") not in ("Succeeded", "Failed")
    ]


def _daemon_set_path(pod: Object) -> str | None:
    """Return the URL path of a pod's DaemonSet. A custom resource with the same kind is none."""
    owner = controller(pod)
    if owner.get("kind") != "DaemonSet" or owner["apiVersion"].split("/")[0] not in ("apps", "extensions"):
        return None
    return f"/apis/apps/v1/namespaces/{pod['metadata']['namespace']}/daemonsets/{quote(owner['name'])}"


def _to_evict(client: Client, names: Sequence[str], force: bool) -> list[Object]:
    """Return the pods that need an eviction. Without `force`, refuse those that nothing would replace."""
    pods = [pod for pod in evictable_pods(client, names) if "deletionTimestamp" not in pod["metadata"]]
    refuse_if_any(
        [
            f"{_where(pod)} has no controller to replace it; delete it, or set the option force"
            for pod in pods
            if not force and (not controller(pod) or _daemon_set_path(pod))  # Its DaemonSet is gone.
        ]
    )
    return pods


def _hindrance(pod: Object, budgets: Sequence[Object]) -> str | None:
    """Return why the API server would refuse to evict a pod now, given the budgets that cover it."""
    if pod["status"].get("phase") == "Pending":
        return None
    lifted = "the drain fails unless an operator lifts {} after the cordon"
    if budgets[1:]:
        names = ", ".join(map(full_name, budgets))
        return f"the disruption budgets {names} overlap; {lifted.format('all but one')}"
    status, policy = budgets[0].get("status", {}), budgets[0]["spec"].get("unhealthyPodEvictionPolicy")
    desired = status.get("desiredHealthy", 0)
    spares_unready = policy == "AlwaysAllow" or status.get("currentHealthy", 0) >= desired > 0
    if status.get("disruptionsAllowed") or (spares_unready and not is_ready(pod)):
        return None
    cause = f"the disruption budget {full_name(budgets[0])} allows no eviction"
    if desired >= status.get("expectedPods", 0) > 0:
        return f"{cause}; {lifted.format('it')}"
    return f"{cause} at the moment"


def _evict_all(client: Client, names: Sequence[str], timeout: float, say: Callable[[str], None]) -> list[str]:
    # The pods are listed only once. One that tolerates the cordon could be replaced on its node for ever.
    leaving = {pod["metadata"]["uid"]: full_name(pod) for pod in evictable_pods(client, names)}

    def evict_remaining() -> None:
        # The pods of a dead node stay Terminating, because no kubelet confirms that they have stopped.
        alive = [name for name in names if is_ready(client.get(node_path(name)))]
        remaining, blocked = [], ""
        for pod in (pod for pod in _unfinished_pods(client, names) if pod["metadata"]["uid"] in leaving):
            refusal = None if "deletionTimestamp" in pod["metadata"] else evict(client, pod)
            if refusal or pod["spec"]["nodeName"] in alive:
                remaining.append(f"{_where(pod)}: {refusal or 'it is still terminating'}")
            if refusal:
                blocked = blocked or f"; {full_name(pod)}: {refusal}"
        if remaining:
            say(f"{len(remaining)} pod{'s' if remaining[1:] else ''} left{blocked}")
            raise Blocked("\n".join([f"The drain did not finish in {timeout:g} s.", *remaining]))

    waiting.retry(evict_remaining, Blocked, timeout, POLL_SECONDS)
    return sorted(leaving.values())


def evict(client: Client, pod: Object) -> str | None:
    """Ask the API server to evict a pod. Return its reason if it refuses, and otherwise None."""
    namespace, name, uid = (pod["metadata"][field] for field in ("namespace", "name", "uid"))
    eviction = {
        "apiVersion": "policy/v1" if client.minor >= 22 else "policy/v1beta1",
        "kind": "Eviction",
        "metadata": {"namespace": namespace, "name": name},
        "deleteOptions": {"preconditions": {"uid": uid}},
    }
    try:
        client.create(f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", eviction)
    except ApiError as error:
        if error.status != 404:
            return " ".join([str(error), *(cause["message"] for cause in error.details.get("causes", ()))])
    return None


def _budgets(client: Client) -> Iterator[tuple[Object, set[str]]]:
    """Yield each PodDisruptionBudget, with the names of the pods that it covers."""
    resource = client.preferred("policy", "PodDisruptionBudget")
    for budget in client.list(resource.path()) if resource else ():
        selector = budget["spec"].get("selector")
        terms = [f"{key}={value}" for key, value in (selector or {}).get("matchLabels", {}).items()]
        terms += [
            _OPERATORS[term["operator"]].format(term["key"], ",".join(term.get("values", ())))
            for term in (selector or {}).get("matchExpressions", ())
        ]
        # From Kubernetes 1.21 on, an empty selector selects every pod in the namespace.
        if terms or (selector is not None and client.minor >= 21):
            pods = f"/api/v1/namespaces/{budget['metadata']['namespace']}/pods"
            yield budget, set(map(full_name, client.list(pods, labelSelector=",".join(terms))))
