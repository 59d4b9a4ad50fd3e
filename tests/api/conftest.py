import contextlib
import functools

import pytest

from lab.artifacts import VERSIONS
from tests.support.control_plane import ControlPlane
from tests.support.object_sets import Set


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    """control_plane(version) gives that release's API server, shared by all tests: use your own names.

    For one of its own, with other flags or controllers, a test enters `ControlPlane(version, tmp_path)`.
    """
    with contextlib.ExitStack() as stack:

        @functools.cache
        def start(version):
            return stack.enter_context(ControlPlane(version, tmp_path_factory.mktemp("control-plane")))

        yield lambda version=VERSIONS["kubernetes"]: start(version)


@pytest.fixture(params=["1.34.3", "1.15.4"])
def s(request, control_plane):
    """A new set on a release with server-side apply, and on one without."""
    return Set(control_plane(request.param))
