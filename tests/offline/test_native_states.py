"""Each sls declares what its name says, and works with Salt's exclude, require and extend."""

import json

import pytest

from _k8s_formula.components import plan
from _k8s_formula.core import formats
from tests.support.minion import StateRun
from tests.support.nodes import at, tree
from tests.support.paths import CHECKOUT, PILLARS

WORKER = {"kubernetes": tree("pool", {"pool": {"address": "192.0.2.10"}})}
VIRTLET = at("common:addons:virtlet:enabled", True)
METRICS = "common:metrics:enabled"
KUBELET, PROXY = "/etc/default/kubelet", "/etc/default/kube-proxy"


def with_site(minion, pillar, salt, files, **options):
    roots = {"file_roots": {"base": ["/srv/site", "/srv/formula"]}, "fileserver_list_cache_time": 0}
    node = minion(pillar, salt, config=roots, **{"id": "cmp01", **options})
    for path, text in files.items():
        node.write(f"/srv/site/{path}", text)
    return node


def declared(node, sls):
    """The ids of the states that an sls itself declares."""
    chunks = node.call("state.show_low_sls", sls).value
    return {chunk["__id__"] for chunk in chunks if chunk["__sls__"] == sls}


def test_kube_proxy_can_be_excluded_and_applied_alone(minion, salt):
    node = minion(WORKER, salt, id="cmp01")
    node.converge(exclude="kubernetes.pool.kube-proxy")
    assert node.path(KUBELET).exists() and not node.path(PROXY).exists()

    node.run("rm", KUBELET)
    alone = node.converge("kubernetes.pool.kube-proxy")
    assert node.path(PROXY).exists() and not node.path(KUBELET).exists()
    assert all(state.startswith("kubernetes.kube-proxy:") for state in alone.changed)


def test_the_exporter_comes_and_goes_with_its_key(minion, salt):
    def pillar(enabled):
        return {"kubernetes": tree("pool", {**at("pool:address", "192.0.2.10"), **at(METRICS, enabled)})}

    node, settings = minion(pillar(True), salt, id="cmp01"), "/etc/kubernetes/status-settings.json"
    node.converge()
    assert node.mode(settings) == 0o600 and not node.apply().changed

    node.set_pillar(pillar(False))
    node.converge()
    assert not node.path(settings).exists()
    assert not [state for state in node.apply().ids if "exporter" in state]


@pytest.mark.parametrize(
    ("part", "enabling", "path"),
    [
        ("balancer", at("common:masters:ctl02", "192.0.2.2"), "/etc/kubernetes/haproxy.cfg"),
        ("network", at("pool:network:flannel:enabled", True), "/etc/cni/net.d/12-flannel.conflist"),
    ],
)
def test_a_node_gets_an_sls_only_until_its_files_are_gone(minion, part, enabling, path):
    node = minion({"kubernetes": formats.merged(WORKER["kubernetes"], enabling)}, id="cmp01")
    node.converge()
    assert node.path(path).exists()

    node.set_pillar(WORKER)
    node.converge()
    assert not node.path(path).exists()
    assert f"kubernetes.{part}" not in node.apply().ids

    node.write(f"/var/lib/kubernetes-formula/owned/{part}.json", "{")
    assert list(node.converge().changed) == [f"kubernetes.{part}"]


@pytest.mark.slow
def test_a_network_declares_only_its_own_files(minion, salt):
    on = {"enabled": True}
    networks = {
        "calico": {**on, "etcd": {"members": [{"host": "192.0.2.11"}]}},
        "flannel": on,
        "genie": {**on, "image": "example.org/genie:1"},
    }
    pillar = {"kubernetes": tree("pool", {"pool": {"address": "192.0.2.10", "network": networks}})}
    node = minion(pillar, salt, id="cmp01")

    def configurations():
        return {file.name for file in node.path("/etc/cni/net.d").iterdir()}

    node.converge("kubernetes.master.calico")
    assert configurations() == {"10-calico.conf"} and not node.path(KUBELET).exists()
    node.converge(exclude="kubernetes.pool.flannel")
    assert configurations() == {"10-calico.conf", "00-genie.conf"}

    node.set_pillar(WORKER)
    node.converge()
    assert configurations() == set()


