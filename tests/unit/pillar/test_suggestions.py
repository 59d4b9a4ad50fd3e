"""The key that a warning suggests for one that is not known."""

import pytest

from tests.support.nodes import at, build


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("master:cert_location", "cert_source"),
        ("master:service_range", "service_addresses"),
        ("master:verbosty", "verbosity"),
        ("master:apiserver:adress", "address"),
        ("master:network:calico:mut", "mtu"),
        ("master:operation", None),
        ("master:location", None),
    ],
)
def test_a_suggestion_is_related_or_absent(key, meant):
    (warning,) = build("master", at(key, "value")).findings.warnings
    assert warning.partition("; did you mean ")[2] == (f"{meant}?" if meant else "")
