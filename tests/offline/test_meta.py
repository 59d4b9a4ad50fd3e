"""The support files, rendered by real Salt as the other formulas do it: with no module of ours synced."""

import json
import subprocess
import tomllib

import pytest
import yaml

from lab.artifacts import binaries
from tests.support.mcp_model import PILLARS_BY_KIND, model
from tests.support.minion import FILE_ROOT, Minion
from tests.support.paths import CHECKOUT, SALTS, SHARED
from tools.model_tree import Tree

FILES = ("salt", "prometheus", "telegraf", "fluentd", "grafana", "sphinx")
FLUENTD = {"fluentd": {"agent": {"enabled": True, "dir": {"positiondb": "/var/pos"}}}}
WORKLOAD = {"service": "web", "note": 'ü: "{{ x }}" #\n😀 ' + "long " * 30, "port": "80", "ports": [80]}

READ_CONTEXT = "{%- set given = salt['cp.get_file_str']('salt://context.json')|load_json %}"
# Every case in one Salt run: an included template sees the loop's `pillar`.
RENDER_ALL = """
{%- set result = {} %}
{%- for name, pillar in cases.items() %}
  {%- do result.update({name: {}}) %}
  {%- for file in files %}
    {%- set text %}{% include 'kubernetes/meta/' ~ file ~ '.yml' %}{% endset %}
    {%- do result[name].update({file: text|load_yaml}) %}
  {%- endfor %}
{%- endfor %}
{{ result|tojson }}
"""


def node(**kubernetes):
    return {"kubernetes": kubernetes, **FLUENTD}


def calico_worker(yes, no, port, share):
    pool = {
        "enabled": yes,
        "address": "10.0.0.5",
        "apiserver": {"host": "10.0.0.1", "secure_port": port},
        "kube_proxy": {"enabled": no},
        "network": {"calico": {"enabled": yes, "prometheus": {"enabled": yes, "port": port}}},
    }
    return node(pool=pool, master={"enabled": no}, monitoring={"instance_minor_threshold_percent": share})


def damaged(tree):
    """The tree with one branch or value at a time replaced by something of the wrong shape."""
    for key, value in tree.items():
        for wrong in (None, "text", ["item"]):
            yield {**tree, key: wrong}
        if isinstance(value, dict):
            yield from ({**tree, key: inner} for inner in damaged(value))


MODELS = Tree(CHECKOUT / "metadata")
MCP = {file.stem: yaml.safe_load(file.read_text()) | FLUENTD for file in SHARED.glob("mcp-pillars/*.yml")}
DAMAGED = {f"damaged-{n}": pillar for n, pillar in enumerate(damaged(calico_worker(True, False, 8443, 0.25)))}
CASES = {
    **MCP,
    **DAMAGED,
    **{name: pillar | FLUENTD for name, pillar in PILLARS_BY_KIND.items()},
    "two-addresses": model("pool", {"pool:network:calico:prometheus:enabled": True}) | FLUENTD,
    **{name: MODELS.compile(name) | FLUENTD for name in MODELS.nodes},
    "no-pillar": {},
    "disabled": node(
        master={"enabled": "False"}, pool={"enabled": False, "network": {"calico": {"enabled": 1}}}
    ),
    "lone-master": node(master={}),
    "own-worker": node(common={"masters": {"b": "fd00::2", "a": "fd00::1"}}, pool={"address": "fd00::5"}),
    "clean": calico_worker(True, False, 8443, 0.25),
    "quoted": calico_worker("True\r", "no", "8443", "0.25"),
    "old-spelling": node(pool={"network": {"engine": "calico"}}),
    "workload": node(pool={"service": {"local": WORKLOAD}}),
}
MASTER, WORKER = "ctl01.k8s-ha-calico.local", "cmp01.k8s-ha-calico.local"
VIRTLET = "k8s-ha-calico-flannel-virtlet.local"


def render(minion, template, **context):
    minion.write(f"{FILE_ROOT}/context.json", json.dumps(context, ensure_ascii=False))
    names = "".join(f"{{%- set {name} = given['{name}'] %}}" for name in context)
    minion.write(f"{FILE_ROOT}/probe", READ_CONTEXT + names + template)
    minion.write(
        f"{FILE_ROOT}/probe.sls", "/tmp/rendered: {file.managed: [source: 'salt://probe', template: jinja]}"
    )
    minion.converge("probe")
    return minion.read("/tmp/rendered")


@pytest.fixture(scope="module", params=SALTS)
def bare(request, needs_root):
    with Minion(CASES[MASTER], salt=request.param) as minion:
        yield minion


@pytest.fixture(scope="module")
def meta(bare):
    return json.loads(render(bare, RENDER_ALL, cases=CASES, files=FILES))


def inputs(meta, case):
    return meta[case]["telegraf"]["agent"]["input"]


def processes(meta, case):
    return inputs(meta, case)["procstat"]["process"]


