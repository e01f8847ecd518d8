"""The commands that only count: the line for tmux, and the lost time in `svigil report`."""

import re

from tests.zoo.zoo import Miss, Zoo


def check(zoo: Zoo):
    failed = zoo.count("failed")
    zoo.ask("jobs")  # `status` reads the snapshot that this stores.
    if (counted := zoo.ask("status")["failed"]) != failed:
        yield Miss(None, "status", f"counts {counted} failed, and the list has {failed}")
    if number_before("failed", line := zoo.lab.svigil("status").stdout.strip()) != failed:
        yield Miss(None, "tmux line", f"says {line!r}, and the list has {failed} failed")

    # The time of a run that died stays lost when a later run succeeds. But where the script hid that death and the
    # job was requeued in place, a newer Slurm records a completed attempt, and svigil judges only the latest one.
    healed = [job for job in zoo.jobs if job.runs_twice and zoo.outcome(job.task) != "failed"]
    hidden = [job for job in healed if not job.successor and not job.keeps_exit_code]
    expected = failed + len(healed)
    lost = {row["name"]: row["runs"] for row in zoo.ask("report")["period"]["lost"]}
    if not expected - len(hidden) <= sum(lost.values()) <= expected:
        yield Miss(None, "report", f"has {sum(lost.values())} lost runs for {expected}: {lost}")


def number_before(word: str, line: str) -> int:
    found = re.search(rf"([\d,]+) {word}", line)
    return int(found[1].replace(",", "")) if found else 0
