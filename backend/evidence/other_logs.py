"""Looks beyond a failed task's own logs: into the log of its workflow's failed rule, and at its healthy siblings'."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.diagnosis.root_cause import diagnose_rule, quoting
from svigil.backend.diagnosis.siblings import healthy_siblings
from svigil.backend.errors import HostError
from svigil.backend.logs.log import Log
from svigil.backend.logs.scanner import Scanner, Visit
from svigil.backend.model.findings import Diagnosis, Finding
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.text import plain
from svigil.backend.probe.logs import unusual

AT_ONCE = 50  # tasks
SIBLINGS = 3
LOGS = 4  # of one task
LINES = 3
BUDGET = 8 << 10


class OtherLogs:
    """Each ended task is looked into once."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._waiting: dict[str, tuple[Task, Diagnosis]] = {}
        self._found: dict[str, tuple[Diagnosis, ...]] = {}  # by task id: as it was, and as it is now

    def followed(self, task: Task, diagnosis: Diagnosis) -> Diagnosis:
        """The diagnosis with what has been found. If there is a lead yet to follow, the next `refresh` does so."""
        if diagnosis in (known := self._found.get(task.id, ())):
            return known[1]
        self.forget(task.id)
        has_failed = task.phase is Phase.FAILED or diagnosis.is_fatal
        if has_failed and task.logs and (_rules_log(diagnosis) or diagnosis.names_no_error):
            self._waiting[task.id] = task, diagnosis
        return diagnosis

    def forget(self, task_id: str) -> None:
        self._waiting.pop(task_id, None)
        self._found.pop(task_id, None)

    async def refresh(self, jobs: Mapping[str, Job], *, thorough: bool) -> list[Task]:
        """The tasks of which more is now known."""
        rules = [lead for lead in self._waiting.values() if _rules_log(lead[1])]
        by_job = defaultdict(list)
        for task, diagnosis in self._waiting.values():
            if not _rules_log(diagnosis):
                by_job[task.job_id].append((task, diagnosis))
        found = []
        most = None if thorough else AT_ONCE
        with suppress(HostError):
            found += await self._read_rules(rules[:most])
            for job_id, leads in by_job.items():
                if thorough or len(found) < AT_ONCE:
                    done = (task for task in healthy_siblings([job_id], jobs) if task.phase is Phase.COMPLETED)
                    found += await self._compare(leads[:most], done)
        return found

    async def _read_rules(self, leads: Sequence[tuple[Task, Diagnosis]]) -> list[Task]:
        settings = self._cluster.config.logs
        logs = [Log(posixpath.join(task.work_dir, _rules_log(diagnosis)), settings) for task, diagnosis in leads]
        await Scanner(self._cluster.link, settings).read([Visit(log, BUDGET, True) for log in logs])
        for (task, diagnosis), log in zip(leads, logs, strict=True):
            is_this_runs = (log.changed_at or 0) <= (task.ended or 0) + 60
            self._settle(task, diagnosis, diagnose_rule(diagnosis, log) if is_this_runs else diagnosis)
        return [task for task, _ in leads]

    async def _compare(self, leads: Sequence[tuple[Task, Diagnosis]], done: Iterable[Task]) -> list[Task]:
        siblings = [*islice((task for task in done if task.logs), SIBLINGS)]
        if not siblings:
            return []
        told = await self._cluster.link.remote(unusual.last_lines)(
            [[*task.log_paths[:LOGS]] for task, _ in leads],
            [path for task in siblings for path in task.log_paths[:LOGS]],
            LINES,
        )
        for (task, diagnosis), lines in zip(leads, told, strict=True):
            findings = tuple(Finding(None, plain(text.strip()), path, offset) for path, offset, text in lines)
            self._settle(task, diagnosis, _with_unusual(diagnosis, findings))
        return [task for task, _ in leads]

    def _settle(self, task: Task, before: Diagnosis, after: Diagnosis) -> None:
        if self._waiting.pop(task.id, None):
            self._found[task.id] = before, after


def _rules_log(diagnosis: Diagnosis) -> str:
    return diagnosis.finding.leads_to if diagnosis.finding else ""


def _with_unusual(diagnosis: Diagnosis, lines: tuple[Finding, ...]) -> Diagnosis:
    """Leave out of a task's last lines those that its healthy siblings write too."""
    lines = tuple(each for each in diagnosis.unusual if each in lines) or lines
    if not lines or lines == diagnosis.unusual:
        return diagnosis
    advice = "svigil does not know this error, but no sibling that succeeded wrote such a line."
    return structs.replace(quoting(lines, advice), is_fatal=diagnosis.is_fatal, culprit=diagnosis.culprit)