def server(meta, case):
    return meta[case]["prometheus"]["server"]


def log_filter(meta, case):
    return meta[case]["fluentd"]["agent"]["config"]["label"]["kubernetes"]["filter"]["add_kubernetes_meta"]


def test_every_file_has_its_shape_whatever_the_pillar(meta):
    tops = dict(zip(FILES, ("grain", "server", "agent", "agent", "dashboard", "doc"), strict=True))
    assert meta.keys() == CASES.keys()
    for case, files in meta.items():
        for file, top in tops.items():
            assert list(files[file]) == [top] and isinstance(files[file][top], dict), (case, file)


def test_a_model_without_the_service_classes_is_recognized_as_the_formula_does(meta):
    """Only with MCP's certificates is the kubelet's read-only port open for Telegraf."""
    as_mcp = {name for name in PILLARS_BY_KIND if ":10255" in str(inputs(meta, name))}
    assert as_mcp == {name for name in PILLARS_BY_KIND if name.startswith("mcp")}


def test_calico_is_scraped_at_the_pools_address(meta):
    assert (
        server(meta, "two-addresses")["target"]["static"]["calico"]["endpoint"][0]["address"]
        == "198.51.100.21"
    )


def test_the_minions_own_pillar_gives_the_same(bare, meta):
    """Salt 3008 masks the pillar for some readers."""
    template = RENDER_ALL.replace("cases.items()", "[('own', pillar)]")
    assert json.loads(render(bare, template, files=FILES))["own"] == meta[MASTER]


@pytest.mark.parametrize("case", ["no-pillar", "disabled", "cfg01.k8s-ha-calico.local"])
def test_nothing_is_watched_on_a_machine_without_a_role(meta, case):
    files = meta[case]
    assert files["prometheus"] == {"server": {}}
    assert files["telegraf"] == {"agent": {"input": {}}}
    assert files["fluentd"] == {"agent": {}}
    assert files["grafana"] == {"dashboard": {}}
    assert files["sphinx"]["doc"]["role"] == {}


def test_quoted_values_mean_the_same(meta):
    assert meta["quoted"] == meta["clean"]
    assert set(processes(meta, "quoted")) == {"hyperkube-kubelet", "calico-felix", "bird", "bird6", "confd"}
    assert server(meta, "quoted")["alert"]["CalicoProcessDownMinor"]["if"].endswith("> 0.25")
    assert "calico-felix" in processes(meta, "old-spelling")


def test_the_grain_publishes_the_local_workload_unchanged(meta):
    assert meta["workload"]["salt"] == {"grain": {"kubernetes": {"kubernetes": {"service": WORKLOAD}}}}
    assert meta[WORKER]["salt"] == {"grain": {"kubernetes": {"kubernetes": {}}}}


def test_targets_and_credentials_follow_the_trust(meta):
    target = server(meta, WORKER)["target"]
    assert target["kubernetes"]["api_ip"] == "172.16.10.254"
    assert target["static"]["calico"]["endpoint"] == [{"address": "172.16.10.105", "port": 9091}]
    assert inputs(meta, WORKER)["kubernetes"]["url"] == "http://172.16.10.105:10255"
    assert log_filter(meta, WORKER)["client_key"] == "/etc/kubernetes/ssl/kubelet-client.key"

    assert server(meta, "own-worker")["target"]["kubernetes"]["api_server_endpoint"] == "[fd00::1]:6443"
    assert "kubernetes" not in inputs(meta, "own-worker")
    assert log_filter(meta, "own-worker")["client_key"].startswith("/var/lib/kubelet/pki/")
    assert log_filter(meta, "lone-master")["client_key"] == "/etc/kubernetes/ssl/kubelet-client.key"
    assert "enabled" not in server(meta, "lone-master")["target"]["kubernetes"]


def test_only_workers_watch_virtlet(meta):
    assert "virtlet" in inputs(meta, f"cmp01.{VIRTLET}")
    assert "virtlet" not in inputs(meta, f"ctl01.{VIRTLET}")


@pytest.mark.skipif(not MCP, reason="the compiled MCP pillars are not beside the checkout")
def test_mcp_pillars_get_their_targets_and_processes(meta):
    for case, pillar in MCP.items():
        assert server(meta, case)["target"]["kubernetes"]["enabled"], case
        assert ("hyperkube-apiserver" in processes(meta, case)) == case.endswith(".ctl"), case
        assert ("CalicoProcessDown" in server(meta, case)["alert"]) == (
            "calico-felix" in processes(meta, case)
        )
        assert "calico" not in case or "calico-felix" in processes(meta, case), case
        assert set(meta[case]["sphinx"]["doc"]["role"]) <= set(pillar["kubernetes"]), case
        assert "dummy-" not in json.dumps(meta[case]), case


