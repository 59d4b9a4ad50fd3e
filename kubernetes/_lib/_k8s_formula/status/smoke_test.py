"""Tests a running cluster by starting pods on its nodes and sending traffic between them."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Callable, TypedDict

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.api.draining import is_master
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.core import programs, waiting
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.errors import EXPECTED, FormulaError
from _k8s_formula.core.parts import Object
from _k8s_formula.core.wording import counted

KUBECTL = "/usr/bin/kubectl"
MAX_NODES = 10
PORT = 8080
POLL_SECONDS = 0.2
COMMAND_SECONDS = 8  # It doubles whenever a command takes longer, so that a slow machine can pass too.

# The pods must start whatever master:pod_security says.
_LENIENT = {f"pod-security.kubernetes.io/{mode}": "privileged" for mode in ("enforce", "warn", "audit")}
# Each pod answers with its own name, so a reply shows who gave it.
_SERVE = f'mkdir -p /www && echo "$0" >/www/index.html && echo "$0" && exec httpd -f -p {PORT} -h /www'
_FETCH = 'for to; do wget -q -T 4 -O - "http://$to/" || { echo "$to does not answer" >&2; exit 1; }; done'


class _CheckFailed(FormulaError):
    """A check does not pass yet. It is tried again until the time is up."""


class Report(TypedDict):
    """The result of a smoke test."""

    ok: bool
    checks: dict[str, str]  # for each check that ran, what it showed or why it failed


def run(kubeconfig: str, image: str, domain: str, timeout: float, nodes: int = 0) -> Report:
    """Run the checks in a temporary namespace, within `timeout` seconds in all, and return the report.

    `image` is a busybox image, and `domain` is the cluster's DNS domain. The test first waits until at least
    `nodes` nodes are Ready.
    """
    test = _SmokeTest(kubeconfig, image, domain)
    deadline = time.monotonic() + timeout
    checks: dict[str, str] = {}

    def passes(name: str, check: Callable[[], str]) -> bool:
        try:
            checks[name] = waiting.retry(check, EXPECTED, deadline - time.monotonic(), POLL_SECONDS)
        except EXPECTED as error:
            checks[name] = f"FAILED: {error}"
            return False
        return True

    stages = (
        {"nodes": lambda: test.nodes(nodes)},
        {"pods": test.pods},
        {"logs": test.logs, "exec": test.execute},
        {"pod-to-pod": test.pod_to_pod, "service": test.service, "dns": test.dns},
    )
    try:
        # All checks of a stage run, but a stage runs only if the one before it passed.
        ok = all(all([passes(name, check) for name, check in stage.items()]) for stage in stages)  # noqa: C419
    finally:
        test.clean_up()
    return {"ok": ok, "checks": checks}


class _SmokeTest:
    """The checks. Each returns a line that says what worked, or raises an error that says what did not."""

    def __init__(self, kubeconfig: str, image: str, domain: str) -> None:
        self.client = Client(kubeconfig)
        self.image, self.domain = image, domain
        self.namespace = f"verify-{os.urandom(4).hex()}"
        self.namespace_path = f"/api/v1/namespaces/{self.namespace}"
        self.node_of: dict[str, str] = {}
        self.address_of: dict[str, str] = {}
        self.created: dict[str, Object] = {}
        self.patience = COMMAND_SECONDS

    def nodes(self, expected: int) -> str:
        registered = list(self.client.list(NODES))
        if sum(not _why_not_ready(node) for node in registered) < expected:
            count = f"{len(registered)} of {expected} nodes have registered"
            raise _CheckFailed("; ".join(filter(None, [count, *map(_why_not_ready, registered)])))
        nodes = [n for n in registered if is_master(n) or not n["spec"].get("unschedulable")]
        if not nodes:
            raise _CheckFailed("no node is registered and schedulable")
        if problems := list(filter(None, map(_why_not_ready, nodes))):
            raise _CheckFailed("; ".join(problems))
        chosen = sorted(nodes, key=lambda node: not is_master(node))[:MAX_NODES]
        self.node_of = {f"web-{number}": node["metadata"]["name"] for number, node in enumerate(chosen)}
        return f"{len(nodes)} Ready"

    def pods(self) -> str:
        self._create("/api/v1/namespaces", self.namespace, {})
        self._create(
            f"{self.namespace_path}/services", "web", {"selector": {"app": "web"}, "ports": [{"port": PORT}]}
        )
        for name, node in self.node_of.items():
            container = {
                "name": "web",
                "image": self.image,
                "imagePullPolicy": "IfNotPresent",
                "command": ["sh", "-c", _SERVE, name],
            }
            spec = {
                "nodeName": node,
                "containers": [container],
                "tolerations": [{"operator": "Exists"}],
                "automountServiceAccountToken": False,
                "terminationGracePeriodSeconds": 1,
            }
            self._create(f"{self.namespace_path}/pods", name, spec)
        pods = {
            pod["metadata"]["name"]: pod["status"] for pod in self.client.list(f"{self.namespace_path}/pods")
        }
        for name, node in self.node_of.items():
            status = pods.get(name, {})
            state = (status.get("containerStatuses") or [{}])[0].get("state", {})
            if "running" not in state or not status.get("podIP"):
                raise _CheckFailed(
                    f"the pod on {node} does not run: {self._why_not_running(name, status, state)}"
                )
            self.address_of[name] = status["podIP"]
        return f"running on {', '.join(self.node_of.values())}"

    def logs(self) -> str:
        for name, node in self.node_of.items():
            if name not in self._kubectl(name, "logs", name).split():
                raise _CheckFailed(f"the log of the pod on {node} lacks what it wrote")
        return f"kubectl logs works on {self._count()}"

    def execute(self) -> str:
        for name, node in self.node_of.items():
            if self._shell(name, "cat /www/index.html").split() != [name]:
                raise _CheckFailed(f"a command in the pod on {node} gave the wrong output")
        return f"kubectl exec works on {self._count()}"

    def pod_to_pod(self) -> str:
        for name, node in self.node_of.items():
            endpoints = [endpoint(address, PORT) for address in self.address_of.values()]
            if self._shell(name, _FETCH, *endpoints).split() != [*self.address_of]:
                raise _CheckFailed(f"the pod on {node} got answers from the wrong pods")
        return f"every pod reaches every pod, on {self._count()}"

    def service(self) -> str:
        address = self.created["web"]["spec"]["clusterIP"]
        for name, node in self.node_of.items():
            if self._shell(name, _FETCH, endpoint(address, PORT)).strip() not in self.node_of:
                raise _CheckFailed(f"the pod on {node} got a wrong answer from {address}")
        return f"{address} answers on {self._count()}"

    def dns(self) -> str:
        host, address = f"web.{self.namespace}.svc.{self.domain}", self.created["web"]["spec"]["clusterIP"]
        for name, node in self.node_of.items():
            # nslookup also fails if the name lacks just one type of record, such as AAAA.
            answer = self._shell(name, 'nslookup "$1" 2>&1 || true', host).split()
            if address not in answer:
                raise _CheckFailed(f"the pod on {node} cannot resolve {host}: {' '.join(answer)}")
        return f"{host} resolves on {self._count()}"

    def clean_up(self) -> None:
        """Delete the pods too. A drain would refuse them until the namespace controller gets to them."""
        if self.created:
            with contextlib.suppress(ApiError):
                self.client.delete(self.namespace_path)
                for name in self.node_of:
                    self.client.delete(f"{self.namespace_path}/pods/{name}")

    def _count(self) -> str:
        return counted(len(self.node_of), "node")

    def _create(self, path: str, name: str, spec: Object) -> None:
        if name not in self.created:
            labels = _LENIENT if name == self.namespace else {"app": "web"}
            body = {"metadata": {"name": name, "labels": labels}, "spec": spec}
            self.created[name] = self.client.find(f"{path}/{name}") or self.client.create(path, body)

    def _why_not_running(self, name: str, status: Object, state: Object) -> str:
        events = self.client.list(
            f"{self.namespace_path}/events", fieldSelector=f"involvedObject.name={name},type=Warning"
        )
        detail = next(iter(state.values()), status)
        words = [detail.get("reason") or status.get("phase"), detail.get("message")]
        return "; ".join(filter(None, [*words, *(event.get("message") for event in events[-1:])]))

    def _shell(self, pod: str, script: str, *arguments: str) -> str:
        return self._kubectl(pod, "exec", pod, "--", "sh", "-c", script, "sh", *arguments)

    def _kubectl(self, pod: str, *arguments: str) -> str:
        kubectl = (KUBECTL, f"--kubeconfig={self.client.kubeconfig}", f"--namespace={self.namespace}")
        without_proxies = {
            name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")
        }
        try:
            done = programs.run(*kubectl, *arguments, env=without_proxies, timeout=self.patience, check=False)
        except programs.ProgramError as error:
            self.patience = min(2 * self.patience, 8 * COMMAND_SECONDS)
            raise _CheckFailed(f"on {self.node_of[pod]}: {error}") from None
        if done.status:
            raise _CheckFailed(f"on {self.node_of[pod]}: {'; '.join(done.stderr.strip().splitlines())}")
        return done.stdout


def _why_not_ready(node: Object) -> str | None:
    conditions = {each["type"]: each for each in node["status"].get("conditions") or ()}
    ready = conditions.get("Ready", {})
    if ready.get("status") == "True":
        return None
    return f"{node['metadata']['name']} is not Ready: {ready.get('message', 'its kubelet has not reported')}"
