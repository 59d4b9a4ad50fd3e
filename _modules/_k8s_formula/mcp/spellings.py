"""Older spellings of pillar keys, rewritten to today's before the pillar is read.

An old model under newer classes has both shapes at once. Then today's key wins, as it did on the running
cluster. The engine and the policy switch are the exceptions: classes default their successors to off.
"""

from __future__ import annotations

from typing import Any, Callable, Mapping, NamedTuple, Sequence

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Findings, Invalid

ROLES = ("master", "pool")
_ENGINES = ("calico", "flannel", "opencontrail")


class Tree:
    """A pillar that is never changed in place: an edit copies only the maps on the way to its key."""

    def __init__(self, root: Any) -> None:
        self.root = root

    def get(self, key: str) -> Any:
        value = self.root
        for name in key.split(":"):
            value = value.get(_as_typed(value, name)) if isinstance(value, Mapping) else None
        return None if value == "" else value

    def has(self, key: str) -> bool:
        """Whether the key is there, even with no value."""
        parent, _, name = key.rpartition(":")
        branch = self.get(parent)
        return isinstance(branch, Mapping) and _as_typed(branch, name) in branch

    def put(self, key: str, value: Any) -> None:
        """None removes the key, and the maps that this leaves empty."""
        self.root = _edited(self.root, key.split(":"), value, depth=0)

    def as_typed(self, key: str) -> str:
        """The key in the letter case and hyphens that this pillar has, so that an override meets it."""
        names, branch = [], self.root
        for name in key.split(":"):
            branch = branch if isinstance(branch, Mapping) else {}
            names.append(_as_typed(branch, name))
            branch = branch.get(names[-1])
        return ":".join(names)

    def is_on(self, key: str) -> bool:
        try:
            return t.boolean(self.get(key))
        except Invalid:
            return False


Rule = Callable[[Tree, Any, str, str, Findings], None]  # the tree, the old value, the old key, the new key


def _move(tree: Tree, value: Any, old: str, new: str, findings: Findings) -> None:
    findings.warn(old, f"is an older spelling of kubernetes:{new}")
    tree.put(new, _beneath(tree.get(new), value, old, new, findings))


def _drop(tree: Tree, value: Any, old: str, instead: str, findings: Findings) -> None:
    findings.warn(old, f"has no effect: {instead}; remove it")


def _switch(tree: Tree, value: Any, old: str, new: str, findings: Findings) -> None:
    findings.warn(old, f"is an older spelling of kubernetes:{new}")
    try:
        if t.boolean(value):
            tree.put(new, True)
    except Invalid as cause:
        findings.error(old, str(cause))


def _bare_switch(tree: Tree, value: Any, old: str, new: str, findings: Findings) -> None:
    """The key is still in use, as a map."""
    if isinstance(value, Mapping):
        tree.put(old, value)
    else:
        _move(tree, value, old, new, findings)


def _engine(tree: Tree, value: Any, old: str, network: str, findings: Findings) -> None:
    try:
        engine = t.one_of(*_ENGINES, "none")(value)
    except Invalid as cause:
        findings.error(old, f"{cause}; today's key is kubernetes:{network}:<name>:enabled")
        return
    new, chosen = f"{network}:{engine}:enabled", _chosen(tree, network)
    if engine == "none":  # a default of the classes, which also stands beside an enabled network
        _drop(tree, value, old, f"kubernetes:{network}:<name>:enabled chooses the network", findings)
    elif chosen and tree.get(new) is not None and not tree.is_on(new):
        _drop(tree, value, old, f"kubernetes:{new} is false, and {chosen} is enabled", findings)
    else:
        _switch(tree, True, old, new, findings)


def _pod_range(tree: Tree, value: Any, old: str, network: str, findings: Findings) -> None:
    chosen = _chosen(tree, network)
    name = f"{chosen}:private_ip_range" if chosen in ("flannel", "opencontrail") else "pod_addresses"
    _move(tree, value, old, f"{network}:{name}", findings)


class Spelling(NamedTuple):
    """`{role}` stands for master and for pool, where the pillar has them."""

    old: str
    new: str
    rule: Rule = _move


_ADDONS, _NETWORK = "common:addons", "{role}:network"
_OUTPUT = f"{_ADDONS}:fluentd:aggregator:config:output"
_POLICY = f"{_ADDONS}:calico_policy"