@pytest.mark.slow
def test_an_addon_that_was_written_alone_is_predicted_once_and_removed_with_its_key(minion, salt):
    storage = {"engine": "glusterfs", "members": [{"host": "192.0.2.30"}]}
    node = minion({"kubernetes": tree("master", {"master": {"storage": storage}})}, salt)
    both = node.converge("kubernetes.master.glusterfs,kubernetes.master.kube-addons", test=True)
    assert sum("glusterfs" in path for changes in both.changed.values() for path in changes) == 1

    node.converge("kubernetes.master.glusterfs")
    assert [folder.name for folder in node.path("/etc/kubernetes/addons").iterdir()] == ["glusterfs"]

    node.set_pillar({"kubernetes": tree("master")})
    node.converge("kubernetes.master.kube-addons")
    assert {folder.name for folder in node.path("/etc/kubernetes/addons").iterdir()} == {
        "coredns",
        "network-policies",
    }


REQUIRED = [
    "master",
    "master.service",
    "master.controller",
    "master.calico",
    "pool",
    "pool.kube-proxy",
    "pool.calico",
]
SITE = """
include:
{%- for sls in REQUIRED %}
  - kubernetes.{{ sls }}
{%- endfor %}

{%- for sls in REQUIRED %}
after {{ sls }}:
  test.nop:
    - order: 1
    - require:
      - sls: kubernetes.{{ sls }}
{%- endfor %}

extend:
  kubernetes.kubelet:/etc/default/kubelet:
    file.managed:
      - mode: '0640'
  kubernetes.pillar:
    k8s_node.valid:
      - watch:
        - test: a change

a change:
  test.succeed_with_changes: []
"""


def test_a_site_can_require_an_sls_extend_a_state_and_watch(minion, salt):
    site = {"site.sls": SITE.replace("REQUIRED", str(REQUIRED))}
    node = with_site(minion, PILLARS / "master_cluster.sls", salt, site, id="ctl01")
    run = node.converge("site")

    position = run.ids.index
    assert position(f"kubernetes.kubelet:{KUBELET}") < position("after master.service")
    assert position(f"kubernetes.kube-proxy:{PROXY}") < position("after pool.kube-proxy")
    assert position(f"kubernetes.kube-proxy:{PROXY}") < position("after pool")
    assert position("kubernetes.apiserver:/etc/default/kube-apiserver") < position("after master")
    assert node.mode(KUBELET) == 0o640
    assert run["kubernetes.pillar"]["warnings"]


@pytest.mark.slow
def test_each_unit_is_declared_by_the_sls_of_its_name(minion):
    node = minion({"kubernetes": tree("master")}, grains={"noservices": False})
    for sls, unit in {
        "pool.kube-proxy": "kube-proxy:kube-proxy",
        "pool.service": "kubelet:kubelet",
        "pool.runtime": "runtime:containerd",
        "pool.agent": "agent:kube-node-agent",
        "master.controller": "apiserver:kube-apiserver",
        "master.setup": "reconciler:kube-addon-manager",
    }.items():
        assert f"kubernetes.{unit}" in declared(node, f"kubernetes.{sls}")


@pytest.mark.slow
def test_a_state_that_requires_the_formula_does_not_run_after_a_failure(minion, salt):
    site = "include: [kubernetes]\nafter: {test.nop: [require: [sls: kubernetes]]}\n"
    node = with_site(minion, WORKER, salt, {"site.sls": site})
    node.run("mkdir", "-p", KUBELET)
    assert "requisite failed" in node.apply("site").failed["after"]


@pytest.mark.slow
def test_a_pattern_excludes_a_whole_role(minion, salt):
    node = minion(PILLARS / "control.sls", salt)
    assert not [state for state in node.converge(exclude="kubernetes.control*").ids if ".control-" in state]
    assert [state for state in node.converge().ids if ".control-" in state]


