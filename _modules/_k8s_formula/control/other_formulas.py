"""What kubernetes:control takes from elsewhere in Salt: other formulas' files, and minions' workloads."""

from __future__ import annotations

import logging
import re
from typing import Any, Iterator, Mapping

from _k8s_formula.control import manifests, workloads
from _k8s_formula.control.manifests import Manifest
from _k8s_formula.core import formats
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.declarations import Findings
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema import control

log = logging.getLogger(__name__)


def offers_config(node: Node, formula: str) -> bool:
    return str(node.foreign(f"{formula}:_support:config:enabled")).lower() in ("true", "yes", "on", "1")


def config_files(node: Node, files: Files, item: Any) -> dict[str, str]:
    """The files that formulas list in meta/config.yml, rendered with the config map's pillar and grains."""
    salt = files.salt
    if salt is None:
        return {}

    def render(address: str, template: str | None) -> str:
        text = files.read(address)
        if not template or not text:
            return text
        context = {"pillar": item.pillar, "grains": item.grains}
        rendered = salt.functions["file.apply_template_on_contents"](
            text, template, context, None, salt.saltenv
        )
        if not isinstance(rendered, (str, bytes)):
            raise ValueError(f"{address}: Salt has no template engine {template}")
        return rendered.decode() if isinstance(rendered, bytes) else rendered

    return {
        control.data_key(name): render(entry["source"], entry.get("template"))
        for formula in item.pillar
        if offers_config(node, formula)
        for listing in formats.documents(render(f"salt://{formula}/meta/config.yml", "jinja"))
        for name, entry in (listing.get("config") or {}).items()
    }


def published_workloads(node: Node, files: Files) -> Iterator[Manifest]:
    """Those of the mined grain kubernetes:service. Any minion can say anything there, so none is applied."""
    mine = files.salt.functions["mine.get"]("*", "grains.items") if files.salt else {}
    for minion, grains in sorted((mine or {}).items()):
        grain = grains.get("kubernetes") if isinstance(grains, Mapping) else None
        if not isinstance(grain, Mapping) or not grain.get("service"):
            continue
        findings = Findings()
        item: Any = control.WORKLOAD.read(grain["service"], "service", findings)
        if findings.errors or not re.fullmatch(r"\w[-\w.]{0,199}", minion):
            log.warning("The workload in the grains of %s is left out. %s", minion, " ".join(findings.errors))
            continue
        name = minion.partition(".")[0]
        if manifests.has_service(node, item):
            yield Manifest(f"services/{minion}-svc.yml", workloads.service(name, item), False)
        path = f"{item.kind.lower()}/{minion}-{item.kind}.yml"
        yield Manifest(path, workloads.workload(node, name, item), False)
