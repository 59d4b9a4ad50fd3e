"""The released sls names, support files, reclass classes and make targets are still there."""

import json
import subprocess

import pytest

from tests.support.paths import CHECKOUT

# One Salt process renders every sls, each in a state run of its own.
RENDER_EACH = """
{%- set rendered = {} %}
{%- for name in names %}
{%-   do rendered.update({name: salt['state.show_low_sls'](name)}) %}
{%- endfor %}
{{ rendered | json }}
"""
# Other sls files included these, and no released manual shows them.
INTERNAL = {"kubernetes._common", "kubernetes._network"}


def sls_names(tree):
    paths = [path.relative_to(tree).with_suffix("") for path in (tree / "kubernetes").rglob("*.sls")]
    return {".".join(path.parts).removesuffix(".init") for path in paths} - INTERNAL


def support_files(tree):
    """The files that other formulas load by name."""
    return {path.name for path in (tree / "kubernetes/meta").glob("*.yml")}


def reclass_classes(tree):
    folder = tree / "metadata/service"
    paths = [path.relative_to(folder).with_suffix("") for path in folder.rglob("*.yml")]
    return {".".join(path.parts).removesuffix(".init") for path in paths}


def make_targets(tree):
    listed = subprocess.run(["make", "-s", "-C", tree, "help"], capture_output=True, text=True, check=True)
    return {line.split()[0] for line in listed.stdout.splitlines() if line.startswith("  ")}


@pytest.mark.parametrize(
    ("names", "count"), [(sls_names, 51), (support_files, 6), (reclass_classes, 15), (make_targets, 16)]
)
def test_every_released_name_is_still_there(released, names, count):
    assert len(names(released)) == count
    assert names(released) - names(CHECKOUT) == set()


@pytest.mark.slow
@pytest.mark.parametrize(("pillar", "minion_id"), [("control", "ctl01"), ("pool_cluster", "cmp01")])
def test_every_released_sls_of_a_node_renders_alone(minion, released, pillar, minion_id):
    # Orchestrations and reactors render on the salt master. tests/master runs them.
    names = sorted(
        name for name in sls_names(released) if not {"orchestrate", "reactor"} & {*name.split(".")}
    )
    pillar_file = released / f"tests/pillar/{pillar}.sls"
    node = minion(pillar_file, id=f"{minion_id}.example.test", grains={"noservices": False})
    node.write("/srv/render-each.sls", f"{{%- set names = {json.dumps(names)} %}}{RENDER_EACH}")
    node.sync()

    call = node.call("slsutil.renderer", "/srv/render-each.sls", default_renderer="jinja|json")

    assert isinstance(call.value, dict) and sorted(call.value) == names, call.output
    # Salt returns a list of states, or a list of error messages.
    errors = {
        name: low for name, low in call.value.items() if not all(isinstance(each, dict) for each in low)
    }
    assert errors == {}
    # A pillar with errors would render too, but to nothing except the check.
    assert "kubernetes.kubelet:kubelet" in [state["__id__"] for state in call.value["kubernetes"]]
