"""Judges tasks that no monitor is following, such as earlier attempts."""

from collections.abc import Sequence

from svigil.backend.cluster import Cluster
from svigil.backend.diagnosis.judge import Evidence, judge
from svigil.backend.evidence.reading import HINT_WORDS, Surroundings, reading_of
from svigil.backend.logs.log import Log
from svigil.backend.logs.scanner import Scanner, Visit
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.verdict import Verdict

BUDGET = 24 << 10


async def judge_attempts(cluster: Cluster, job: Job, tasks: Sequence[Task]) -> list[Verdict]:
    """Return the verdicts in the tasks' order, after one round trip. Of a log over 1 MB, only the end is searched."""
    logs = [[Log(path, cluster.config.logs) for path in task.log_paths] for task in tasks]
    visits = [Visit(log, BUDGET, not task.active) for task, own in zip(tasks, logs, strict=True) for log in own]
    await Scanner(cluster.link, cluster.config.logs, HINT_WORDS).read(visits)
    verdicts = []
    for task, own in zip(tasks, logs, strict=True):
        around = Surroundings(steps=[step for step in job.steps if step.parent_id == task.id and task in job.tasks])
        reading = reading_of(job, task, own, now=cluster.link.now(), around=around)
        verdicts.append(judge(task, Evidence(reading)))
    return verdicts
