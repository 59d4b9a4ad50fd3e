"""Keeps a Service from capturing an address with externalIPs, unless the pillar allows that address.

An address that a Service already has stays, so nothing that runs has to be listed.
"""

from __future__ import annotations

import json

from _k8s_formula.addons import dashboard
from _k8s_formula.api.object_data import SET_LABEL
from _k8s_formula.core.parts import Object
from _k8s_formula.pillar.node import Node

_NAME = "salt-formula-kubernetes-external-ips"
_GROUP = "admissionregistration.k8s.io"
_KEY = "master:external_ips"


def objects(node: Node) -> list[Object]:
    """Return the admission policy and its binding, if the release has those."""
    if not node.release.has("admission policies"):
        return []
    is_allowed = (
        "!has(object.spec.externalIPs) || object.spec.externalIPs.all(ip, "
        f"ip in {json.dumps(node.master.external_ips)}"
        " || (oldObject != null && has(oldObject.spec.externalIPs) && ip in oldObject.spec.externalIPs))"
    )
    # Anyone could write the label, so it counts only from a user who could as well delete this policy.
    is_declared = (
        f'has(object.metadata.labels) && "{SET_LABEL}" in object.metadata.labels && '
        f'authorizer.group("{_GROUP}").resource("validatingadmissionpolicies").check("delete").allowed()'
    )
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["services"],
        "operations": ["CREATE", "UPDATE"],
    }
    validation = {
        "expression": f"{is_allowed} || ({is_declared})",
        "message": f"spec.externalIPs has an address that is not in the pillar key kubernetes:{_KEY}",
        "reason": "Forbidden",
    }
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [validation],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": _NAME, "validationActions": ["Deny"]},
    }
    return [
        {"apiVersion": f"{_GROUP}/v1", "kind": kind, "metadata": {"name": _NAME}, "spec": spec}
        for kind, spec in specs.items()
    ]


def plugins(node: Node) -> list[str]:
    """Return the admission plugin that stands in for the policy. It can only refuse every new address."""
    return (
        ["DenyServiceExternalIPs"] if node.release.has("external IPs plugin") and not _is_wanted(node) else []
    )


def check(node: Node) -> None:
    """Warn if the pillar uses externalIPs on a release that cannot limit them, or deprecates them."""
    if node.release.has("external IPs deprecated") and _is_wanted(node):
        cause = "externalIPs are deprecated, and Kubernetes plans to turn them off in 1.40"
        node.findings.warn(_KEY, f"{cause}; give the pillar's Services a load balancer, such as MetalLB")
    if node.release.has("external IPs plugin") and _is_wanted(node):
        cause = "the pillar uses externalIPs, so every Service may set any address there"
        node.findings.warn(_KEY, f"cannot be enforced before Kubernetes 1.30: {cause}")


def _is_wanted(node: Node) -> bool:
    control, board = node.settings.control, dashboard.Settings.of(node)
    services = [*control.service.values(), *control.endpoints.values()] if control and control.enabled else []
    custom = [item for entry in node.addons["custom"].values() if entry.enabled for item in entry.objects]
    return bool(
        node.master.external_ips
        or (board.enabled and board.public_ip)
        or any(entry.external_ip for entry in services)
        or any(isinstance(item.get("spec"), dict) and item["spec"].get("externalIPs") for item in custom)
    )
