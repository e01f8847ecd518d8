"""Jobs on the real cluster, with the names, folders and files that the source of Nextflow and Cromwell gives them."""

import hashlib
import uuid

from tests.actions.scenes import ended, flag
from tests.jobs import log_names, snapshot_when, tasks_of
from tests.waiting import until

DIES = "python3 -c 'raise ValueError(\"no reads\")'"
WAITS = "until [ -e {}/go ]; do sleep 0.2; done"


class Nextflow:
    def __init__(self, lab):
        self.lab = lab
        self.log = lab.write(".nextflow.log", "")
        self.count = 0

    def says(self, logger, words):
        with self.log.open("a") as log:
            log.write(f"Jan-04 10:00:00.000 [Task submitter] DEBUG nextflow.{logger} - {words}\n")

    def folder(self, name, command):
        self.count += 1
        digest = hashlib.md5(f"{name}{self.count}".encode()).hexdigest()
        folder = self.lab.work / "work" / digest[:2] / digest[2:]
        self.lab.write(folder / ".command.sh", f"#!/bin/bash -ue\n{command}\n")
        header = f"#!/bin/bash\n### ---\n### name: '{name}'\n### ...\n"
        self.lab.write(folder / ".command.run", f"{header}cd {folder}\nbash .command.sh 2> >(tee .command.err >&2)\n")
        return folder

    def submit(self, name, command, *options, word="Submitted"):
        folder = self.folder(name, command)
        usual = ["-J", f"nf-{name.replace(' ', '_')}", "-o", folder / ".command.log", "--signal", "B:USR2@30"]
        job = self.lab.submit("-D", folder, "--no-requeue", *usual, *options, folder / ".command.run")
        self.says("executor.GridTaskHandler", f"[SLURM] submitted process {name} > jobId: {job}; workDir: {folder}")
        self.says("Session", f"[{folder.parent.name}/{folder.name[:6]}] {word} process > {name}")
        return job


def outcome(lab, job):
    return tasks_of(lab, job)[job]["outcome"]


async def test_only_a_job_that_nextflow_submits_again_after_a_failure_mends_it(lab):
    nextflow = Nextflow(lab)
    fails_later = nextflow.submit("CALL (s1)", f"{WAITS.format(lab.work)}; {DIES}")
    namesake = nextflow.submit("CALL (s1)", "true")
    ended(lab, namesake)
    flag(lab, "go")
    ended(lab, fails_later)
    later_namesake = nextflow.submit("CALL (s1)", "true")
    ended(lab, later_namesake)
    jobs = [fails_later, namesake, later_namesake]
    [concern] = (await snapshot_when(lab, jobs, lambda now: now.concerns)).concerns
    assert (concern.subject, concern.action, outcome(lab, fails_later)) == (f"CALL s1 {fails_later}", None, "failed")

    retry = nextflow.submit("CALL (s1)", "true", word="Re-submitted")
    ended(lab, retry)
    nextflow.says("script.ScriptRunner", "> Execution complete -- Goodbye")
    [job] = lab.json("jobs", "--fresh", fails_later)["jobs"]
    assert (job["tasks"][0]["outcome"], job["tasks"][0]["successor"]) == ("continued", retry)
    assert job["workflow"]["outcome"] == "succeeded"
    assert job["workflow"]["rules"] == [
        {"name": "CALL", "done": 3, "running": 0, "pending": 0, "failed": 0, "total": 3}
    ]


def test_each_task_of_nextflows_array_has_its_own_log_and_sample(lab):
    nextflow = Nextflow(lab)
    folders = [nextflow.folder("TRIM (a b)", "echo trimmed"), nextflow.folder("TRIM (c)", DIES)]
    launcher = (
        f"array=( {' '.join(map(str, folders))} )\n"
        "export nxf_array_task_dir=${array[SLURM_ARRAY_TASK_ID]}\n"
        "bash $nxf_array_task_dir/.command.run 2>&1 > $nxf_array_task_dir/.command.log"
    )
    job = nextflow.submit("TRIM (a b)", launcher, "--array", "0-1", "-o", "/dev/null")
    ended(lab, job)
    good, bad = tasks_of(lab, job).values()
    assert [(task["rule"], task["sample"]) for task in (good, bad)] == [("TRIM", "a_b"), ("TRIM", "c")]
    assert (good["outcome"], bad["outcome"]) == ("succeeded", "failed") and "no reads" in bad["evidence"]
    assert f"{folders[0].relative_to(lab.work)}/.command.log" in log_names(lab, good)


def test_a_shard_of_cromwells_has_failed_if_its_wrapper_wrote_so(lab):
    run = uuid.uuid4()

    def shard(number, command):
        folder = lab.work / f"cromwell-executions/germline/{run}/call-Sort/shard-{number}"
        script = f"cd {folder}/execution\n( {command} ) > stdout 2> stderr\necho $? > rc.tmp\nmv rc.tmp rc\n"
        path = lab.write(folder / "execution/script", script)
        logs = ["-o", f"{folder}/execution/stdout", "-e", f"{folder}/execution/stderr"]
        return lab.submit("-J", f"cromwell_{str(run)[:8]}_Sort", "-D", folder, *logs, "--wrap", f"/bin/bash {path}")

    jobs = [shard(0, "echo sorted"), shard(1, DIES), shard(2, "exit 3")]
    until(lambda: all(lab.accounted(job).get(job) == "COMPLETED" for job in jobs))
    listed = lab.json("jobs", *jobs)["jobs"]
    tasks = {job["tasks"][0]["sample"]: job["tasks"][0] for job in listed}
    assert [tasks[number]["outcome"] for number in "012"] == ["succeeded", "failed", "failed"]
    assert "no reads" in tasks["1"]["evidence"] and tasks["2"]["evidence"] == "Its command exited with 3"
    assert [(rule["name"], rule["done"], rule["failed"]) for rule in listed[0]["workflow"]["rules"]] == [("Sort", 1, 2)]
    assert lab.svigil("watch", *jobs).returncode == 4
