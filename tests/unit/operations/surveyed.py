"""The inputs of a step: the master that runs it, and the descriptions of the nodes."""

import functools

from _k8s_formula.operations.steps import STEPS, StepContext
from tests.support.nodes import at, build


@functools.cache
def master(runs_etcd=False):
    return build("master", at("master:etcd:managed", runs_etcd))


def surveyed(name, **fields):
    is_master = name.startswith("ctl")
    return {
        "name": name,
        "minion": f"{name}.x",
        "cluster": "A",
        "errors": [],
        "release": "1.34.3",
        "installed": True,
        "changes": 0,
        "disrupted": False,
        "master": is_master,
        "masters": ["ctl01"],
        "url": None,
        "serving": is_master,
        "behind": False,
        "etcd_moves": False,
        **fields,
    }


def step(name, test=False, runs_etcd=False, **arguments):
    return STEPS[name](StepContext(master(runs_etcd), [], test), **arguments)
