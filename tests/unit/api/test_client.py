"""How the client treats an API server that is starting, busy or old."""

import json
import socket

import pytest

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core import kubeconfigs


def fail_with(api, *statuses):
    """Make the next requests fail, and return the list that collects all requested paths."""
    paths = []

    def admit(method, path, *_):
        paths.append(path)
        if len(paths) <= len(statuses):
            raise ApiError(statuses[len(paths) - 1], f"failure {len(paths)}")

    api.admit = admit
    return paths


def test_a_read_is_repeated_while_the_server_is_busy(api):
    fail_with(api, 429, 429)
    assert api.list("/api/v1/nodes") == []


def test_only_a_404_means_that_an_object_is_absent(api):
    fail_with(api, 403)
    with pytest.raises(ApiError):
        api.find("/api/v1/nodes/a")
    assert api.find("/api/v1/nodes/a") is None


@pytest.mark.parametrize(("status", "paths"), [(404, ["/readyz", "/healthz"]), (500, ["/readyz"])])
def test_healthz_counts_only_on_a_server_without_readyz(api, status, paths):
    asked = fail_with(api, status)
    assert api.ready() is (status == 404)
    assert asked == paths


def test_a_wait_for_the_server_ends_with_the_cause(api):
    fail_with(api, *[500] * 50)
    with pytest.raises(ApiError, match="not ready after 1 s: failure"):
        api.wait_ready(1)
    api.wait_ready(60)


def test_a_broken_kubeconfig_is_never_quoted(tmp_path):
    (tmp_path / "config").write_text("token: marker: [")
    with pytest.raises(ApiError) as caught:
        Client(tmp_path / "config").get("/version")
    assert str(caught.value) == f"{tmp_path}/config is not a complete kubeconfig"


def test_a_lost_connection_is_not_blamed_on_the_error_that_was_being_handled(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{closed.getsockname()[1]}"
        (tmp_path / "config").write_text(json.dumps(kubeconfigs.build("c", server, "", "me", {})))
        try:
            raise ApiError(409, "it exists already")
        except ApiError:
            with pytest.raises(ApiError, match=f"no answer from {server}: .*Connection refused"):
                Client(tmp_path / "config").get("/version")
