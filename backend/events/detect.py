"""Finds what a snapshot holds that has not been told yet. Pure, but for the marks that it leaves.

Events come from state and never from a change of state, so it does not matter which snapshots were missed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from itertools import chain

from msgspec import structs

from svigil.backend.diagnosis.judge import Evidence, as_it_ended, judge
from svigil.backend.model.events import Event, Incident, Kind, Summary
from svigil.backend.model.findings import Cause, Finding
from svigil.backend.model.ids import JobRef, array_id, is_step
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.parameters import shared
from svigil.backend.model.reading import Reading
from svigil.backend.model.roles import Role
from svigil.backend.model.silence import Reason, silence_title
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import counted, listed, plain
from svigil.backend.model.verdict import BY_RECORD, Outcome, Verdict
from svigil.backend.model.work import label_of, work_of
from svigil.backend.slurm.reasons import why_waiting

Marks = MutableMapping[str, int]
"""What has been told: each end, and how far into each log. Keys hold submit times, so a new attempt is new."""

MOST_LINES = 8  # of one task: its first and its last
UNSUCCESSFUL = (Outcome.FAILED, Outcome.CANCELLED)
_NEEDS_NOBODY = (Outcome.SUCCEEDED, Outcome.CONTINUED, Outcome.UNCHECKED)
_SLURMS_NOTICES = (Cause.CANCELLED, Cause.TIME_LIMIT, Cause.PREEMPTED, Cause.NODE_FAILURE)


def take_events(snapshot: Snapshot, job: Job, marks: Marks) -> list[Event]:
    """Failures first, which take their error lines with them. What is returned is added to `marks`."""
    parents = {task.id: task for task in job.tasks} if job.steps else {}
    events = []
    for task in _earlier_failures(job):
        if untold := _untold(task, marks):
            events.append(_requeued(job, untold))
    for task in _bad_ends(snapshot, job, parents):
        if untold := _untold(task, marks):
            events += _bad_end(snapshot, job, untold, parents, marks)
    bereft = {step.parent_id for step in job.steps if snapshot.verdict(step).outcome in UNSUCCESSFUL}
    for task in chain(job.tasks, job.steps):
        reading = snapshot.reading(task)
        of_job = snapshot.verdict(parents.get(task.parent_id, task))
        if of_job.role.stands_by and not reading.diagnosis:
            continue  # its error lines are those of single requests or tasks
        if task.active and of_job.role is Role.MANAGER and snapshot.workflow_of(job.id):
            continue  # they are those of its rules, which a retry may mend
        if reading.findings and not task.stopping and of_job.outcome not in _NEEDS_NOBODY:
            new = [line for line in take_lines(task, parents, reading, marks) if not _echoes_state(line, task, bereft)]
            events += [_errors(job, task, snapshot.verdict(task), new)] if new else []
    return merged(_with_parameters(snapshot, event) for event in events)


def take_warnings(snapshot: Snapshot, job: Job, marks: Marks) -> list[Event]:
    """Each stall, filling disk and task that can never start, once. What is returned is added to `marks`."""
    events = []
    cells = {task.id: task for task in job.cells}
    for concern in snapshot.concerns:
        for task in (cells[task_id] for task_id in concern.task_ids if task_id in cells):
            silence = snapshot.reading(task).silence
            if silence and silence.reason is not Reason.BUFFERED:
                key = f"stalled {task.id} {silence.since:.0f}"
                incident = Incident(id=task.id, name=task.name, state=task.state, evidence=silence.evidence)
                title = silence_title(silence.reason, silence.seconds)
                event = event_of(Kind.WARNING, job, title, incident, "stalled", silence.advice)
            elif concern.kind == "never_starts":
                key = f"never starts {end_mark(task.id if task.count == 1 else job.id, task.submitted)}"
                incident = Incident(
                    id=task.id, name=task.name, state=task.state, count=task.count, evidence=why_waiting(task)
                )
                advice = "Mend what it waits for, change it with `svigil update`, or cancel it."
                event = event_of(Kind.WARNING, job, concern.title, incident, concern.kind, advice)
            elif concern.kind == "disk_filling":
                key = f"disk filling {end_mark(task.id, task.submitted)}"
                incident = Incident(id=task.id, name=task.name, state=task.state, evidence=concern.note)
                event = event_of(
                    Kind.WARNING, job, concern.title, incident, concern.kind, snapshot.verdict(task).advice
                )
            else:
                continue
            if key not in marks:
                marks[key] = 1
                events.append(structs.replace(event, title=concern.title) if concern.kind == "stalled" else event)
    return merged(_with_parameters(snapshot, event) for event in events)


def merged(events: Iterable[Event]) -> list[Event]:
    """One event for all that are alike."""
    groups: dict[tuple[object, ...], list[Event]] = {}
    for event in events:
        groups.setdefault((event.job, event.kind, event.cause, event.title), []).append(event)
    return [_as_one(group) for group in groups.values()]


def summarise(snapshot: Snapshot, *jobs: Job) -> Summary:
    """Of a campaign, or the components of a heterogeneous job, there are several."""
    steps = [step for job in jobs for step in job.steps if step.step is not None and step.step >= 0]
    tally = snapshot.tally(*jobs)
    return Summary(
        tasks=tally.total(),
        **{outcome.value: tally[outcome] for outcome in Outcome},
        steps=len(steps),
        failed_steps=sum(snapshot.verdict(step).outcome is Outcome.FAILED for step in steps),
    )


def finished(job: Job, summary: Summary) -> Event:
    return structs.replace(event_of(Kind.FINISHED, job, "Finished"), summary=summary)


def event_of(
    kind: Kind, job: Job, title: str, incident: Incident | None = None, cause: str | None = None, advice: str = ""
) -> Event:
    tasks = (incident,) if incident else ()
    subject = _subject(job.id, label_of(job), tasks)
    return Event(
        kind=kind, job=job.id, name=job.name, title=title, subject=subject, cause=cause, advice=advice, tasks=tasks
    )


def _earlier_failures(job: Job) -> Iterator[Task]:
    """Yield the attempts, and the steps of attempts, that failed or were cancelled before a requeue."""
    failed_runs = defaultdict(list)
    for attempt in map(as_it_ended, job.attempts):
        if BY_RECORD[attempt.phase].outcome in UNSUCCESSFUL:
            failed_runs[attempt.id].append(attempt)
            yield attempt
    for step in job.earlier_failed_steps:
        runs = failed_runs[step.parent_id]
        goes_with_run = any((run.started or 0) <= (step.started or 0) <= (run.ended or 0) for run in runs)
        if not (goes_with_run and step.shares_log):
            yield step


def _bad_ends(snapshot: Snapshot, job: Job, parents: dict[str, Task]) -> Iterator[Task]:
    """Yield the tasks that ended badly, and their steps. Of a job that failed by its steps, only those are told."""
    failed_steps = {step.id for step in job.steps if snapshot.verdict(step).outcome is Outcome.FAILED}
    for task in job.tasks:
        verdict = snapshot.verdict(task)
        if verdict.outcome in (*UNSUCCESSFUL, Outcome.DOUBTFUL) and failed_steps.isdisjoint(verdict.failed_steps):
            yield task
    for step in job.steps:
        outcome = snapshot.verdict(step).outcome
        parent = parents.get(step.parent_id)
        of_job = snapshot.verdict(parent or step)
        if outcome not in UNSUCCESSFUL or of_job.outcome in (Outcome.UNCHECKED, Outcome.CONTINUED):
            continue
        if (
            (step.id in of_job.failed_steps and step.id in failed_steps)
            or not parent
            or (parent.active and not parent.stopping)
        ):
            yield step
        elif not step.shares_log:
            # A step that failed under a job that succeeded was run again, and one that ended with its job says no more.
            is_sound = of_job.outcome is Outcome.SUCCEEDED
            yield from [step] if (outcome is Outcome.CANCELLED) == is_sound else []


def end_mark(task_id: str, submitted: float | None) -> str:
    return f"{task_id} {submitted or 0:.0f}"


def _untold(task: Task, marks: Marks) -> Task | None:
    """The part of a task or a range whose end has no mark yet. A range's id changes, so each index has its own."""
    ids = {f"{task.job_id}_{index}": index for index in task.indices} if task.count > 1 else {task.id: 0}
    keys = {end_mark(task_id, task.submitted): index for task_id, index in ids.items()}
    new = {key: index for key, index in keys.items() if key not in marks}
    marks.update(dict.fromkeys(new, 1))
    return None if not new else task if len(new) == len(keys) else task.narrowed(list(new.values()))


