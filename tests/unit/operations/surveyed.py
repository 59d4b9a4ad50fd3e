"""The master on which a step runs."""

import functools

from _k8s_formula.operations.steps import StepContext
from tests.support.nodes import at, build


@functools.cache
def master(runs_etcd=False):
    return build("master", at("master:etcd:managed", runs_etcd))


def context(test=False, **fields):
    return StepContext(master(), [], test, **fields)
