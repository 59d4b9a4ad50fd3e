"""What the events on the salt master's bus say of a job."""

from _k8s_formula.operations.changes import PROGRESS_TAG
from _k8s_formula.runner.minions import DROPPED, SILENT, _Job

JID = "20270101000000000005"


def answer(job, probe, running):
    job.probed(probe)
    job.take(f"salt/job/{probe}/ret/cmp01", {"id": "cmp01", "jid": probe, "return": running})


def test_a_minion_that_still_runs_the_job_is_waited_for():
    job = _Job(JID, ["cmp01"])
    for probe, running in enumerate(({}, {"jid": JID}, {})):
        answer(job, str(probe), running)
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
