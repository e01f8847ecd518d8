"""Puts a group of tasks with one trouble into the words of one line."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from svigil.backend.diagnosis import causes
from svigil.backend.diagnosis.environment import NOT_ITS_OWN
from svigil.backend.diagnosis.siblings import healthy_siblings
from svigil.backend.model.findings import Cause, Concern, Detail
from svigil.backend.model.ids import format_indices
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.launchers import label_of
from svigil.backend.model.progress import Outlook, Trace
from svigil.backend.model.reading import Reading
from svigil.backend.model.silence import Reason, Silence, silence_title
from svigil.backend.model.text import counted, listed, plain
from svigil.backend.model.units import format_duration
from svigil.backend.monitor.needs_you.same_error import TOLD_BY_THEIR_ERROR, by_error, error_of, shape_of
from svigil.backend.monitor.needs_you.troubles import STALLS, Trouble
from svigil.backend.slurm.reasons import failed_parents, why_waiting
from svigil.backend.slurm.values import hosts

LONGEST_SUBJECT = 120
SAMPLE = 200  # tasks of a group that its note is drawn from
_THE_CLUSTERS_DOING = (Cause.PREEMPTED, Cause.NODE_FAILURE)


def concerns_for(kind: str, group: Sequence[Trouble], jobs: Mapping[str, Job]) -> list[Concern]:
    """A line for each error, where the cause alone says too little."""
    if kind not in ("failed", *TOLD_BY_THEIR_ERROR):
        return [_concern(str(kind), kind, group, jobs)]
    return [_concern(f"{kind} {shape}", kind, alike, jobs) for shape, alike in by_error(group).items()]


def _concern(key: str, kind: str, group: Sequence[Trouble], jobs: Mapping[str, Job]) -> Concern:
    tasks = [trouble.task for trouble in group]
    if kind == "failed" or kind in causes.MEANINGS:
        title, note, action = _failure(kind, group)
        notes = [_culprit(group), note, _shared_node(tasks, jobs), _yet_to_run(kind, tasks, jobs)]
        note = " · ".join(filter(None, notes))
    elif kind in (Detail.ENDED_EARLY, Detail.HUNG_AFTER_FINISHING):
        title = causes.KIND_TITLES[kind]
        note = _commonest(group[:SAMPLE]) if kind == Detail.ENDED_EARLY else "a longer limit will not help"
        action = None
    elif first := group[0].reading.silence if kind in (*STALLS.values(), "buffered") else None:
        title, note, action = _silence(first, group[:SAMPLE])
    else:
        title, note, action = _warning(kind, group[:SAMPLE])
    parents = (
        dict.fromkeys(parent for task in tasks for parent in failed_parents(task)) if kind == "never_starts" else {}
    )
    return Concern(
        key=key,
        kind="stalled" if kind in STALLS.values() else str(kind),
        title=title,
        subject=subject(tasks, jobs),
        note=note,
        task_ids=tuple(task.id for task in tasks),
        action="requeue" if parents else action,
        action_ids=tuple(parents),
    )


def subject(tasks: Sequence[Task], jobs: Mapping[str, Job]) -> str:
    """`sweep 3,9,15 · packed run_c`."""
    by_job: dict[str, list[Task]] = {}
    for task in tasks:
        by_job.setdefault(task.job_id, []).append(task)
    names = Counter(jobs[job_id].name for job_id in by_job)
    newest = {job.name: job.id for job in sorted(jobs.values(), key=lambda job: job.submitted) if job.name in names}
    parts = []
    for job_id, own in by_job.items():
        job = jobs[job_id]
        if job.is_array:
            indices = {index for task in own for index in task.indices}
            which = format_indices(indices) if len(indices) <= 2000 else ""
            which = which if 0 < len(which) <= 30 else f"({counted(len(indices), 'task')})"
        else:
            steps = (step.name if step.name != job.name else step.id for step in own if step.step is not None)
            which = listed([*dict.fromkeys(steps)], 3, ",")
        alone = names[job.name] == 1 and newest[job.name] == job_id  # else its name would be taken for another's
        label = label_of(job) if alone or label_of(job) != job.name else f"{job.name} {job.id}" + (":" if which else "")
        parts.append(plain(f"{label} {which}".strip()))
    return listed(parts, 3, " · ")[:LONGEST_SUBJECT]


def _failure(kind: str, group: Sequence[Trouble]) -> tuple[str, str, str | None]:
    still_running = all(trouble.task.active for trouble in group)
    sample = group[:SAMPLE]
    if kind == "failed":
        unread = sum(1 for _, task, reading, _ in group if task.logs and not (reading.moved_at or reading.problem))
        note = re.sub("^Slurm recorded FAILED (?:with |on )", "", _commonest(sample))
        if unread:
            note += f" · {counted(unread, 'log')} not read"
        elif all(trouble.reading.problem for trouble in sample):
            note += " · no log to tell why"
        return "Failed", note, "requeue"
    meaning = causes.MEANINGS[Cause(kind)]
    kinds = {trouble.reading.diagnosis.kind for trouble in sample if trouble.reading.diagnosis}
    has_its_own_words = kind == Cause.NCCL and not kinds <= {"lost_contact", Detail.DEAD_RANK}
    note = meaning.note if meaning.note and not has_its_own_words else _commonest(sample)
    if kind == Cause.NAN_LOSS:
        onsets = [onset for trouble in sample if (onset := _onset(trouble.reading))]
        note = f"since {onsets[0]}" if len(set(onsets)) == 1 and len(onsets) == len(group) else "it diverged"
        return meaning.title, note, "cancel" if any(trouble.task.active for trouble in group) else None
    if kind == Cause.TIME_LIMIT:
        again = any(t.reading.diagnosis and t.reading.diagnosis.kind == Detail.TIMED_OUT_AGAIN for t in sample)
        note = _need(sample, "needed") + (", and not for the first time" if again else "")
    if all(each.reading.diagnosis and each.reading.diagnosis.advice.startswith(NOT_ITS_OWN) for each in sample):
        return meaning.title, f"{note} · rerun in another environment than its first", "requeue"
    if kind == Cause.EXCEPTION and kinds <= {Detail.DEAD_RANK, Detail.KILLED} and not still_running:
        return causes.KIND_TITLES[Detail.KILLED if Detail.KILLED in kinds else Detail.DEAD_RANK], note, "requeue"
    if still_running:
        hung = all(trouble.reading.outlook is Outlook.STALLED for trouble in group)
        return meaning.title, f"{note} · {'hung since' if hung else 'still running'}", "cancel" if hung else None
    may_pass = all(trouble.reading.diagnosis and trouble.reading.diagnosis.rerun_helps for trouble in sample)
    return meaning.title, note, "requeue" if may_pass else meaning.action


def _culprit(group: Sequence[Trouble]) -> str:
    diagnosis = group[0].reading.diagnosis
    return plain(str(diagnosis.culprit)) if len(group) == 1 and diagnosis and diagnosis.culprit else ""


def _silence(first: Silence, group: Sequence[Trouble]) -> tuple[str, str, str | None]:
    title = silence_title(first.reason, _coarse(min(trouble.seconds for trouble in group)))
    others = {trouble.reading.silence.evidence for trouble in group if trouble.reading.silence} - {first.evidence}
    note = "set PYTHONUNBUFFERED=1 to see it" if first.reason is Reason.BUFFERED and "Python" in first.evidence else ""
    evidence = plain(first.evidence) + (f" (and {counted(len(others), 'other')})" if others else "")
    actions = {trouble.reading.silence.action for trouble in group if trouble.reading.silence}
    return title, note or evidence, first.action if len(actions) == 1 else "inspect"


def _warning(kind: str, group: Sequence[Trouble]) -> tuple[str, str, str | None]:
    first = group[0]
    least = format_duration(_coarse(min(trouble.seconds for trouble in group)))
    if kind in ("will_time_out", "at_risk"):
        return "Will time out" if kind == "will_time_out" else "May time out", _need(group, "needs"), "extend"
    if kind == "idle":
        gpus = sum(trouble.task.gpus for trouble in group)
        held = counted(gpus, "GPU") if gpus else counted(sum(trouble.task.cpus for trouble in group), "CPU")
        return f"Idle for {least}", f"holds {held}, and nothing is running", "cancel"
    if kind == "gpu_unused" and (fallback := first.reading.gpu_unused):
        is_running = any(trouble.task.active for trouble in group)
        return f"{'Runs' if is_running else 'Ran'} without its GPU", fallback.line, "cancel" if is_running else None
    if kind == "disagreement" and (run := first.reading.run):
        return f"{run.source} disagrees", run.disagreement, None
    reasons = dict.fromkeys(why_waiting(trouble.task).removeprefix("never starts: ") for trouble in group)
    note = plain(listed([*reasons], 2, "; "))
    return ("Never starts", note, "cancel") if kind == "never_starts" else ("Held by Slurm", note, "release")


def _coarse(seconds: float) -> float:
    return seconds if seconds < 60 else seconds // 60 * 60


def _commonest(group: Sequence[Trouble]) -> str:
    lines = [error_of(trouble.reading.diagnosis) for trouble in group if trouble.reading.diagnosis]
    shapes = [*map(shape_of, lines)]
    [(commonest, _), *others] = Counter(shapes).most_common()
    line = lines[shapes.index(commonest)]
    line = re.sub(r"^FileNotFoundError: \[Errno 2\] No such file or directory: |^ModuleNotFoundError: ", "", line)
    line = line if len(line) <= 100 else line[:97] + "..."
    return line + (f" (and {counted(len(others), 'other error')})" if others else "")


def _need(group: Sequence[Trouble], verb: str) -> str:
    """Of the task that needs the most."""
    runtime, limit = max(
        ((trouble.reading.forecast and trouble.reading.forecast.runtime) or 0, trouble.task.time_limit or 0)
        for trouble in group
    )
    if runtime and limit:
        warning_time = max(trouble.task.setup.warning_time for trouble in group)
        signalled = f", signalled {format_duration(warning_time)} before it" if warning_time else ""
        return f"{verb} {format_duration(runtime)}, limit {format_duration(limit)}{signalled}"
    return f"its limit was {format_duration(limit)}" if limit else "it reached its limit"


def _onset(reading: Reading) -> str | None:
    """The step at which the loss stopped being a number, where the history holds the step before."""
    traces = (reading.run and reading.run.trace, reading.trace)
    return next(filter(None, (_onset_in(trace) for trace in traces if trace)), None)


def _onset_in(trace: Trace) -> str | None:
    onset = None
    for sample in reversed(trace.samples):
        losses = [value for name, value in sample.metrics.items() if "loss" in name and not name.startswith("val")]
        if losses and all(map(math.isfinite, losses)):
            return onset
        onset = f"{trace.latest.unit} {sample.position:,.10g}" if losses else onset
    return "the start" if trace.samples[0].position <= 1 and onset else None


def _shared_node(tasks: Sequence[Task], jobs: Mapping[str, Job]) -> str:
    """Only where healthy siblings ran elsewhere, and none there."""
    if len({task.parent_id for task in tasks}) < 2:
        return ""
    shared = set(hosts(tasks[0].nodes))
    for nodes in {task.nodes for task in tasks}:
        if not (shared := shared.intersection(hosts(nodes))):
            return ""
    failed = {task.parent_id for task in tasks}
    siblings = islice(healthy_siblings({task.job_id for task in tasks}, jobs), 2000)
    others = {task.nodes for task in siblings if task.nodes and task.id not in failed}
    if not others or not (shared := shared.difference(*map(hosts, others))):
        return ""
    return f"all on {plain(listed(sorted(shared), 2))}"


def _yet_to_run(kind: str, tasks: Sequence[Task], jobs: Mapping[str, Job]) -> str:
    waiting = sum(jobs[job_id].tally.get(Phase.PENDING, 0) for job_id in {task.job_id for task in tasks})
    return f"{waiting:,} more yet to run" if waiting and kind not in (*_THE_CLUSTERS_DOING, Cause.NAN_LOSS) else ""
