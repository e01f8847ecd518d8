from svigil.backend.model.ids import JobRef
from tests.waiting import until


async def test_a_forgotten_job_is_found_in_accounting_with_its_log(lab, cluster):
    script = lab.write("a.sh", "#!/bin/bash\n#SBATCH -o logs/%x-%A_%3a.out\necho hello\n")
    job = lab.submit("--array=0-2", "-J", "old", script)
    lab.wait_for(job, "COMPLETED")
    until(lambda: set(lab.accounted(job).values()) == {"COMPLETED"})
    lab.forget(job)

    [(_, [task])] = await cluster.find([JobRef.parse(f"{job}_1")])

    assert (task.state, task.queued, task.stdout) == ("COMPLETED", False, f"{lab.work}/logs/old-{job}_001.out")
    assert lab.json("jobs", job)["jobs"][0]["tasks"][1]["log"] == task.stdout