# The ids of the states that the parts call for, as a site's sls works them out.
EVERYTHING = """
{%- from 'kubernetes/map.jinja' import node with context %}
{%- set ids = [] %}
{%- for name in PARTS %}
{%-   set part = salt['k8s_sls.call']('sls.part', name) %}
{%-   if part and (part.written[1:] or part.downloads or part.objects) %}
{%-     set kinds = dict(packages=part.packages, modules=part.kernel_modules, downloads=part.downloads) %}
{%-     do ids.extend(part.written) %}
{%-     for item in kinds.items() | selectattr(1) | map('first') | list + part.links | list
          + part.sysctls | map('first') | list + part.certificates + part.units + part.objects %}
{%-       do ids.append(part.id ~ ':' ~ item) %}
{%-     endfor %}
{%-   endif %}
{%- endfor %}
ids:
  test.nop:
    - ids: {{ ids | tojson }}
"""
VIP = {
    "common": {"masters": {"ctl01": "192.0.2.10", "ctl02": "192.0.2.12", "ctl03": "192.0.2.13"}},
    "master": {"apiserver": {"vip_address": "192.0.2.9", "vip_managed": True}},
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "pillar",
    [
        *(PILLARS / f"{name}.sls" for name in ("control", "pool_contrail4_0")),
        {"kubernetes": tree("master", VIP)},
        {"kubernetes": tree("master", at(METRICS, True))},
    ],
    ids=["control", "contrail", "vip", "metrics"],
)
def test_the_sls_files_declare_everything_that_the_parts_hold(minion, pillar):
    site = {"everything.sls": EVERYTHING.replace("PARTS", str(list(plan.PARTS)))}
    node = with_site(minion, pillar, "3008", site, id="ctl01", grains={"noservices": False})
    found = node.call("state.show_sls", "kubernetes").value.keys()
    wanted = node.call("state.show_low_sls", "everything").value[0]["ids"]
    assert "kubernetes.kubelet:kubelet" in wanted
    assert set(wanted) - found == set()


def test_salt_renders_the_kubelets_template_as_the_library_does(minion, salt):
    """The record of the kubelet's flags is kept under the digest of the library's text."""
    pillar = {"kubernetes": tree("pool", {"pool": {"address": "192.0.2.10"}, **VIRTLET})}
    node = minion(
        pillar, salt, id="cmp01", config={"jinja_env": {"trim_blocks": True, "lstrip_blocks": True}}
    )
    node.converge("kubernetes.pool.service")

    node.write("/srv/part.sls", "{{ salt['k8s_sls.call']('sls.part', 'kubelet') | json }}")
    part = node.call("slsutil.renderer", "/srv/part.sls", default_renderer="jinja|json").value
    planned = part["files"][KUBELET]
    assert planned["context"] and node.read(KUBELET) == json.loads(planned["contents"])
    assert "extraRuntime=virtlet" in node.read(KUBELET)


@pytest.mark.slow
def test_an_old_salt_is_told_so_by_every_sls(minion):
    node = minion(WORKER, grains={"saltversioninfo": [2019, 2, 0]})
    files = (path.relative_to(CHECKOUT) for path in CHECKOUT.glob("kubernetes/**/*.sls"))
    others = {"orchestrate", "reactor", "clean.sls"}
    names = [".".join(file.with_suffix("").parts) for file in files if not others & set(file.parts)]
    run = node.apply(",".join(name.removesuffix(".init") for name in names))
    assert list(run.failed) == run.ids == ["kubernetes.salt"]


def test_the_most_specific_override_of_a_template_wins(minion, salt):
    stock = "{% include 'salt://kubernetes/files/systemd/service.jinja' %}"
    overrides = {
        "default/systemd/service.jinja": "for every unit",
        "default/systemd/kubelet.service.jinja": "for the kubelet",
        "Debian/systemd/kube-proxy.service.jinja": "for Debian",
        "cmp01/systemd/kube-proxy.service.jinja": "for cmp01",
        "cmp02/systemd/service.jinja": "for another minion",
    }
    files = {f"kubernetes/files/{path}": f"{stock}# {text}\n" for path, text in overrides.items()}
    flags = stock.replace("service.jinja", "default.jinja") + "GOGC=50\n"
    files["kubernetes/files/default/systemd/kubelet.default.jinja"] = flags
    node = with_site(minion, WORKER, salt, files)
    node.converge()

    units = {"kubelet": "the kubelet", "kube-proxy": "cmp01", "kube-node-agent": "every unit"}
    for unit, text in units.items():
        lines = node.read(f"/etc/systemd/system/{unit}.service").splitlines()
        assert lines[-2:] == ["WantedBy=multi-user.target", f"# for {text}"]
    assert {" --hostname-override=cmp01 \\", "GOGC=50"} <= set(node.read(KUBELET).splitlines())


