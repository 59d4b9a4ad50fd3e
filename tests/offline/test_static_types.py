"""mypy knows every pillar key and its type from the key's one declaration."""

import re
import subprocess
import sys

from tests.support.paths import CHECKOUT

PROGRAM = """\
from _k8s_formula.pillar.node import Node


def read(node: Node) -> None:
    right: bool = node.own.kubelet.fail_on_swap
    misspelt = node.own.kubelet.fail_on_swop
    wrong_type: str = node.master.apiserver.secure_port
    may_be_unset: str = node.common.mirror
    items: list[str] = node.common.pkgs
    in_a_list = node.master.etcd.members[0].hots
    inherited: int = node.master.verbosity
"""


def test_mypy_rejects_a_misspelt_key_and_accepts_the_right_one(tmp_path):
    (tmp_path / "reader.py").write_text(PROGRAM)
    command = ["-m", "mypy", "--follow-imports=silent", f"--cache-dir={tmp_path}", tmp_path / "reader.py"]

    done = subprocess.run([sys.executable, *command], cwd=CHECKOUT, capture_output=True, text=True)

    rejected = {
        re.findall(r"\w+", PROGRAM.splitlines()[int(line) - 1])[0]: code
        for line, code in re.findall(r"(?m)reader\.py:(\d+): error: .*\[([-a-z]+)\]$", done.stdout)
    }
    assert rejected == {
        "misspelt": "attr-defined",
        "wrong_type": "assignment",
        "may_be_unset": "assignment",
        "in_a_list": "attr-defined",
    }, done.stdout + done.stderr
