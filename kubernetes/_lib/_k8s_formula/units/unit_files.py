"""Turns a program into a systemd unit, with a unit file and with its flags in /etc/default/<unit>."""

from __future__ import annotations

import os
import re
from typing import Any, Callable, Iterable, Mapping, Sequence

from _k8s_formula.core import formats
from _k8s_formula.core.parts import File, Part, Unit, join
from _k8s_formula.core.templates import Files
from _k8s_formula.daemons import sources as daemons_sources
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.program_options import REPEATED_FLAGS, files_read


def flags_file(
    files: Files, name: str, words: Sequence[str], template: str = "systemd/default.jinja", **context: Any
) -> File:
    """Return /etc/default/<name> with a program's arguments. `context` has further values for `template`."""
    override = files.override(f"systemd/{name}.default.jinja", template, "systemd/default.jinja")
    text = files.render(override or template, name=name, arguments=list(map(quoted, words)), **context)
    file = File(f"/etc/default/{name}", text, settings={"arguments": words})
    return (
        file._replace(contents=text + formats.FROM_OVERRIDE) if override else file._replace(context=context)
    )


def daemon(
    files: Files,
    name: str,
    description: str,
    command: str,
    *,
    flags: Mapping[str, Any] | None = None,
    config: Sequence[File] = (),
    reads: Sequence[str] = (),
    reloads: Sequence[str] = (),
    named: Iterable[str] = (),
    after: Sequence[str] = (),
    service: Sequence[tuple[str, str]] = (),
    ready: str | None = None,
    as_file: Callable[[Files, str, Sequence[str]], File] = flags_file,
) -> Part:
    """Return the files and the unit that run `command` as the service `name`.

    The unit restarts when its program changes, or its own two files, a file of `config` (which the formula
    writes) or a path in `reads` (which something else writes). `service` adds lines to the [Service]
    section. `named` adds paths that the pillar names. It, `reloads` and `ready` are those of `Unit`.
    `as_file` makes the file of flags.
    """
    written = list(config)
    lines = list(service)
    if flags is not None:
        written.append(as_file(files, name, arguments(flags)))
        lines.append(("EnvironmentFile", f"/etc/default/{name}"))
    lines.append(("ExecStart", command if flags is None else f"{command} $DAEMON_ARGS"))
    override = files.override(f"systemd/{name}.service.jinja", "systemd/service.jinja")
    unit = files.render(
        override or "systemd/service.jinja", name=name, description=description, after=after, service=lines
    )
    written.append(File(f"/etc/systemd/system/{name}.service", unit))
    inputs = [command.split()[0], *(file.path for file in written), *reads]
    further = [path for path in dict.fromkeys(named) if path not in inputs]
    return Part(files=written, units=[Unit(name, [*inputs, *further], ready, reloads, further)])


def component(
    node: Node,
    files: Files,
    name: str,
    flags: Mapping[str, Any],
    daemon_opts: Mapping[str, Any],
    named: Iterable[str] = (),
    **more: Any,
) -> Part:
    """Return the files and the unit of a Kubernetes program. `named` and `more` go to `daemon`.

    `flags` are the formula's, and those that are None are left out. The pillar's `daemon_opts` override
    them. A flag that the node's release does not know is left out, whichever of the two it comes from.
    """
    ours = {flag: value for flag, value in {**flags, "v": node.own.verbosity}.items() if value is not None}
    known = {
        flag: value
        for flag, value in overridden(ours, daemon_opts).items()
        if node.release.knows(f"{name} --{flag}")
    }
    # A kubelet that bootstraps writes its own kubeconfig.
    of_pillar = {
        flag: known[flag]
        for flag in known
        if flag in daemon_opts and (name, flag) != ("kubelet", "kubeconfig")
    }
    command = f"/usr/bin/hyperkube {name}" if uses_hyperkube(node) else f"/usr/bin/{name}"
    description, paths = f"Kubernetes {name.replace('kube-', '')}", [*named, *files_read(of_pillar)]
    service_part = daemon(files, name, description, command, flags=known, named=paths, **more)
    return service_part if name in ("kubelet", "kube-proxy") else join(service_part, protected(name))


def emulation_flags(node: Node) -> dict[str, str | None]:
    """Return the flag with which a program of the control plane behaves as the release before."""
    emulated = node.waypoint and node.waypoint.get("emulated")
    return {"emulated-version": ".".join(emulated.split(".")[:2]) if emulated else None}


def given(files: Mapping[str, str]) -> list[File]:
    """Return the files in a component's `files`. They may hold credentials."""
    return [File(path, text, secret=True) for path, text in files.items()]


def overridden(ours: Mapping[str, Any], daemon_opts: Mapping[str, Any]) -> dict[str, Any]:
    """Return the formula's flags, overridden by the pillar's.

    A flag without a value does not override one of the formula's: --anonymous-auth alone would mean true.
    """
    theirs = {flag: value for flag, value in daemon_opts.items() if value is not None or flag not in ours}
    return {**ours, **theirs}


def arguments(flags: Mapping[str, Any]) -> list[str]:
    """Return flags as the words of a command line."""
    return [
        _argument(flag, each)
        for flag, value in flags.items()
        for each in (value if flag in REPEATED_FLAGS and isinstance(value, list) else [value])
    ]


def quoted(argument: str) -> str:
    """Return a word quoted twice: systemd unquotes as it reads the file, and as it splits $DAEMON_ARGS."""
    return re.sub(r'["\\$`]', r"\\\g<0>", re.sub(r"""[ \t"'\\]""", r"\\\g<0>", argument))


def protected(name: str) -> Part:
    """Return a drop-in that makes the kernel favour a unit of the control plane when memory or CPU is short.

    It is not among the files that the unit reads, so it takes effect at the next restart and causes none.
    """
    text = f"{formats.HEADER}[Service]\nOOMScoreAdjust=-997\nCPUWeight=1000\n"
    return Part(files=[File(f"/etc/systemd/system/{name}.service.d/50-priority.conf", text)])


def uses_hyperkube(node: Node) -> bool:
    """Return whether the node runs the Kubernetes programs from the single hyperkube binary."""
    return node.release.has("hyperkube") and bool(node.common.hyperkube.source or node.common.hyperkube.image)


def python_command(node: Node, launcher: str, config: File) -> str:
    """Return the command with which Salt's Python runs one of the formula's own programs."""
    return f"{node.facts.python} -B -u {launcher} {config.path}"


def program_files(module: str, launcher: str) -> list[File]:
    """Return the script `launcher`, which starts a module of daemons/, and beside it all that it imports.

    They share one state, because Salt reloads all its modules after each file.managed of a .py file.
    """
    folder, script = os.path.split(launcher)
    sources = daemons_sources.sources(module, script).items()
    return [File(f"{folder}/{name}", text, mode="0644", bulk=True) for name, text in sources]


def json_file(path: str, value: Any) -> File:
    """Return a file that holds `value` as JSON."""
    return File(path, formats.as_json(value))


def _argument(flag: str, value: Any) -> str:
    if isinstance(value, (list, tuple)):
        value = ",".join(value)
    if value is None:
        return f"--{flag}"
    return f"--{flag}={str(value).lower() if isinstance(value, bool) else value}"
