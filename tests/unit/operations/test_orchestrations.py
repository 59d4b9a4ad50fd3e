"""The steps that the orchestrations declare, given what the minions say of themselves."""

import jinja2
import pytest
import yaml
from salt.utils.jinja import SerializerExtension

from _k8s_formula.operations import preflight
from _k8s_formula.operations.rotation import phases
from tests.support.paths import CHECKOUT
from tests.support.walking import Model

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(CHECKOUT),
    extensions=["jinja2.ext.do", SerializerExtension],
    undefined=jinja2.StrictUndefined,
)
NAMES = [f"{role}0{number}" for role in ("ctl", "cmp") for number in range(1, 5)]
UPGRADING = {"changes": 9, "disrupted": True}


def node(name, **facts):
    master = name.startswith("ctl")
    quiet = {"changes": 0, "disrupted": False, "behind": False, "settled": NAMES, "foundations": []}
    return {
        "name": name,
        "cluster": "A",
        "master": master,
        "serving": master,
        "installed": True,
        "far": False,
        "errors": [],
        **quiet,
        **facts,
    }


def steps(sls, nodes, pillar=None, silent=(), test=False, planned=None):
    """Step -> its arguments."""

    def ask(target, function, *_, **options):
        if "walk_planned" in str(options):
            return {target[0]: {"ret": {"state": planned}}} if planned else {}
        found = {f"{each['name']}.x": {"ret": {"state": {"node": each}}} for each in nodes}
        found.update({name: {"failed": True} for name in silent})
        return {name: found[name] for name in found if options["tgt_type"] != "list" or name in target}

    text = TEMPLATES.get_template(f"kubernetes/orchestrate/{sls}.sls").render(
        salt={"saltutil.cmd": ask, "saltutil.runner": lambda *_, **__: None},
        pillar=pillar or {},
        opts={"test": test},
        saltenv="base",
    )
    return {
        name: {key: value for argument in next(iter(state.values())) for key, value in argument.items()}
        for name, state in yaml.safe_load(text).items()
    }


def arguments(step):
    return step["pillar"]["kubernetes_step"]["arguments"]


def test_api_servers_come_before_any_kubelet_and_workers_go_in_batches():
    masters = [node(name, behind=True, **UPGRADING) for name in ("ctl01", "ctl02")]
    workers = [
        node("cmp01", **UPGRADING),
        node("cmp02"),
        node("cmp03", **UPGRADING),
        node("cmp04", changes=1),
    ]

    found = steps("upgrade", masters + workers, {"upgrade": {"batch": "2"}})

    assert list(found) == [
        *("Check the cluster", "Control plane of ctl01", "Control plane of ctl02"),
        *("Drain ctl01", "Apply ctl01", "If that failed, uncordon ctl01"),
        *("Drain ctl02", "Apply ctl02", "If that failed, uncordon ctl02"),
        *(f"{verb} cmp01, cmp03" for verb in ("Drain", "Apply", "If that failed, uncordon", "Await")),
        *("Apply cmp04", "Await cmp04"),
    ]
    rescued = [step["onfail"][0]["salt"] for step in found.values() if "onfail" in step]
    assert [name for name, step in found.items() if not step["failhard"]] == rescued


def test_a_cluster_with_nothing_to_change_is_only_checked():
    assert list(steps("upgrade", [node("ctl01"), node("cmp01")])) == ["Check the cluster"]


def test_what_is_down_or_unfinished_comes_first():
    nodes = [
        node("ctl01", changes=1, settled=[name for name in NAMES if name != "cmp02"]),
        node("ctl02", serving=False),
        node("ctl03", serving=False),
    ]

    found = steps("deploy", [*nodes, node("cmp01", changes=1), node("cmp02")])

    assert [name[6:] for name in found if "Apply" in name] == ["ctl02", "ctl03", "ctl01", "cmp02", "cmp01"]
    assert [arguments(found[f"Apply ctl0{n}"])["excused"] for n in (2, 3, 1)] == [["ctl03"], [], []]
    assert found["Await cmp02"]["tgt"] == ["ctl01.x"]


