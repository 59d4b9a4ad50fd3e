"""`make test-soak` goes on where it was interrupted."""

import subprocess
import sys

import pytest

from lab.host import CHECKOUT

COUNTING = "def test_it():\n    open('../ran', 'a').write('{name}')\n    assert {result}\n"


@pytest.fixture
def soak(tmp_path):
    tree = tmp_path / "tree"
    for folder in ("tests/live", "docs/runbooks"):
        (tree / folder).mkdir(parents=True)
    (tree / "docs/runbooks/upgrade.rst").write_text("")
    (tree / ".gitignore").write_text("__pycache__\n")
    subprocess.run(["git", "init", "--quiet", tree], check=True)

    def run(files):
        for name, text in files.items():
            (tree / name).write_text(text)
        (tmp_path / "ran").write_text("")
        both = "tests/live/test_a.py tests/live/test_b.py"
        command = [CHECKOUT / "tools/run-soak", sys.executable, tmp_path / "records", both]
        done = subprocess.run([*command, "--disable-plugin-autoload"], cwd=tree, capture_output=True)
        return done.returncode, (tmp_path / "ran").read_text()

    return run


def test_a_file_that_has_passed_runs_again_only_after_a_change_of_the_product(soak):
    failing, passing = (COUNTING.format(name="a", result=result) for result in ("False", "True"))
    other = COUNTING.format(name="b", result="True")
    assert soak({"tests/live/test_a.py": failing, "tests/live/test_b.py": other}) == (1, "ab")
    assert soak({}) == (1, "a")
    assert soak({"tests/live/test_a.py": passing}) == (0, "a")
    assert soak({"README.rst": "Other words"}) == (0, "")
    assert soak({"init.sls": "{}"}) == (0, "ab")
