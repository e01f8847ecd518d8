"""The other commands that give each task's verdict: `diagnose`, `compare`, and `jobs` with nothing stored."""

import json

from tests.zoo.zoo import Miss, Zoo

VERDICT = ("outcome", "cause", "kind", "evidence", "remedy")
OF_A_TIMEOUT = ("outcome", "cause", "kind", "remedy")


def check(zoo: Zoo):
    yield from _compare(zoo, "diagnose", zoo.jobs, zoo.ask("diagnose", *zoo.ids)["tasks"], VERDICT)

    # A rerun takes the place of its original in the ranking.
    ranked = [job for job in zoo.jobs if not job.successor]
    yield from _compare(zoo, "compare", ranked, zoo.ask("compare", *(job.id for job in ranked))["runs"], ["outcome"])

    # The other commands can read what the monitor stored as it watched. This one has only what the jobs left.
    once = [job for job in zoo.jobs if not job.runs_twice]
    empty = f"XDG_STATE_HOME={zoo.lab.work}/empty-state"
    answer = zoo.lab.run("env", empty, zoo.lab.program, "jobs", *(job.id for job in once), "--json", timeout=600)
    tasks = zoo.tasks_of(json.loads(answer)).values()
    for job in once:
        # Without having watched, it knows less exactly when a job last wrote, or cannot know at all.
        keys = VERDICT if not job.fate.times_out else OF_A_TIMEOUT if job.dates_its_last_line else ("outcome", "cause")
        yield from _compare(zoo, "jobs with nothing stored", [job], tasks, keys)


def _compare(zoo: Zoo, face: str, jobs, tasks, keys):
    told = {task["id"]: task for task in tasks}
    for job in jobs:
        for name in job.tasks:
            if name not in told:
                yield Miss(job, face, f"leaves out {name}")
            elif differing := {key: told[name][key] for key in keys if told[name][key] != zoo.listed[name][key]}:
                listed = {key: zoo.listed[name][key] for key in differing}
                yield Miss(job, face, f"{name} has {differing}, and in the list {listed}")
