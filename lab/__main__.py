"""The commands behind `make cluster`, `make run` and `make down`."""

import argparse
import os
import signal
import sys

from lab import Lab, LabError, host
from lab.artifacts import VERSIONS
from lab.host import progress
from lab.machine import RUN, Machine

NEXT_STEPS = """
Try next:
  make run NODE=ctl01 CMD='kubectl get pods -A'
  make run NODE=ctl01 CMD='kubectl run hello --image=busybox:1.37 --restart=Never -i --rm -- echo hello'
  make run NODE=cfg01 CMD='salt \\* state.apply kubernetes test=True'
  make run NODE=ctl01 CMD=bash
  make down"""


def up(options: argparse.Namespace) -> None:
    if options.masters < 1 or options.workers < 0:
        raise LabError("A cluster takes one master or more, and no workers or more.")
    lab = Lab.boot(options.masters, options.workers, version=options.version, salt=options.salt)
    lab.keep()
    try:
        progress("salt '*' state.apply kubernetes")
        print(lab.apply().check(), flush=True)
        verify = f"salt ctl01 k8s_cluster.verify nodes={len(lab.nodes)}"
        progress(verify)
        # On a slow host, the first pods take longer than the default allows.
        print(lab.run("cfg01", f"{verify} timeout=9m", check=True, timeout=900).stdout, flush=True)
    except LabError as error:
        advice = "The lab stays up: `make run NODE=ctl01 CMD=bash` looks inside, `make down` removes it."
        raise LabError(f"{error}\n\n{advice}") from error
    progress("The cluster is up")
    print(lab.run("ctl01", "kubectl get nodes -o wide", check=True).stdout + NEXT_STEPS)


def run(options: argparse.Namespace) -> None:
    if not Lab.attach().is_running(options.node):
        raise LabError(f"{options.node} is not running.")
    words = options.command or ["bash"]
    arguments = ["bash", "-c", words[0]] if len(words) == 1 else words
    command = Machine(options.node).command(*arguments, terminal=sys.stdin.isatty() and sys.stdout.isatty())
    os.execvp(command[0], command)


def down(_: argparse.Namespace) -> None:
    if os.geteuid() != 0:
        raise LabError(host.obstacle())
    message = "The lab is removed" if RUN.exists() else "No lab was up"
    Lab.down()
    progress(message)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lab", description="A throwaway Kubernetes cluster.")
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("up", help="boot the nodes, apply the formula and verify the cluster")
    command.add_argument("--masters", type=int, default=1)
    command.add_argument("--workers", type=int, default=2)
    command.add_argument("--version", default="", help=f"of Kubernetes (default: {VERSIONS['kubernetes']})")
    command.add_argument("--salt", default="", help="3006 or 3008 (default: $SALT, else 3008)")
    command.set_defaults(action=up)
    command = commands.add_parser("run", help="run a command in a node, and exit with its status")
    command.add_argument("node")
    command.add_argument(
        "command", nargs=argparse.REMAINDER, help="one shell command, or a program's arguments"
    )
    command.set_defaults(action=run)
    command = commands.add_parser(
        "rebooted", help="start a node that has halted to reboot; the lab does this"
    )
    command.add_argument("node")
    command.set_defaults(action=lambda options: Lab.attach().finish_reboot(options.node))
    commands.add_parser("down", help="remove the lab").set_defaults(action=down)

    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options.action(options)
    except LabError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted. `make down` removes whatever is left.")


if __name__ == "__main__":
    main()
