from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Phase
from svigil.backend.watch.scope import LogFolder, narrowed
from tests.watch.builders import array, step, task


def test_a_named_task_brings_its_own_steps_and_no_others():
    job = array(task(0, "FAILED"), task(1), steps=(step(task(0), "FAILED"), step(task(1), "RUNNING")))

    part = narrowed(job, JobRef.parse("7_0"))

    assert (part.active, part.tally, [each.id for each in part.steps]) == (False, {Phase.FAILED: 1}, ["7_0.0"])
    assert narrowed(job, JobRef.parse("7_5")) is None


def test_a_log_folder_supplies_the_paths_that_slurm_has_lost_or_has_wrong():
    lost, wrong = task(0, stdout=None), task(1, stdout="/elsewhere/a.b-7_1.out", raw_id="9")
    files = ["a.b-7_0.out", "a.b-7_1.out", "a.b-9_run.out", "a.b-9_extra.out", "a.b-77_0.out", "axb-7_0.out"]

    job = LogFolder("/logs", "a.b").applied(array(lost, wrong, steps=(step(wrong, "RUNNING"),)), files)

    assert {each.id: each.logs for each in job.tasks + job.steps} == {
        "7_0": ("/logs/a.b-7_0.out",),
        "7_1": ("/logs/a.b-7_1.out",),
        "7_1.0": ("/logs/a.b-9_run.out",),
        "7_1.extra": ("/logs/a.b-9_extra.out",),
    }
