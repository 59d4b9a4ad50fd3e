"""Does the work of the k8s_client states. It reads the pillar itself, so no value passes through an sls.

In both functions, ``pending`` holds the names and changes of the earlier states of a test run that would
change something. It tells them whether Helm or the API server is yet to be installed.
"""

from __future__ import annotations

from typing import Sequence

from _k8s_formula import minion, this_run
from _k8s_formula.addons import pod_security
from _k8s_formula.api import node_labels
from _k8s_formula.api.client import Client
from _k8s_formula.control import client_settings
from _k8s_formula.control.helm_releases import HelmRun, WantedRelease, installed_helm
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.core.results import StateResult, state_result
from _k8s_formula.downloads import proxy
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.control import Chart


@minion.state
def labels(pending: Sequence[str], test: bool) -> StateResult:
    """Give the registered nodes the labels of ``kubernetes:client:resources:label``."""
    node = minion.valid_node()
    kubeconfig, wanted = _kubeconfig(node, test), client_settings.labels(node)
    if not kubeconfig:
        raise Refused("This minion is not a master, so it needs kubernetes:client:kubeconfig to label nodes.")
    client = Client(kubeconfig)
    if "kube-apiserver" in pending and not client.ready():
        return state_result({}, test)
    client.wait_ready(0 if test else this_run.API_TIMEOUT)
    outcome = node_labels.give(client, wanted, test, holder=f"{node.name}/client")
    missing = set(wanted) - {item["metadata"]["name"] for item in client.list(node_labels.NODES)}
    warnings = [
        f"kubernetes:client:resources:label: {name} is not a registered node" for name in sorted(missing)
    ]
    return state_result(outcome.changes, test, outcome.errors, warnings=warnings)


@minion.state
def charts(pending: Sequence[str], test: bool) -> StateResult:
    """Give Helm the repositories and releases of ``kubernetes:client:helm``."""
    node = minion.valid_node()
    kubeconfig = _kubeconfig(node, test)
    variables = proxy.environment(node, kubeconfig)
    helm = installed_helm(kubeconfig, node.common.helm_home, node.addons.helm.namespace, proxy=variables)
    run = HelmRun(helm, test, awaits_setup=client_settings.HELM in pending or "kube-apiserver" in pending)
    run.manage_repositories(*client_settings.repositories(node))
    for key, chart in _in_order(node) if kubeconfig else ():
        name = chart.release or key
        if not chart.enabled:
            run.uninstall(name, chart.namespace)
        elif chart.chart_name:  # a valid pillar has one for each enabled chart
            run.install(
                WantedRelease(name, chart.chart_name, chart.namespace, chart.version, chart.chart_values)
            )
    return run.result()


def _kubeconfig(node: Node, test: bool) -> str | None:
    """A dry run may need a temporary login in place of admin.kubeconfig."""
    given = client_settings.kubeconfig(node)
    client = this_run.ready_client(test) if test and given == ADMIN_KUBECONFIG else None
    return client.kubeconfig if client else given


def _in_order(node: Node) -> list[tuple[str, Chart]]:
    """Put first the charts that can be the pod network. Helm waits for the others' hooks, which need it."""
    by_key = sorted(client_settings.charts(node).items())
    if not node.network.none.enabled:
        return by_key
    return sorted(
        by_key,
        key=lambda item: (
            item[1].namespace != "kube-system",
            not pod_security.is_privileged(node, item[1].namespace),
        ),
    )
