"""`svigil inspect`."""

from collections.abc import Iterator

import click

from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError
from svigil.backend.inspection.look import Inspection, inspection_json, look_or_recall
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Task
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.printing import print_rows
from svigil.tui.view.inspection import age_words, detail_rows, group_rows, note_rows
from svigil.tui.view.spans import Row, joined


@click.command()
@click.argument("name", metavar="JOB")
@click.option(
    "--native", is_flag=True, help="Also take the stacks of compiled code. This pauses each rank for a moment."
)
@JSON
@click.pass_obj
def inspect(invocation: Invocation, name: str, native: bool, as_json: bool) -> None:
    """Look at a running job's processes on every node, and name the rank that differs.

    It takes one short step in the job, which sends no signal. Without --native it pauses nothing.
    Of a job that has ended, it shows the last look.
    """
    ref = JobRef.parse(name)

    async def look(cluster: Cluster) -> tuple[Task, Inspection]:
        whole = JobRef(ref.leader, ref.spans)  # a step's processes are among its job's, as are a component's
        matches = await cluster.find([whole])
        tasks = matches[0][1]
        running = [task for task in tasks if task.executing]
        if len(running) > 1:
            raise InputError(f"{ref} has {len(running)} running tasks", f"Name one, as in {running[0].id}.")
        task = (running or tasks)[0]
        return task, await look_or_recall(cluster, [job for job, _ in matches], task, native=native)

    task, found = invocation.run(look)
    if as_json:
        print_json(inspection_json(found))
    else:
        print_rows(lambda width: _rows(task, found, native, width), invocation.config.glyphs)


def _rows(task: Task, found: Inspection, native: bool, width: int) -> Iterator[Row]:
    yield joined(
        [
            (f"{task.name} {task.id}", "bold"),
            (age_words(found), "muted"),
            (found.summary, "warning bold" if found.suspects else ""),
        ]
    )
    for group, row in zip(found.groups, group_rows(found, width - 1), strict=True):
        yield row
        if group.is_suspect or len(found.groups) == 1:
            yield from detail_rows(group, width)
    yield from note_rows(found, width, "" if native else "Add --native")
