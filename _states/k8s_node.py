"""States for a Kubernetes node, where Salt has none that fits.

Each is given the name of something in one part of the node, such as a unit of the part "kubelet". The
library looks up what the pillar wants for it, so that no secret passes through an sls.
"""

from __future__ import annotations

from typing import Any

__low__: dict[str, Any]
__lowstate__: list[dict[str, Any]]
__opts__: dict[str, Any]
__running__: dict[str, Any]
__salt__: dict[str, Any]
__states__: dict[str, Any]

_TIMEOUT = 180
_SKIPPED = "One or more requisite failed"


def valid(name: str) -> dict[str, Any]:
    """Ensure that the pillar has no errors, and show its warnings."""
    return _converge(name, "valid")


def migrated(name: str) -> dict[str, Any]:
    """Ensure that the formula's records on this node have the current format."""
    return _converge(name, "records")


def packages_installed(name: str, pkgs: list[Any]) -> dict[str, Any]:
    """Do what pkg.installed does, through the proxy of common:http_proxy, and explain a kernel's failure."""
    installed = __states__["pkg.installed"]  # An execution function cannot look it up.
    return dict(
        __salt__["k8s_sls.call"]("converge.packages", lambda: installed(name, pkgs=pkgs, refresh=True))
    )


def downloaded(name: str) -> dict[str, Any]:
    """Ensure that the programs of this part are in place, and have passed their hash and version checks."""
    return _converge(name, "downloads", name, _pending("migrated"))


def image_pulled(name: str) -> dict[str, Any]:
    """Ensure that the container runtime has this image."""
    return _converge(name, "image", name)


def firewall_opened(name: str) -> dict[str, Any]:
    """Ensure that firewalld or ufw allows what this node needs, and has no other rule of the formula."""
    return _converge(name, "firewall")


def pruned(name: str) -> dict[str, Any]:
    """Ensure that the files and units that this part no longer has are gone from the node."""
    return _converge(name, "prune", name)


def secret_file(name: str, part: str) -> dict[str, Any]:
    """Manage a file whose contents appear in no state, diff or log."""
    return _converge(name, "secret_file", name, part)


def bulk_files(name: str) -> dict[str, Any]:
    """Manage the files of this part that are too many, or too large, to have a state each."""
    return _converge(name, "bulk_files", name, _pending("addon_files"))


def addon_files(name: str) -> dict[str, Any]:
    """Manage the manifests of this one addon in /etc/kubernetes/addons."""
    return _converge(name, "addon_files", name, _pending("bulk_files"))


def certificate(name: str, part: str) -> dict[str, Any]:
    """Ensure that a certificate has the right issuer and names, and a third of its lifetime left."""
    return _converge(name, "certificate", name, part)


def kubeconfig_exported(name: str) -> dict[str, Any]:
    """Manage the administrator's kubeconfig, with its credentials inside."""
    return _converge(name, "exported_kubeconfig", name, _pending())


def running(name: str, part: str) -> dict[str, Any]:
    """Ensure that a unit is enabled, and was started after the last change of any file that it reads.

    With ``watch`` or ``listen``, the unit also restarts when another state has changes.
    """
    result = __salt__["k8s_sls.call"](
        "converge.unit", name, part, _pending(), __opts__["test"], unchanged=_unchanged()
    )
    # On Salt 3008, a state that requires one of our sls files also requires `healthy`, and so runs it early.
    is_late = any(tag.endswith("_|-healthy") for tag in __running__)
    return _result(name, _checked(name, result) if is_late else result)


def healthy(name: str, timeout: float = _TIMEOUT) -> dict[str, Any]:
    """Wait until the units of this run stay up and answer. They have been started side by side."""
    units = [done for tag, done in __running__.items() if tag.endswith("_|-running") and done["result"]]
    enabled_any = any("boot" in done["changes"] for done in units)
    arguments = [done["name"] for done in units], enabled_any, timeout, __opts__["test"], _unchanged()
    result = _result(name, __salt__["k8s_sls.call"]("converge.healthy", *arguments))
    cause = _first_cause()
    if not cause or any(low["state"] == "k8s_node" and low["fun"] == "succeeded" for low in __lowstate__):
        return result
    own = [] if result["result"] else [result["comment"]]
    return {**result, "result": False, "comment": "\n".join([*own, cause])}


