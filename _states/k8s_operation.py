"""The state by which an orchestration runs an operation of the runner k8s. It runs on the salt master."""

from __future__ import annotations

import sys
from typing import Any

import salt.pillar

__env__: str
__grains__: dict[str, Any]
__lowstate__: list[dict[str, Any]]
__opts__: dict[str, Any]
__pillar__: dict[str, Any]
__salt__: dict[str, Any]


def run(name: str, branch: str | None = None) -> dict[str, Any]:
    """Run the operation `name` with the options in the pillar key `branch`, which is `name` by default.

    Unlike salt.runner, this also calls the runner in a dry run, and fails when the runner refuses.
    """
    branch = branch or name
    options, faults = _options(branch)
    if faults:
        comment = "\n".join(["Nothing was done.", *faults])
        return {"name": name, "result": False, "changes": {}, "comment": comment}
    if __opts__["test"]:
        options = {**{key: value for key, value in options.items() if key.lower() != "test"}, "test": True}
    user = {"__pub_user": __opts__["user"]}
    done = __salt__["saltutil.runner"](f"k8s.{name}", kwarg={"saltenv": __env__, **options}, **user)
    if not isinstance(done, dict):
        return {"name": name, "result": False, "changes": {}, "comment": str(done)}
    steps = done.get("steps", ())
    count = len(steps) if done["result"] == "planned" else sum(step["done"] for step in steps)
    result = False if done["retcode"] else None if done["test"] and steps else True
    if result is not False and not str(__opts__.get("state_output")).startswith(("full", "changes")):
        print(done["summary"], file=sys.stderr)  # Salt would leave the comment out.
    return {
        "name": name,
        "result": result,
        "changes": {"steps": count} if count else {},
        "comment": done["summary"],
    }


def _options(branch: str) -> tuple[dict[str, Any], list[str]]:
    """Return the options in the pillar, and what makes them ambiguous."""
    keys = [key for key in (branch, "target", "event_originator") if key in __pillar__]
    if len(__lowstate__) == 1:  # Then the whole inline pillar is meant for this state, misspelt keys too.
        opts = {**__opts__, "pillar": {}}  # Otherwise Salt merges the inline pillar in again.
        stored = salt.pillar.Pillar(
            opts, dict(__grains__), opts["id"], None, pillarenv=opts["pillarenv"]
        ).compile_pillar()
        keys += [key for key in __pillar__ if key not in (*stored, *keys, "event_data")]
    options: dict[str, Any] = {}
    faults = []
    for key in keys:
        value = __pillar__[key]
        if str(key).lower().replace("-", "_") != branch:
            value = {key: value}
        elif value is not None and not isinstance(value, dict):
            faults.append(f"The pillar key {key} must be a map of options to their values.")
            continue
        for option, item in (value or {}).items():
            if options.setdefault(str(option), item) != item:
                faults.append(f"The option {option} is given twice; keep one.")
    return options, faults
