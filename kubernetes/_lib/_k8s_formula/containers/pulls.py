"""Pulls an image ahead of time, with the client of the node's container runtime."""

from __future__ import annotations

import os
import tempfile

from _k8s_formula.containers import registries, runtime
from _k8s_formula.containers.retired import docker
from _k8s_formula.core import disk, locations, programs
from _k8s_formula.downloads import proxy, registry
from _k8s_formula.pillar.node import Node

_IMAGES = ("ctr", "--namespace", "k8s.io", "images")


def is_present(node: Node, image: str) -> bool:
    """Return whether the node has an image. In a dry run, it may not even have a runtime yet."""
    try:
        if node.uses_docker:
            return not programs.run(*docker.image_commands(image)[1], check=False).status
        listed = programs.run(*_IMAGES, "list", "--quiet", check=False).stdout
    except FileNotFoundError:
        return False
    return registry.in_full(image) in listed.split()


def pull(node: Node, image: str) -> None:
    """Pull an image. ctr does not read the logins in config.toml, so it may need a token from us."""
    if node.uses_docker:
        programs.run(*docker.image_commands(image)[0])
        return
    try:
        _pull(node, image, None if runtime.predates_1_3(node) else registries.HOSTS)
    except programs.ProgramError:
        text = registries.hosts_with_tokens(node, image)
        if not text:
            raise
        with tempfile.TemporaryDirectory() as hosts:
            disk.write(f"{hosts}/{locations.split_image(image)[0]}/hosts.toml", text)
            _pull(node, image, hosts)


def _pull(node: Node, image: str, hosts: str | None) -> None:
    # Before containerd 2, ctr pulls by itself.
    environment = {**os.environ, **(proxy.environment(node) if proxy.containerd_files(node) else {})}
    options = ["--hosts-dir", hosts] if hosts else []
    programs.run(*_IMAGES, "pull", *options, registry.in_full(image), env=environment)
