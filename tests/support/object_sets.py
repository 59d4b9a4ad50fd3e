"""Sets of objects on a real API server, with the check that a dry run predicts each real run."""

import uuid

from _k8s_formula.api import apply
from _k8s_formula.api.client import Client

RBAC = "rbac.authorization.k8s.io"


class RecordingClient(Client):
    def __init__(self, *args):
        super().__init__(*args)
        self.calls = []

    def request(self, method, path, body=None, query=None, *args, **kwargs):
        self.calls.append(method if "dryRun" not in (query or {}) else "dry run")
        return super().request(method, path, body, query, *args, **kwargs)


class Set:
    """A set and a namespace of one name, which no other test uses."""

    def __init__(self, api):
        self.api = api
        self.client = Client(api.kubeconfig)
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}}
        self.minor = self.client.minor

    def run(self, objects, holder="m1", test=False):
        client = RecordingClient(self.api.kubeconfig)
        client._minor = self.minor
        outcome = apply.sync(client, self.name, holder, objects, test)
        return outcome, client.calls

    def sync(self, objects, holder="m1"):
        """Return the changes, after checking that a dry run predicts them and a second run makes none."""
        predicted, calls = self.run(objects, holder, test=True)
        assert set(calls) <= {"GET", "dry run"}
        done, _ = self.run(objects, holder)
        assert done.errors == []
        assert done == predicted
        again, calls = self.run(objects, holder)
        assert (again, set(calls)) == (({}, []), {"GET"})
        return done.changes

    def make(self, api_version, kind, name, **fields):
        metadata = {"name": name, "namespace": self.name, **fields.pop("metadata", {})}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}

    def config_map(self, name="settings", **data):
        return self.make("v1", "ConfigMap", name, data=data)

    def deployment(self, app="web", pod=None, **container):
        container = {"name": "web", "image": "web:1", "resources": {"limits": {"cpu": 0.5}}, **container}
        spec = {"containers": [container], "hostNetwork": False, **(pod or {})}
        template = {"metadata": {"labels": {"app": app}}, "spec": spec}
        spec = {"selector": {"matchLabels": {"app": app}}, "template": template}
        return self.make("apps/v1", "Deployment", "web", spec=spec)

    def definition(self):
        group = f"{self.name}.example.com"
        version = {"name": "v1", "served": True, "storage": True}
        if self.minor >= 16:
            schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
            version["schema"] = {"openAPIV3Schema": schema}
        names = {"kind": "Widget", "plural": "widgets"}
        spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}
        api_version = "apiextensions.k8s.io/" + ("v1" if self.minor >= 16 else "v1beta1")
        return self.make(api_version, "CustomResourceDefinition", f"widgets.{group}", spec=spec)

    def widget(self, name):
        return self.make(f"{self.name}.example.com/v1", "Widget", name, spec={"size": 1})

    def path(self, plural, name=""):
        root = "/apis/apps/v1" if plural == "deployments" else "/api/v1"
        return f"{root}/namespaces/{self.name}/{plural}/{name}".rstrip("/")

    def data(self):
        return self.client.get(self.path("configmaps", "settings"))["data"]
