"""Prints, as JSON, a pillar that has every key of the released formula. It runs in the released _modules.

Every value is empty. Each branch with fixed keys also gets the made-up key that is given as the argument.
"""

import importlib
import json
import sys

sys.path.insert(0, ".")
keys, schema, spellings = map(importlib.import_module, ("k8s_keys", "k8s_schema", "k8s_spellings"))


def valid_name(branch):
    for name in ("example", "/example"):
        try:
            branch.names(name)
        except schema.Invalid:
            continue
        return name
    raise ValueError(f"No example name suits the branch: {branch.meaning}")


def filled(declaration, made_up):
    if isinstance(declaration, schema.Group):
        return {name: filled(item, made_up) for name, item in declaration.keys.items()} | {made_up: ""}
    if isinstance(declaration, schema.MapOf) and not isinstance(declaration.item, schema.Key):
        return {valid_name(declaration): filled(declaration.item, made_up)}
    if isinstance(declaration, schema.ListOf):
        return [filled(declaration.item, made_up)]
    return ""


def add_older_spellings(pillar):
    for key in {row.old.format(role=role) for row in spellings.TABLE for role in spellings.ROLES}:
        *parents, name = key.split(":")
        branch = pillar
        for parent in parents:
            branch[parent] = branch.get(parent) or {}
            branch = branch[parent]
        branch.setdefault(name, "")


if __name__ == "__main__":
    tree = filled(keys.PILLAR, sys.argv[1])
    add_older_spellings(tree)
    print(json.dumps(tree))
