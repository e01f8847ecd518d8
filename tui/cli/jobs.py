"""`svigil jobs`."""

import click

from svigil.backend.cluster import Cluster
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.scope import Scope
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import plain
from svigil.backend.monitor.export import snapshot_json
from svigil.backend.monitor.monitor import one_snapshot
from svigil.backend.watch import status
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.names import refs_of
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.where import WHERE, refs_where


@click.command(params=[WHERE])
@click.argument("names", metavar="[JOB]...", nargs=-1)
@JSON
@click.option("--since", metavar="TIME", help="How long ended jobs stay, like 3d. Default: a day.")
@click.option("--fresh", is_flag=True, help="Ask Slurm even if another svigil has just done so.")
@click.pass_obj
def jobs(
    invocation: Invocation, names: tuple[str, ...], as_json: bool, since: str | None, fresh: bool, where: str | None
) -> None:
    """Print one snapshot of your jobs. Those that you name are listed task by task."""
    invocation.add(since=since)

    async def look(cluster: Cluster) -> tuple[Snapshot, dict[str, list[Task]]]:
        given = await refs_of(cluster, names)
        refs = given if where is None else await refs_where(cluster, given, where)
        scope = Scope.only(refs) if refs else Scope.recent(cluster.config.since)
        snapshot = await one_snapshot(cluster, scope, 0 if fresh else None)
        if not refs:
            status.store(snapshot, cluster.label)
        named: dict[str, list[Task]] = {}
        for job, tasks in snapshot.queue.resolve(refs):
            named.setdefault(job.id, []).extend(_with_steps(job, tasks))
        return snapshot, named

    snapshot, named = invocation.run(look)
    for notice in filter(None, (snapshot.queue.accounting_outage, *snapshot.notices)):
        click.echo(f"svigil: {plain(str(notice))}", err=True)
    if as_json:
        shown = [(job, {task.id: task for task in named.get(job.id, job.cells)}.values()) for job in snapshot.jobs]
        print_json(snapshot_json(snapshot, shown))
    else:
        from svigil.tui.cli.printing import print_rows
        from svigil.tui.view.listing import listing

        print_rows(lambda width: listing(snapshot, named, width), invocation.config.glyphs)


def _with_steps(job: Job, tasks: tuple[Task, ...]) -> list[Task]:
    ids = {task.id for task in tasks}
    return [*tasks, *(cell for cell in job.cells if cell.step is not None and cell.parent_id in ids)]
