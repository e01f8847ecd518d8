"""`svigil why`."""

import shlex

import click

from svigil.backend.cluster import Cluster
from svigil.backend.model.ids import JobRef
from svigil.backend.waiting.explanation import Explanation, explain
from svigil.backend.waiting.sooner import Option
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.printing import print_rows
from svigil.tui.view.spans import Row
from svigil.tui.view.waiting import waiting_rows


@click.command()
@click.argument("name", metavar="JOB")
@JSON
@click.pass_obj
def why(invocation: Invocation, name: str, as_json: bool) -> None:
    """Why a job waits, and what would start it sooner. It changes nothing."""
    ref = JobRef.parse(name)

    async def ask(cluster: Cluster) -> tuple[Explanation, float]:
        return await explain(cluster, ref), cluster.link.now()

    found, now = invocation.run(ask)

    def command(_: int, option: Option) -> str:
        flags = [f"--{flag}={value}" for flag, value in option.options.items()]
        return shlex.join(["svigil", *invocation.cluster_flags, option.verb, found.id, *flags])

    if as_json:
        print_json(found)
    else:
        title: Row = [(f"{found.name} {found.id}", "bold")]
        print_rows(lambda width: [title, *waiting_rows(found, now, width, command)], invocation.config.glyphs)
