from svigil.backend.locators import registry
from svigil.backend.locators.folder import logs_in
from svigil.backend.locators.registry import with_logs
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import LogFile
from svigil.backend.model.scope import LogFolder, Scope
from svigil.backend.monitor.monitor import Monitor
from tests.waiting import eventually
from tests.watch.builders import array, step, task


def test_a_log_folder_supplies_the_paths_that_slurm_has_lost_or_has_wrong():
    lost, wrong = task(0, stdout=None), task(1, stdout="/elsewhere/a.b-7_1.out", raw_id="9")
    files = ["a.b-7_0.out", "a.b-7_1.out", "a.b-9_run.out", "a.b-9_extra.out", "a.b-77_0.out", "axb-7_0.out"]

    job = array(lost, wrong, steps=(step(wrong, "RUNNING"),))
    job = with_logs(job, logs_in(LogFolder("/logs", "a.b"), files, job))

    assert {each.id: each.log_paths for each in job.tasks + job.steps} == {
        "7_0": ("/logs/a.b-7_0.out",),
        "7_1": ("/logs/a.b-7_1.out",),
        "7_1.0": ("/logs/a.b-9_run.out",),
        "7_1.extra": ("/logs/a.b-9_extra.out",),
    }


class Sidecar:
    """Gives every task a second file beside its log."""

    present = False

    def __init__(self, cluster, scope):
        pass

    async def refresh(self, jobs):
        pass

    def locate(self, job):
        if not self.present:
            return {}
        return {task.id: (*task.logs, LogFile(f"{task.stdout}.rank1", label="rank 1")) for task in job.tasks}


async def test_a_new_locators_file_is_read_and_starts_no_new_attempt(lab, cluster, monkeypatch):
    monkeypatch.setattr(registry, "LOCATORS", [*registry.LOCATORS, Sidecar])
    lab.write("job.out.rank1", "RuntimeError: CUDA out of memory.\n")
    job = lab.submit("-o", "job.out", "--wrap", "echo step 1/9; echo step 2/9; sleep 600")
    monitor = Monitor(cluster, Scope.only([JobRef(job)]))

    async def reading():
        return (await monitor.poll(0)).readings.get(job)

    async def has_progress():
        return (found := await reading()) and found.progress

    await eventually(has_progress)
    assert not (await reading()).diagnosis
    monkeypatch.setattr(Sidecar, "present", True)

    after = await reading()
    assert (after.progress.done, after.diagnosis.finding.path) == (2, f"{lab.work}/job.out.rank1")
    assert (await monitor.poll(600)).jobs[0] is (await monitor.poll(600)).jobs[0]
