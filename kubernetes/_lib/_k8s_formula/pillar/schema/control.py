"""Declares the pillar keys of kubernetes:control and kubernetes:client.

The entries of kubernetes:control are declared in control_objects.py, control_services.py and control_pods.py.
"""

from __future__ import annotations

from typing import Any, Mapping

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, ListOf, MapOf, Section, Unread
from _k8s_formula.pillar.schema.control_objects import (
    ConfigMap,
    PriorityClass,
    RbacRole,
    Secret,
    enabled_unless_mcp,
    entry_name,
)
from _k8s_formula.pillar.schema.control_services import Endpoints, Ingress, Job, Workload

release_name = t.pattern(
    r"[a-z0-9]([-a-z0-9.]{0,51}[a-z0-9])?",
    "must be a name of up to 53 lowercase letters, digits, hyphens and dots",
)
_chart = t.pattern(r"[^-\s]\S*", "must be repository/name, a URL or an absolute path")


@t.described("a URL, or a map of names to URLs")
def _repository(value: Any) -> str | dict[str, str]:
    if isinstance(value, Mapping):
        return {entry_name(name): t.url(url) for name, url in value.items()}
    return t.url(value)


class Control(Section):
    """The state kubernetes.control writes these API objects to files under /srv/kubernetes.

    A master also applies the roles, the priority classes, and each entry that has ``create: true``.
    """

    enabled = Key(t.boolean, "If this is false, all files and objects stay as they are.", True)
    config_type = Key(
        t.line,
        "With default, a ConfigMap is written as a directory with a file for each key. With any other "
        "value, it is written as a manifest.",
        "default",
    )
    role = MapOf(Group(RbacRole), names=entry_name)
    priorityclass = MapOf(Group(PriorityClass), names=entry_name)
    configmap = MapOf(Group(ConfigMap), names=entry_name)
    secret = MapOf(Group(Secret), names=entry_name)
    endpoints = MapOf(Group(Endpoints), names=entry_name)
    service = MapOf(Group(Workload), names=entry_name)
    job = MapOf(Group(Job), names=entry_name)
    ingress = MapOf(Group(Ingress), names=entry_name)


class ClientLabel(Section):
    """Each entry sets one label on some nodes, or removes it from them.

    Removing the entry from the pillar removes the label that it set.

    Example::

        kubernetes:
          client:
            kubeconfig: /root/.kube/config
            resources:
              label:
                fast: {key: disk, value: ssd, node: [cmp01, cmp02]}
                retired: {key: rack, status: absent, node: cmp01}
    """

    enabled = Key(t.boolean, "If this is false, a label that this entry set is removed.", True)
    status = Key(
        t.one_of("present", "absent"), "With absent, the label is removed, whoever set it.", "present"
    )
    key = Key(t.label_key, "This is the key of the label.", required=True)
    value = Key(t.label_value, "This is the value of the label.", "")
    node = ListOf(Key(t.dns_name, "The entry applies to the nodes of these names."))


class ClientResources(Section):
    enabled = enabled_unless_mcp("The formula manages the labels")
    label = MapOf(Group(ClientLabel))


class HelmRepository(Section):
    enabled = Key(t.boolean, "If this is false, the repository is removed from Helm.", True)
    repository = Key(
        _repository,
        "Helm gets the repository at this URL, named by the entry's key. A map gives several repositories "
        "by name.",
        secret=True,
    )


class Chart(Section):
    enabled = Key(t.boolean, "If this is false, the release is uninstalled.", True)
    release = Key(release_name, "The release has this name. The default is the entry's key.")
    chart_name = Key(
        _chart,
        "The release is installed from this chart: repository/name, an oci:// or https:// URL, or a path on "
        "the minion.",
    )
    namespace = Key(
        t.dns_label, "The release goes in this namespace, which is created if it is missing.", "default"
    )
    version = Key(
        t.line,
        "The release has this version of the chart. If it is unset, a new release gets the newest version "
        "and keeps it.",
    )
    chart_values = Key(
        t.mapping, "The release has these values, and no others.", {}, secret=True, key="values"
    )


class ClientHelm(Section):
    """The formula installs Helm, adds these chart repositories, and installs or upgrades these releases.

    To uninstall a release, set its ``enabled`` to false. If you only remove its entry, it stays installed.

    Example::

        kubernetes:
          client:
            kubeconfig: /root/.kube/config
            helm:
              repos:
                site: {repository: 'https://charts.example.org'}
              charts:
                wiki:
                  chart_name: site/wiki
                  version: 2.4.1
                  namespace: wiki
                  values:
                    replicas: 2
    """

    enabled = enabled_unless_mcp("The formula manages the repositories and releases")
    repos = MapOf(Group(HelmRepository), names=entry_name)
    charts = MapOf(Group(Chart))


class ClientSettings(Section):
    """The state kubernetes.client labels nodes and installs Helm charts."""

    enabled = Key(t.boolean, "If this is false, all labels and releases stay as they are.", True)
    kubeconfig = Key(
        t.path,
        "The minion reaches the cluster with this kubeconfig file. On a master, the default is the "
        "formula's own.",
    )
    pkgs = ListOf(Key(t.package, "These packages are installed together with Helm."))
    apiserver = Unread("The kubeconfig file names the API server.")
    resources = Group(ClientResources)
    helm = Group(ClientHelm)
