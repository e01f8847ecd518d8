"""Sorts the jobs of workflow managers into runs, and counts each run by rule. Pure."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from svigil.backend.model.jobs import Phase, Task, tally_of
from svigil.backend.model.verdict import BY_RECORD, Outcome
from svigil.backend.model.work import Manager, Work
from svigil.backend.model.workflows import Rule, Workflow
from svigil.backend.workflows.manager_log import ManagerLog
from svigil.backend.workflows.retries import retries_among

LONGEST_NAP = 300  # seconds in which a manager that lives notices that its jobs have ended
Children = Sequence[tuple[Task, Work]]


class RunKey(NamedTuple):
    head: str = ""
    manager: str = ""
    folder: str = ""
    run: str = ""  # its id, or else the path of its log


def workflows_of(
    children: Children, heads: Mapping[Task, Manager], logs: Mapping[Manager, Mapping[str, ManagerLog]], now: float
) -> tuple[Workflow, ...]:
    """`children` are in the order of their submission."""
    retries = retries_among(children, (log for own in logs.values() for log in own.values()))
    durations: dict[object, list[float]] = defaultdict(list)
    for task, work in children:
        if task.phase is Phase.COMPLETED and not task.has_failed_on_record:
            durations[work.folder, work.rule].append(task.elapsed(now))
    usual = {key: fmean(each) for key, each in durations.items()}
    by_id = {head.id: head for head in heads}
    return tuple(
        _workflow(own, by_id.get(key.head), logs.get(own[0][1].manager, {}), retries, usual, now)
        for key, own in _runs(children, heads, logs).items()
    )


def _runs(
    children: Children, heads: Mapping[Task, Manager], logs: Mapping[Manager, Mapping[str, ManagerLog]]
) -> dict[RunKey, list[tuple[Task, Work]]]:
    runs = defaultdict(list)
    latest: dict[object, RunKey] = {}
    candidates = [*heads.items()]
    ends = {head.id: head.ended or math.inf for head in heads}
    for task, work in children:
        naming = [log for log in logs.get(work.manager, {}).values() if log.names(task, work)]
        before = latest.get(work[:3])
        if head := _head_of(task, work, naming, [head for head, manager in candidates if manager == work.manager]):
            key = RunKey(head.id)
        elif before and (work.run or not naming) and (task.submitted or 0) <= ends.get(before.head, math.inf):
            key = before
        else:
            key = RunKey("", work.manager, work.folder, work.run or next((log.path for log in naming), ""))
        latest[work[:3]] = key
        runs[key].append((task, work))
    return runs


def _head_of(task: Task, work: Work, naming: Sequence[ManagerLog], heads: Sequence[Task]) -> Task | None:
    """Of the heads that ran when it was submitted, return the one whose log names it, or else whose folder holds it."""
    running = [
        head for head in heads if (head.started or math.inf) <= (task.submitted or 0) <= (head.ended or math.inf)
    ]
    if named := [head for head in running if any(log.path in head.log_paths for log in naming)]:
        return named[0]
    # A head that was submitted from the home folder has every project below it, so the nearest folder counts.
    paths = [log.path for log in naming] or [f"{work.folder}/"]
    near = [
        (len(folder), head)
        for head in running
        for folder in (head.work_dir, *head.setup.folders)
        if folder and any(_is_close_below(path, folder) for path in paths)
    ]
    return max(near, key=lambda pair: pair[0])[1] if near else None


def _is_close_below(path: str, folder: str) -> bool:
    """Whether it lies in the folder itself, or in one of those that the managers make there."""
    rest = path.removeprefix(f"{folder.rstrip('/')}/")
    return rest != path and ("/" not in rest or rest.startswith(("work/", "cromwell-executions/", ".snakemake/")))


def _workflow(
    own: Children,
    head: Task | None,
    logs: Mapping[str, ManagerLog],
    retries: Mapping[str, str],
    usual: Mapping[object, float],
    now: float,
) -> Workflow:
    first = own[0][1]
    naming = [log for log in logs.values() if log.names(*own[0]) or log.names(*own[-1])]
    log = max(naming, key=lambda log: (len(log.planned), len(log.marks)), default=ManagerLog(""))
    children = tuple(task for task, _ in own)
    ids = {task.id for task in children}
    by_rule: dict[str, list[Task]] = {}
    for task, work in own:
        by_rule.setdefault(work.rule, []).extend([] if retries.get(task.id) in ids else [task])
    outcome = _outcome(head, children, [task for tasks in by_rule.values() for task in tasks], log, now)
    names = sorted(dict.fromkeys([*by_rule, *log.planned]), key=lambda name: name == "all")
    return Workflow(
        manager=first.manager,
        run=first.run,
        folder=first.folder,
        head=head,
        children=children,
        rules=tuple(
            _rule(name, by_rule.get(name, []), log, outcome, usual.get((first.folder, name))) for name in names
        ),
        retries={task_id: retries[task_id] for task_id in ids & retries.keys()},
        outcome=outcome,
        knows_its_total=bool(log.planned),
    )


def _outcome(
    head: Task | None, children: Sequence[Task], latest: Sequence[Task], log: ManagerLog, now: float
) -> Outcome:
    if head:
        return (log.end or Outcome.SUCCEEDED) if head.phase is Phase.COMPLETED else BY_RECORD[head.phase].outcome
    if any(task.active for task in children):
        return Outcome.RUNNING
    if log.end:
        return log.end
    if now - max(log.changed_at, *(task.ended or 0 for task in children)) < LONGEST_NAP:
        return Outcome.RUNNING if log.path else Outcome.UNKNOWN
    return Outcome.FAILED if any(task.has_failed_on_record for task in latest) else Outcome.UNKNOWN


def _rule(name: str, tasks: Sequence[Task], log: ManagerLog, outcome: Outcome, usual: float | None) -> Rule:
    failed = sum(task.has_failed_on_record for task in tasks)
    tally = tally_of(task for task in tasks if not task.has_failed_on_record)
    done = max(tally.get(Phase.COMPLETED, 0), log.finished[name])
    running = tally.get(Phase.RUNNING, 0)
    queued = tally.get(Phase.PENDING, 0)
    seen = done + failed + sum(count for phase, count in tally.items() if phase is not Phase.COMPLETED)
    total = max(seen, log.planned.get(name, 0))
    return Rule(
        name=name,
        tasks=tuple(tasks),
        done=done,
        running=running,
        pending=queued + (total - seen if outcome is Outcome.RUNNING else 0),
        failed=failed,
        total=total,
        usual=0 if name == "all" or name in log.local_rules else usual,
    )
