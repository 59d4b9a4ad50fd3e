"""Plans k8s.reboot, which drains and reboots the masters one at a time, and the workers in batches."""

from __future__ import annotations

from typing import Sequence

from _k8s_formula.core.errors import refuse_if_any
from _k8s_formula.operations import reboot, rollout_plan, steps
from _k8s_formula.operations.health import Kubelet
from _k8s_formula.operations.reboot import RebootNode
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.runner import clusters, preflight
from _k8s_formula.runner.options import BatchOptions
from _k8s_formula.runner.plan import Discovered, Operation, Plan, StateJob, Step, checking, request

_ATTEMPT_SECONDS = 20


class RebootOptions(BatchOptions):
    """The options of reboot."""

    only_needed = Key(t.boolean, "Whether only the nodes reboot whose packages ask for that.", False)
    attempts = Key(t.integer, "How long to wait for a rebooted minion, in units of 20 seconds.", 60)
    state = Key(t.words, "The sls names to apply to each node while it is drained.", [])


class Reboot(Operation[RebootOptions, RebootNode]):
    """Reboots the nodes in turn."""

    name = "reboot"
    options = RebootOptions
    question = request(reboot.describe)

    def plan(self, nodes: Sequence[RebootNode], options: RebootOptions, discovered: Discovered) -> Plan:
        """Return the plan, or refuse."""
        masters = preflight.serving(nodes)
        settled, kubelets = set(masters[0]["settled"]), masters[0]["kubelets"]
        finished = settled.intersection(discovered.finished)
        chosen = clusters.select(nodes, options.nodes, "nodes")
        # Whether a node needs a reboot after the user's states is known only then.
        due = [
            node
            for node in chosen
            if node["name"] not in finished
            and (
                not options.only_needed
                or options.state
                or node["needs_reboot"]
                or node["name"] not in settled
            )
        ]
        preflight.require_no_errors(due)
        refuse_if_any(preflight.unregistered(due, kubelets))
        batches = []
        # The nodes that are down or still cordoned go first, because the cluster is short of them.
        for is_settled in (False, True):
            group = [node for node in due if (node["name"] in settled) == is_settled]
            batches += [[node] for node in group if node["master"]]
            workers = [node for node in group if not node["master"]]
            batches += options.batch.split(workers, sum(not node["master"] for node in nodes))
        drained = preflight.to_drain([node["name"] for node in due], options, len(kubelets))
        has_masters = any(node["master"] for node in due)
        check = request(reboot.check, drained=drained, force=options.force, has_masters=has_masters)
        skipped = [each["name"] for each in chosen if each["name"] in finished]
        return Plan(
            [checking(masters[0]["minion"], check)] if due else [],
            [_step(batch, masters, drained, options) for batch in batches],
            {"Done by the run that this one continues": skipped},
        )


def _step(
    batch: Sequence[RebootNode],
    masters: Sequence[RebootNode],
    to_drain: Sequence[str],
    options: RebootOptions,
) -> Step:
    names, minions = [node["name"] for node in batch], [node["minion"] for node in batch]
    coordinator = next((node for node in masters if node["name"] not in names), masters[0])["minion"]
    drained = [name for name in names if name in to_drain]
    kubelets: list[Kubelet] = [
        {"name": node["name"], "release": node["release"], "restarted": True} for node in batch
    ]
    excused: list[str] | None = [] if batch[0]["master"] else None
    order = request(reboot.order, only_needed=options.only_needed)
    healthy = request(steps.await_health, kubelets=kubelets, timeout=options.timeout, excused=excused)
    patience = max(1, options.attempts) * _ATTEMPT_SECONDS
    title = "applying your states and rebooting" if options.state else "rebooting"
    jobs = [
        *([rollout_plan.draining(drained, coordinator, options)] if drained else []),
        StateJob(title, minions, order, options.state, reports=True),
        StateJob("waiting for the minion", minions, request(reboot.require_boot), repeat_for=patience),
        StateJob("waiting for the kubelet", [coordinator], healthy),
    ]
    actions = [*(["drain"] if drained else []), *(f"apply {name}" for name in options.state), "reboot"]
    purpose = ", ".join(actions) + (" if the packages ask for that" if options.only_needed else "")
    return Step(
        names, purpose, jobs, [rollout_plan.uncordoning(names, coordinator)], is_master=batch[0]["master"]
    )
