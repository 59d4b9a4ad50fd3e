"""The work behind the k8s_client states. It reads the pillar itself, so no value passes through an sls."""

from __future__ import annotations

from typing import Any, Sequence

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.api import node_labels
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.control import client_settings
from _k8s_formula.control.helm_cli import Helm
from _k8s_formula.control.helm_releases import HelmRelease, HelmRun
from _k8s_formula.core.results import state_result

_API_TIMEOUT = 180


@minion.state
def labels(pending: Sequence[str], test: bool) -> dict[str, Any]:
    node = minion.valid_node()
    client, wanted = Client(str(client_settings.kubeconfig(node))), client_settings.labels(node)
    if "kube-apiserver" in pending and not client.ready():
        return state_result({}, test)
    try:
        client.wait_ready(0 if test else _API_TIMEOUT)
        outcome = node_labels.give(client, wanted, test, holder=f"{node.name}/client")
        missing = set(wanted) - {item["metadata"]["name"] for item in client.list(node_labels.NODES)}
    except ApiError as error:
        return state_result({}, test, [str(error)])
    warnings = [
        f"kubernetes:client:resources:label: {name} is not a registered node" for name in sorted(missing)
    ]
    return {
        **state_result(outcome.changes, test, outcome.errors),
        **({"warnings": warnings} if missing else {}),
    }


@minion.state
def charts(pending: Sequence[str], test: bool) -> dict[str, Any]:
    node = minion.valid_node()
    kubeconfig = client_settings.kubeconfig(node)
    helm = Helm(kubeconfig, node.common.helm_home, node.addons.helm.namespace)
    work = HelmRun(helm, test, bare=bool({client_settings.HELM, "kube-apiserver"} & set(pending)))
    work.repositories(
        client_settings.repositories(node, enabled=True), client_settings.repositories(node, enabled=False)
    )
    for key, chart in sorted(client_settings.branch(node, "helm").charts.items()) if kubeconfig else ():
        name = chart.release or key
        if chart.enabled:
            work.present(HelmRelease(name, chart.chart_name, chart.namespace, chart.version, chart["values"]))
        else:
            work.absent(name, chart.namespace)
    return work.result()