# In order: a row sees what those above it have made.
TABLE = (
    Spelling("master:addons:dns:autoscaler", "master:addons:dns:autoscaler:enabled", _bare_switch),
    Spelling(f"{_ADDONS}:dns:autoscaler", f"{_ADDONS}:dns:autoscaler:enabled", _bare_switch),
    Spelling("master:addons", _ADDONS),
    Spelling(f"{_ADDONS}:virtlet:hosts", "Virtlet runs on every worker", _drop),
    Spelling(f"{_ADDONS}:fluentd:logger", "the fluentd formula collects the nodes' logs", _drop),
    Spelling(f"{_OUTPUT}:es", f"{_OUTPUT}:elasticsearch"),
    Spelling(f"{_POLICY}:enabled", f"{_NETWORK}:calico:policy:enabled", _switch),
    Spelling(f"{_POLICY}:image", f"{_NETWORK}:calico:kube_controllers_image"),
    Spelling(f"{_POLICY}:namespace", "Calico's controllers run in kube-system", _drop),
    Spelling(
        "common:cloudprovider:params:floating_network_id", "common:cloudprovider:params:floating_net_id"
    ),
    Spelling("common:network:engine", "kubernetes:pool:network:<name>:enabled chooses the network", _drop),
    Spelling(
        "common:network:mtu", "each network has its own, as in kubernetes:pool:network:calico:mtu", _drop
    ),
    Spelling(f"{_NETWORK}:engine", _NETWORK, _engine),
    Spelling(f"{_NETWORK}:private_ip_range", _NETWORK, _pod_range),
    Spelling(f"{_NETWORK}:hash", "each download has a hash beside its source", _drop),
    Spelling(f"{_NETWORK}:etcd", f"{_NETWORK}:calico:etcd"),
    Spelling(f"{_NETWORK}:prometheus", f"{_NETWORK}:calico:prometheus"),
    Spelling(f"{_NETWORK}:image", f"{_NETWORK}:calico:image"),
    Spelling(f"{_NETWORK}:mtu", f"{_NETWORK}:calico:mtu"),
    Spelling(f"{_NETWORK}:calicoctl:image", f"{_NETWORK}:calico:calicoctl_image"),
    Spelling(f"{_NETWORK}:cni:image", f"{_NETWORK}:calico:cni_image"),
    Spelling(f"{_NETWORK}:config", f"{_NETWORK}:opencontrail:config"),
    Spelling(f"{_NETWORK}:public_ip_range", f"{_NETWORK}:opencontrail:public_ip_range"),
    Spelling(f"{_NETWORK}:public_network", f"{_NETWORK}:opencontrail:public_network"),
    Spelling(f"{_NETWORK}:contrail_cni:image", f"{_NETWORK}:opencontrail:cni_image"),
    Spelling(f"{_NETWORK}:opencontrail:address", f"{_NETWORK}:opencontrail:config:api:host"),
)


def rewrite(pillar: Any, findings: Findings) -> Any:
    """The kubernetes tree in today's spellings. The one given is left as it is."""
    tree = Tree(pillar)
    roles = [role for role in ROLES if isinstance(tree.get(role), Mapping)]
    for old, new, rule in TABLE:
        for old_key, new_keys in _for_roles(old, new, roles).items():
            value = tree.get(old_key)
            tree.put(old_key, None)
            for new_key in new_keys if value not in (None, {}) else ():
                rule(tree, value, old_key, new_key, findings)
    return tree.root


def spellings_of(key: str) -> list[str]:
    """Today's key, and each older one that is moved to it."""
    keys = [key]
    for old, new, rule in reversed(TABLE):
        for old_key, new_keys in _for_roles(old, new, ROLES).items() if rule is _move else ():
            keys += [
                old_key + known[len(new_key) :]
                for known in keys
                for new_key in new_keys
                if f"{known}:".startswith(f"{new_key}:")
            ]
    return keys


def _for_roles(old: str, new: str, roles: Sequence[str]) -> dict[str, list[str]]:
    if "{role}" in old:
        return {old.format(role=role): [new.format(role=role)] for role in roles}
    return {old: [new.format(role=role) for role in roles] if "{role}" in new else [new]}


def _chosen(tree: Tree, network: str) -> str | None:
    return next((name for name in _ENGINES if tree.is_on(f"{network}:{name}:enabled")), None)


def _beneath(current: Any, older: Any, old: str, new: str, findings: Findings) -> Any:
    """Today's value, with the older one wherever it has none."""
    if current in (None, "") or older in (None, ""):
        return older if current in (None, "") else current
    if isinstance(current, Mapping) and isinstance(older, Mapping):
        merged = dict(current)
        for name, item in older.items():
            typed = _as_typed(current, name)
            merged[typed] = _beneath(current.get(typed), item, f"{old}:{name}", f"{new}:{typed}", findings)
        return merged
    if str(current).lower() != str(older).lower():
        findings.warn(old, f"has no effect: kubernetes:{new} has another value, and wins")
    return current


def _edited(branch: Any, names: list[str], value: Any, depth: int) -> Any:
    if depth == len(names):
        return value
    if not isinstance(branch, Mapping):
        if value is None or branch not in (None, ""):
            return branch  # a wrong type is reported when the pillar is read
        branch = {}
    name = _as_typed(branch, names[depth])
    if value is None and name not in branch:
        return branch
    below = _edited(branch.get(name), names, value, depth + 1)
    if below is not None and below is branch.get(name):
        return branch
    edited = {**branch, name: below}
    if below in (None, {}) and depth:  # an empty master or pool still gives the node that role
        del edited[name]
    return edited


def _as_typed(branch: Mapping[Any, Any], name: Any) -> Any:
    """The key of this map that the schema would read as `name`."""
    if name in branch:
        return name
    return next((typed for typed in branch if _plain(typed) == _plain(name)), name)


def _plain(name: Any) -> str:
    return str(name).strip().lower().replace("-", "_")
