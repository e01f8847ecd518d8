"""A verdict's evidence, as names and values."""

from collections.abc import Sequence

from svigil.backend.model.changes import Changes
from svigil.backend.model.text import listed, plain
from svigil.backend.model.verdict import Verdict


def evidence_rows(verdict: Verdict) -> dict[str, str]:
    if not (problem := verdict.problem):
        return {}
    whose = f"a fault of the {problem.blame}" if problem.blame else ""
    return {
        "Evidence": "\n".join(finding.line for finding in problem.unusual) or problem.evidence,
        "Where": problem.finding.frame if problem.finding else "",
        "Kind": ", ".join(filter(None, [problem.kind.replace("_", " "), whose])) if problem.kind else "",
        "Culprit": plain(str(verdict.culprit)) if verdict.culprit else "",
    }


def changes_words(changes: Changes) -> str:
    if not changes.items:
        return f"No difference is known from job {changes.since}, which worked."
    return "\n".join([f"Since job {changes.since} worked:", *map(str, changes.items)])


def awaited_words(job_ids: Sequence[str]) -> str:
    return f"waiting for job{'s' if job_ids[1:] else ''} {listed(job_ids, 3)}"
