"""Holds back, confirms and undoes pruning on real API servers."""

import pytest

from _k8s_formula.api import apply, held_objects, pruned_copies
from _k8s_formula.api.brake import Brake
from lab.host import wait_for
from tests.api.test_apply import Set


def predicted_and_made(s, objects, brake, holder="m1"):
    predicted, made = (
        apply.sync(s.client, s.name, holder, objects, test, settings=brake) for test in (True, False)
    )
    assert (predicted.changes.keys(), predicted.errors) == (made.changes.keys(), made.errors)
    return made


@pytest.mark.parametrize("version", ["1.34.3", "1.15.4"])
def test_a_whole_set_is_held_back_then_deleted_then_put_back(control_plane, version, tmp_path):
    s, brake = Set(control_plane(version)), Brake(directory=str(tmp_path))
    s.client.create("/api/v1/namespaces", s.namespace)
    pod = {"restartPolicy": "Never", "containers": [{"name": "seed", "image": "seed:1"}]}
    objects = [
        s.definition(),
        s.widget("one"),
        s.deployment(),
        s.make("v1", "ServiceAccount", "web"),
        s.make("v1", "Secret", "login", stringData={"word": "hush"}),
        s.make("v1", "Service", "web", spec={"ports": [{"port": 80}]}),
        s.make("batch/v1", "Job", "seed", spec={"template": {"spec": pod}}),
    ]
    created = s.sync(objects).keys()
    address = s.client.get(s.path("services", "web"))["spec"]["clusterIP"]
    changes, [error] = predicted_and_made(s, [], brake)
    assert changes == {}
    assert error in held_objects.problems(s.client)

    assert held_objects.prune(s.client, s.name, brake.copies(), False).changes.keys() == created
    assert predicted_and_made(s, [], brake) == ({}, [])
    wait_for(lambda: s.name not in s.api.kubectl("get", "crds").stdout, every=0.1)
    taker = s.make("v1", "Service", "taker", spec={"ports": [{"port": 80}], "clusterIP": address})
    s.client.create(s.path("services"), taker)

    copies, _ = brake.copies().read()
    predicted, made = (pruned_copies.restore(s.client, copies, test) for test in (True, False))
    assert predicted == made == (dict.fromkeys(created, "created"), [])
    assert s.client.get(s.path("secrets", "login"))["data"] == {"word": "aHVzaA=="}
    assert predicted_and_made(s, [], brake) == pruned_copies.restore(s.client, copies, False) == ({}, [])
    assert s.sync(objects).keys() == created
    assert s.sync([]).keys() == created
