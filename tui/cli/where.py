"""`--where`: only the runs whose parameters match."""

from collections.abc import Sequence

import click

from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.parameters import matching, parse_where
from svigil.backend.model.text import counted

WHERE = click.Option(["--where"], metavar="CONDITIONS", help="Only the runs that match, like 'lr=0.01 bs>64'.")


class NoMatchError(InputError):
    """No run meets the conditions."""


async def refs_where(cluster: Cluster, refs: Sequence[JobRef], where: str) -> list[JobRef]:
    """Raises NoMatchError if none matches, so that nothing is done."""
    from svigil.backend.actions.fetch_context import merged
    from svigil.backend.compare.sweep import Sweep
    from svigil.backend.model.scope import Scope
    from svigil.backend.monitor.one_snapshot import snapshot_with_parameters

    conditions = parse_where(where)
    snapshot = await snapshot_with_parameters(cluster, Scope.only(refs) if refs else Scope.recent(cluster.config.since))
    sweep = Sweep(cluster, refs or [JobRef(job.id) for job in snapshot.jobs])
    await sweep.refresh(snapshot)
    ids = matching({run.task.id: run.parameters for run in sweep.runs}, conditions)
    if unknown := sum(not run.parameters for run in sweep.runs):
        click.echo(
            f"svigil: the parameters of {counted(unknown, 'run')} are not known, so --where leaves them out.", err=True
        )
    if not ids:
        raise NoMatchError(f"No run matches {where!r}", "`svigil compare` shows their parameters.")
    return merged([JobRef.parse(task_id) for task_id in ids])
