"""Puts a group of tasks with one trouble into the words of one line."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from msgspec import structs

from svigil.backend.diagnosis.problems import table
from svigil.backend.diagnosis.siblings import healthy_siblings
from svigil.backend.diagnosis.troubles import OWN_LINES, STALLS
from svigil.backend.model.findings import Cause, Concern, Detail, Fix, hours_words
from svigil.backend.model.ids import array_id
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.progress import Outlook, Trace
from svigil.backend.model.reading import Reading
from svigil.backend.model.silence import Reason, Silence, silence_title
from svigil.backend.model.text import counted, listed, plain
from svigil.backend.model.units import format_duration
from svigil.backend.model.work import label_of
from svigil.backend.monitor.needs_you.same_error import TOLD_BY_THEIR_ERROR, by_error, error_of, shape_of
from svigil.backend.monitor.needs_you.shared_faults import by_project
from svigil.backend.monitor.needs_you.trouble import Trouble
from svigil.backend.slurm.reasons import why_waiting
from svigil.backend.slurm.values import hosts

LONGEST_SUBJECT = 120
SAMPLE = 200  # tasks of a group that its note is drawn from
_MILDEST_FIRST = ("inspect", "extend", "release", "requeue", "cancel")
_THE_CLUSTERS_DOING = (Cause.PREEMPTED, Cause.NODE_FAILURE)


def concerns_for(kind: str, group: Sequence[Trouble], jobs: Mapping[str, Job]) -> list[Concern]:
    """Return a line for each project and remedy, or for each error where the cause alone says too little."""
    return [
        structs.replace(concern, key=f"{concern.key} {name}".strip(), project="" if is_shared else name)
        for (name, is_shared), own in by_project(group, jobs).items()
        for concern in _of_one_project(kind, own, jobs)
    ]


def _of_one_project(kind: str, group: Sequence[Trouble], jobs: Mapping[str, Job]) -> list[Concern]:
    if kind not in ("failed", *TOLD_BY_THEIR_ERROR):
        by_fix: dict[str, list[Trouble]] = {}
        for trouble in group:
            by_fix.setdefault(trouble.verdict.problem.fix if trouble.verdict.problem else "", []).append(trouble)
        return [_concern(f"{kind} {fix}".strip(), kind, alike, jobs) for fix, alike in by_fix.items()]
    return [_concern(f"{kind} {shape}", kind, alike, jobs) for shape, alike in by_error(group).items()]


def _concern(key: str, kind: str, group: Sequence[Trouble], jobs: Mapping[str, Job]) -> Concern:
    tasks = [trouble.task for trouble in group]
    if kind in OWN_LINES:
        titles = {trouble.verdict.problem.title for trouble in group if trouble.verdict.problem}
        title = titles.pop() if kind == Detail.HUNG and len(titles) == 1 else table().problems[kind].title
        note = _hangs(group) if kind == Detail.HUNG else table().problems[kind].note or _commonest(group[:SAMPLE])
    elif kind == "failed" or kind in table().titles:
        title, note = _failure(kind, group)
        notes = [_culprit(group), note, _shared_node(tasks, jobs), _yet_to_run(kind, tasks, jobs)]
        note = " · ".join(filter(None, notes))
    elif first := group[0].reading.silence if kind in (*STALLS.values(), "buffered") else None:
        title, note = _silence(first, group[:SAMPLE])
    else:
        title, note = _warning(kind, group[:SAMPLE])
    task_ids = tuple(task.id for task in tasks)
    remedies = [trouble.verdict.remedy for trouble in group if trouble.verdict.remedy]
    # Where the remedies differ, the one that harms nothing is offered, and then only for the tasks that it suits.
    verb = min((each.verb for each in remedies), key=_MILDEST_FIRST.index, default=None)
    remedies = [each for each in remedies if each.verb == verb]
    action_ids = tuple(dict.fromkeys(task_id for each in remedies for task_id in each.ids))
    return Concern(
        key=key,
        kind="stalled" if kind in STALLS.values() else str(kind),
        title=title,
        subject=subject(tasks, jobs),
        note=note,
        task_ids=task_ids,
        action=verb,
        needs_edit=bool(remedies) and all(each.change == "edit" for each in remedies),
        action_ids=() if action_ids == task_ids else action_ids,
    )


def subject(tasks: Sequence[Task], jobs: Mapping[str, Job]) -> str:
    """`sweep 812_[3,9,15] · packed 811.2 (run_c)`. A number after a name is always an id that a command takes."""
    by_job: dict[str, list[Task]] = {}
    for task in tasks:
        by_job.setdefault(task.job_id, []).append(task)
    parts = []
    for job_id, own in by_job.items():
        job = jobs[job_id]
        if job.is_array:
            indices = {index for task in own for index in task.indices}
            which = array_id(job_id, indices) if len(indices) <= 2000 else ""
            which = which if 0 < len(which) <= 30 else f"{job_id} ({counted(len(indices), 'task')})"
        else:
            names = (
                task.id if task.name == job.name or task.step is None else f"{task.id} ({task.name})" for task in own
            )
            which = listed([*dict.fromkeys(names)], 3)
        parts.append(plain(f"{label_of(job)} {which}"))
    return listed(parts, 3, " · ")[:LONGEST_SUBJECT]


def _failure(kind: str, group: Sequence[Trouble]) -> tuple[str, str]:
    sample = group[:SAMPLE]
    problems = [trouble.verdict.problem for trouble in sample if trouble.verdict.problem]
    if kind == "failed":
        unread = sum(1 for task, reading, _ in group if task.logs and not (reading.moved_at or reading.problem))
        note = re.sub("^Slurm recorded FAILED (?:with |on )", "", _commonest(sample))
        if unread:
            note += f" · {counted(unread, 'log')} not read"
        elif all(trouble.reading.problem and not trouble.reading.moved_at for trouble in sample):
            note += " · no log to tell why"
        return "Failed", note
    still_running = all(trouble.task.active for trouble in group)
    titles = {problem.title for problem in problems}
    title = titles.pop() if len(titles) == 1 and not still_running else table().titles[Cause(kind)]
    notes = {problem.note for problem in problems}
    note = (notes.pop() if len(notes) == 1 else "") or _commonest(sample)
    if exploded := [problem for problem in problems if problem.kind == Detail.EXPLODED]:
        note = exploded[0].evidence if len(group) == 1 else "it stays high"
        return (exploded[0].title, note) if len(exploded) == len(problems) else ("Diverged", "NaN, or it exploded")
    if kind == Cause.NAN_LOSS:
        onsets = [onset for trouble in sample if (onset := _onset(trouble.reading))]
        return title, f"since {onsets[0]}" if len(set(onsets)) == 1 and len(onsets) == len(group) else "it diverged"
    if kind == Cause.TIME_LIMIT:
        again = any(problem.kind == Detail.TIMED_OUT_AGAIN for problem in problems)
        note = _need(sample, "needed") + (", and not for the first time" if again else "")
    if all(problem.fix is Fix.ENVIRONMENT for problem in problems):
        return title, f"{note} · rerun in another environment than its first"
    if still_running:
        hung = all(trouble.reading.outlook is Outlook.STALLED for trouble in group)
        return title, f"{note} · {'hung since' if hung else 'still running'}"
    return title, note


def _hangs(group: Sequence[Trouble]) -> str:
    hangs = [(trouble.task, hang) for trouble in group if (hang := trouble.verdict.hang)]
    places = {hang.place for _, hang in hangs}
    shortest = min((hang for _, hang in hangs), key=lambda hang: hang.seconds)
    is_alike = len({hang.duration for _, hang in hangs}) == 1
    gpu_seconds = sum(task.gpus * hang.seconds for task, hang in hangs)
    cost = hours_words(gpu_seconds, sum(task.cpus * hang.seconds for task, hang in hangs))
    facts = [
        f"at {shortest.place}" if len(places) == 1 and shortest.place else "",
        f"silent for {shortest.duration}{'' if is_alike else ' or more'}",
        f"cost {cost}" if cost else "",
    ]
    return " · ".join(filter(None, facts))


def _culprit(group: Sequence[Trouble]) -> str:
    culprit = group[0].verdict.culprit
    return plain(str(culprit)) if len(group) == 1 and culprit else ""


def _silence(first: Silence, group: Sequence[Trouble]) -> tuple[str, str]:
    title = silence_title(first.reason, _coarse(min(trouble.seconds for trouble in group)))
    others = {trouble.reading.silence.evidence for trouble in group if trouble.reading.silence} - {first.evidence}
    note = "set PYTHONUNBUFFERED=1 to see it" if first.reason is Reason.BUFFERED and "Python" in first.evidence else ""
    evidence = plain(first.evidence) + (f" (and {counted(len(others), 'other')})" if others else "")
    return title, note or evidence


def _warning(kind: str, group: Sequence[Trouble]) -> tuple[str, str]:
    first = group[0]
    least = format_duration(_coarse(min(trouble.seconds for trouble in group)))
    if kind in ("will_time_out", "at_risk"):
        return "Will time out" if kind == "will_time_out" else "May time out", _need(group, "needs")
    if kind == "disk_filling":
        return "Disk will fill", plain(str(first.verdict.disk))
    if kind == "ending":
        limit = f" of {format_duration(first.task.time_limit)}" if len(group) == 1 and first.task.time_limit else ""
        return "Ends soon", f"save your work: {first.reading.program} stops at its limit{limit}"
    if kind == "idle":
        gpus = sum(trouble.task.gpus for trouble in group)
        held = counted(gpus, "GPU") if gpus else counted(sum(trouble.task.cpus for trouble in group), "CPU")
        return f"Idle for {least}", f"holds {held}, and nothing is running"
    if kind == "gpu_unused" and (fallback := first.reading.gpu_unused):
        is_running = any(trouble.task.active for trouble in group)
        return f"{'Runs' if is_running else 'Ran'} without its GPU", fallback.line
    if kind == "disagreement" and (run := first.reading.run):
        return f"{run.source} disagrees", run.disagreement
    reasons = dict.fromkeys(why_waiting(trouble.task).removeprefix("never starts: ") for trouble in group)
    return "Never starts" if kind == "never_starts" else "Held by Slurm", plain(listed([*reasons], 2, "; "))


def _coarse(seconds: float) -> float:
    return seconds if seconds < 60 else seconds // 60 * 60


def _commonest(group: Sequence[Trouble]) -> str:
    lines = [error_of(trouble.verdict.problem) for trouble in group if trouble.verdict.problem]
    shapes = [*map(shape_of, lines)]
    [(commonest, _), *others] = Counter(shapes).most_common()
    line = lines[shapes.index(commonest)]
    line = re.sub(r"^FileNotFoundError: \[Errno 2\] No such file or directory: |^ModuleNotFoundError: ", "", line)
    line = line if len(line) <= 100 else line[:97] + "..."
    return line + (f" (and {counted(len(others), 'other error')})" if others else "")


def _need(group: Sequence[Trouble], verb: str) -> str:
    """Give the figures of the task that needs the most, where all the tasks have the same limit."""
    if len({trouble.task.time_limit for trouble in group}) > 1:
        return f"each {verb} more than its limit"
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
