"""The Helm states with the real Helm, a real API server and a chart repository on loopback."""

import base64
import functools
import http.server
import importlib.util
import os
import re
import subprocess
import threading

import pytest

from _k8s_formula import minion
from _k8s_formula.control import helm_releases
from _k8s_formula.functions import client as k8s_client_converge
from _k8s_formula.functions import helm as helm_functions
from _k8s_formula.validation import loader
from lab.artifacts import VERSIONS, binaries
from lab.host import wait_for
from tests.support.paths import CHECKOUT

TEMPLATE = """apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {word: {{ .Values.word | quote }}, chart: {{ .Chart.Version | quote }}}
{{ if .Values.broken }}{{ fail .Values.word }}{{ end }}
"""


class Charts(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == "Basic " + base64.b64encode(b"ada:hush@repo").decode():
            super().do_GET()
        else:
            self.send_error(401)


@pytest.fixture(params=[VERSIONS["helm"], "4.1.3"])
def repository(request, tmp_path, monkeypatch):
    """The address of a repository with two versions of one chart. `commands` logs Helm's command lines."""
    helm = binaries("helm", request.param) / "helm"
    (tmp_path / "helm").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/commands\nexec {helm} "$@"\n')
    (tmp_path / "helm").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for name in ("HOME", "HELM_CONFIG_HOME", "HELM_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    chart, served = tmp_path / "greeter", tmp_path / "served"
    (chart / "templates").mkdir(parents=True)
    (chart / "templates/map.yaml").write_text(TEMPLATE)
    (chart / "values.yaml").write_text("word: hello\n")
    for version in ("1.0.0", "1.1.0"):
        (chart / "Chart.yaml").write_text(f"apiVersion: v2\nname: greeter\nversion: {version}\n")
        subprocess.run([helm, "package", chart, "--destination", served], check=True)
    subprocess.run([helm, "repo", "index", served], check=True)
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Charts, directory=served)
    ) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://ada:hush%40repo@127.0.0.1:{server.server_port}"
        server.shutdown()
    assert "hush" not in (tmp_path / "commands").read_text()


def converged(run):
    """The changes of a run, which a dry run predicted and a second run does not repeat."""
    predicted, made, again = run(True), run(False), run(False)
    assert (predicted["result"], made["result"], again["result"]) == (None, True, True), made["comment"]
    assert predicted["changes"] == made["changes"]
    assert not again["changes"]
    assert "hush" not in str(made)
    return made["changes"]


def test_the_pillars_charts_are_installed_upgraded_and_removed(
    control_plane, repository, monkeypatch, tmp_path
):
    api, namespace = control_plane(), f"charts-{repository.rpartition(':')[2]}"
    values = {"word": "hush: 'grüß' 😀", "count": 10**7, "nothing": None, "text": "1e3"}
    chart = {"chart_name": "site/greeter", "namespace": namespace, "version": "1.0.0", "values": values}
    repos = {"site": {"repository": {"site": repository}}}
    client = {"kubeconfig": str(api.kubeconfig), "helm": {"repos": repos, "charts": {"hi": chart}}}
    monkeypatch.setattr(minion, "node", lambda: loader.build({"kubernetes": {"client": client}}))
    run, release = functools.partial(k8s_client_converge.charts, []), f"release {namespace}/hi"

    def live():
        return api.get("configmap", "hi", f"--namespace={namespace}")["data"]

    assert set(converged(run)) == {"repository site", release}
    assert live() == {"word": values["word"], "chart": "1.0.0"}

    chart.update(version=None, values={})
    assert "word" in converged(run)[release]["values"]
    assert live() == {"word": "hello", "chart": "1.0.0"}

    chart["version"] = "^1.0"
    assert converged(run) == {release: {"chart": {"old": "greeter-1.0.0", "new": "greeter-1.1.0"}}}
    assert live()["chart"] == "1.1.0"

    chart["values"] = {"broken": True, "word": "hush-broken"}
    failed = run(False)
    assert failed["result"] is False
    assert "<value>" in failed["comment"]
    assert "hush" not in str(failed)

    chart["enabled"] = repos["site"]["enabled"] = False
    assert converged(run) == {"repository site": "removed", release: "uninstalled"}
    assert not api.get("configmaps,secrets", f"--namespace={namespace}")["items"]


