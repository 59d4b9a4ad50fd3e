"""Rewrites older spellings of pillar keys to the current ones, before the pillar is read.

An old MCP model that uses newer reclass classes has both spellings at once. The current key then wins, as it
did with Mirantis' formula. The exceptions are network:engine and calico_policy:enabled, because the newer
classes set the keys that replace them to false by default.
"""

from __future__ import annotations

from typing import Any, Callable, Mapping, NamedTuple, Sequence

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.findings import Findings, Invalid, spelling

ROLES = ("master", "pool")
_ENGINES = ("calico", "flannel", "opencontrail")
_NAMED = 3  # The warning names this many older keys, and counts the rest.


class Tree:
    """Reads and edits a pillar by keys such as "common:addons:dns", in any letter case.

    The pillar that it was given never changes: an edit copies the maps on the way to its key.
    """

    def __init__(self, root: Any) -> None:
        self.root = root

    def get(self, key: str) -> Any:
        """Return the value of a key, or None if it is unset or empty text."""
        value = self.root
        for name in key.split(":"):
            value = value.get(_as_written(value, name)) if isinstance(value, Mapping) else None
        return None if value == "" else value

    def has(self, key: str) -> bool:
        """Return whether the key is there, even if it has no value."""
        parent, _, name = key.rpartition(":")
        branch = self.get(parent)
        return isinstance(branch, Mapping) and _as_written(branch, name) in branch

    def put(self, key: str, value: Any) -> None:
        """Set a key. A value of None removes it, along with any map that is left empty."""
        self.root = _edited(self.root, key.split(":"), value, depth=0)

    def as_written(self, key: str) -> str:
        """Return a key with the letter case and hyphens that it has here, which an override must match."""
        names, branch = [], self.root
        for name in key.split(":"):
            branch = branch if isinstance(branch, Mapping) else {}
            names.append(_as_written(branch, name))
            branch = branch.get(names[-1])
        return ":".join(names)

    def is_on(self, key: str) -> bool:
        """Return whether a key is set to true."""
        try:
            return t.boolean(self.get(key))
        except Invalid:
            return False

    def has_role(self, role: str) -> bool:
        """Return whether the branch master or pool is there and is not disabled."""
        key = f"{role}:enabled"
        return isinstance(self.get(role), Mapping) and (self.get(key) is None or self.is_on(key))


class _Rewriting(Tree):
    """A pillar whose older keys are being moved, and the current keys that each has been moved to."""

    def __init__(self, root: Any) -> None:
        super().__init__(root)
        self.moved: dict[str, list[str]] = {}


# A rule gets the tree without the old key, the old key's value, the old key, and Spelling.new.
Rule = Callable[[_Rewriting, Any, str, str, Findings], None]


def _move(tree: _Rewriting, value: Any, old: str, new: str, findings: Findings) -> None:
    tree.moved.setdefault(old, []).append(new)
    tree.put(new, _merged(tree.get(new), value, old, new, findings))


def _drop(tree: Tree, value: Any, old: str, reason: str, findings: Findings) -> None:
    findings.warn(old, f"has no effect: {reason}; remove it")


def _enable_if_true(tree: _Rewriting, value: Any, old: str, new: str, findings: Findings) -> None:
    tree.moved.setdefault(old, []).append(new)
    try:
        if t.boolean(value) or tree.get(new) is None:
            tree.put(new, t.boolean(value))
    except Invalid as cause:
        findings.error(old, str(cause))


def _move_unless_map(tree: _Rewriting, value: Any, old: str, new: str, findings: Findings) -> None:
    """Move a plain true or false. A map under the same key is the current spelling, and stays."""
    if isinstance(value, Mapping):
        tree.put(old, value)
    else:
        _move(tree, value, old, new, findings)


def _enable_engine(tree: _Rewriting, value: Any, old: str, network: str, findings: Findings) -> None:
    try:
        engine = t.one_of(*_ENGINES, "none")(value)
    except Invalid as cause:
        findings.error(old, f"{cause}; the current key is kubernetes:{network}:<name>:enabled")
        return
    new, chosen = f"{network}:{engine}:enabled", _enabled_network(tree, network)
    if engine == "none":  # MCP's classes set this by default, even where a network is enabled
        _drop(tree, value, old, f"kubernetes:{network}:<name>:enabled chooses the network", findings)
    elif chosen and tree.get(new) is not None and not tree.is_on(new):
        _drop(tree, value, old, f"kubernetes:{new} is false, and {chosen} is enabled", findings)
    else:
        _enable_if_true(tree, True, old, new, findings)


def _move_pod_range(tree: _Rewriting, value: Any, old: str, network: str, findings: Findings) -> None:
    chosen = _enabled_network(tree, network)
    name = f"{chosen}:private_ip_range" if chosen in ("flannel", "opencontrail") else "pod_addresses"
    _move(tree, value, old, f"{network}:{name}", findings)


class Spelling(NamedTuple):
    """An older key and what becomes of it. `{role}` stands for master and pool, if the pillar has them."""

    old: str
    new: str  # the current key or branch, or for _drop, the reason why there is none
    rule: Rule = _move


_ADDONS, _NETWORK = "common:addons", "{role}:network"
_OUTPUT = f"{_ADDONS}:fluentd:aggregator:config:output"
_POLICY = f"{_ADDONS}:calico_policy"

