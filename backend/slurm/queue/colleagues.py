"""Other people's jobs, as the controller has them. They never reach a ledger, a monitor or the store."""

import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct, structs

from svigil.backend.errors import InputError, SlurmError, SvigilError
from svigil.backend.model.jobs import Task
from svigil.backend.model.snapshot import Queue
from svigil.backend.slurm import values
from svigil.backend.slurm.client import Slurm, failure_of
from svigil.backend.slurm.queue import squeue
from svigil.backend.slurm.queue.held_gpus import gpus_held
from svigil.backend.slurm.queue.join import JobRecords
from svigil.backend.slurm.queue.log_paths import Naming
from svigil.backend.slurm.queue.row_cache import check_size
from svigil.backend.slurm.queue.site_rules import Graces

FIELDS = (*squeue.FIELDS, "UserName")
HIDDEN = "This site hides other people's jobs (PrivateData), except from an account's coordinators."


class Colleagues(Struct, frozen=True):
    """As for squeue, a job has to match both."""

    users: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()

    @classmethod
    def of(cls, users: Iterable[str], accounts: Iterable[str]) -> "Colleagues":
        return cls(_names(users, "a user"), _names(accounts, "an account"))

    @classmethod
    def parse(cls, text: str) -> "Colleagues":
        """`ann bo account=vision`."""
        words = text.split()
        accounts = (word.removeprefix("account=") for word in words if word.startswith("account="))
        return cls.of((word for word in words if not word.startswith("account=")), accounts)

    def __bool__(self) -> bool:
        return bool(self.users or self.accounts)

    def __str__(self) -> str:
        return " ".join([*self.users, *(f"account={name}" for name in self.accounts)])


async def read_queue(slurm: Slurm, whose: Colleagues, *, with_own: bool, last: Queue | None = None) -> Queue:
    """One request, which is not shared, since that would store it. An outage comes with the `last` data."""
    try:
        return await _read(slurm, whose, with_own)
    except SvigilError as outage:
        return structs.replace(last or Queue(), outage=outage)


def notices(slurm: Slurm) -> tuple[str, ...]:
    return (HIDDEN,) if slurm.known_site and slurm.known_site.is_private("jobs") else ()


async def _read(slurm: Slurm, whose: Colleagues, with_own: bool) -> Queue:
    site = await slurm.site()
    me = (await slurm.link.host()).user
    now = slurm.link.now()
    by_job: dict[str, list[Task]] = defaultdict(list)
    tasks = [
        structs.replace(task, owner=row["UserName"])
        for row in values.rows(await _ask(slurm, whose), FIELDS)
        if (with_own or row["UserName"] != me) and (task := squeue.task_in(row, now))
    ]
    for task in await Graces(slurm).applied(tasks):
        by_job[task.job_id].append(task)
    jobs = []
    for rows in by_job.values():
        records = JobRecords(site.min_job_age)
        records.set_live(rows, now)
        if job := records.job(Naming(rows[0].owner, site.features, {})):
            jobs.append(job)
    gpus = gpus_held(task for job in jobs for task in job.tasks)
    return Queue(jobs=tuple(jobs), polled_at=now, gpus_in_use=gpus, expects_accounting=False)


async def _ask(slurm: Slurm, whose: Colleagues) -> str:
    filters = {"user": whose.users, "account": whose.accounts}
    argv = ["squeue", "--all", "--noheader", "--states=all", squeue.layout(FIELDS)]
    argv += [f"--{flag}={','.join(names)}" for flag, names in filters.items() if names]
    output = await slurm.run(argv)
    if unknown := re.search(r"Invalid user: (\S+)", output.stderr):  # some versions go on, and exit with 0
        raise SlurmError(f"This cluster has no user {unknown[1]}", "Give the name that they log in with.")
    if error := failure_of(argv, output):
        raise error
    check_size(output.stdout, len(FIELDS))
    return output.stdout


def _names(words: Iterable[str], what: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name for word in words for name in word.split(",")))
    for name in names:
        if not re.fullmatch(r"\w[\w.@$-]*", name):
            raise InputError(f"{name!r} is not the name of {what}", "Write it as squeue shows it.")
    return names