def test_a_rebuilt_master_is_back_before_an_upgrade_restarts_another():
    nodes = [node(name, behind=True) for name in ("ctl01", "ctl02")]

    found = steps("upgrade", [*nodes, node("ctl03", serving=False, installed=False)])

    assert [name[-5:] for name in found if "Control plane" in name] == ["ctl03", "ctl01", "ctl02"]
    assert arguments(found["Control plane of ctl01"])["excused"] == []


def test_a_worker_that_never_registered_is_awaited_again():
    assert "Await cmp01" in steps("deploy", [node("ctl01", settled=["ctl01"]), node("cmp01")])


@pytest.mark.parametrize(
    ("behind", "label"), [((True, True), "upgrade"), ((False, True), "rollout"), ((False, False), "rollout")]
)
def test_a_second_try_keeps_the_snapshot_from_before_the_first(behind, label):
    masters = [node("ctl01", behind=each, etcd_moves=False) for each in behind]
    assert preflight.snapshot_label([*masters, node("cmp01")]) == label


@pytest.mark.parametrize("sls", ["deploy", "upgrade"])
def test_a_silent_minion_stops_a_rollout(sls):
    (refusal,) = steps(sls, [node("ctl01", changes=1)], silent=["cmp01.x"]).values()

    assert "cmp01.x: its minion does not answer" in refusal["comment"]


def test_a_dry_run_stops_where_the_real_one_would():
    found = steps("upgrade", [node("ctl01"), node("cmp01", **UPGRADING)], test=True)

    assert [step["require"][0]["salt"] for step in list(found.values())[1:]] == list(found)[:-1]


def test_a_master_is_removed_by_another_and_a_dead_one_is_not_asked():
    nodes, pillar = [node("ctl01"), node("ctl02")], {"remove_node": {"name": "ctl01.x"}}

    assert {name: step["tgt"] for name, step in steps("remove_node", nodes, pillar).items()} == {
        "Drain ctl01": ["ctl02.x"],
        "Stop ctl01": ["ctl01.x"],
        "Remove ctl01": ["ctl02.x"],
        "Stop etcd on ctl01": ["ctl01.x"],
    }
    dead = steps("remove_node", nodes, {"remove_node": {"name": "CTL03"}}, silent=["ctl03.x"])
    assert list(dead) == ["Drain ctl03", "Remove ctl03"]


def test_an_event_is_served_by_a_master_of_the_senders_cluster():
    worker = node("cmp01", cluster="B", foundations=["salt.minion.cert", "docker.host"])
    nodes, pillar = [node("ctl01"), node("ctl02", cluster="B"), worker], {"event_originator": "cmp01.x"}

    found = steps("compute_upgrade", nodes, pillar)

    assert found["Drain cmp01"]["tgt"] == ["ctl02.x"]
    assert found["Apply cmp01"]["sls"] == ["docker.host", "kubernetes.pool"]
    assert list(steps("compute_install", nodes, pillar)) == [
        "salt.minion.cert",
        "docker.host",
        "kubernetes.pool",
    ]


@pytest.mark.parametrize("test", [True, False])
def test_the_minions_are_told_whether_the_rollout_is_a_dry_run(test):
    found = steps("upgrade", [node("ctl01"), node("cmp01", **UPGRADING)], test=test)

    assert found["Apply cmp01"]["pillar"]["kubernetes_step"]["dry_run"] is test


def walk(model, **options):
    return steps("upgrade", model.survey(), planned={"result": None, "changes": model.plan()}, **options)


def test_each_leg_of_a_walk_has_a_snapshot_a_rollout_at_its_own_release_and_a_check():
    found = walk(Model("1.32.3", "1.34.3"))

    master = ["Check and take a snapshot", "Control plane of ctl01", "Drain ctl01", "Apply ctl01"]
    master.append("If that failed, uncordon ctl01")
    worker = [f"{verb} cmp01" for verb in ("Drain", "Apply", "If that failed, uncordon", "Await")]
    assert list(found) == [
        "Check the cluster",
        *(f"{name} (1.33.13)" for name in (*master, "Check the result")),
        *(f"{name} (1.34.3)" for name in (*master, *worker, "Check the result")),
    ]
    for name, step in found.items():
        if step["sls"] != ["kubernetes.orchestrate.step"]:
            assert name.endswith(f"({step['pillar']['kubernetes_step']['waypoint']['version']})")
    rescued = [step["onfail"][0]["salt"] for step in found.values() if "onfail" in step]
    assert [name for name, step in found.items() if not step["failhard"]] == rescued


