"""The functions that the sls files call while Salt renders them.

Nothing secret is returned, because Salt logs and caches rendered states.
"""

from __future__ import annotations

import re
from typing import Any

from _k8s_formula import minion
from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.addons.retired import virtlet
from _k8s_formula.components import open_ports, plan
from _k8s_formula.containers import runtime
from _k8s_formula.core import formats
from _k8s_formula.host import system
from _k8s_formula.mcp import takeover
from _k8s_formula.units import owned

_MACROS = "kubernetes/macros.jinja"


def node(synced: bool) -> dict[str, Any]:
    """Return this minion's roles and networks, so that each sls knows what to include.

    While the pillar has errors it has none, so that only the check of the pillar runs. No template is
    rendered here, so that a broken override does not stop kubernetes.clean.
    """
    minion.__context__["k8s.synced"] = synced or minion.__context__.get("k8s.synced", False)
    return {**minion.once("roles", _roles), "just_synced": minion.__context__["k8s.synced"]}


def _roles() -> dict[str, Any]:
    # Salt would ask for the first anew for each sls, and for the second three times.
    minion.fetch_once("salt://kubernetes/map.jinja", "salt://kubernetes/files/kubelet/default.jinja")
    settings = minion.node()
    facts, valid = settings.facts, not settings.findings.errors
    enabled = valid and settings.is_node
    networks = pod_networks.with_an_sls(settings) if enabled else []
    return {
        # Salt would fetch and compile this file anew for each sls, which takes a fifth of a run.
        "macros": minion.files().template(f"salt://{_MACROS}") if enabled else _MACROS,
        "supported": True,
        "enabled": enabled,
        "master": valid and settings.is_master,
        "pool": valid and settings.is_pool,
        "control": valid and settings.settings.control is not None,
        "client": valid and (settings.settings.client is not None or plan.applies(settings, "helm")),
        "services": enabled and not facts.noservices,
        "vip": enabled and (settings.master.apiserver.vip_managed or owned.has_any(facts, "vip")),
        "balancer": enabled and (settings.balanced or owned.has_any(facts, "balancer")),
        "runs_balancer": enabled and settings.balanced and not facts.noservices,
        "cni": bool(networks) or (enabled and owned.has_any(facts, "network")),
        "firewall": enabled and open_ports.has_work(settings),
        "exporter": enabled and (settings.common.metrics.enabled or owned.has_any(facts, "exporter")),
        "networks": networks,
        "virtlet_apparmor": enabled and virtlet.uses_apparmor(settings),
        "old_addon_manager": facts.exists(takeover.STATIC_POD),
        "etcd_data_dir": enabled and settings.master.etcd.data_dir,
        "images": enabled and bool(settings.pool.images),
    }


def part(name: str, subpart: str | None = None) -> dict[str, Any] | None:
    """Return what an sls declares for a part or for one subpart of it, or None if this node lacks the part.

    `written` lists the ids of the states that must succeed before one of its units starts.
    """
    if not plan.applies(minion.node(), name):
        return None
    found = plan.subpart(name, subpart) if subpart else plan.in_this_job(name)
    files, written = {}, [f"kubernetes.{name}"]
    for file in (file for file in found.files if not file.bulk):
        files[file.path] = {
            **{key: getattr(file, key) for key in ("mode", "group", "secret", "source")},
            "id": f"kubernetes.{name}:" + re.sub(r"[^-\w./]", "_", file.path),
            "contents": None if file.secret else formats.inline(file.contents),
            "newline": not file.secret and file.contents.endswith("\n"),
            "context": formats.inline(file.context) if file.context else None,
            # Flags come after the files that they name, because systemd may restart a unit at any moment.
            "require": written[:] if "arguments" in file.settings else written[:1],
        }
        written.append(files[file.path]["id"])
    has_bulk = any(file.bulk for file in found.files)
    needs_wrapper = minion.node().common.http_proxy.url or system.has_kernel_modules(found.packages)
    return {
        "id": written[0],
        "name": name,
        "packages": [dict([item.split("=", 1)]) if "=" in item else item for item in found.packages],
        "installer": "k8s_node.packages_installed" if needs_wrapper else "pkg.installed",
        "kernel_modules": found.kernel_modules,
        "sysctls": found.sysctls,
        "downloads": bool(found.downloads),
        "files": files,
        "bulk": has_bulk,
        "links": dict(found.links),
        "written": written + [f"kubernetes.{name}:files"] * has_bulk,
        "certificates": [f"{certificate.base}.crt" for certificate in found.certificates],
        "units": [unit.name for unit in found.units],
        "objects": [objects.name for objects in found.objects],
        "problems": found.problems and formats.inline("\n".join(found.problems)),
    }


def pool_images() -> list[str]:
    """Return the images of pool:images."""
    return runtime.pool_images(minion.node())
