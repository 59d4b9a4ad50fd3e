"""Inspect, test and maintain a running Kubernetes cluster. Run these functions on one of its masters."""

from __future__ import annotations

from typing import Any

__salt__: dict[str, Any]
__load__ = ("status", "report", "rewrite_secrets", "verify", "prune", "undelete")


def status(detail: bool = False) -> Any:
    """Return the health of the cluster. The exit status is non-zero if there are problems.

    The report covers the nodes, the API servers, etcd, the addons, and this master's units, certificates and
    newest etcd snapshot. On any other minion, it covers only the formula's units, and whether a worker
    is Ready.

    detail
        Return separate fields for each item in place of a line of text, and list every certificate.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_cluster.status
        salt ctl01 k8s_cluster.status detail=True
    """
    return __salt__["k8s_sls.call"]("cluster.status", detail)


def report() -> Any:
    """Write one archive for a bug report on this minion, and return its path. It works on any node.

    The archive holds the status, the keys of the pillar, and each unit's flags and recent journal. Secrets
    are left out, but host names and addresses are not. Only root can read it.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_cluster.report
    """
    return __salt__["k8s_sls.call"]("cluster.report")


def rewrite_secrets(test: bool = False) -> Any:
    """Encrypt every Secret again with the current encryption key, so that older keys can be retired.

    If the formula runs etcd, the result also counts the Secrets that are stored under each key. The exit
    status is then non-zero if any remain under another key.

    test
        Only count the Secrets that would be rewritten.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_cluster.rewrite_secrets
    """
    return __salt__["k8s_sls.call"]("cluster.rewrite_secrets", test)


def verify(timeout: float = 180, nodes: int = 0) -> Any:
    """Run a smoke test in a temporary namespace. The exit status is non-zero if a check fails.

    The test starts pods, and checks traffic between them, a Service, DNS, ``kubectl logs`` and ``kubectl
    exec``.

    timeout
        How long to wait, in all, for the checks to pass: whole seconds, or a duration such as ``5m``.

    nodes
        How many nodes must be Ready before the test begins.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_cluster.verify nodes=5
    """
    return __salt__["k8s_sls.call"]("cluster.verify", timeout, nodes)


def prune(name: str, test: bool = False) -> Any:
    """Delete objects whose pruning the brake has held back. This master keeps a copy of each.

    name
        The name of a set, such as ``control-secret``, or a glob for ``Kind/namespace/name``.

    test
        Only list the objects that would be deleted.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_cluster.prune addons
        salt ctl01 k8s_cluster.prune '*' test=True
    """
    return __salt__["k8s_sls.call"]("cluster.prune", name, test)


def undelete(name: str | None = None, test: bool = False) -> Any:
    """Put back objects that this master has pruned. An object that exists is left as it is.

    name
        The name of a set, or a glob for ``Kind/namespace/name``. By default, the objects that were pruned
        last are put back.

    test
        Only list the objects that would be put back.

    CLI Example:

    .. code-block:: bash

        salt 'ctl*' k8s_cluster.undelete '*' test=True
        salt ctl01 k8s_cluster.undelete Secret/shop/login
    """
    return __salt__["k8s_sls.call"]("cluster.undelete", name, test)
