"""Manage Helm repositories and releases, with Helm 2 or any later version.

:depends: The ``helm`` program, which the state ``kubernetes.client`` installs.

Every function also takes these keyword arguments:

kube_config
    The path of a kubeconfig file. On a master, the default is the formula's own.

helm_home, tiller_namespace, tiller_host
    Helm's home directory, Tiller's namespace and Tiller's address. Only Helm 2 uses them.

The functions that change something return a dictionary with ``result``, ``changes`` and ``comment``, as a
state does. With ``test=True``, they report the changes and make none. No function returns the values of a
release or the password of a repository.
"""

from __future__ import annotations

from typing import Any, Mapping, Sequence

__salt__: dict[str, Any]
__load__ = (
    "list_repos",
    "manage_repos",
    "add_repo",
    "remove_repo",
    "update_repos",
    "get_release",
    "release_exists",
    "release_create",
    "release_upgrade",
    "release_delete",
)


def list_repos(**options: Any) -> Any:
    """Return the URL of each chart repository, by name.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.list_repos
    """
    return __salt__["k8s_sls.call"]("helm.list_repos", **options)


def manage_repos(
    present: Mapping[str, str] | None = None,
    absent: Sequence[str] = (),
    exclusive: bool = False,
    **options: Any,
) -> Any:
    """Add and remove several chart repositories.

    present
        A dictionary of names to URLs. Each repository is added, or is updated if its URL or credentials
        differ.

    absent
        A name, or a list of names, of repositories to remove.

    exclusive
        If ``True``, remove every repository that is not in ``present``.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.manage_repos present='{site: "https://charts.example.org"}' absent='[old]'
    """
    return __salt__["k8s_sls.call"]("helm.manage_repos", present, absent, exclusive, **options)


def add_repo(name: str, url: str, **options: Any) -> Any:
    """Add a chart repository, or update it if its URL or credentials differ.

    name
        The name of the repository.

    url
        The URL of the repository. With Helm 3 or later, it may have the form
        ``https://user:password@host``.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.add_repo site https://charts.example.org
    """
    return __salt__["k8s_sls.call"]("helm.manage_repos", {name: url}, **options)


def remove_repo(name: str, **options: Any) -> Any:
    """Remove a chart repository, if Helm has it.

    name
        The name of the repository.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.remove_repo site
    """
    return __salt__["k8s_sls.call"]("helm.manage_repos", absent=[name], **options)


def update_repos(**options: Any) -> Any:
    """Fetch the index of every chart repository. This never reports a change.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.update_repos
    """
    return __salt__["k8s_sls.call"]("helm.update_repos", **options)


def get_release(name: str, namespace: str | None = None, **options: Any) -> Any:
    """Return the ``namespace``, ``chart`` and ``status`` of a release, or ``None`` if it does not exist.

    name
        The name of the release.

    namespace
        The namespace of the release. By default, all namespaces are searched.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.get_release wiki namespace=wiki
    """
    return __salt__["k8s_sls.call"]("helm.get_release", name, namespace, **options)


def release_exists(name: str, namespace: str | None = None, **options: Any) -> Any:
    """Return whether a release exists, even if it has failed or is pending.

    name
        The name of the release.

    namespace
        The namespace of the release. By default, all namespaces are searched.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.release_exists wiki
    """
    return __salt__["k8s_sls.call"]("helm.get_release", name, namespace, **options) is not None


def release_upgrade(
    name: str,
    chart_name: str,
    namespace: str = "default",
    version: str | None = None,
    values_file: str | None = None,
    **options: Any,
) -> Any:
    """Install a release, or upgrade it if its chart or values differ or its last upgrade failed.

    ``release_create`` is another name for this function.

    name
        The name of the release.

    chart_name
        The chart, as ``repository/name``, an ``oci://`` or ``https://`` URL, or a path on the minion.

    namespace
        The namespace of the release, which is created if it is missing. The default is ``default``.

    version
        The version of the chart, or a range such as ``^2.4``. Without it, a new release gets the newest
        version in its repository, and an installed release keeps the version that it has.

    values_file
        The path of a YAML file on the minion. Its values replace all that the release had before.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.release_upgrade wiki site/wiki namespace=wiki version=2.4.1
        salt ctl01 k8s_helm.release_create wiki site/wiki values_file=/srv/wiki.yaml
    """
    return __salt__["k8s_sls.call"](
        "helm.release_upgrade", name, chart_name, namespace, version, values_file, **options
    )


def release_delete(name: str, namespace: str | None = None, **options: Any) -> Any:
    """Uninstall a release, if it exists, and delete its history.

    name
        The name of the release.

    namespace
        The namespace of the release. By default, all namespaces are searched.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.release_delete wiki
    """
    return __salt__["k8s_sls.call"]("helm.release_delete", name, namespace, **options)


release_create = release_upgrade
