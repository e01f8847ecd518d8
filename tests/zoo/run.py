"""Runs a draw on the lab under the eyes of a monitor, and collects what each face gets wrong."""

import asyncio

from svigil.backend.config import Config
from svigil.backend.config.notify import NotifySettings
from tests.tui.driver import monitor
from tests.waiting import until
from tests.zoo import habits
from tests.zoo.faces import commands, counts, listing, recovery, requeue, screen, submit, watch
from tests.zoo.fates import Fate
from tests.zoo.job import Job
from tests.zoo.programs import LANGUAGES, source_of
from tests.zoo.zoo import Miss, Zoo

STUCK_BY = 120  # By this many seconds, svigil has to see that a job is stuck.
SLOW_BY = 140  # It takes more steps to be sure that one will not make its limit of three minutes.
LONGEST = 900


async def run(lab, jobs: list[Job], patience: float) -> list[Miss]:
    """The lab must have no other jobs. The monitor gets `patience` seconds to catch up with their ends."""
    zoo = Zoo(lab, jobs, events=lab.dir / "zoo-events")
    config = Config(notify=NotifySettings(command=f"cat >> {zoo.events}"))
    zoo.events.write_text("")
    async with monitor(lambda: lab.cluster(config), size=(160, 50), interval=3, recover=True) as user:
        await user.until(lambda: user.board.session.snapshot.queue.has_history)
        misses = await asyncio.to_thread(_play, zoo)
        misses += await asyncio.to_thread(_ask_commands, zoo)
        return misses + await screen.check(zoo, user, patience)


def _play(zoo: Zoo) -> list[Miss]:
    """Take every job to its last end. The long ones start first, and the rest run meanwhile."""
    zoo.lab.write("bin/conda", habits.CONDA)
    zoo.lab.write("bin/tensorboard", habits.TENSORBOARD)
    long = [job for job in zoo.jobs if job.fate.is_long]
    short = [job for job in zoo.jobs if not job.fate.is_long]
    for number, job in enumerate(zoo.jobs):
        job.folder = zoo.lab.work / f"case{number}"
    _submit(zoo, long)
    by_age = {
        STUCK_BY: [job for job in long if not job.fate.is_slow],
        SLOW_BY: [job for job in long if job.fate.is_slow],
    }
    looks = [zoo.pool.submit(_look_while_they_run, zoo, jobs, age) for age, jobs in by_age.items() if jobs]
    _submit(zoo, short)
    _await_ends(zoo, short)
    misses = _rerun(zoo)
    recovery.await_reruns(zoo)
    until(lambda: not zoo.lab.admin("squeue", "-h"), LONGEST, every=1)
    until(lambda: not {"RUNNING", "PENDING"} & set(zoo.lab.run("sacct", "-nP", "-o", "State").split()), every=1)
    return misses + [miss for look in looks for miss in look.result()]


def _ask_commands(zoo: Zoo) -> list[Miss]:
    zoo.listed = zoo.tasks_of(zoo.ask("jobs", *zoo.ids, "--fresh"))
    checks = (listing, watch, requeue, commands, counts, submit, recovery)
    return [miss for found in zoo.pool.map(lambda face: list(face.check(zoo)), checks) for miss in found]


def _submit(zoo: Zoo, jobs: list[Job]) -> None:
    for job in jobs:
        zoo.lab.run("mkdir", "-p", job.folder / "logs")
        _install(zoo, job, job.fate)
        script = zoo.lab.write(job.folder / f"{job.folder.name}.sh", job.script)
        if job.rows["submitter"] == "sbatch":
            job.id = zoo.lab.run("env", "-C", job.folder, "sbatch", "--parsable", script.name)
        else:
            submit.start(zoo, job, script)


def _install(zoo: Zoo, job: Job, fate: Fate) -> None:
    language = LANGUAGES[fate.language]
    zoo.lab.write(job.folder / language.file, source_of(fate, job.rows["style"]))
    if language.build:
        zoo.lab.run("env", "-C", job.folder, *language.build.split())


def _await_ends(zoo: Zoo, jobs: list[Job]) -> None:
    ids = {job.id for job in jobs}
    until(lambda: ids.isdisjoint(zoo.lab.admin("squeue", "-h", "-o", "%F").split()), LONGEST, every=1)


def _rerun(zoo: Zoo) -> list[Miss]:
    """Mend the program of each job that has a sequel, and have svigil run it again."""

    def rerun(job: Job) -> Miss | None:
        _install(zoo, job, Fate("succeeded", language=job.fate.language))
        answer = zoo.ask("requeue", job.task, *habits.SEQUELS[job.rows["sequel"]], "--yes")
        outcome = answer.get("outcome") or {}
        job.successor = "".join(outcome.get("new_jobs", ()))
        return None if outcome.get("ok") else Miss(job, "requeue", f"did not run it again: {answer}")

    return list(filter(None, zoo.pool.map(rerun, [job for job in zoo.jobs if job.has_sequel])))


def _look_while_they_run(zoo: Zoo, jobs: list[Job], age: int) -> list[Miss]:
    def youngest() -> int:
        ages = zoo.lab.run("sacct", "-nPX", "-j", ",".join(job.task for job in jobs), "-o", "ElapsedRaw").split()
        return min(map(int, ages), default=0)

    until(lambda: youngest() >= age, LONGEST, every=2)
    return list(listing.check_outlooks(jobs, zoo.tasks_of(zoo.ask("jobs", *(job.id for job in jobs)))))
