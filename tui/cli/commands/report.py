"""`svigil report`."""

import asyncio
import sys
from collections.abc import Iterator, Sequence

import click

from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Task
from svigil.backend.model.samples import Recording
from svigil.backend.model.text import counted, plain
from svigil.backend.model.units import DAY, format_duration, parse_duration
from svigil.backend.model.usage import JobUsage
from svigil.backend.model.work import work_of
from svigil.backend.monitor.losses import judged, judged_report_on_jobs, lost_runs, with_their_workflows
from svigil.backend.usage.export import csv_lines, json_pieces
from svigil.backend.usage.live import LiveUsage
from svigil.backend.usage.peers import FIGURES, Peers, report_on_peers
from svigil.backend.usage.period import By, Period, period_of
from svigil.backend.usage.recording import processes_in
from svigil.backend.usage.report import Report, report_on_period
from svigil.backend.usage.rules import rules_of
from svigil.backend.usage.saved_samples import kept
from svigil.themes.glyphs import wants_ascii
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.names import is_group, refs_of
from svigil.tui.cli.output import JSON
from svigil.tui.cli.periods import seconds_since
from svigil.tui.cli.printing import print_rows
from svigil.tui.view.hardware import process_rows
from svigil.tui.view.history import period_rows
from svigil.tui.view.peers import box_rows, first_pair, heading, outlier_rows, scatter, usual_figures
from svigil.tui.view.rule_usage import rule_usage_rows
from svigil.tui.view.samples import MOST_NAMED, TOPICS, figures_of, stacked, unplotted_rows
from svigil.tui.view.spans import Row, rule
from svigil.tui.view.usage import MOST_ROWS, job_rows

WEEK = 7 * DAY
MOST_SAMPLED = 16  # tasks at once, each with an srun on the login host
SHORTEST_SAMPLING = 5
WIDEST = 110
SCATTER_HEIGHT = 14


@click.command()
@click.argument("names", metavar="[JOB]...", nargs=-1)
@click.option("--since", metavar="TIME", help="The period to report on, like 30d or 2026-09-01. Default: 7d.")
@click.option("--sample", metavar="TIME", help="First sample the running JOB on all its nodes, for a time like 60s.")
@click.option("--by", type=click.Choice(["name", "executable"]), default="name", help="How to group a period's jobs.")
@click.option("--rank", type=click.Choice(["cost", "count"]), default="cost", help="How to order the groups.")
@click.option("--top", type=click.IntRange(1), default=10, metavar="N", help="The rows in each table. Default: 10.")
@click.option("--peers", is_flag=True, help="Set JOB among the period's runs of its name, or --by executable.")
@click.option("--of", metavar="NAME", help="Like --peers, for the runs of that name or executable.")
@click.option("--plot", metavar="Y[,X]", help="With --peers: figures to plot, like gpu_use,cpi. Two give a scatter.")
@JSON
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, a row for each task.")
@click.pass_obj
def report(
    invocation: Invocation,
    names: tuple[str, ...],
    since: str | None,
    sample: str | None,
    by: By,
    rank: str,
    top: int,
    peers: bool,
    of: str | None,
    plot: str | None,
    as_json: bool,
    as_csv: bool,
) -> None:
    """What the named jobs used and wasted, or all your jobs of a period."""
    for name in names:
        is_group(name)  # which refuses a bad one before any connection is made
    since = since or invocation.since
    seconds = seconds_since(since) if since else WEEK
    sampling = None if sample is None else parse_duration(sample, bare_unit=1)
    if as_json and as_csv:
        raise InputError("--json and --csv exclude each other", "Choose one.")
    if sampling is not None and not names:
        raise InputError("--sample needs a JOB", "Name a running one, as in `svigil report 812_3 --sample 60s`.")
    if sampling is not None and sampling < SHORTEST_SAMPLING:
        raise InputError(f"--sample {sample} is too short to tell anything", f"Give it {SHORTEST_SAMPLING}s or more.")
    if peers or of or plot:
        figures = _figures(plot)
        if not (names or of):
            raise InputError("Peers need a JOB or a name", "Write `svigil report 812_3 --peers`, or `--of sweep`.")

        async def compare(cluster: Cluster) -> tuple[Report, Peers]:
            refs = await refs_of(cluster, names)
            if sampling:
                await _sample(cluster, refs, sampling)
            return await report_on_peers(cluster, refs, of, by, seconds)

        _print_peers(*invocation.run(compare), figures, as_json, as_csv, invocation.config.glyphs)
        return

    async def gather(cluster: Cluster) -> tuple[Report, Period | None, dict[str, Recording]]:
        if not (refs := await refs_of(cluster, names)):
            found = await judged(cluster, await report_on_period(cluster, seconds))
            return found, None if as_csv else period_of(found, await lost_runs(cluster, found)), {}
        if sampling:
            await _sample(cluster, refs, sampling)
        found = await with_their_workflows(cluster, await judged_report_on_jobs(cluster, refs))
        runs = [run for job in found.jobs for run in job.runs if run.sampled and not job.is_array]
        return found, None, {run.task.id: await kept(cluster.store, run.task) for run in runs}

    found, period, recordings = invocation.run(gather)
    if as_json or as_csv:
        sys.stdout.writelines(csv_lines(found) if as_csv else json_pieces(found, period))
        click.echo(nl=as_json)
    elif period:
        print_rows(
            lambda width: period_rows(found, period, by, rank, top, min(width, WIDEST)), invocation.config.glyphs
        )
    else:
        glyphs = invocation.config.glyphs
        print_rows(lambda width: _rows(found, recordings, min(width, WIDEST), wants_ascii(glyphs)), glyphs)


