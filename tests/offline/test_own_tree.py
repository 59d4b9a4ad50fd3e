"""The model check, the plan and the migration on a checkout of an MCP model, away from its salt master."""

import subprocess

import pytest
import yaml

from _k8s_formula.validation import workers
from tests.support.paths import CHECKOUT
from tools import model_check, model_choice
from tools.model_tree import ModelError, Tree

# It has no nodes/ and no service classes, repeats a key, and uses a parameter of another formula's class.
FILES = {
    "classes/cluster/lab/init.yml": """
parameters:
  _param:
    cluster_domain: lab.test
    cluster_local_address: ${_param:single_address}
    master_address: 192.0.2.99
    master_address: 192.0.2.11
    role: kubelet
    kubelet_word: hush
    kubernetes_kubelet_token: ${_param:${_param:role}_word}
    kubernetes_kube-proxy_token: hush-proxy
  ntp: {server: '${_param:from_the_ntp_formula}'}
  kubernetes:
    common:
      hyperkube: {image: 'example.org/hyperkube:v1.11.2'}
""",
    "classes/cluster/lab/compute.yml": """
classes: [service.ntp.client, service.kubernetes.pool.single, cluster.lab]
""",
    "classes/cluster/lab/big.yml": "parameters: {kubernetes: {pool: {labels: {size: '1e3'}}}}",
    "classes/cluster/lab/infra/config.yml": """
classes: [service.salt.master.single, cluster.lab]
parameters:
  _param: {spare_address: 192.0.2.77}
  reclass:
    storage:
      node:
        rack:
          name: cmp<<count>>
          domain: ${_param:cluster_domain}
          classes: ['cluster.${_param:cluster_name}.compute']
          repeat:
            count: 3
            digits: 2
            ip_ranges: {main: '192.0.2.101-192.0.2.102,192.0.2.201-192.0.2.250'}
            network_ranges: {own: 10.1.0.1/24-10.1.9.1/24}
            params:
              single_address: {value: <<main>>}
              gateway: {value: <<own>>}
              slot: {value: 'slot<<count>>', start: 7}
        big: {name: cmp02, classes: [cluster.lab.big]}
        spare:
          name: spare
          domain: ${_param:cluster_domain}
          classes: [cluster.lab.compute]
          params: {single_address: '${_param:spare_address}'}
""",
}
CONFIG = "classes/cluster/lab/infra/config.yml"
WORKERS = ["cmp01.lab.test", "cmp02.lab.test", "cmp03.lab.test", "spare.lab.test"]


@pytest.fixture
def tree(tmp_path):
    def write(changes=()):
        for name, text in (FILES | dict(changes)).items():
            (tmp_path / "my tree" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "my tree" / name).write_text(text)
        return tmp_path / "my tree"

    return write


def make(*words):
    return subprocess.run(["make", "-s", *words], cwd=CHECKOUT, capture_output=True, text=True)


def pool(path, node, model=None):
    return model_choice.compiled(Tree(path, partial=True), node, model).pillar["kubernetes"]["pool"]


def test_nodes_come_from_the_salt_masters_role(tree):
    path = tree()
    assert sorted(Tree(path).nodes) == WORKERS
    addresses = [pool(path, name)["address"] for name in WORKERS]
    assert addresses == ["192.0.2.101", "192.0.2.102", "192.0.2.201", "192.0.2.77"]
    assert Tree(path).top("cmp03.lab.test").parameters["_param"] == {
        "single_address": "192.0.2.201",
        "gateway": "10.1.2.1",
        "slot": "slot9",
    }
    second = pool(path, "cmp02")
    assert (second["host"]["name"], second["labels"], second["token"]["kubelet"]) == (
        "cmp02",
        {"size": "1e3"},
        "hush",
    )


def test_nodes_come_from_a_salt_masters_node_unless_it_has_written_them(tree):
    master = "{classes: [cluster.lab.infra.config], parameters: {_param: {cluster_name: lab}}}"
    assert sorted(Tree(tree({"nodes/cfg01.lab.test.yml": master})).nodes) == ["cfg01.lab.test", *WORKERS]
    assert sorted(Tree(tree({"nodes/_generated/cmp09.yml": ""})).nodes) == ["cfg01.lab.test", "cmp09"]


def test_the_check_passes_and_warns_of_a_repeated_key_whose_last_value_counts(tree, capsys):
    assert model_check.main([str(tree())]) == 0
    output = capsys.readouterr().out
    assert (
        "warning [duplicate-key] classes/cluster/lab/init.yml repeats the key master_address (line 7)"
        in output
    )
    assert "warning [partial-tree]" in output
    assert "nodes: 4, errors: 0" in output
    assert pool(tree(), "cmp01")["apiserver"]["host"] == "192.0.2.11"


