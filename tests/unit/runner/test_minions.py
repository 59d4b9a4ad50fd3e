"""What the events on the salt master's bus say of a job."""

from _k8s_formula.operations.changes import PROGRESS_TAG
from _k8s_formula.runner.minions import DROPPED, SILENT, _Job

JID = "20270101000000000005"


def answer(job, probe, running, *others):
    job.probed(probe)
    runs = [
        f'The function "state.apply" is running as PID 7 and was started with jid {jid}' for jid in others
    ]
    data = {"id": "cmp01", "jid": probe, "return": {"saltutil.find_job": running, "state.running": runs}}
    return job.take(f"salt/job/{probe}/ret/cmp01", data)


def test_a_job_that_waits_for_a_highstate_is_not_given_up():
    job = _Job(JID, ["cmp01"])
    assert (
        answer(job, "1", {"jid": JID}, "20270101000000000001", JID)
        == "waiting for another state run on cmp01"
    )
    assert answer(job, "2", {"jid": JID}, JID) == ""
    job.give_up_after(-1)
    assert job.pending == {"cmp01"}


def test_a_minion_is_lost_if_it_is_silent_or_twice_lacks_the_job():
    job = _Job(JID, ["cmp01", "cmp02"])
    answer(job, "1", {})
    job.give_up_after(-1)
    assert job.lost == {"cmp02": SILENT}
    answer(job, "2", {})
    assert job.lost == {"cmp02": SILENT, "cmp01": DROPPED}


def test_only_the_jobs_own_minions_report_its_progress():
    job = _Job(JID, ["cmp01"])
    said = [
        job.take(PROGRESS_TAG, {"id": name, "data": {"text": "2 pods left"}}) for name in ("cmp01", "web01")
    ]
    assert said == ["2 pods left", ""]
