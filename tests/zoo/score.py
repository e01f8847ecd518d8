"""Turns misses into a report and a score."""

from collections import Counter

from tests.zoo.job import Job
from tests.zoo.zoo import Miss

LAST_LINES = 6


def described(misses: list[Miss], with_files: bool) -> str:
    """Each job that was missed, with its rows and what svigil said of it."""
    lines = []
    for job in dict.fromkeys(miss.job for miss in misses):
        if job:
            rows = ", ".join(f"{axis}: {row}" for axis, row in job.rows.items() if row != "none")
            lines.append(f"{job.folder} is job {job.task}, truly {' or '.join(sorted(job.outcomes))} ({rows})")
        else:
            lines.append("The whole queue")
        lines += [f"    {miss.face}: {miss.said[:1000]}" for miss in misses if miss.job is job]
        lines += _files(job) if job and with_files else []
    return "\n".join(lines)


def _files(job: Job) -> list[str]:
    lines = [f"      | {line}" for line in job.script.splitlines()]
    for log in sorted([*job.folder.glob("*out"), *job.folder.glob("logs/*")]):
        ending = log.read_text(errors="replace").splitlines()[-LAST_LINES:]
        lines += [f"      {log.relative_to(job.folder)} ends:", *(f"      > {line[:160]}" for line in ending)]
    return lines


def score(jobs: list[Job], misses: list[Miss]) -> tuple[str, bool]:
    """Return the totals, and whether they are good enough: 99 in 100, with no healthy job accused."""
    missed = {miss.job for miss in misses}
    # A wrong count of the whole queue belongs to no job, and costs as much as one.
    right = sum(job not in missed for job in jobs) - sum(miss.job is None for miss in misses)
    accused = {miss.job for miss in misses if miss.job and (miss.job.is_healthy or miss.face == "siblings")}
    lines = [
        f"Right: {right} of {len(jobs)} ({right / len(jobs):.1%}).",
        f"Healthy jobs, or healthy tasks of an array, accused: {len(accused)}. "
        f"Healthy jobs drawn: {sum(job.is_healthy for job in jobs)}.",
        f"Misses by face: {dict(Counter(miss.face for miss in misses).most_common())}",
    ]
    return "\n".join(lines), 100 * right >= 99 * len(jobs) and not accused
