"""A failed run ends with its first cause."""

import pytest

from tests.offline.test_native_states import WORKER, with_site

# Every state of the node requires the packages, so this fails before anything needs systemd or the network.
SITE = """
include: [INCLUDED]
disk check:
  test.fail_without_changes:
    - comment: "The disk is missing.\\nAttach it."
    - require_in:
      - kubernetes.system:packages
"""


@pytest.mark.slow
def test_a_failed_run_ends_with_its_first_cause_once(minion, salt):
    sites = {
        "whole.sls": SITE.replace("INCLUDED", "kubernetes"),
        "part.sls": SITE.replace("INCLUDED", "kubernetes.pool.service"),
    }
    node = with_site(minion, WORKER, salt, sites, grains={"noservices": False})
    cause = "The first state that failed is disk check:\nThe disk is missing.\nAttach it."
    for site, last in (("whole", "kubernetes.succeeded"), ("part", "kubernetes.healthy")):
        run = node.apply(site)
        assert (run.ids[-1], run.failed.get(last)) == (last, cause), run.failed
        assert list(run.failed.values()).count(cause) == 1