COMMAND_LINES = {
    "/usr/bin/kubelet --config=/etc/kubernetes/kubelet.yaml": "hyperkube-kubelet",
    "/usr/bin/hyperkube kubelet --v=2": "hyperkube-kubelet",
    "/usr/bin/kube-apiserver --kubelet-client-key=k --proxy-client-key-file=k": "hyperkube-apiserver",
    "/usr/bin/hyperkube apiserver --kubelet-client-key=k": "hyperkube-apiserver",
    "/usr/bin/hyperkube kube-controller-manager --v=2": "hyperkube-controller-manager",
    "/usr/bin/kube-scheduler": "hyperkube-scheduler",
    "/usr/bin/kube-proxy --config=c": "hyperkube-proxy",
    "calico-node -felix": "calico-felix",
    "calico-node -confd": "confd",
    "bird -R -s /var/run/calico/bird.ctl -d": "bird",
    "bird6 -R -s /var/run/calico/bird6.ctl -d": "bird6",
    "/usr/bin/hyperkube kubectl proxy": None,
    "less /usr/bin/kubelet": None,
    "runsv bird": None,
}


def test_each_pattern_finds_its_own_process_only(meta):
    for name, process in processes(meta, MASTER).items():
        grep = ["grep", "-E", process["pattern"]]  # pgrep's dialect
        found = subprocess.run(
            grep, input="\n".join(COMMAND_LINES), capture_output=True, text=True, check=True
        )
        assert found.stdout.splitlines() == [line for line, owner in COMMAND_LINES.items() if owner == name]


def test_telegraf_templates_give_toml(bare, meta):
    named = [values for values in inputs(meta, f"cmp01.{VIRTLET}").values() if "template" in values]
    template = "{% for values in named %}{% include values.template %}\n{% endfor %}"
    assert tomllib.loads(render(bare, template, named=named))["inputs"] == {
        "calico": [{"sockets": ["/var/run/calico/bird.ctl"]}],
        "kubernetes": [{"url": "http://172.16.10.105:10255"}],
        "virtlet": [{"socket": "/run/virtlet.sock"}],
    }


def rule_file(folder, rules):
    (folder / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "test", "rules": rules}]}))
    return "rules.yml"


def rules_of(meta, case):
    section = server(meta, case)
    records = [{"record": name, "expr": rule["query"]} for name, rule in section["recording"].items()]
    return records + [
        {"alert": name, "expr": rule["if"], **{key: rule[key] for key in rule.keys() - {"if"}}}
        for name, rule in section["alert"].items()
    ]


def promtool(folder, *words):
    done = subprocess.run(
        [binaries("promtool") / "promtool", *words], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_rules_pass_promtool_whatever_the_pillar(meta, tmp_path):
    rules = {json.dumps(rule): rule for case in meta if server(meta, case) for rule in rules_of(meta, case)}
    output = promtool(tmp_path, "check", "rules", "--lint=none", rule_file(tmp_path, list(rules.values())))
    assert f"SUCCESS: {len(rules)} rules found" in output
    # The prometheus formula puts annotations between double quotes as they are.
    assert not any('"' in text for rule in rules.values() for text in rule.get("annotations", {}).values())
    assert "ContainerScrapeError" in server(meta, MASTER)["alert"]


@pytest.mark.parametrize(
    ("product", "process", "metric"),
    [("Kubernetes", "hyperkube-kubelet", "procstat_running"), ("Calico", "bird6", "procstat_lookup_running")],
)
def test_process_alerts_rise_with_the_number_of_nodes_down(meta, tmp_path, product, process, metric):
    def case(down, expected):
        series = [
            {
                "series": f'{metric}{{host="n{n}", process_name="{process}"}}',
                "values": f"{int(n >= down)}+0x5",
            }
            for n in range(4)
        ]
        samples = [{"labels": f'{{alertname="{product}Process{name}"}}', "value": 1} for name in expected]
        query = {"expr": 'max by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "4m"}
        return {
            "interval": "1m",
            "input_series": series,
            "promql_expr_test": [query | {"exp_samples": samples}],
        }

    steps = ["Down", "DownMinor", "DownMajor", "Outage"]
    tests = {
        "rule_files": [rule_file(tmp_path, rules_of(meta, MASTER))],
        "tests": [case(down, steps[:down]) for down in range(5)],
    }
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(tests))
    assert "SUCCESS" in promtool(tmp_path, "test", "rules", "tests.yml")


def test_the_dashboard_survives_jinja_and_its_queries_parse(bare, meta, tmp_path):
    (entry,) = meta[MASTER]["grafana"]["dashboard"].values()
    dashboard = json.loads(
        render(bare, "{% import file as text with context %}{{ text }}", file=entry["template"])
    )
    targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
    assert "{{namespace}}" in {target["legendFormat"] for target in targets}
    rules = [{"record": f"panel{n}", "expr": target["expr"]} for n, target in enumerate(targets)]
    assert f"SUCCESS: {len(rules)} rules" in promtool(tmp_path, "check", "rules", rule_file(tmp_path, rules))
