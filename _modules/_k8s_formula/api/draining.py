"""Cordon, drain and uncordon. A cordon of ours carries an annotation, so that it outlives a killed run."""

from __future__ import annotations

import time
from typing import Iterable, Iterator, NamedTuple, Sequence
from urllib.parse import quote

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.core.errors import FormulaError
from _k8s_formula.core.parts import Object

CORDONED_BY_US = "salt-formula-kubernetes/cordoned"
POLL_SECONDS = 0.5
_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


class Blocked(FormulaError):
    """A pod does not leave."""


class Obstacles(NamedTuple):
    lasting: list[str]
    passing: list[str]  # a drain waits for these


def node_path(name: str) -> str:
    return f"{NODES}/{quote(name, safe='')}"


def is_ready(node: Object) -> bool:
    conditions = node["status"].get("conditions") or ()
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def is_cordoned_by_us(node: Object) -> bool:
    return CORDONED_BY_US in (node["metadata"].get("annotations") or {})


def cordon(client: Client, name: str) -> bool:
    """Someone else's cordon is left as it is, and so is never lifted."""
    if client.get(node_path(name))["spec"].get("unschedulable"):
        return False
    client.patch(
        node_path(name),
        {"metadata": {"annotations": {CORDONED_BY_US: "true"}}, "spec": {"unschedulable": True}},
    )
    return True


def uncordon(client: Client, names: Iterable[str]) -> list[str]:
    """Lift those cordons that are ours, and return the nodes that had one."""
    held = [name for name in names if is_cordoned_by_us(client.find(node_path(name)) or {"metadata": {}})]
    for name in held:
        client.patch(
            node_path(name),
            {"metadata": {"annotations": {CORDONED_BY_US: None}}, "spec": {"unschedulable": None}},
        )
    return held


def evictable_pods(client: Client, names: Iterable[str]) -> list[Object]:
    """The pods that a drain moves: not the finished ones, nor those that belong to the node."""
    pods = [
        pod for name in names for pod in client.list("/api/v1/pods", fieldSelector=f"spec.nodeName={name}")
    ]
    return [
        pod
        for pod in pods
        if _controller(pod) != "DaemonSet"
        and "kubernetes.io/config.mirror" not in (pod["metadata"].get("annotations") or {})
        and pod["status"].get("phase") not in ("Succeeded", "Failed")
    ]


def obstacles(client: Client, names: Sequence[str], force: bool = False) -> Obstacles:
    """What would hold up a drain of these nodes. `force` gives up pods that nothing would replace."""
    pods = {
        full_name(pod): pod
        for pod in evictable_pods(client, names)
        if "deletionTimestamp" not in pod["metadata"]
    }
    found = Obstacles([], [])
    covering: dict[str, list[Object]] = {}
    for budget, covered in _budgets(client) if pods else ():
        for name in covered & pods.keys():
            covering.setdefault(name, []).append(budget)
    for name, pod in sorted(pods.items()):
        where, budgets = f"pod {name} on {pod['spec']['nodeName']}", covering.get(name, [])
        if not _controller(pod) and not force:
            found.lasting.append(f"{where} has no controller to replace it; delete it, or set force")
        if pod["status"].get("phase") == "Pending" or not budgets:
            continue
        status = budgets[0].get("status", {})
        if len(budgets) > 1:
            found.lasting.append(
                f"{where} has several disruption budgets: {', '.join(map(full_name, budgets))}"
            )
        elif not status.get("disruptionsAllowed"):
            needs_all = status.get("desiredHealthy", 0) >= status.get("expectedPods", 0) > 0
            cause = f"{where}: the disruption budget {full_name(budgets[0])} allows no eviction"
            (found.lasting if needs_all else found.passing).append(cause)
    return found


def drain(client: Client, names: Sequence[str], timeout: float) -> list[str]:
    """Cordon the nodes and evict their pods, which are returned. A failure lifts our cordons."""
    try:
        for name in names:
            cordon(client, name)
        return _evict_all(client, names, timeout)
    except (Blocked, ApiError):
        uncordon(client, names)
        raise


def full_name(item: Object) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def _evict_all(client: Client, names: Sequence[str], timeout: float) -> list[str]:
    deadline = time.monotonic() + timeout
    # By uid and only once: a pod that tolerates the cordon may be replaced on the same node for ever.
    leaving = {pod["metadata"]["uid"]: full_name(pod) for pod in evictable_pods(client, names)}
    while True:
        # No kubelet confirms that the pods of a dead node have gone.
        alive = [name for name in names if is_ready(client.get(node_path(name)))]
        waiting = []
        for pod in (pod for pod in evictable_pods(client, names) if pod["metadata"]["uid"] in leaving):
            node = pod["spec"]["nodeName"]
            refusal = None if "deletionTimestamp" in pod["metadata"] else _evict(client, pod)
            if refusal or node in alive:
                waiting.append(f"pod {full_name(pod)} on {node}: {refusal or 'it is still terminating'}")
        if not waiting:
            return sorted(leaving.values())
        if time.monotonic() >= deadline:
            raise Blocked("\n".join([f"The drain did not finish in {timeout:g} s.", *waiting]))
        time.sleep(POLL_SECONDS)


def _evict(client: Client, pod: Object) -> str | None:
    """Why the API server refuses for now, if it does."""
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
    """Each disruption budget, with the pods that it covers."""
    resource = client.preferred("policy", "PodDisruptionBudget")
    for budget in client.list(resource.path()) if resource else ():
        selector = budget["spec"].get("selector")
        terms = [f"{key}={value}" for key, value in (selector or {}).get("matchLabels", {}).items()]
        terms += [
            _OPERATORS[term["operator"]].format(term["key"], ",".join(term.get("values", ())))
            for term in (selector or {}).get("matchExpressions", ())
        ]
        if terms or (selector is not None and client.minor >= 21):  # since then an empty one selects all
            pods = f"/api/v1/namespaces/{budget['metadata']['namespace']}/pods"
            yield budget, set(map(full_name, client.list(pods, labelSelector=",".join(terms))))


def _controller(pod: Object) -> str | None:
    owners = pod["metadata"].get("ownerReferences") or ()
    return next((owner["kind"] for owner in owners if owner.get("controller")), None)