@pytest.mark.slow
def test_a_broken_override_is_named_before_anything_changes(minion):
    pillar = {
        "kubernetes": {**WORKER["kubernetes"], "tofs": {"path_prefix": "site", "files_switch": ["roles"]}}
    }
    files = {"site/files/edge/systemd/default.jinja": "{{ no_such_value }}"}
    node = with_site(minion, pillar, "3008", files, grains={"roles": ["web", "edge"]})
    bare = node.snapshot()

    assert "salt://site/files/edge/systemd/default.jinja cannot be rendered" in node.apply().failed["render"]
    assert node.snapshot() == bare


@pytest.mark.slow
@pytest.mark.parametrize("has_user", [False, True])
def test_etcds_user_and_directory_are_predicted_and_a_packages_user_stays(minion, salt, has_user):
    node = minion({"kubernetes": tree("master")}, salt, grains={"noservices": False})
    if has_user:
        node.run("useradd", "--system", "--no-user-group", "--shell", "/bin/false", "etcd")
    high = node.call("state.show_sls", "kubernetes.master.controller").value
    ids = [f"kubernetes.etcd.{name}" for name in ("group", "user", "data")]
    alone = {"kubernetes.etcd": {"test": ["nop"]}, **{each: high[each] for each in ids if each in high}}

    predicted, real, again = (
        StateRun(node.call("state.high", json.dumps(alone), test=test)) for test in (True, False, False)
    )

    assert (predicted.failed, real.failed, again.changed) == ({}, {}, {})
    assert predicted.changed.keys() == real.changed.keys()
    assert node.run("stat", "-c", "%U:%G:%a", "/var/lib/etcd/kubernetes").stdout == "etcd:etcd:700\n"
    shell = node.run("getent", "passwd", "etcd").stdout.strip().rpartition(":")[2]
    assert shell == ("/bin/false" if has_user else "/usr/sbin/nologin")


SITE_PACKAGES = """
include: [kubernetes.pool.balancer]
the site's package:
  pkg.installed:
    - name: of-the-site
    - order: ORDER
"""


@pytest.mark.slow
@pytest.mark.parametrize("order", ["1", "last"])
def test_no_package_state_is_merged_with_another(minion, salt, order):
    common = {**VIP["common"], "pkgs": ["of-the-pillar"]}
    pillar = {"kubernetes": tree("pool", {"common": common, "pool": {"address": "192.0.2.101"}})}
    site = {"site.sls": SITE_PACKAGES.replace("ORDER", order)}
    node = with_site(minion, pillar, salt, site, grains={"noservices": False})
    node.write("/etc/salt/minion.d/aggregate.conf", "state_aggregate: true\n")
    # apt would keep trying its sources, which are out of reach.
    node.run("rm", "-rf", "/usr/sbin/haproxy", "/etc/apt/sources.list", "/etc/apt/sources.list.d")
    run = node.apply("site", test=True)
    assert "ecursive requisite" not in run.output
    assert list(run.changed["the site's package"]) == ["of-the-site"]
    assert "of-the-pillar" in run.changed["kubernetes.system:packages"]
    assert "haproxy" not in run.changed["kubernetes.system:packages"]


@pytest.mark.slow
def test_a_run_does_not_ask_for_the_map_once_for_each_sls(minion, salt):
    node = minion(WORKER, salt, id="cmp01")
    node.sync()
    log = node.call("state.show_sls", "kubernetes", "--log-level=debug").output
    assert log.count("looking at rel_path 'kubernetes/pool/service.sls'") == 1
    assert log.count("looking at rel_path 'kubernetes/map.jinja'") == 2
