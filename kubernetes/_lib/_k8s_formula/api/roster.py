"""Records the nodes that were removed, and those that were admitted under a name other than their minion's.

The records are in a ConfigMap in kube-system, which no node can change. Each key is a node's name, and its
value is "removed" or "admitted", followed by the minion's ID if that is known.

A certificate cannot be revoked, and a kubelet that has one may register its Node. So an admission policy
refuses the names of removed nodes. Before Kubernetes 1.30, the addon manager can only delete such a Node.
"""

from __future__ import annotations

from typing import Mapping, NamedTuple

from _k8s_formula.api.client import Client
from _k8s_formula.api.ledger import CONFIG_MAPS
from _k8s_formula.core.parts import Object

NAME = "salt-formula-kubernetes-roster"

_ADMISSION = "admissionregistration.k8s.io"
_POLICY = "salt-formula-kubernetes-removed-nodes"


class Roster(NamedTuple):
    """The minion of each removed node, and of each that was admitted under another name, by node name."""

    removed: Mapping[str, str] = {}
    admitted: Mapping[str, str] = {}

    def bars(self, name: str, minion: str | None = None) -> bool:
        """Return whether this node was removed, or the minion under any name."""
        return name in self.removed or bool(minion and minion in self.removed.values())

    def names_of(self, minion: str) -> list[str]:
        """Return the node names under which a minion may register."""
        own = [name for name, holder in self.admitted.items() if holder == minion]
        return own or [name for name in _by_id(minion) if name not in self.admitted]


def was_removed(name: str) -> str:
    """Return the sentence that says why a node stays out."""
    return f"{name} was removed from the cluster; `salt-run k8s.admit name={name}` lets it in again"


def read(client: Client) -> Roster:
    """Return the cluster's roster."""
    return _parsed(_stored(client) or {})


def remove(client: Client, name: str, minion: str | None, test: bool) -> bool:
    """Keep a node and its minion out, and return whether that changed the roster."""
    listed = read(client)
    minion = minion or listed.removed.get(name) or listed.admitted.get(name)  # Its pillar may be gone.
    return _set(client, name, minion, f"removed {minion or ''}".strip(), test)


def admit(client: Client, name: str, minion: str | None, test: bool) -> bool:
    """Let a minion join under this name and no other, and return whether that changed the roster."""
    is_usual = not minion or name == _by_id(minion)[0]
    return _set(client, name, minion, None if is_usual else f"admitted {minion}", test)


def _by_id(minion: str) -> list[str]:
    return list(dict.fromkeys([minion.lower().partition(".")[0], minion.lower()]))


def _stored(client: Client) -> dict[str, str] | None:
    found = client.find(f"{CONFIG_MAPS}/{NAME}")
    return None if found is None else dict(found.get("data") or {})


def _parsed(data: Mapping[str, str]) -> Roster:
    rows = [(name, *text.partition(" ")) for name, text in data.items()]
    return Roster(
        *({name: minion for name, kind, _, minion in rows if kind == each} for each in Roster._fields)
    )


def _set(client: Client, name: str, minion: str | None, record: str | None, test: bool) -> bool:
    """Replace a node's record. Its minion loses any other name, but one that was removed stays out."""
    stored = _stored(client)
    before = stored or {}
    data = {key: text for key, text in before.items() if key != name and text != f"admitted {minion}"}
    data = {key: "removed" if text == f"removed {minion}" else text for key, text in data.items()}
    data.update({name: record} if record else {})
    if not test:
        if data != before and stored is None:
            client.create(CONFIG_MAPS, {"metadata": {"name": NAME}, "data": data})
        elif data != before:
            client.patch(f"{CONFIG_MAPS}/{NAME}", {"data": {**dict.fromkeys(before), **data}})
        _refuse_registration(client, sorted(_parsed(data).removed))
    return data != before


def _refuse_registration(client: Client, names: list[str]) -> None:
    """The policy itself has the names, because a parameter would make the API server cache all ConfigMaps."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"], "operations": ["CREATE"]}
    specs: dict[str, Object] = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [{**rule, "resourceNames": names}]},
            "validations": [
                {"expression": "false", "message": "it was removed; `salt-run k8s.admit` lets it in again"}
            ],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": _POLICY, "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        if not (resource := client.preferred(_ADMISSION, kind)):
            return
        path = resource.path(name=_POLICY)
        if not names:  # An empty list would match every node.
            client.delete(path)
        elif client.find(path):
            client.patch(path, {"spec": spec})
        else:
            client.create(resource.path(), {"metadata": {"name": _POLICY}, "spec": spec})
