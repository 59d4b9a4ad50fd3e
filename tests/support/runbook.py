"""Runs the commands of a runbook, so that the docs cannot drift from what works.

In a `console` block, a command follows a prompt that names its node, as in `ctl01# kubectl get nodes`;
`$` stands for the salt master. A trailing backslash continues it. Other lines are output.
"""

import re
import textwrap

from tests.support.orchestration import entered
from tests.support.paths import CHECKOUT

HEADING = re.compile(r"^(\S.*)\n([-=~^])\2{2,}$", re.MULTILINE)
BLOCK = re.compile(r"^( *)\.\. code-block:: console\n((?:\n|\1 +.*\n)+)", re.MULTILINE)
COMMAND = re.compile(r"^(?:([a-z]+[0-9]+)#|\$) ((?:.*\\\n)*.*)", re.MULTILINE)


def sections(page):
    """Title -> text up to the next heading, of docs/runbooks/<page>.rst."""
    parts = HEADING.split((CHECKOUT / "docs/runbooks" / f"{page}.rst").read_text())
    return dict(zip(parts[1::3], parts[3::3], strict=True))


def commands(page, section):
    """The (node, command) pairs of a section, which must have some."""
    blocks = [textwrap.dedent(block) for _, block in BLOCK.findall(sections(page)[section])]
    found = [(node or "cfg01", command) for block in blocks for node, command in COMMAND.findall(block)]
    assert found, f"{page}.rst has no command under {section!r}"
    return found


def run(lab, page, section, *, replace=None, check=True, timeout=1800):
    """Run a section's commands in order, and give their results. `replace` swaps the examples' values."""
    results = []
    for node, command in commands(page, section):
        for example, value in (replace or {}).items():
            node, command = node.replace(example, value), command.replace(example, value)
        results.append(lab.run(node, entered(command), check=check, timeout=timeout))
    return results
