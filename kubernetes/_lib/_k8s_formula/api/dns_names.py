"""Gives CoreDNS the name and label kube-dns in a cluster that began with coredns, and loses no query.

A Service's address and a Deployment's selector cannot be changed. So the Service coredns keeps the DNS
address if it has it, and the pods with the former label answer until those with the new one are ready.
"""

from __future__ import annotations

import contextlib
import json
from typing import Callable, List

from _k8s_formula.api.client import ApiError, Client, Outcome
from _k8s_formula.core import waiting
from _k8s_formula.core.parts import Object

SELECTOR = {"k8s-app": "kube-dns"}
_FORMER_SELECTOR = {"k8s-app": "coredns"}
_READY_SECONDS = 120
_KUBE_PROXY_SECONDS = 5

_Sync = Callable[[List[Object]], Outcome]


def sync(client: Client, objects: list[Object], apply: _Sync, test: bool, warnings: list[str]) -> Outcome:
    """Call `apply` with the addons' objects, changed as this cluster needs. Relabel CoreDNS if needed."""
    service, alias = _service(objects, "coredns"), _service(objects, "kube-dns")
    if not (service and alias):
        return apply(objects)
    namespace = service["metadata"].get("namespace", "default")
    try:
        live = client.find(f"/api/v1/namespaces/{namespace}/services/coredns")
        address = alias["spec"].get("clusterIP")
        if not live or live["spec"].get("clusterIP") != address:
            return apply(objects)
        service["spec"]["clusterIP"] = alias["spec"].pop("clusterIP")
        workloads = f"/apis/apps/v1/namespaces/{namespace}"
        former = client.list(f"{workloads}/replicasets", labelSelector="k8s-app=coredns")
        if not former:
            return apply(objects)
        has_former_label = live["spec"].get("selector") == _FORMER_SELECTOR
        is_serving = has_former_label and any(map(_ready_pods, former))
        if has_former_label and (policies := _policies_that_need_the_former_label(client)):
            warnings.append(
                "CoreDNS keeps the label k8s-app=coredns, because these NetworkPolicies name it: "
                f"{', '.join(policies)}. Make them allow k8s-app=kube-dns as well, and it gets that label."
            )
            return apply([_with_former_label(item) for item in objects])
        if test or not is_serving:
            outcome = apply(objects)
        else:
            outcome = _hand_over(client, workloads, service, lambda: apply(objects))
        if not (test or outcome.errors):
            waiting.sleep(_KUBE_PROXY_SECONDS)
            for item in former:
                client.delete(f"{workloads}/replicasets/{item['metadata']['name']}")
    except ApiError as error:
        return Outcome({}, [str(error)])
    if is_serving:
        outcome.changes[f"Deployment/{namespace}/coredns"] = "replaced by one with the label k8s-app=kube-dns"
        outcome.changes[f"Service/{namespace}/coredns"] = "selects k8s-app=kube-dns"
    return outcome


def _hand_over(client: Client, workloads: str, service: Object, apply: Callable[[], Outcome]) -> Outcome:
    path = f"{workloads}/deployments/coredns"
    live = client.find(path)
    if live and live["spec"]["selector"].get("matchLabels", {}).get("k8s-app") == "coredns":
        options = {"propagationPolicy": "Orphan", "preconditions": {"uid": live["metadata"]["uid"]}}
        with contextlib.suppress(ApiError):  # Another master may have been quicker.
            client.request("DELETE", path, {"apiVersion": "v1", "kind": "DeleteOptions", **options})
        if not waiting.until(lambda: _uid(client.find(path)) != _uid(live), _READY_SECONDS):
            raise ApiError(409, "The Deployment coredns could not be replaced; is the controller manager up?")
    service["spec"]["selector"] = _FORMER_SELECTOR
    first = apply()
    if not waiting.until(lambda: _ready_pods(client.find(path) or {}), _READY_SECONDS, pause=0.5):
        cause = "its new pods do not become ready, so the former ones still answer"
        return Outcome(first.changes, [*first.errors, f"Deployment coredns: {cause}"])
    service["spec"]["selector"] = SELECTOR
    second = apply()
    return Outcome({**second.changes, **first.changes}, second.errors)


def _policies_that_need_the_former_label(client: Client) -> list[str]:
    policies = client.list("/apis/networking.k8s.io/v1/networkpolicies")
    texts = {"{namespace}/{name}".format(**item["metadata"]): json.dumps(item["spec"]) for item in policies}
    return sorted(name for name, text in texts.items() if '"coredns"' in text and '"kube-dns"' not in text)


def _with_former_label(item: Object) -> Object:
    """Return an object for pods with the former label. Their template stays as it was, so they run on."""
    if item in (_service([item], "coredns"), _service([item], "kube-dns")):
        return {**item, "spec": {**item["spec"], "selector": _FORMER_SELECTOR}}
    if (item["kind"], item["metadata"]["name"]) != ("Deployment", "coredns"):
        return item
    former = json.loads(json.dumps(item).replace(json.dumps(SELECTOR), json.dumps(_FORMER_SELECTOR)))
    former["spec"]["template"]["spec"]["containers"][0].pop("ports", None)
    return former


def _service(objects: list[Object], name: str) -> Object | None:
    for item in objects:
        is_named = (item.get("kind"), item.get("metadata", {}).get("name")) == ("Service", name)
        if is_named and isinstance(item.get("spec"), dict) and item["spec"].get("selector") == SELECTOR:
            return item
    return None


def _ready_pods(workload: Object) -> int:
    return int(workload.get("status", {}).get("readyReplicas", 0))


def _uid(item: Object | None) -> str | None:
    return item["metadata"]["uid"] if item else None