def succeeded(name: str) -> dict[str, Any]:
    """Fail with the first cause if a state of the formula has failed, so that the output ends with it.

    In a run that lacks this state, `healthy` does that.
    """
    cause = _first_cause()
    return {"name": name, "result": not cause, "changes": {}, "comment": cause or "No state has failed."}


def _first_cause() -> str:
    """Describe the failure that a reader should look at first. It is empty if none of our states failed."""
    failed = sorted(
        ((tag, done) for tag, done in __running__.items() if done["result"] is False),
        key=lambda item: item[1].get("__run_num__", 0),
    )
    ours = [item for item in failed if str(item[1].get("__sls__")).partition(".")[0] == "kubernetes"]
    if not ours:
        return ""
    # If all of ours were only skipped, the cause is a site's own state that they require.
    causes = [item for item in (*ours, *failed) if not str(item[1]["comment"]).startswith(_SKIPPED)]
    tag, done = (causes or ours)[0]
    comment = "\n".join(map(str, done["comment"])) if isinstance(done["comment"], list) else done["comment"]
    return f"The first state that failed is {tag.split('_|-')[1]}:\n{comment}"


def labelled(name: str) -> dict[str, Any]:
    """Ensure that the registered nodes have the labels of master:label."""
    return _converge(name, "labels", _pending())


def addons_applied(name: str) -> dict[str, Any]:
    """Ensure that the cluster matches the manifests in /etc/kubernetes/addons, if the API server answers."""
    return _converge(name, "addons", _pending())


def objects_applied(name: str, part: str | None = None, objects: list[Any] | None = None) -> dict[str, Any]:
    """Ensure that the cluster has this set of API objects, and none that has left the set.

    Give `objects` to manage a set of your own from any sls on a master.
    """
    return _converge(name, "objects", name, part, objects or [], _pending())


def mod_watch(name: str, sfun: str | None = None, part: str | None = None, **kwargs: Any) -> dict[str, Any]:
    """Restart the unit of a `running` state. Salt calls this when a watched state has changes.

    For the other states of this module, ``watch`` means the same as ``require``.
    """
    if sfun != "running":
        return {"name": name, "result": True, "changes": {}, "comment": "There is nothing to restart."}
    restarted = __salt__["k8s_sls.call"]("converge.unit", name, part, [], __opts__["test"], restart=True)
    # With ``listen``, Salt calls this after `healthy` has run.
    return {"name": name, **_checked(name, restarted)}


def _checked(unit: str, result: dict[str, Any]) -> dict[str, Any]:
    """Wait until one unit stays up and answers, and return its result."""
    if not result["result"]:
        return result
    health = __salt__["k8s_sls.call"](
        "converge.healthy", [unit], "boot" in result["changes"], _TIMEOUT, __opts__["test"]
    )
    changes = {**result["changes"], **health["changes"]}
    return {**result, "changes": changes, "result": health["result"], "comment": health["comment"]}


def _converge(name: str, work: str, *arguments: Any) -> dict[str, Any]:
    return _result(name, __salt__["k8s_sls.call"](f"converge.{work}", *arguments, __opts__["test"]))


def _result(name: str, result: dict[str, Any]) -> dict[str, Any]:
    # Salt replaces a result without changes by that of mod_watch, and would so hide a failure or a warning.
    watches = "watch" in __low__ or "watch_any" in __low__
    is_final = result["result"] is False or __low__["fun"] != "running"
    return {"name": name, **result, **({"skip_watch": True} if watches and is_final else {})}


def _unchanged() -> bool:
    return all(done["result"] and not done["changes"] for done in __running__.values())


def _pending(function: str = "") -> list[str]:
    """Return, in a dry run, the names and paths that earlier states (of one function) would have changed."""
    predicted = [
        done for tag, done in __running__.items() if done["result"] is None and tag.endswith(function)
    ]
    return [str(name) for done in predicted for name in (done.get("name"), *done["changes"])]