def _figures(plot: str | None) -> list[str]:
    figures = [word.strip() for word in plot.split(",")] if plot else []
    for figure in figures:
        if figure not in FIGURES:
            raise InputError(f"--plot knows no figure {figure!r}", f"Choose from {', '.join(FIGURES)}.")
    if len(figures) > 2:
        raise InputError("--plot takes one figure or two", "Write it like --plot gpu_use,cpi.")
    return figures


def _print_peers(named: Report, peers: Peers, figures: list[str], as_json: bool, as_csv: bool, glyphs: str) -> None:
    if as_json:
        click.echo("".join(json_pieces(named, None, peers)))
    elif as_csv:
        jobs = [JobUsage(run.task.id, (run,)) for run in peers.runs]
        sys.stdout.writelines(csv_lines(Report(jobs, named.flagger), peers))
    elif missing := [figure for figure in figures if figure not in peers.boxes]:
        raise InputError(f"No run of {peers.name} has {missing[0]}", f"They have {', '.join(peers.boxes) or 'none'}.")
    else:
        print_rows(lambda width: _peer_rows(named, peers, figures, min(width, WIDEST)), glyphs)


def _peer_rows(named: Report, peers: Peers, figures: list[str], width: int) -> list[Row]:
    from svigil.tui.widgets.chart import draw

    ids = {run.task.id for job in named.jobs for run in job.runs}
    selected = [run.task.id for run in peers.runs if run.task.id in ids]
    if len(selected) == len(peers.runs) > 1:  # to mark them all would tell nothing
        selected = []
    shown = figures or usual_figures(peers)
    rows = [heading(peers, selected, width)]
    if not shown:
        return [*rows, [(" None of them has figures yet.", "muted")]]
    rows += [*box_rows(peers, shown, selected, width), [], *outlier_rows(peers, shown, width)]
    if len(pair := figures or first_pair(peers, selected)) == 2:
        rows += [[], *draw(scatter(peers, pair[0], pair[1], selected), width, SCATTER_HEIGHT)]
    return rows


def _rows(found: Report, recordings: dict[str, Recording], width: int, ascii_only: bool) -> Iterator[Row]:
    rules = rules_of(found)
    # A table of rules stands in place of a workflow's many jobs.
    jobs = [job for job in found.jobs if len(found.jobs) == 1 or not (rules and work_of(job.runs[0].task))]
    for number, job in enumerate(jobs):
        if number:
            yield []
        yield from job_rows(job, found.flagger, width)
        if (recording := recordings.get(job.id)) and recording.nodes:
            yield from _sample_rows(recording, job.runs[0].task, width, ascii_only)
    if jobs and rules:
        yield []
    yield from rule_usage_rows(rules, width)


def _sample_rows(recording: Recording, task: Task, width: int, ascii_only: bool) -> Iterator[Row]:
    from svigil.tui.widgets.chart import draw

    if processes := process_rows(processes_in(recording), MOST_ROWS, width):
        yield from ([], *processes)
    for topic in (topic for topic in TOPICS if topic != "GPUs" or task.gpus):
        plots = figures_of(recording, task, "lines" if task.node_count <= MOST_NAMED else "band", topic)
        yield from ([], rule([(topic[0].upper() + topic[1:], "")], width))
        for figure, height in stacked(plots, 6 * len(plots) + 1):
            yield from draw(figure, width, height, ascii_only)
        yield from unplotted_rows(recording, width, topic)


async def _sample(cluster: Cluster, refs: Sequence[JobRef], seconds: float) -> None:
    whole = [JobRef(ref.job_id, ref.spans) for ref in refs]  # a step is sampled with its job
    named = {task.id: task for _, tasks in await cluster.find(whole) for task in tasks}
    tasks = [task for task in named.values() if task.executing] or list(named.values())[:1]
    if len(tasks) > MOST_SAMPLED:
        raise InputError(
            f"{len(tasks):,} tasks are running, and at most {MOST_SAMPLED} are sampled at once",
            f"Name a few, like {tasks[0].id}.",
        )
    lives = [LiveUsage(cluster, task) for task in tasks]
    if sys.stderr.isatty():
        what = tasks[0].id if len(tasks) == 1 else counted(len(tasks), "task")
        click.echo(f"Sampling {what} for {format_duration(seconds)}; Ctrl+C ends it early.", err=True)
    every = min(cluster.config.usage.sample_every, seconds // 6)
    try:
        await asyncio.gather(*(live.sample(every, seconds) for live in lives))
    except asyncio.CancelledError:  # Ctrl+C ends the sampling early, and the report follows
        click.echo(err=True)
    for live in lives:
        if live.view.remark:
            click.echo(f"svigil: {live.task.id}: {plain(live.view.remark)}", err=True)
