"""What a walk says of a real control plane: nothing that refuses it, until a client uses an old API."""

import os

import pytest

from _k8s_formula.api.client import Client
from _k8s_formula.core.releases import NEWEST
from _k8s_formula.operations.walk import rejected
from lab import wait_for
from tests.support.control_plane import ControlPlane

pytestmark = pytest.mark.slow

RELEASES = ["1.15.4"]
if os.environ.get("EVERY_RELEASE"):
    RELEASES += ["1.16.4", "1.17.5", "1.18.8", "1.20.3", "1.21.2", "1.24.3", "1.25.3", "1.29.4", "1.31.4"]
OLD_APIS = {
    15: "apps/v1beta2/deployments",
    24: "batch/v1beta1/cronjobs",
    31: "flowcontrol.apiserver.k8s.io/v1beta3/flowschemas",
}


@pytest.mark.parametrize("version", RELEASES)
def test_the_clusters_own_controllers_refuse_no_walk_and_a_client_does(version, tmp_path):
    with ControlPlane(version, tmp_path) as plane:
        plane.start_controller_manager()
        plane.start_scheduler()
        client = Client(plane.kubeconfig)
        # The namespace controller visits every resource of a namespace that it deletes.
        client.create("/api/v1/namespaces", {"metadata": {"name": "gone"}})
        client.delete("/api/v1/namespaces/gone")
        wait_for(lambda: not client.find("/api/v1/namespaces/gone"), 120)

        def due():
            found = rejected.find([client], client.minor, NEWEST)
            return [each.text for each in found if each.due is not None and each.due <= client.minor]

        assert [due(), due()] == [[], []]
        if old := OLD_APIS.get(client.minor):
            client.list(f"/apis/{old}")
            assert [old in text for text in due()] == [True]