@pytest.mark.parametrize(
    ("old", "new", "cause", "nodes"),
    [
        ("{spare_address:", "{other:", f"node:spare gives no node: {CONFIG} uses _param:spare_address", 3),
        ("count: 3", "count: 60", "node:rack:repeat has a range with fewer addresses", 0),
        ("count: 3", "count: many", "node:rack has a value of the wrong form", 0),
        ("name: cmp02,", "name: cmp04,", "node:big lacks the key domain", 0),
        ("service.salt.master.single", "system.salt.master", "system.salt.master, which does not exist", 4),
    ],
)
def test_a_fault_in_the_list_of_nodes_is_named(tree, capsys, old, new, cause, nodes):
    assert model_check.main([str(tree({CONFIG: FILES[CONFIG].replace(old, new)}))]) == 1
    output = capsys.readouterr().out
    assert cause in output
    assert f"nodes: {nodes}, errors: 1" in output


def test_a_parameter_that_the_formula_needs_is_still_demanded(tree):
    init = "classes/cluster/lab/init.yml"
    path = tree({init: FILES[init].replace("kubernetes_kube-proxy_token", "other")})
    with pytest.raises(ModelError, match="uses _param:kubernetes_kube-proxy_token") as error:
        pool(path, "cmp01")
    assert "ntp" not in str(error.value)


def test_clusters_that_share_node_names_are_told_apart_by_model(tree):
    twin = {
        name.replace("/lab/", "/twin/"): text.replace("cluster.lab", "cluster.twin")
        for name, text in FILES.items()
    }
    path = tree({name: text.replace("192.0.2.77", "192.0.2.78") for name, text in twin.items()})
    assert [pool(path, "spare", model)["address"] for model in ("lab", "twin")] == [
        "192.0.2.77",
        "192.0.2.78",
    ]
    with pytest.raises(ModelError, match="several nodes are named spare; add MODEL="):
        pool(path, "spare")


def test_a_copy_of_a_salt_masters_tree_with_its_configuration_and_dead_links(tree):
    config = r"{nodes_uri: hosts, class_mappings: ['\* cluster.lab.compute', '/^(big)/ cluster.lab.\\1']}"
    node = "parameters: {_param: {cluster_name: lab, single_address: 192.0.2.5}, linux: {system: {name: a}}}"
    path = tree({"reclass-config.yml": config, "hosts/big1.yml": node, "classes/service/mine.yml": ""})
    (path / "classes/service/kubernetes").symlink_to("nowhere")
    (path / "classes/service/loop").symlink_to("..")
    assert pool(path, "big1")["labels"] == {"size": "1e3"}


@pytest.mark.parametrize("config", ["[a]", "class_mappings: 1", "ignore_class_notfound_regexp: ['(']"])
def test_a_faulty_configuration_is_named(tree, config):
    with pytest.raises(ModelError, match=r"^reclass-config\.yml "):
        Tree(tree({"reclass-config.yml": config}))


@pytest.mark.parametrize("with_workers", [True, False])
def test_the_check_warns_of_virtlet_without_a_worker(with_workers):
    tree = Tree(CHECKOUT / "metadata")
    wanted = ("ctl01", "cmp01") if with_workers else ("ctl01",)
    tree.nodes = {
        name: file for name, file in tree.nodes.items() if "virtlet" in name and name.startswith(wanted)
    }
    messages = [finding.message for finding in model_check.check(tree, tree.nodes)]
    assert (workers.NO_WORKER in messages) != with_workers


def test_make_plan_for_another_release(tree):
    done = make("plan", f"TREE={tree()}", "NODE=cmp03", "VERSION=1.34.3")
    assert done.stdout.startswith("Plan for worker cmp03 at 192.0.2.201, Kubernetes 1.34.3\n"), done.stderr
    assert "a running cluster moves only to the next minor release" in done.stdout
    assert "\n    version: 1.34.3\n" in done.stdout
    assert "hush" not in done.stdout


def test_make_migrate_prints_only_the_overrides_on_its_standard_output(tree):
    done = make("migrate", f"TREE={tree()}", "NODE=cmp01", "VERSION=1.12.3")
    assert yaml.safe_load(done.stdout) == {
        "kubernetes": {"common": {"version": "1.12.3", "hyperkube": {"image": ""}}}
    }
    assert (done.returncode, "repeats the key" in done.stderr) == (0, True)


def test_make_migrate_says_why_it_refuses():
    done = make("migrate", "MODEL=virtual-mcp11-k8s-contrail", "NODE=ctl01", "VERSION=1.30")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: VERSION=1.30 cannot work with OpenContrail")
