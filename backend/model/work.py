"""What a job does for its workflow manager, as far as Slurm's record of it tells."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from svigil.backend.model.jobs import Job, Task

Manager = Literal["Snakemake", "Nextflow", "Cromwell"]

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_SLURM_PLUGINS_NAME = re.compile(rf"(?:[\w-]+_)?({_UUID})")
_RULE = re.compile(r"(?:rule|group)_(.+?)(?:_wildcards_(.*))?", re.DOTALL)
# A submit line has lost its quotes, so a value ends where the next option begins.
_COMMENT = re.compile(r" --comment[ =](.+?)(?= --?[A-Za-z]|$)")
# Any other of Snakemake's executors submits a script from the run's own temporary folder.
_JOB_SCRIPT = re.compile(r"(/\S*?)/\.snakemake/tmp\.(\w+)/(?:snakejob\.(\w+)\.(\d+)\.sh)?")
_NEXTFLOWS_NAME = re.compile(r"nf-(.+?)(?:_\((.*)\))?", re.DOTALL)
_NEXTFLOWS_FOLDER = re.compile(r"(.*)/[0-9a-f]{2}/[0-9a-f]{30}")
_CROMWELLS_FOLDER = re.compile(rf"(/\S*?)/({_UUID})/(call-\S*?)(?:/execution\b\S*|(?= |$))")


class Work(NamedTuple):
    manager: Manager
    run: str  # the id that all jobs of one run share; empty where the manager gives none
    folder: str  # the same for each run of the workflow
    rule: str  # Nextflow calls it a process, and Cromwell a call
    sample: str = ""  # its wildcards, its tag or its shard
    own_folder: str = ""  # where the manager keeps this job's files

    @property
    def label(self) -> str:
        return f"{self.rule} {self.sample}".strip()


def work_of(task: Task) -> Work | None:
    """Return None for a task that no workflow manager has submitted."""
    if task.step is not None or not task.batch:
        return None
    work = _recorded(task.name, task.work_dir, task.comment, task.submit_line or task.command)
    return work._replace(sample=task.sample) if work and task.spans else work


def label_of(job: Job) -> str:
    """Return what tells a job from the others. Snakemake gives all of a workflow's jobs one name."""
    work = None if job.is_campaign else work_of(job.tasks[0])
    return job.name if not work else work.rule if job.is_array else work.label


@lru_cache(1 << 15)
def _recorded(name: str, folder: str, comment: str, line: str) -> Work | None:
    if run := _SLURM_PLUGINS_NAME.fullmatch(name):
        submitted = _COMMENT.search(line)  # accounting keeps no comments by default
        rule = _RULE.fullmatch(comment) or (submitted and _RULE.fullmatch(submitted[1]))
        return Work("Snakemake", run[1], folder, rule[1], rule[2] or "") if rule else None
    if "/.snakemake/tmp." in line and (script := _JOB_SCRIPT.search(line)):
        return Work("Snakemake", script[2], script[1], script[3] or name, script[4] or "")
    if (process := _NEXTFLOWS_NAME.fullmatch(name)) and (root := _NEXTFLOWS_FOLDER.fullmatch(folder)):
        return Work("Nextflow", "", root[1], process[1], process[2] or "", folder)
    if "/call-" in folder + line and (call := _CROMWELLS_FOLDER.match(folder) or _CROMWELLS_FOLDER.search(line)):
        calls = ".".join(re.findall(r"(?:^|/)call-([^/]+)", call[3]))
        shard = ".".join(re.findall(r"/shard-(\d+)", call[3]))
        return Work("Cromwell", call[2], call[1], calls, shard, f"{call[1]}/{call[2]}/{call[3]}")
    return None


def sample_in_nextflows_name(name: str) -> str:
    """Return the tag of a task's name, such as `CALL (s1)`, as Nextflow spells it in the name of a job."""
    found = _NEXTFLOWS_NAME.fullmatch("nf-" + re.sub(r"[ /:@*?=]", "_", name))
    return (found and found[2]) or ""