def take_lines(task: Task, parents: dict[str, Task], reading: Reading, marks: Marks) -> list[Finding]:
    """The error lines that have not been told. Marks are by file, since a step may write to its job's."""
    if not reading.findings:
        return []
    stamp = f"{parents.get(task.parent_id, task).submitted or 0:.0f}"
    new = [line for line in reading.findings if line.offset > marks.get(f"{line.path} {stamp}", -1)]
    marks.update({f"{line.path} {stamp}": line.offset for line in new})
    count_key = f"{task.stdout} {stamp} count"
    if reading.error_count > marks.get(count_key, 0):
        marks[count_key] = reading.error_count
        return new or [reading.findings[-1]]  # a line that repeats is one finding
    return new


def _echoes_state(line: Finding, task: Task, bereft: set[str]) -> bool:
    """Whether it is Slurm's own word of an end, which is an event already. `bereft` are those with a failed step."""
    return line.cause in _SLURMS_NOTICES or (task.parent_id in bereft and line.line.startswith("srun: "))


def _requeued(job: Job, run: Task) -> Event:
    verdict = judge(run, Evidence())
    kind = Kind.CANCELLED if verdict.outcome is Outcome.CANCELLED else Kind.FAILED
    problem = verdict.problem
    assert problem
    advice = "It has been requeued since, and the new attempt is being followed."
    incident = _incident(run, (), problem.evidence, requeued=True)
    return event_of(kind, job, f"{problem.title}, and requeued", incident, problem.cause, advice)


