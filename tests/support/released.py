"""The released formula, which the promise tests compare with the checkout."""

import subprocess

from tests.support.paths import CHECKOUT

COMMIT = "0d2946d"
# The released commit that wrote each format of a node's records.
FORMATS = {1: COMMIT, 2: "51751ee"}
# Nodes keep a copy of the formula's own Python here, for the programs that run outside Salt.
LIBRARY = "/usr/local/lib/kubernetes-formula"


def extract(folder, commit=COMMIT):
    """Write the released tree into an existing folder, and return the folder."""
    # CI may run as root in a clone that belongs to another user.
    git = ["git", "-c", f"safe.directory={CHECKOUT}", "-C", CHECKOUT]
    archive = subprocess.run([*git, "archive", commit], capture_output=True)
    assert archive.returncode == 0, f"The tests need the full history of the clone: {archive.stderr.decode()}"
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
