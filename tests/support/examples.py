"""The YAML in the manual's pages, for the tests that run it."""

import re
import textwrap

import yaml

from tests.support import runbook

YAML_BLOCK = re.compile(r"^\.\. code-block:: yaml\n((?:\n| +.*\n)+)", re.MULTILINE)
PLACEHOLDER = re.compile(r"( *)-----BEGIN CERTIFICATE-----\n *\(.*\)\n *-----END CERTIFICATE-----\n")


def text(page, section):
    (block,) = YAML_BLOCK.findall(runbook.sections(f"../{page}")[section])
    return textwrap.dedent(block)


def with_ca(example, ca):
    """An example with a real certificate as the company's CA."""
    return PLACEHOLDER.sub(lambda found: textwrap.indent(ca, found[1]), example)


def pillar(section, ca, network="192.0.2."):
    """The kubernetes branch of an example in examples.rst."""
    return yaml.safe_load(with_ca(text("examples", section), ca).replace("192.0.2.", network))["kubernetes"]
