"""Every pillar key of the released formula is still a known key."""

import json
import subprocess
import sys
from pathlib import Path

MADE_UP = "zzzzzzzz"


def keys_of(value, key="kubernetes"):
    """Every key in a pillar, spelt as k8s_config.check spells it."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [key, *(below for name, item in items for below in keys_of(item, f"{key}:{name}"))]


def test_check_knows_every_released_key(minion, released):
    program = [sys.executable, "-B", Path(__file__).with_name("released_keys.py"), MADE_UP]
    tree = json.loads(subprocess.check_output(program, cwd=released / "_modules"))
    keys = keys_of(tree)
    assert len(keys) > 1000
    node = minion({"kubernetes": tree})
    node.sync()

    call = node.call("k8s_config.check")

    assert isinstance(call.value, dict), call.output
    findings = [finding.split(": ", 1) for finding in call.value["errors"] + call.value["warnings"]]
    # The made-up keys show how the check words an unknown key, and that it has read every branch.
    (unknown,) = (text.rstrip(".") for key, text in findings if key == f"kubernetes:{MADE_UP}")
    called_unknown = {key for key, text in findings if text.startswith(unknown)}
    assert called_unknown == {key for key in keys if key.endswith(MADE_UP)}
