"""`svigil jobs`."""

import click

from svigil.backend.cluster import Cluster
from svigil.backend.model.ids import JobRef
from svigil.backend.monitor.export import dumps, snapshot_json
from svigil.backend.monitor.monitor import Monitor
from svigil.tui.cli.invocation import Invocation


@click.command()
@click.argument("names", metavar="[JOB]...", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--fresh", is_flag=True, help="Ask Slurm even if another svigil has just done so.")
@click.pass_obj
def jobs(invocation: Invocation, names: tuple[str, ...], as_json: bool, fresh: bool) -> None:
    """Print one snapshot of your jobs, or of those named."""
    refs = [JobRef.parse(name) for name in names]

    async def show(cluster: Cluster) -> None:
        monitor = Monitor(cluster, 0 if refs else cluster.config.since, refs)
        snapshot = await monitor.once(fresh=fresh)
        if snapshot.queue.outage:
            raise snapshot.queue.outage
        click.echo(dumps(snapshot_json(snapshot, [(job, job.cells) for job in snapshot.jobs])))

    invocation.run(show)
