"""What each rule of a workflow asked for and used, and the setting to write in its manager's words."""

from collections import defaultdict
from typing import NamedTuple

from svigil.backend.model.units import MINUTE, parse_size
from svigil.backend.model.usage import AttemptUsage, JobUsage
from svigil.backend.model.work import Manager, work_of
from svigil.backend.slurm.values import duration
from svigil.backend.usage.figures import MEGA, next_request
from svigil.backend.usage.report import Report
from svigil.backend.workflows.retries import retries_among

# Cromwell has no name for a time of its own. This one is from its example for Slurm.
_SETTINGS: dict[Manager, tuple[str, str, str]] = {
    "Snakemake": ("mem_mb={}", "runtime={}", ", "),
    "Nextflow": ("memory '{} MB'", "time '{}m'", "; "),
    "Cromwell": ('memory: "{} MiB"', "runtime_minutes: {}", ", "),
}


class RuleUsage(NamedTuple):
    manager: Manager
    folder: str
    usage: JobUsage  # whose id is the rule's name, and whose earlier attempts are the jobs that were retried
    setting: str  # empty where its jobs cannot tell
    notes: tuple[str, ...]


def rules_of(report: Report) -> list[RuleUsage]:
    """Return the rules that have run among a report's jobs, in the order of their first jobs."""
    runs = [(run, work) for job in report.jobs for run in job.runs if run.task.started and (work := work_of(run.task))]
    runs.sort(key=lambda pair: pair[0].task.submitted or 0)
    retried = retries_among([(run.task, work) for run, work in runs], ())
    by_rule: dict[tuple[Manager, str, str], list[AttemptUsage]] = defaultdict(list)
    for run, work in runs:
        by_rule[work.manager, work.folder, work.rule].append(run)
    rules = []
    for (manager, folder, name), own in by_rule.items():
        latest = tuple(run for run in own if run.task.id not in retried)
        usage = JobUsage(name, latest, tuple(run for run in own if run.task.id in retried))
        request = next_request(usage, report.flagger)
        for_memory, for_time, separator = _SETTINGS[manager]
        memory = request.mem and for_memory.format(round(parse_size(request.mem) / MEGA))
        time = request.time and for_time.format(round((duration(request.time) or 0) / MINUTE))
        notes = tuple(note.replace("--mem", "memory").replace("--time", "time") for note in request.notes)
        rules.append(RuleUsage(manager, folder, usage, separator.join(filter(None, [memory, time])), notes))
    return rules
