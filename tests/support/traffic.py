"""A cluster's user, run on a lab node: traffic.py FOLDER PAUSE SERVICE MASTER...

It writes and reads Secrets through the node's balancer, reads the newest on each master, and calls a Service
unless that is "none". It never retries. FOLDER holds its credentials. It adds a line to FOLDER/events for
each outcome, so that a power cut loses none, and ends when FOLDER/stop appears.
"""

import http.client
import json
import ssl
import sys
import threading
import time
from pathlib import Path

SECRETS = "/api/v1/namespaces/traffic/secrets"
folder, pause, service, masters = Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3], sys.argv[4:]
api = "127.0.0.1:16443" if len(masters) > 1 else f"{masters[0]}:6443"  # Nodes balance only several masters.
tls = ssl.create_default_context(cafile=folder / "ca-kubernetes.crt")
tls.load_cert_chain(folder / "admin.crt", folder / "admin.key")
written = []


def ask(address, path, body=None, secure=True):
    """The status and the text. The status is 0 if there was no answer."""
    options = {"timeout": 20, **({"context": tls} if secure else {})}
    connection = (http.client.HTTPSConnection if secure else http.client.HTTPConnection)(address, **options)
    try:
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read().decode()
    except (OSError, http.client.HTTPException) as error:
        return 0, repr(error)
    finally:
        connection.close()


def note(kind, text=""):
    with (folder / "events").open("a") as events:
        events.write(json.dumps([kind, text]) + "\n")


def note_failure(kind, text):
    note(kind, f"{time.strftime('%T')} {text[:200]}")


def write_and_read():
    name = f"s{time.time_ns()}"
    status, text = ask(api, SECRETS, json.dumps({"metadata": {"name": name}, "stringData": {"v": name}}))
    if status == 201:
        written.append(name)
        note("written", name)
        status, text = ask(api, f"{SECRETS}/{name}")
    if status != 200:
        note_failure("unreadable" if status == 404 else "failed request", text)


def read_everywhere():
    for name in written[-1:]:
        for master in masters:
            status, text = ask(f"{master}:6443", f"{SECRETS}/{name}")
            if status == 200:
                note("read")
            elif status == 404 or "transform" in text or "decrypt" in text:  # otherwise it is restarting
                note_failure("unreadable", f"{master} {text}")


def call():
    status, text = ask(service, "/", secure=False)
    if status == 200:
        note("called")
    else:
        note_failure("failed call", text)


def repeat(action, seconds):
    while not (folder / "stop").exists():
        action()
        time.sleep(seconds)


jobs = [(write_and_read, pause), (read_everywhere, 1), *([] if service == "none" else [(call, 0.1)])]
for job in jobs:
    threading.Thread(target=repeat, args=job).start()