def _bad_end(snapshot: Snapshot, job: Job, task: Task, parents: dict[str, Task], marks: Marks) -> list[Event]:
    reading = snapshot.reading(task)
    verdict = snapshot.verdict(task)
    of_job = snapshot.verdict(parents.get(task.parent_id, task))
    if task.id in of_job.failed_steps and not of_job.is_packed:
        verdict = of_job
    problem = verdict.problem or judge(task, Evidence()).problem
    assert problem
    if problem.finding and problem.finding not in reading.findings:  # then it is in the log of one of its job's steps
        of_steps = (snapshot.reading(step) for step in job.steps if step.parent_id == task.parent_id)
        reading = next((each for each in of_steps if problem.finding in each.findings), reading)
    new = take_lines(task, parents, reading, marks)
    if verdict.outcome is Outcome.DOUBTFUL and problem.finding in reading.findings:
        return [_errors(job, task, verdict, new)] if new else []  # the line may have been told while the task ran
    kind = {Outcome.CANCELLED: Kind.CANCELLED, Outcome.DOUBTFUL: Kind.WARNING}.get(verdict.outcome, Kind.FAILED)
    incident = _incident(task, reading.findings, problem.evidence)
    if of_job.role is Role.PILOT:
        return [event_of(kind, job, problem.title, incident, problem.cause, verdict.advice)]
    if work_of(task):
        incident = structs.replace(incident, rerun=verdict.remedy.ids[0]) if verdict.remedy else incident
        return [event_of(kind, job, problem.title, incident, problem.cause, verdict.advice)]
    incident = structs.replace(incident, rerun=task.parent_id if verdict is of_job else task.id)
    return [event_of(kind, job, problem.title, incident, problem.cause, problem.advice)]


def _errors(job: Job, task: Task, verdict: Verdict, lines: Sequence[Finding]) -> Event:
    if (problem := verdict.problem) and problem.finding in lines:
        incident = _incident(task, lines, problem.evidence)
        return event_of(Kind.ERRORS, job, problem.title, incident, problem.cause, problem.advice)
    advice = "Read the log around these lines, and cancel the task if its result is spoilt."
    cause = next((line.cause for line in lines if line.cause), None)
    return event_of(Kind.ERRORS, job, "New error lines", _incident(task, lines, None), cause, advice)


def _incident(task: Task, findings: Sequence[Finding], evidence: str | None, requeued: bool = False) -> Incident:
    lines = list(dict.fromkeys(finding.line for finding in findings))
    return Incident(
        id=task.id,
        name=task.name,
        state=task.state,
        count=task.count,
        exit_code=task.exit_code if task.started else None,
        signal=task.signal if task.started else None,
        requeued=requeued,
        log=findings[0].path if findings else task.stdout if task.started and not requeued else None,
        evidence=evidence,
        lines=tuple(lines if len(lines) <= MOST_LINES else lines[: MOST_LINES // 2] + lines[-MOST_LINES // 2 :]),
    )


def _with_parameters(snapshot: Snapshot, event: Event) -> Event:
    return structs.replace(event, parameters=dict(snapshot.shared_parameters([task.id for task in event.tasks])))


def _as_one(group: Sequence[Event]) -> Event:
    first = group[0]
    tasks = tuple(chain.from_iterable(event.tasks for event in group))
    if len(group) == 1:
        return first
    parameters = shared([event.parameters for event in group])
    return structs.replace(first, tasks=tasks, subject=_subject(first.job, first.name, tasks), parameters=parameters)


def _subject(job_id: str, name: str, tasks: Sequence[Incident]) -> str:
    """`sweep 812_[3,9,15]`, or `packed 811.2 (run_c)`."""
    spans = [JobRef.parse(task.id).spans or () for task in tasks if not is_step(task.id)]
    parts = [f"{task.id} ({task.name})" for task in tasks if is_step(task.id)]
    if indices := set(chain.from_iterable(chain.from_iterable(spans))):
        spelled = array_id(job_id, indices)
        parts.insert(0, spelled if len(spelled) <= 60 else f"{job_id} ({counted(len(indices), 'task')})")
    elif spans or not tasks:
        parts.insert(0, job_id)
    return plain(f"{name} {listed(list(dict.fromkeys(parts)), 3)}")
