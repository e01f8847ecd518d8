"""`svigil jobs`."""

import sys
from collections.abc import Sequence
from functools import partial

import click

from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError, SvigilError
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.scope import Scope
from svigil.backend.model.snapshot import Queue, Snapshot
from svigil.backend.model.text import plain
from svigil.backend.monitor.export import clusters_json, snapshot_json
from svigil.backend.monitor.one_snapshot import one_snapshot
from svigil.backend.slurm.queue import colleagues
from svigil.backend.slurm.queue.colleagues import Colleagues
from svigil.backend.slurm.queue.ledger import ATTENDED
from svigil.backend.watch import status
from svigil.tui.cli.clusters import by_cluster
from svigil.tui.cli.invocation import ACCOUNT, USER, Invocation
from svigil.tui.cli.names import refs_of
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.where import WHERE, NoMatchError, refs_where

Listing = tuple[Snapshot, dict[str, list[Task]]]  # with the tasks that were named, by job id


@click.command(params=[WHERE, USER, ACCOUNT])
@click.argument("names", metavar="[JOB]...", nargs=-1)
@JSON
@click.option("--since", metavar="TIME", help="How long ended jobs stay, like 3d. Default: a day.")
@click.option("--project", metavar="NAME", help="Only the jobs of this repository or folder.")
@click.option("--fresh", is_flag=True, help="Ask Slurm even if another svigil has just done so.")
@click.pass_obj
def jobs(
    invocation: Invocation,
    names: tuple[str, ...],
    as_json: bool,
    since: str | None,
    project: str | None,
    fresh: bool,
    where: str | None,
    users: tuple[str, ...],
    accounts: tuple[str, ...],
) -> None:
    """Print one snapshot of your jobs. Those that you name are listed task by task."""
    invocation.add(since=since, users=users, accounts=accounts)
    whose = Colleagues.of(invocation.users, invocation.accounts)
    if whose and (names or where or project):
        raise InputError("--user and --account list a whole queue", "Leave out JOB, --where and --project.")
    wanted = by_cluster(invocation, names) if names else {host: [] for host in invocation.chosen}
    look = partial(_colleagues_jobs, whose) if whose else partial(_own_jobs, where, project, fresh)
    answers = invocation.run_on_each({host: partial(look, own) for host, own in wanted.items()})
    errors = [answer for answer in answers.values() if isinstance(answer, SvigilError)]
    if len(errors) == len(answers) and (not errors[1:] or all(isinstance(each, InputError) for each in errors)):
        raise errors[0]
    looks = [
        _unknown(invocation.label_of(host) or "", answer) if isinstance(answer, SvigilError) else answer
        for host, answer in answers.items()
        if not isinstance(answer, NoMatchError)  # another cluster has runs that match
    ]
    for snapshot, _ in looks:
        place = f"{snapshot.cluster}: " if len(answers) > 1 else ""
        for notice in filter(None, (snapshot.queue.outage, snapshot.queue.accounting_outage, *snapshot.notices)):
            click.echo(f"svigil: {plain(f'{place}{notice}')}", err=True)
    if as_json:
        each = [snapshot_json(snapshot, _shown(snapshot, named)) for snapshot, named in looks]
        print_json(clusters_json(each) if len(answers) > 1 else each[0])
    else:
        from svigil.tui.cli.printing import print_rows
        from svigil.tui.view.listing import listing

        if_none = f"The queue shows no job of {whose}." if whose else "You have no jobs."
        print_rows(lambda width: listing(looks, width, if_none), invocation.config.glyphs)
    if any(snapshot.queue.outage for snapshot, _ in looks):
        sys.exit(1)


async def _own_jobs(
    where: str | None, project: str | None, fresh: bool, names: Sequence[str], cluster: Cluster
) -> Listing:
    given = await refs_of(cluster, names)
    refs = given if where is None else await refs_where(cluster, given, where)
    scope = Scope.only(refs) if refs else Scope.recent(cluster.config.since)
    snapshot = await one_snapshot(cluster, scope, 0 if fresh else ATTENDED)
    if not refs:
        status.store(snapshot, cluster.label)
    named: dict[str, list[Task]] = {}
    for job, tasks in snapshot.queue.resolve(refs):
        named.setdefault(job.id, []).extend(_with_steps(job, tasks))
    return snapshot.of_project(project) if project else snapshot, named


async def _colleagues_jobs(whose: Colleagues, _: Sequence[str], cluster: Cluster) -> Listing:
    queue = await colleagues.read_queue(cluster.slurm, whose, with_own=True)
    if queue.outage:
        raise queue.outage
    notices = colleagues.notices(cluster.slurm)
    return Snapshot(cluster=cluster.name, taken_at=cluster.link.now(), queue=queue, notices=notices), {}


def _unknown(cluster: str, outage: SvigilError) -> Listing:
    return Snapshot(cluster=cluster, taken_at=0, queue=Queue(outage=outage)), {}


def _shown(snapshot: Snapshot, named: dict[str, list[Task]]) -> list[tuple[Job, list[Task]]]:
    return [(job, list({task.id: task for task in named.get(job.id, job.cells)}.values())) for job in snapshot.jobs]


def _with_steps(job: Job, tasks: tuple[Task, ...]) -> list[Task]:
    ids = {task.id for task in tasks}
    return [*tasks, *(cell for cell in job.cells if cell.step is not None and cell.parent_id in ids)]
