"""States for Helm's chart repositories. `helm_home` matters to Helm 2 only."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

__salt__: dict[str, Any]
__opts__: dict[str, Any]


def managed(
    name: str,
    present: Mapping[str, str] | None = None,
    absent: Sequence[str] = (),
    exclusive: bool = False,
    helm_home: str | None = None,
) -> dict[str, Any]:
    """Ensure that Helm has the repositories of `present`, which maps names to addresses.

    Those named in `absent` are removed. With `exclusive`, all others are removed too.
    """
    manage = __salt__["k8s_helm.manage_repos"]
    return {"name": name, **manage(present, absent, exclusive, helm_home=helm_home, test=__opts__["test"])}


def updated(name: str, helm_home: str | None = None) -> dict[str, Any]:
    """Fetch the index of every repository again. That never counts as a change."""
    return {"name": name, **__salt__["k8s_helm.update_repos"](helm_home=helm_home, test=__opts__["test"])}
