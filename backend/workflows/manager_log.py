"""What a workflow manager's own log says of a run: which jobs are its own, what it plans, and how it has ended."""

import re
from collections import Counter
from collections.abc import Mapping

from svigil.backend.model.jobs import Task
from svigil.backend.model.verdict import Outcome
from svigil.backend.model.work import Manager, Work

# `mark` is a run's id or a job's. The group `succeeded`, `failed` or `cancelled` tells of that end.
PATTERNS: dict[Manager, str] = {
    "Snakemake": (
        r"^(?:SLURM run ID: (?:[\w-]+_)?(?=[0-9a-f-]{36}$)|Submitted .* with external jobid '\D*)(?P<mark>[0-9a-f-]+)"
        r"|^Job stats:\n.*\n-.*\n(?P<plan>(?:\w+ +\d.*\n)+)"
        r"|^(?P<local>local)?(?:rule|checkpoint) (?P<rule>\w+):\n(?:    .*\n){0,12}?    jobid: (?P<number>\d+)$"
        r"|^Finished job(?:id:)? (?P<finished>\d+)(?: \(Rule: (?P<finished_rule>\w+)\))?"
        r"|^(?P<succeeded>\d+) of (?P=succeeded) steps"
        r"|^(?P<cancelled>Terminating processes on user request|Will exit after finishing currently running jobs)"
        r"|^(?P<failed>Exiting because a job execution failed|Shutting down, this might take|WorkflowError\b)"
    ),
    "Nextflow": (
        r"\] submitted process .* > jobId: (?P<mark>\d+)"
        r"|\[(?P<retry>[0-9a-f]{2}/[0-9a-f]{6})\] Re-submitted process"
        r"| - Session aborted -- Cause: (?:(?P<cancelled>SIG[A-Z]+)|(?P<failed>.))"
        r"| - > (?P<succeeded>Execution complete) -- Goodbye"
    ),
    "Cromwell": r"(?i:workflow) (?:\S+ )?(?:UUID\()?(?P<mark>[0-9a-f]{8}-[0-9a-f-]{27})",
}
_ENDS = (Outcome.SUCCEEDED, Outcome.FAILED, Outcome.CANCELLED)


class ManagerLog:
    def __init__(self, path: str) -> None:
        self.path = path
        self.place = (0, 0)  # its inode, and how far it has been read
        self.changed_at = 0.0
        self.marks: set[str] = set()
        self.retries: set[str] = set()  # the starts of the folders of Nextflow's second and later tries
        self.planned: dict[str, int] = {}  # by rule
        self.finished = Counter[str]()  # by rule
        self.local_rules: set[str] = set()
        self.end: Outcome | None = None
        self._rules: dict[str, str] = {}  # by Snakemake's own number for a job

    def names(self, task: Task, work: Work) -> bool:
        return task.job_id in self.marks or work.run in self.marks

    def take(self, match: Mapping[str, str]) -> None:
        if mark := match.get("mark"):
            self.marks.add(mark)
        if retry := match.get("retry"):
            self.retries.add(retry)
        if plan := match.get("plan"):  # a head may run Snakemake several times
            counts = {rule: int(count) for rule, count in re.findall(r"(?m)^(\w+) +(\d+)", plan) if rule != "total"}
            self.planned |= {rule: self.finished[rule] + count for rule, count in counts.items()}
            self.end = None
        if rule := match.get("rule"):
            self._rules[match["number"]] = rule
            self.local_rules.update([rule] if "local" in match else [])
        if number := match.get("finished"):
            rule = self._rules.pop(number, None) or match.get("finished_rule")
            self.finished.update([rule] if rule else [])
        # The first end counts, since Nextflow says goodbye after a failure too.
        self.end = self.end or next((end for end in _ENDS if end in match), None)
