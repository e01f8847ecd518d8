"""`svigil news`."""

import shlex
from collections.abc import Iterator

import click

from svigil.backend.cluster import Cluster
from svigil.backend.model.ids import folded
from svigil.backend.news.full_news import full_news, snapshot_since
from svigil.backend.news.items import Item, News
from svigil.backend.news.last_look import LastLook, read_last_look, save_look
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.periods import seconds_since
from svigil.tui.cli.printing import print_rows
from svigil.tui.view import news as view
from svigil.tui.view.spans import Row


@click.command()
@click.option("--since", metavar="TIME", help="Like 12h or 2026-09-01. Default: since you last looked.")
@click.option("--project", metavar="NAME", help="Only that of this repository or folder.")
@JSON
@click.pass_obj
def news(invocation: Invocation, since: str | None, project: str | None, as_json: bool) -> None:
    """What has ended, failed, hung, started and won since you last looked.

    It is told once. With --since or --project, it does not count as a look.
    """
    since = since or invocation.since
    seconds = seconds_since(since) if since else None

    async def tell(cluster: Cluster) -> None:
        await cluster.link.host()  # which sets the link's clock
        look = LastLook(int(cluster.link.now() - seconds)) if seconds else await read_last_look(cluster)
        snapshot = await snapshot_since(cluster, look)
        for notice in filter(None, (snapshot.queue.accounting_outage, *snapshot.notices)):
            click.echo(f"svigil: {notice}", err=True)
        found = await full_news(cluster, snapshot.of_project(project) if project else snapshot, look)
        if as_json:
            print_json(found)
        else:
            print_rows(lambda width: _rows(invocation, found, snapshot.taken_at, width), invocation.config.glyphs)
        if not (seconds or project):
            await save_look(cluster, snapshot)

    invocation.run(tell)


def _rows(invocation: Invocation, found: News, now: float, width: int) -> Iterator[Row]:
    def command(item: Item) -> Row:
        if not item.verb:
            return []
        words = shlex.join(["svigil", *invocation.cluster_flags, item.verb, *folded(item.verb_ids)])
        return [(" once fixed:" if item.needs_edit else "", "muted"), (f" {words}", "accent")]

    yield [(" ", ""), *view.heading(found, now)]
    for _, rows in view.blocks(found, min(width, view.WIDEST), command):
        yield from rows
    if not found.items:
        yield [(" Nothing has happened. `svigil news --since 1d` looks further back.", "muted")]
