"""How the release table is read."""

import pytest

from _k8s_formula.core.releases import Release


def test_a_row_applies_from_its_first_release_and_not_to_its_last():
    assert [Release(f"1.{minor}.0").has("dockershim") for minor in (23, 24)] == [True, False]
    assert [Release(f"1.{minor}.0").has("dual stack") for minor in (20, 21)] == [False, True]


def test_a_row_of_other_releases_is_empty_and_a_misspelt_name_is_an_error():
    assert Release("1.13.6").get("manifest hash calico") == ""
    with pytest.raises(KeyError):
        Release("1.13.6").get("manifest hash calco")
