"""The few keys that matter for what is selected."""

from collections.abc import Iterator, Mapping, Sequence

from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.reading import Reading
from svigil.backend.model.verdict import Outcome, Verdict
from svigil.backend.model.work import work_of
from svigil.backend.slurm.reasons import is_blocked
from svigil.tui.keys import Key
from svigil.tui.state.selection import Selection
from svigil.tui.view.spans import Row, fit, hints, width_of

MOST = 7  # besides help and quit
ACTIONS = frozenset({"cancel", "requeue", "extend", "release", "update"})
OWN_ONLY = ACTIONS | {"why", "compare", "plot", "inspect", "usage", "shell", "open", "attempts", "trouble", "mark"}


def for_marks() -> Iterator[str]:
    yield from ("cancel", "requeue", "extend", "mark", "back")


def for_concern(selection: Selection) -> Iterator[str]:
    if selection.concern and selection.concern.action:
        yield selection.concern.action
    yield "dismiss"
    yield from for_task(selection)


def for_job(selection: Selection) -> Iterator[str]:
    if not (job := selection.job):
        yield from ("back",) if selection.filter else ("history", "capacity", "colleagues")
    elif len(selection.cells or ()) == 1:
        yield from for_task(selection)
    else:
        tally = selection.snapshot.tally(job)
        may_rerun = tally[Outcome.FAILED] or not (job.active or job.is_array)
        if (task := selection.task) and task.executing and selection.snapshot.reading(task).service:
            yield "open"
        if may_rerun and any(selection.snapshot.verdict(task).remedy for task in job.tasks if not task.active):
            yield "requeue"
        has_failed_step = any(selection.snapshot.verdict(step).trouble for step in job.steps)
        if tally[Outcome.FAILED] or tally[Outcome.DOUBTFUL] or has_failed_step:
            yield "trouble"
        if job.phase is Phase.PENDING:
            yield from ("why", "update")
        elif job.is_array or job.is_campaign:
            yield "compare"
        if job.is_campaign:
            yield "fold"
        if job.phase in (Phase.PENDING, Phase.RUNNING):
            yield "cancel"
        if job.phase is Phase.RUNNING:
            yield "extend"
        yield from ("enter", "back" if selection.filter else "filter")


def for_task(selection: Selection) -> Iterator[str]:
    if task := selection.task:
        yield from _for_state(task, selection.snapshot.reading(task), selection.snapshot.verdict(task))
        if task.job_id in selection.snapshot.campaign_of:
            yield "fold"
        yield from ("enter", "details", "mark")


def for_log(selection: Selection, *, searching: bool) -> Iterator[str]:
    if task := selection.task:
        if searching or selection.snapshot.reading(task).error_count:
            yield "next_error"
        yield "find"
        if len(task.logs) > 1:
            yield "stream"
    yield from ("back", "zoom", "pager", "wrap")


def labels_for(selection: Selection) -> dict[str, str]:
    """Return the words that replace a key's own, for the task under the cursor."""
    remedy = selection.snapshot.verdict(selection.task).remedy if selection.task else None
    if selection.task and is_blocked(selection.task):
        return {"requeue": "requeue" if selection.concern else "run anyway"}
    words = {"edit": "requeue once fixed", "resume": "resume"}
    is_folded = selection.job and selection.job.is_campaign
    return {
        "requeue": words.get((remedy and remedy.change) or "", "requeue"),
        "fold": "unfold" if is_folded else "fold",
    }


def label_for_other_log(task: Task | None, shown: str | None) -> dict[str, str]:
    others = [log.label for log in task.logs if log.path != shown] if task else []
    return {"stream": others[0][:12]} if len(others) == 1 and others[0] else {}


def _for_state(task: Task, reading: Reading, verdict: Verdict) -> Iterator[str]:
    if reading.service and task.executing:
        yield "open"
    if reading.silence:
        yield "inspect"
    if verdict.remedy and (verdict.remedy.ids in ((task.id,), verdict.failed_runs) or work_of(task)):
        yield verdict.remedy.verb
    if task.restarts and not task.cron:
        yield "attempts"
    if task.started and len(task.logs) > 1:
        yield "stream"
    if verdict.outcome is Outcome.PENDING:
        yield from ("requeue",) if is_blocked(task) else ()
        yield from ("release",) if task.held else ("why", "update")
        yield "cancel"
    elif verdict.outcome is Outcome.RUNNING:
        yield from ("cancel", "extend")
    elif verdict.outcome is Outcome.CANCELLED:
        yield "requeue"
    if reading.error_count:
        yield "next_error"
    if reading.trace:
        yield "plot"
    if task.executing:
        yield from ("usage", "shell")


def row(names: Sequence[str], keys: Mapping[str, Key], labels: Mapping[str, str], width: int) -> Row:
    """The first names that fit. `labels` replace the keys' own."""
    shown = [name for name in dict.fromkeys(names) if keys[name].keys][:MOST]

    def hinted() -> Row:
        return hints((keys[name].shown[0], labels.get(name, keys[name].footer)) for name in (*shown, "help", "quit"))

    while shown and width_of(hinted()) > width + 1:
        shown.pop()
    *spans, (last, style) = hinted()
    return fit([*spans, (last.rstrip(), style)], width)
