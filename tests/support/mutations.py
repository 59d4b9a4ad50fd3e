"""Valid pillars, and ways to change them."""

import copy

import salt.utils.yaml

from _k8s_formula.addons import catalog
from tests.support.nodes import tree
from tests.support.paths import PILLARS

KEYS = [key.split(":") for key, _ in catalog.PILLAR.walk("") if key]
VALID = [tree("master"), tree("pool")] + [
    salt.utils.yaml.safe_load(path.read_text())["kubernetes"] for path in sorted(PILLARS.glob("*.sls"))
]
SWITCHED = {path[-2] for path in KEYS if path[-1] == "enabled"}
PLAUSIBLE = [
    None, True, False, 0, 1, -1, 6443, 1.3, 10**30, float("inf"), "", " ", "yes", "1.15.4", "1.10.4",
    "1.37.0", "10.0.0.1", "fd00::1", "0.0.0.0/0", "255.255.255.255/32", "fd00::/56", "10.1.0.0/16,fd00::/56",
    "/a b", "/", "https://example.org/a", "salt://missing", "a:b", "a=b:NoSchedule", "Node-01",
    "mcp", "own", "99999999999h",
    '"', "$(id)", "{{ 7 * 7 }}", "a\r\nb", "\ufeffa", "😀", "\0", b"\xff", [], {}, [None], [[]], {1: 2},
]  # fmt: skip


def mutated(base, changes):
    result = copy.deepcopy(base)
    for path, value in changes:
        branch, value = result, copy.deepcopy(value)
        if "<n>" in path:
            path, below = path[: path.index("<n>")], path[path.index("<n>") + 1 :]
            value = [mutated({}, [(below, value)]) if below else value]
        for name in (name.replace("<name>", "one") for name in path[:-1]):
            if not isinstance(branch.get(name), dict):
                branch[name] = {"enabled": True} if name in SWITCHED else {}
            branch = branch[name]
        branch[path[-1].replace("<name>", "one")] = value
    return result
