"""These tests hold the checkout to all that the released formula offered.

They see the formula only as a user does, through Salt and make, so they do not depend on its layout.
"""

import pytest

from tests.support import released as release


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The folder of the released tree."""
    return release.extract(tmp_path_factory.mktemp("released"))
