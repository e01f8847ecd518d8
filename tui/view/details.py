"""Everything that is known of a task, as names and values."""

import time

from svigil.backend.model.changes import Changes
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.slurm.batch.scripts import script_path
from svigil.backend.slurm.reasons import whereabouts, why_waiting
from svigil.tui.view.evidence import changes_words, evidence_rows
from svigil.tui.view.gauges import resources_words
from svigil.tui.view.jobs import exit_words, time_used
from svigil.tui.view.lineage import relatives


def details(job: Job, task: Task, snapshot: Snapshot, changes: Changes | None = None) -> dict[str, str]:
    verdict = snapshot.verdict(task)
    waiting = f"{why_waiting(task)} ({task.reason})" if task.phase is Phase.PENDING and task.reason else ""
    facts = {
        "Name": task.name,
        "User": task.owner,
        "State": ", ".join(filter(None, [task.state, whereabouts(task) if task.elsewhere else "", exit_words(task)])),
        "Outcome": "" if task.active else str(verdict.outcome),
        "Waiting": waiting,
        "Depends on": task.dependency,
        **evidence_rows(verdict),
        "Advice": verdict.advice,
        "Changed": changes_words(changes) if changes else "",
        "Related": relatives(snapshot.lineage, job.id),
        "Resources": resources_words(task),
        "Account": " · ".join(filter(None, [task.account, task.qos and f"QOS {task.qos}"])),
        "Nodes": task.nodes,
        "Time": time_used(task, snapshot) if task.phase is not Phase.UNKNOWN and not task.elsewhere else "",
        "Submitted": _date(task.submitted),
        "Expected": _date(task.expected_start),
        "Started": _date(task.started),
        "Ended": _date(task.ended),
        "Runs so far" if task.cron else "Requeues": str(task.restarts or ""),
        "Comment": task.comment,
        "Project": job.project,
        "Folder": task.work_dir,
        "Output": task.stdout or task.log_note,
        "Errors": task.stderr if task.stderr != task.stdout else "",
        "Command": task.submit_line,
        "Script": script_path(job.tasks[0]),
    }
    return {name: value for name, value in facts.items() if value}


def _date(when: float | None) -> str:
    return time.strftime("%a %d %b %H:%M:%S %Z", time.localtime(when)) if when else ""
