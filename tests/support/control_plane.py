"""A real etcd and API server on loopback, with RBAC on and no nodes."""

import contextlib
import json
import secrets
import subprocess
import time

import requests
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from pytestshellutils.utils.ports import get_unused_localhost_port

from lab.artifacts import binaries, has_hyperkube

START_SECONDS = 180  # an upper bound for a busy machine


class ControlPlane:
    """`kubeconfig` is the path of an administrator's; `server`, `ca_file` and `token` are what it holds.

    `tokens` gives the user and the group of each further token.
    """

    def __init__(self, version, folder, apiserver_flags=(), tokens=None):
        self.version = version
        self.folder = folder
        self.bin = binaries("kubernetes", version)
        self.server = f"https://127.0.0.1:{_port()}"
        self.ca_file = folder / "apiserver.crt"  # the server writes its certificate and its own CA here
        self.token = secrets.token_hex(16)
        self.kubeconfig = folder / "admin.kubeconfig"
        self._signing_key = folder / "service-accounts.key"
        self._apiserver_flags = apiserver_flags
        self._tokens = {self.token: ("admin", "system:masters"), **(tokens or {})}
        self.etcd = f"http://127.0.0.1:{_port()}"
        self._daemons = {}

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self._write_credentials()
            self._start_apiserver(self._start_etcd())
            self._wait_until_ready()
            undo.pop_all()
        return self

    def __exit__(self, *_):
        for daemon in self._daemons.values():
            daemon.kill()
            daemon.wait()

    def kubectl(self, *args, input=None, check=True):
        """Run this release's kubectl as the administrator, and give the CompletedProcess."""
        argv = [*self._program("kubectl"), f"--kubeconfig={self.kubeconfig}", *args]
        done = subprocess.run(argv, input=input, env={"HOME": self.folder}, capture_output=True, text=True)
        assert not check or done.returncode == 0, f"kubectl {args}: {done.stderr}"
        return done

    def get(self, *args):
        """`kubectl get`, parsed."""
        return json.loads(self.kubectl("get", *args, "--output=json").stdout)

    def start_controller_manager(self, *flags):
        self._start_component(
            "kube-controller-manager",
            f"--service-account-private-key-file={self._signing_key}",
            f"--root-ca-file={self.ca_file}",
            f"--flex-volume-plugin-dir={self.folder}/flex",
            *flags,
        )

    def start_scheduler(self, *flags):
        self._start_component("kube-scheduler", *flags)

    def _start_component(self, name, *flags):
        no_listener = ["--secure-port=0", *(["--port=0"] if self._has_plain_http() else [])]
        access = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false"]
        self._start(name, *self._program(name), *no_listener, *access, *flags)

    def _has_plain_http(self):
        return int(self.version.split(".")[1]) < 24

    def _program(self, name):
        return [self.bin / "hyperkube", name] if has_hyperkube(self.version) else [self.bin / name]

    def _start(self, name, *argv):
        with (self.folder / f"{name}.log").open("w") as log:
            self._daemons[name] = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *argv], stdout=log, stderr=log, cwd=self.folder
            )

    def _write_credentials(self):
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        self._signing_key.write_bytes(key)
        rows = [f"{token},{user},{user},{group}\n" for token, (user, group) in self._tokens.items()]
        (self.folder / "tokens.csv").write_text("".join(rows))
        cluster = {"server": self.server, "certificate-authority": str(self.ca_file)}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(yaml.safe_dump(kubeconfig))

    def _start_etcd(self):
        clients, peers = self.etcd, f"http://127.0.0.1:{_port()}"
        self._start(
            "etcd",
            binaries("etcd") / "etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        return clients

    def _start_apiserver(self, etcd):
        issuer = [
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-signing-key-file={self._signing_key}",
        ]
        self._start(
            "kube-apiserver",
            *self._program("kube-apiserver"),
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # an Endpoints object may not hold a loopback address
            f"--secure-port={self.server.rpartition(':')[2]}",
            f"--cert-dir={self.folder}",
            f"--token-auth-file={self.folder}/tokens.csv",
            "--authorization-mode=Node,RBAC",
            "--allow-privileged=true",
            "--service-cluster-ip-range=10.254.0.0/16",
            f"--service-account-key-file={self._signing_key}",
            *([] if has_hyperkube(self.version) else issuer),
            *(["--insecure-port=0"] if self._has_plain_http() else []),
            *self._apiserver_flags,
        )

    def _wait_until_ready(self):
        deadline = time.monotonic() + START_SECONDS
        while not all(
            map(self._answers, ("/healthz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"))
        ):
            if time.monotonic() > deadline or any(d.poll() is not None for d in self._daemons.values()):
                logs = "\n".join(log.read_text()[-2000:] for log in self.folder.glob("*.log"))
                raise RuntimeError(f"Kubernetes {self.version} did not start:\n{logs}")
            time.sleep(0.2)

    def _answers(self, path):
        headers = {"Authorization": f"Bearer {self.token}"}
        try:
            return requests.get(self.server + path, headers=headers, verify=str(self.ca_file), timeout=5).ok
        except OSError:  # not listening, or its certificate is not written yet
            return False


def _port():
    return get_unused_localhost_port(use_cache=True)
