"""Reads what the formula decides for a node in the way that the node's programs would."""

import functools
import shlex

import yaml

from _k8s_formula.components import plan
from tests.support.nodes import FILES, build


class Planned:
    """All the parts of a node whose pillar is valid."""

    def __init__(self, role, overrides=None):
        node = build(role, overrides)
        assert node.findings.errors == []
        parts = plan.summary(node, FILES).values()
        self.files = {file.path: file for part in parts for file in part.files}
        self.units = {unit.name: unit for part in parts for unit in part.units}
        self.certificates = {item.base: item for part in parts for item in part.certificates}
        self.objects = [item for part in parts for objects in part.objects for item in objects.present]

    def flags(self, unit):
        """Return the flags in a unit's /etc/default file, by name."""
        (arguments,) = shlex.split(self.files[f"/etc/default/{unit}"].contents, comments=True)
        return dict(word[2:].partition("=")[::2] for word in arguments.split() if word.startswith("--"))

    def configuration(self, unit, flag="config"):
        """Return the contents of the YAML file that one of a unit's flags names."""
        return yaml.safe_load(self.files[self.flags(unit)[flag]].contents)


@functools.cache
def default(role, version="1.34.3"):
    """Return the plan of a master or a worker whose pillar has only the keys that are required."""
    return Planned(role, {"common": {"version": version}})
