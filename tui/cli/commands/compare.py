"""`svigil compare`."""

import re
import shlex
from collections.abc import Iterator

import click

from svigil.backend.cluster import Cluster
from svigil.backend.compare.cards import Card, read_cards
from svigil.backend.compare.export import ranking_csv, ranking_json
from svigil.backend.compare.metrics import Goal
from svigil.backend.compare.pruning import pruning_of
from svigil.backend.compare.ranking import Question, Ranked, Ranking, read_ranking
from svigil.backend.compare.runs import MOST_RUNS
from svigil.backend.compare.sweep import NEXT_TO_START, Sweep
from svigil.backend.errors import InputError
from svigil.backend.model.parameters import parse_where
from svigil.backend.model.text import listed, plain
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.names import refs_of
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.printing import print_rows
from svigil.tui.cli.sweeps import metric_options, snapshot_of_runs
from svigil.tui.cli.where import WHERE
from svigil.tui.view import ranking as view
from svigil.tui.view.card import card_lines, offer
from svigil.tui.view.spans import DOT, Row, wrapped
from svigil.tui.view.table import table


@click.command(params=[WHERE])
@click.argument("names", metavar="JOB...", nargs=-1, required=True)
@metric_options
@click.option(
    "--at-step",
    metavar="N|common|any",
    help="Rank the runs as they were at that step, at the least advanced one's, or by their best so far.",
)
@click.option(
    "--over", metavar="PARAMETER", multiple=True, help="Fold the runs that differ only in this. Default: the seed."
)
@click.option("--pivot", metavar="A,B", help="A grid of two parameters.")
@JSON
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, a row for each run.")
@click.pass_obj
def compare(
    invocation: Invocation,
    names: tuple[str, ...],
    metric: str | None,
    goal: Goal | None,
    at_step: str | None,
    over: tuple[str, ...],
    where: str | None,
    pivot: str | None,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Rank the runs of an array or of several jobs, from the files that training writes."""
    if as_json and as_csv:
        raise InputError("Choose one of --json and --csv")
    if at_step not in (None, "common", "any") and not re.fullmatch(r"\d{1,18}", at_step or ""):
        raise InputError(f"{at_step!r} is not a step", "Write it like 2000, or as `common` or `any`.")
    question = Question(
        metric=metric,
        goal=goal or None,
        over=over or None,
        where=() if where is None else parse_where(where),
        at_step=float(at_step) if at_step and at_step.isdigit() else None,
        at_common_step=at_step == "common",
        at_any_step=at_step == "any",
    )

    async def read(cluster: Cluster) -> tuple[Ranking, list[str], dict[str, Card]]:
        refs = await refs_of(cluster, names, any_job=True)
        snapshot = await snapshot_of_runs(cluster, refs)
        needs_all = as_json or as_csv or where or over or pivot
        sweep = Sweep(cluster, refs, MOST_RUNS if needs_all else NEXT_TO_START)
        ranking = await read_ranking(sweep, snapshot, question)
        with_card = ranking.runs if as_json else () if as_csv else _leader(ranking)
        return ranking, sweep.notes, await read_cards(cluster.link, sweep, snapshot, with_card)

    ranking, notes, cards = invocation.run(read)
    axes = pivot.split(",") if pivot else []
    if pivot and (len(axes) != 2 or not set(axes) <= set(view.names_of(ranking, folded=True))):
        known = listed(view.names_of(ranking, folded=True), 20) or "none"
        raise InputError("--pivot takes two parameters that differ, with a comma between", f"There are: {known}.")
    if as_json or as_csv:
        for note in notes:
            click.echo(f"svigil: {plain(note)}", err=True)
    if as_json:
        print_json(ranking_json(ranking, cards))
    elif as_csv:
        click.echo(ranking_csv(ranking), nl=False)
    else:
        print_rows(lambda width: _rows(ranking, notes, axes, width), invocation.config.glyphs)
        for run in _leader(ranking):
            click.echo("\n".join(["", *map(plain, card_lines(run, cards[run.task.id]))]))
        if (pruning := pruning_of(ranking)).runs:
            chosen = [*(["--metric", metric] if metric else ()), *([f"--{goal}"] if goal else ())]
            chosen += ["--where", where] if where else []
            command = shlex.join(["svigil", "cancel", *names, "--behind", *chosen])
            click.echo(f"\n To {offer(pruning)}:\n   {plain(command)}")


def _leader(ranking: Ranking) -> list[Ranked]:
    """Return the best run of the best group, unless no run has a value."""
    return [run for group in ranking.groups[:1] for run in group.runs[:1] if run.best is not None]


def _rows(ranking: Ranking, notes: list[str], axes: list[str], width: int) -> Iterator[Row]:
    what, how = view.heading(ranking, folded=True)
    yield [(" ", ""), *what, (DOT, "faint"), *how]
    names = view.names_of(ranking, folded=True)
    if axes:
        yield from table(*view.pivot(ranking, *axes), width)
    else:
        yield from table(
            view.columns(names), [view.cells(line, names) for line in view.lines_of(ranking, folded=True)], width
        )
    if ranking.unlisted:
        yield [(f" and {ranking.unlisted:,} more that have yet to start, which --csv lists", "muted")]
    for text, style in view.remarks(ranking, notes):
        yield from wrapped(text, style, width)