@pytest.mark.parametrize(("test", "count"), [(True, 2), (False, 12)])
def test_a_walk_and_its_dry_run_end_with_the_advice_of_a_stop(test, count):
    model = Model("1.22.4", "1.25.3")
    model.outlooks["cmp01", 24] = {"stops": ["leave Docker"]}

    found = walk(model, test=test)

    assert (len(found), list(found)[-1]) == (count, "The walk stops here")
    assert "- leave Docker (cmp01)" in found["The walk stops here"]["comment"]


@pytest.mark.parametrize(
    ("planned", "cause"),
    [({"result": False, "comment": "a bad key"}, "a bad key"), (None, "does not answer")],
)
def test_a_walk_without_a_plan_does_nothing(planned, cause):
    (refusal,) = steps("upgrade", Model("1.29.4", "1.34.3").survey(), planned=planned).values()

    assert cause in refusal["comment"]


def test_deploy_never_walks():
    found = steps("deploy", [node("ctl01", far=True)])

    assert found["Check the cluster"]["pillar"]["kubernetes_step"]["state"] == "cleared"


def rebooted(nodes, /, **options):
    found = steps("reboot", nodes, {"reboot": options})
    return [name.removeprefix("Reboot ") for name in found if name.startswith("Reboot ")]


def test_a_reboot_begins_with_what_was_left_cordoned_and_takes_masters_one_at_a_time():
    settled = [name for name in NAMES if name != "cmp02"]
    nodes = [node(name, settled=settled) for name in ("ctl01", "ctl02", "cmp01", "cmp02", "cmp03")]

    assert rebooted(nodes, batch=2) == ["cmp02", "ctl01", "ctl02", "cmp01, cmp03"]


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"nodes": "ctl01,cmp01"}, ["ctl01", "cmp01"]),
        ({"only_needed": True}, ["cmp02", "cmp01"]),
        ({"only_needed": True, "state": "site.upgrade"}, ["cmp02", "ctl01", "cmp01"]),
    ],
)
def test_which_nodes_are_due_for_a_reboot(options, names):
    master = node("ctl01", needs_reboot=False, settled=["ctl01", "cmp01"])
    workers = [node("cmp01", needs_reboot=True), node("cmp02", needs_reboot=False)]

    assert rebooted([master, *workers], **options) == names


def test_a_node_is_not_rebooted_on_the_word_of_another_clusters_master():
    nodes = [node("ctl01"), node("ctl02", cluster="B"), node("cmp01", cluster="B")]

    (refusal,) = steps("reboot", nodes, {"reboot": {"nodes": "cmp01"}}).values()

    assert "several clusters" in refusal["comment"]


def test_options_of_a_reboot_that_are_no_map_reach_the_check_that_refuses_them():
    found = steps("reboot", [node("ctl01"), node("cmp01")], {"reboot": "cmp01"})

    assert arguments(found["Check the cluster"])["options"] == "cmp01"


@pytest.mark.parametrize(
    ("now", "back"),
    [*((phase, False) for phase in phases._FOLLOWS), *((phase, True) for phase in phases._FOLLOWS_BACK)],
)
def test_a_rotation_asks_for_the_phases_in_the_order_that_the_bundle_allows(now, back):
    pillar = {"rotate": {"directory": "/srv/pillar", "back": back}}

    found = steps("rotate", [node("ctl01", phase=now, from_mcp=False)], pillar)

    phase = now
    for edit in (step["kwarg"] for name, step in found.items() if name.startswith("Bring the bundle")):
        phase = phases.following(phase, edit["back"])
        assert edit["to"] == phase
        assert phase == phases.DONE or f"{phase}: ctl01" in found
    assert phase == phases.DONE
    assert "drop: ctl01" in found
