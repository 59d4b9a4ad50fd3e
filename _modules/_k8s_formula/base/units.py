"""A program as a systemd unit: its unit file, and its flags in /etc/default."""

from __future__ import annotations

import re
from typing import Any, Mapping, Sequence

from _k8s_formula.core import formats
from _k8s_formula.core.parts import File, Part, Unit
from _k8s_formula.core.paths import LIBRARY
from _k8s_formula.core.templates import Files
from _k8s_formula.daemons import sources as daemons_sources
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.program_options import REPEATED_FLAGS


def daemon(
    files: Files,
    name: str,
    description: str,
    command: str,
    *,
    flags: Mapping[str, Any] | None = None,
    config: Sequence[File] = (),
    reads: Sequence[str] = (),
    after: Sequence[str] = (),
    service: Sequence[tuple[str, str]] = (),
    ready: str | None = None,
    first_waits_for: str | None = None,
) -> Part:
    """It restarts when its program, `config` or `reads` change. `service` adds lines to [Service]."""
    written = list(config)
    lines = list(service)
    if flags is not None:
        arguments = [
            _argument(flag, each)
            for flag, value in flags.items()
            for each in (value if flag in REPEATED_FLAGS and isinstance(value, list) else [value])
        ]
        written.append(
            File(f"/etc/default/{name}", files.render("systemd/default.jinja", arguments=arguments))
        )
        lines.append(("EnvironmentFile", f"/etc/default/{name}"))
    lines.append(("ExecStart", command if flags is None else f"{command} $DAEMON_ARGS"))
    unit = files.render("systemd/service.jinja", description=description, after=after, service=lines)
    written.append(File(f"/etc/systemd/system/{name}.service", unit))
    inputs = [command.split()[0], *(file.path for file in written), *reads]
    return Part(files=written, units=[Unit(name, inputs, ready, first_waits_for=first_waits_for)])


def component(
    node: Node,
    files: Files,
    name: str,
    flags: Mapping[str, Any],
    daemon_opts: Mapping[str, Any],
    **options: Any,
) -> Part:
    """A Kubernetes program. Flags that are None, or unknown to the release, are left out."""
    ours = {flag: value for flag, value in {**flags, "v": node.own.verbosity}.items() if value is not None}
    known = {
        flag: value
        for flag, value in overridden(ours, daemon_opts).items()
        if node.release.knows(f"{name} --{flag}")
    }
    command = f"/usr/bin/hyperkube {name}" if uses_hyperkube(node) else f"/usr/bin/{name}"
    return daemon(files, name, f"Kubernetes {name.replace('kube-', '')}", command, flags=known, **options)


def overridden(ours: Mapping[str, Any], daemon_opts: Mapping[str, Any]) -> dict[str, Any]:
    """A flag without a value leaves ours as it is: alone, --anonymous-auth would mean true."""
    given = {flag: value for flag, value in daemon_opts.items() if value is not None or flag not in ours}
    return {**ours, **given}


def uses_hyperkube(node: Node) -> bool:
    return node.release.has("hyperkube") and bool(node.common.hyperkube.source or node.common.hyperkube.image)


def python_daemon(
    node: Node, files: Files, name: str, description: str, program: str, config: File, reads: Sequence[str]
) -> Part:
    """One of the formula's own programs: a copy of the modules that the states use, run by Salt's Python."""
    command = f"{node.facts.python} -B -u {LIBRARY}/{program}/k8s_{program}.py {config.path}"
    return daemon(files, name, description, command, config=[*program_files(program), config], reads=reads)


def program_files(program: str) -> list[File]:
    """In bulk also because Salt reloads all its modules after each file.managed of a .py file."""
    sources = daemons_sources.sources(program).items()
    return [File(f"{LIBRARY}/{program}/{name}", text, mode="0644", bulk=True) for name, text in sources]


def json_file(path: str, value: Any) -> File:
    return File(path, formats.as_json(value))


def _argument(flag: str, value: Any) -> str:
    """systemd unquotes twice: when it reads the file, and when it splits $DAEMON_ARGS."""
    if isinstance(value, (list, tuple)):
        value = ",".join(value)
    word = (
        f"--{flag}"
        if value is None
        else f"--{flag}={str(value).lower() if isinstance(value, bool) else value}"
    )
    return re.sub(r'["\\$`]', r"\\\g<0>", re.sub(r"""[ \t"'\\]""", r"\\\g<0>", word))
