"""Check, show and migrate the ``kubernetes`` pillar."""

from __future__ import annotations

import json
import logging
from typing import Any

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.addons import catalog
from _k8s_formula.core.errors import Refused
from _k8s_formula.host import downloads
from _k8s_formula.mcp import migration
from _k8s_formula.pillar.declarations import Invalid

log = logging.getLogger(__name__)

__context__: dict[str, Any]
__pillar__: dict[str, Any]


@minion.command
def check() -> dict[str, list[str]]:
    """Errors and warnings, each with its pillar key. The exit status is non-zero if there are errors.

    CLI example: ``salt '*' k8s_config.check``
    """
    findings = minion.node().findings
    if findings.errors:
        minion.fail_job()
    return {"errors": findings.errors, "warnings": findings.warnings}


@minion.command
def show() -> dict[str, Any]:
    """The settings with defaults merged and secrets masked. ``node`` holds what follows from them.

    CLI example: ``salt ctl01 k8s_config.show``
    """
    node = minion.valid_node()
    derived = ("name", "addresses", "trust", "api_url", "masters", "pod_ranges", "dns_address", "runs_etcd")
    shown = {
        **catalog.PILLAR.masked(node.settings),
        "node": {"version": node.release.version, **{name: getattr(node, name) for name in derived}},
    }
    return dict(json.loads(downloads.without_passwords(json.dumps(shown))))


@minion.command
def migrate(version: str) -> dict[str, Any]:
    """The pillar overrides that move this minion's model to a release. It changes nothing itself.

    What a running cluster needs by hand is logged as warnings, which salt-call shows.

    CLI example: ``salt-call --out=yaml k8s_config.migrate version=1.34.3``
    """
    try:
        overrides = migration.overrides(dict(__pillar__), version, minion.node())
    except Invalid as cause:
        raise Refused(f"version={version} {cause}") from None
    for caution in migration.cautions(overrides):
        log.warning("%s", caution)
    return overrides
