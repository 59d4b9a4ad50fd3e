"""Declares the pillar keys that let Prometheus scrape the cluster."""

from __future__ import annotations

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key, Section
from _k8s_formula.pillar.schema.firewall import sources


class Metrics(Section):
    """Prometheus can scrape etcd, the scheduler, the controller manager, kube-proxy and each node's status.

    Example::

        kubernetes:
          common:
            metrics:
              enabled: true
              scrapers: [192.0.2.50]
    """

    enabled = Key(
        t.boolean,
        "The programs serve their metrics on the node's address, and the node runs kube-status-exporter.",
        False,
        cluster_wide=True,
    )
    scrapers = Key(
        sources, "The firewall opens the metrics to these machines, besides the cluster's nodes and pods.", []
    )
    port = Key(t.port, "kube-status-exporter listens on this port.", 10270, cluster_wide=True)
    release = Key(
        t.dns_label,
        "The chart kube-prometheus-stack is installed as the Helm release of this name.",
        "kube-prometheus-stack",
        cluster_wide=True,
    )
    manual_url = Key(
        t.base_url,
        "Alerts link to the runbooks below this URL, which serves the formula's docs folder. Without it, "
        "they give only the runbook's path.",
        cluster_wide=True,
    )
