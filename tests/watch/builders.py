"""An array with the id 7, at any moment of its life."""

from msgspec import structs

from svigil.backend.config.logs import LogSettings
from svigil.backend.evidence.log_schedule import LogSchedule
from svigil.backend.model.findings import Finding
from svigil.backend.model.jobs import Job, Phase, Task, standard_logs, tally_of
from svigil.backend.model.reading import Reading
from svigil.backend.model.snapshot import Queue, Snapshot
from svigil.backend.monitor.verdicts import Verdicts
from svigil.backend.slurm.values import phase_of


def task(index, state="RUNNING", **fields):
    phase = phase_of(state)
    ended = None if phase in (Phase.RUNNING, Phase.PENDING) else 1100
    logs = standard_logs(fields.pop("stdout", f"/logs/{index}.out"), None)
    fields = {"submitted": 1000, "started": 1001, "ended": ended, "logs": logs, **fields}
    spans = (range(index, index + 1),)
    return Task(id=f"7_{index}", job_id="7", spans=spans, name="sweep", state=state, phase=phase, **fields)


def step(parent, state):
    return structs.replace(
        parent, id=f"{parent.id}.0", step=0, name="run", state=state, phase=phase_of(state), shares_log=True
    )


def array(*tasks, steps=()):
    lead = next((task for task in tasks if task.active), tasks[0])
    tally = tally_of(tasks)
    return Job(
        id="7", name="sweep", state=lead.state, phase=lead.phase, submitted=1000, tasks=tasks, steps=steps, tally=tally
    )


def errors(index, *lines):
    findings = tuple(Finding(None, line, f"/logs/{index}.out", offset) for offset, line in enumerate(lines))
    return Reading(findings=findings, error_count=len(lines), moved_at=1001)


def snapshot(*jobs, at=1200, polled_at=None, outage=None, settled=True, **fields):
    """Its verdicts are given as if the logs of each ended task had been read."""
    schedule = LogSchedule(LogSettings())
    readings = fields.get("readings", {})
    verdicts = Verdicts(schedule, lambda name: structs.replace(readings.get(name, Reading()), is_final=True))
    for each in schedule.update(jobs, at).updated:
        verdicts.reconsider(each.id)
    verdicts.update()
    return Snapshot(
        verdicts=verdicts.by_task,
        recounts=verdicts.recounts,
        cluster="lab",
        taken_at=at,
        queue=Queue(jobs=jobs, polled_at=polled_at or at, outage=outage, has_history=settled),
        **fields,
    )