# The order matters, because each row works on the result of the rows above it.
TABLE = (
    Spelling("master:addons:dns:autoscaler", "master:addons:dns:autoscaler:enabled", _move_unless_map),
    Spelling(f"{_ADDONS}:dns:autoscaler", f"{_ADDONS}:dns:autoscaler:enabled", _move_unless_map),
    Spelling("master:addons", _ADDONS),
    Spelling(f"{_ADDONS}:virtlet:hosts", "Virtlet runs on every worker", _drop),
    Spelling(f"{_ADDONS}:fluentd:logger", "the fluentd formula collects the nodes' logs", _drop),
    Spelling(f"{_OUTPUT}:es", f"{_OUTPUT}:elasticsearch"),
    Spelling(f"{_POLICY}:enabled", f"{_NETWORK}:calico:policy:enabled", _enable_if_true),
    Spelling(f"{_POLICY}:image", f"{_NETWORK}:calico:kube_controllers_image"),
    Spelling(f"{_POLICY}:namespace", "Calico's controllers run in kube-system", _drop),
    Spelling(
        "common:cloudprovider:params:floating_network_id", "common:cloudprovider:params:floating_net_id"
    ),
    Spelling(
        "common:cloudprovider:params:region_name",
        "kubernetes:common:cloudprovider:params:region names the region",
        _drop,
    ),
    Spelling(f"{_NETWORK}:enabled", "the key network:<name>:enabled turns each network on", _drop),
    Spelling("pool:allow_privileged", "the key is kubernetes:pool:kubelet:allow_privileged", _drop),
    Spelling("common:network:engine", "kubernetes:pool:network:<name>:enabled chooses the network", _drop),
    Spelling(
        "common:network:mtu", "each network has its own, as in kubernetes:pool:network:calico:mtu", _drop
    ),
    Spelling(f"{_NETWORK}:engine", _NETWORK, _enable_engine),
    Spelling(f"{_NETWORK}:private_ip_range", _NETWORK, _move_pod_range),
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
    """Return a copy of the kubernetes pillar in the current spellings. One warning counts older ones."""
    tree = _rewritten(pillar, findings)
    moved = list(tree.moved.items())
    if len(moved) == 1:
        findings.warn(moved[0][0], f"is an older spelling of {_in_full(moved[0][1])}")
    elif moved:
        named = ", ".join(f"{old} (now {' and '.join(new)})" for old, new in moved[:_NAMED])
        rest = f" and {len(moved) - _NAMED} more, which k8s_config.show lists" if moved[_NAMED:] else ""
        findings.warn("", f"has {len(moved)} keys in an older spelling: {named}{rest}")
    return tree.root


def older_keys(pillar: Any) -> dict[str, str]:
    """Return each key of the kubernetes pillar that has an older spelling, with its current one."""
    return {f"kubernetes:{old}": _in_full(new) for old, new in _rewritten(pillar, Findings()).moved.items()}


def _in_full(keys: Sequence[str]) -> str:
    return " and ".join(f"kubernetes:{key}" for key in keys)


def _rewritten(pillar: Any, findings: Findings) -> _Rewriting:
    tree = _Rewriting(pillar)
    roles = [role for role in ROLES if isinstance(tree.get(role), Mapping)]
    for old, new, rule in TABLE:
        for old_key, new_keys in _for_roles(old, new, roles).items():
            value = tree.get(old_key)
            tree.put(old_key, None)
            for new_key in new_keys if value not in (None, {}) else ():
                rule(tree, value, old_key, new_key, findings)
    return tree


def spellings_of(key: str) -> list[str]:
    """Return a current key, followed by each older key that is moved to it."""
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
    """Return the new keys for each old key, with `{role}` filled in."""
    if "{role}" in old:
        return {old.format(role=role): [new.format(role=role)] for role in roles}
    return {old: [new.format(role=role) for role in roles] if "{role}" in new else [new]}


def _enabled_network(tree: Tree, network: str) -> str | None:
    return next((name for name in _ENGINES if tree.is_on(f"{network}:{name}:enabled")), None)


def _merged(current: Any, older: Any, old: str, new: str, findings: Findings) -> Any:
    """Return the current value, with the older one filling in whatever it leaves unset."""
    if current in (None, "") or older in (None, ""):
        return older if current in (None, "") else current
    if isinstance(current, Mapping) and isinstance(older, Mapping):
        merged = dict(current)
        for name, item in older.items():
            written = _as_written(current, name)
            merged[written] = _merged(
                current.get(written), item, f"{old}:{name}", f"{new}:{written}", findings
            )
        return merged
    if str(current).lower() != str(older).lower():
        findings.warn(old, f"has no effect: kubernetes:{new} has another value, which is used instead")
    return current


def _edited(branch: Any, names: list[str], value: Any, depth: int) -> Any:
    if depth == len(names):
        return value
    if not isinstance(branch, Mapping):
        if value is None or branch not in (None, ""):
            return branch  # a wrong type is reported when the pillar is read
        branch = {}
    name = _as_written(branch, names[depth])
    if value is None and name not in branch:
        return branch
    below = _edited(branch.get(name), names, value, depth + 1)
    if below is not None and below is branch.get(name):
        return branch
    edited = {**branch, name: below}
    if below in (None, {}) and depth:  # a top-level branch stays, since an empty master or pool is a role
        del edited[name]
    return edited


def _as_written(branch: Mapping[Any, Any], name: Any) -> Any:
    """Return the key of this map that is read as `name`, or `name` if there is none."""
    if name in branch:
        return name
    return next((written for written in branch if spelling(written) == spelling(name)), name)
