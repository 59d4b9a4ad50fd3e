"""The real kubectl reads the same files as the formula does."""

import json
import subprocess

import pytest

from _k8s_formula.api import manifest_files
from lab.artifacts import binaries
from tests.support import manifests


def kubectl(file):
    """Return the objects that kubectl reads from a file, or None if it refuses the file."""
    argv = ["annotate", "--local", f"--filename={file}", "absent-", r'--output=jsonpath={@}{"\n"}']
    done = subprocess.run(
        [binaries("kubernetes") / "kubectl", *argv], env={"HOME": file.parent}, capture_output=True, text=True
    )
    return None if done.returncode else [json.loads(line) for line in done.stdout.splitlines()]


def essence(objects):
    return json.dumps([(item["apiVersion"], item["kind"], item["spec"]) for item in objects], sort_keys=True)


@pytest.mark.parametrize("row", range(len(manifests.READ)))
def test_kubectl_reads_the_same_objects(tmp_path, row):
    file = manifests.write(tmp_path, manifests.READ[row][0])
    objects, problems = manifest_files.read(str(tmp_path))
    assert (essence(objects), problems) == (essence(kubectl(file)), [])


@pytest.mark.parametrize("row", range(len(manifests.REFUSED)))
def test_kubectl_refuses_the_same_files(tmp_path, row):
    assert kubectl(manifests.write(tmp_path, manifests.REFUSED[row])) is None
