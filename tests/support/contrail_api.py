"""A stand-in for OpenContrail's configuration API and vRouter agent, to run in a lab node.

Its arguments are the address and the port to listen on. It stores what it is sent, and prints each request.
"""

import json
import sys
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

POD_ADDRESS = "10.32.0.7"
PORT = {
    "ip-address": POD_ADDRESS,
    "plen": 12,
    "gateway": "10.32.0.1",
    "dns-server": "10.32.0.2",
    "mac-address": "02:00:00:00:00:07",
}
stored = {}


def store(kind, fields):
    key = fields.get("uuid") or str(uuid.uuid4())
    href = f"http://{sys.argv[1]}:{sys.argv[2]}/{kind}/{key}"
    stored[key] = {kind: {**fields, "uuid": key, "href": href, "name": fields["fq_name"][-1]}}
    return stored[key]


def answer(method, path, body):
    kind, _, key = path.partition("?")[0].strip("/").partition("/")
    if kind in ("vm", "vm-cfg"):
        return PORT
    if kind == "fqname-to-id":
        items = (item.get(body["type"], {}) for item in stored.values())
        return next(
            ({"uuid": item["uuid"]} for item in items if item.get("fq_name") == body["fq_name"]), None
        )
    if method == "POST" and kind[:-1] in body:
        return store(kind[:-1], body[kind[:-1]])
    return stored.get(key)


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        print(json.dumps([self.command, self.path, body]), flush=True)
        found = answer(self.command, self.path, body)
        self.send_response_only(200 if found else 404)
        self.end_headers()
        self.wfile.write(json.dumps(found).encode())

    do_GET = do_POST = do_PUT = do_DELETE = respond


if __name__ == "__main__":
    project = ["default-domain", "default-project"]
    store("project", {"fq_name": project})
    store("network-ipam", {"fq_name": [*project, "default-network-ipam"]})
    HTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