def loaded(path, **given):
    """A module of the formula, with what Salt's loader would give it."""
    spec = importlib.util.spec_from_file_location(path, CHECKOUT / f"{path}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module).update(given)
    return module


def call(name, *arguments, **options):
    return getattr(helm_functions, name.removeprefix("helm."))(*arguments, **options)


k8s_helm = loaded("_modules/k8s_helm", __salt__={"k8s_sls.call": call})


def state(name, test):
    module, function = name.split(".")
    functions = {f"k8s_helm.{key}": value for key, value in vars(k8s_helm).items()}
    return getattr(loaded(f"_states/{module}", __opts__={"test": test}, __salt__=functions), function)


def test_the_states_take_mcps_arguments(control_plane, repository, monkeypatch, tmp_path):
    monkeypatch.setattr(minion, "node", lambda: loader.build({}))
    api, home = control_plane(), {"helm_home": str(tmp_path / "unused")}
    options = {"kube_config": str(api.kubeconfig), **home}
    (tmp_path / "values.yaml").write_text("word: hush-file\n")

    converged(lambda test: state("k8s_helm_repos.managed", test)("x", present={"site": repository}, **home))
    assert k8s_helm.list_repos() == {"site": repository.replace("ada:hush%40repo@", "")}
    assert state("k8s_helm_repos.updated", False)("x", **home)["result"] is True
    converged(lambda test: state("k8s_helm_repos.managed", test)("x", exclusive=True, **home))
    converged(lambda test: k8s_helm.add_repo("site", repository, test=test))
    assert list(k8s_helm.list_repos()) == ["site"]
    assert converged(lambda test: k8s_helm.remove_repo("site", test=test)) == {"repository site": "removed"}

    arguments = ("local", str(tmp_path / "greeter"), "kube-public", None, str(tmp_path / "values.yaml"))
    converged(lambda test: state("k8s_helm_release.present", test)(*arguments, **options))
    assert api.get("configmap", "local", "--namespace=kube-public")["data"]["word"] == "hush-file"
    assert k8s_helm.release_exists("local", **options) is True
    converged(lambda test: state("k8s_helm_release.absent", test)("local", **options))
    assert k8s_helm.get_release("local", **options) is None
    assert k8s_helm.release_exists("local", **options) is False


# No controller runs this Job, so Helm waits for it until it is killed.
HOOK = """{{ if .Values.hang }}
apiVersion: batch/v1
kind: Job
metadata: {name: hook-{{ .Release.Revision }}, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: hook, image: none}]}}}
{{ end }}
"""


@pytest.mark.soak
def test_the_advice_for_an_interrupted_helm_frees_the_release(
    control_plane, repository, monkeypatch, tmp_path
):
    api, namespace = control_plane(), f"killed-{repository.rpartition(':')[2]}"
    monkeypatch.setenv("KUBECONFIG", str(api.kubeconfig))
    monkeypatch.setattr(helm_releases, "_CONFLICT_SECONDS", 0)
    (tmp_path / "greeter/templates/hook.yaml").write_text(HOOK)
    wanted = helm_releases.WantedRelease("hi", str(tmp_path / "greeter"), namespace, None, {})

    def apply(test=False):
        run = helm_releases.HelmRun(helm_releases.installed_helm(), test)
        run.install(wanted)
        return run.result()

    for cure in ("helm uninstall hi", "helm rollback hi 1"):
        flags = ["--install", "--create-namespace", f"--namespace={namespace}", "--set=hang=true"]
        with subprocess.Popen(["helm", "upgrade", *flags, "hi", wanted.chart]) as helm:
            try:
                wait_for(lambda: api.get("jobs", f"--namespace={namespace}")["items"])
            finally:
                helm.kill()
        api.kubectl("delete", "jobs", "--all", f"--namespace={namespace}")
        predicted, failed = apply(test=True), apply()
        assert (failed["result"], predicted) == (False, failed)
        (command,) = re.findall("`(.*)`", failed["comment"])
        assert command == f"{cure} --namespace {namespace}"
        subprocess.run(command.split(), check=True)
        assert apply()["result"] is True
