"""Finds the nodes among the minions, and asks them questions.

The salt master's cache of the minions' pillars may be switched off, out of date, or of another pillarenv.
So each minion is asked for the roles in a pillar that it compiles afresh. That changes nothing on it.
"""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import salt.loader
import salt.pillar
import salt.utils.minions

from _k8s_formula.host.facts import Facts
from _k8s_formula.operations import survey
from _k8s_formula.operations.survey import Membership
from _k8s_formula.runner import clusters, states
from _k8s_formula.runner.clusters import Cluster
from _k8s_formula.runner.minions import DROPPED, Answers, Listener, Minions
from _k8s_formula.runner.plan import Request, request
from _k8s_formula.validation import loader

# Only the answer may leave the minion, because Salt keeps it in the job cache.
_HAS_ROLE = """
{%- set fresh, roles = salt['pillar.items'](), [] %}
{%- for name, role in (fresh.kubernetes if fresh.get('kubernetes') is mapping else {}).items() %}
{%-   if name | string | lower in ('master', 'pool') %}
{%-     do roles.append(role is not mapping or role.get('enabled') != False) %}
{%-   endif %}
{%- endfor %}
{%- set is_targeted = not only or salt['match.compound'](only) %}
{{ {'node': is_targeted and True in roles, 'broken': is_targeted and '_errors' in fresh} | tojson }}
"""


def find(
    minions: Minions, target: str | Sequence[str], listener: Listener, question: Request | None = None
) -> list[Cluster]:
    """Return the clusters of the targeted minions. `question` must give at least a node's membership."""
    # Without this cache, the salt master cannot evaluate a compound target. So each minion does that itself.
    only = (
        target if isinstance(target, str) and target != "*" and not minions.opts["minion_data_cache"] else ""
    )
    target = "*" if only else target
    if minions.opts["pillar_cache"]:  # Only a refresh makes the salt master compile a pillar again.
        refresh(minions, target, listener)
    arguments = {"string": _HAS_ROLE, "default_renderer": "jinja|json", "only": only}
    roles = minions.call(target, "slsutil.renderer", arguments, listener)
    # A minion that is up, but lacks the job, is one that the target does not match after all.
    silent = {minion: cause for minion, cause in roles.lost.items() if cause != DROPPED}
    candidates = []
    for minion, answer in roles.returned.items():
        if not isinstance(answer, dict):
            silent[minion] = str(answer).strip().rpartition("\n")[2]
        elif answer.get("broken"):
            silent[minion] = f"its pillar does not render; see `salt {minion} pillar.items`"
        elif answer.get("node"):
            candidates.append(minion)
    asked = question or request(survey.locate)
    answers, failed = answers_of(ask(minions, candidates, asked, listener, concurrent=True))
    silent.update(failed)
    nodes: list[Any] = list(answers.values())
    # A pillar that depends on grains, or does not render, shows nothing here. But the masters know the node.
    known = {name: each for each in nodes for name in (*each["masters"], *each.get("registered", ()))}
    for node in nodes:
        known.pop(node["name"], None)
    for minion in silent:
        if only and minion not in candidates and not _matches(minions.opts, minion, only):
            continue
        names = [name for name in (minion.lower(), minion.lower().partition(".")[0]) if name in known]
        if member := _from_pillar(minions.opts, minion):
            nodes.append(member)
        elif names:
            like = {key: known[names[0]][key] for key in Membership.__annotations__}
            nodes.append({**like, "minion": minion, "name": names[0], "master": names[0] in like["masters"]})
    return clusters.group(nodes, silent)


def refresh(minions: Minions, target: str | Sequence[str], listener: Listener) -> Answers:
    """Make minions load their pillar again, because execution functions see the one that is in memory."""
    return minions.call(target, "saltutil.refresh_pillar", {"wait": True}, listener)


def ask(
    minions: Minions,
    nodes: Sequence[str],
    question: Request,
    listener: Listener,
    *,
    sls: str = "kubernetes._check",
    concurrent: bool = False,
    **settings: bool,
) -> Answers:
    """Put a question to nodes after a dry run of `sls`, which also syncs the formula's modules to them."""
    step = states.step_pillar(question, dry_run=True, **settings)
    return minions.apply(nodes, [sls, states.STEP_SLS], step, listener, test=True, concurrent=concurrent)


def answers_of(runs: Answers) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the answers to a question that are not empty, and why other minions have given none."""
    answers = {minion: states.of_request(run) for minion, run in runs.returned.items()}
    failed = {
        minion: states.first_cause(runs.returned[minion]) or "it has run no state"
        for minion, answer in answers.items()
        if answer is None
    }
    return {minion: answer for minion, answer in answers.items() if answer}, {**runs.lost, **failed}


def _matches(opts: Mapping[str, Any], minion: str, target: str) -> bool:
    """Return whether a compound target matches a minion of which only the ID is known."""
    own = {**opts, "id": minion, "grains": {"id": minion}, "pillar": {}}
    return bool(salt.loader.matchers(own)["compound_match.match"](target, own, minion))


def _from_pillar(opts: Mapping[str, Any], minion: str) -> Membership | None:
    """Return the membership of a minion that does not answer, as far as the salt master can compile it."""
    grains = salt.utils.minions.get_minion_data(minion, opts)[1] or {"id": minion}
    pillar = salt.pillar.Pillar(dict(opts), grains, minion, None).compile_pillar()
    node = loader.build(pillar, Facts(minion))
    return survey.membership(node) if node.is_node else None
