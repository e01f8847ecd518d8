"""`svigil watch`."""

import asyncio
import os
import posixpath
import signal
import sys
from contextlib import suppress

import click
from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError, LinkError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import LogFolder
from svigil.backend.model.text import plain_lines
from svigil.backend.model.units import parse_duration
from svigil.backend.watch.report import Exit, WatchReport, as_json, as_text
from svigil.backend.watch.watcher import Request, Watcher
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.names import is_group, refs_of
from svigil.tui.cli.prompts import terminal_prompter


@click.command()
@click.argument("words", metavar="JOB...", nargs=-1, required=True)
@click.option("--interval", metavar="S", default="60", help="Seconds between polls. Default: 60.")
@click.option("--check-in", metavar="TIME", default="1h", help="Report after this long; 0 is never. Default: 1h.")
@click.option("--log-dir", metavar="DIR", help="An absolute path on the cluster that holds more of the job's logs.")
@click.option("--recover", is_flag=True, help="Rerun preempted tasks, and those whose node failed.")
@click.option("--json", "in_json", is_flag=True, help="Print JSON.")
@click.pass_context
def watch(
    context: click.Context,
    words: tuple[str, ...],
    interval: str,
    check_in: str,
    log_dir: str | None,
    recover: bool,
    in_json: bool,
) -> None:
    """Wait for a job's next event, print it and exit. Run again, it reports only what is new.

    Or give everything by position: INTERVAL JOB_ID JOB_NAME SSH_HOST LOG_DIR

    \b
    0  every task has ended, and all has been reported
    1  wrong arguments
    2  the cluster is unreachable (once in 6 hours of one outage)
    3  new error lines in the logs
    4  a task or step failed or was cancelled
    5  three accounting queries in a row failed, or found no such job
    6  the check-in
    """
    invocation: Invocation = context.obj
    name = host = None
    if len(words) == 5 and not words[4][:1].isdigit():
        interval, job, name, host, log_dir = words
        words = (job,)
    groups = [word for word in words if is_group(word)]
    if words[1:] and not all(word.replace("-", "", 1).isdigit() for word in words):
        hint = "Give one JOB, the ids of several whole jobs, or all of INTERVAL JOB_ID JOB_NAME SSH_HOST LOG_DIR."
        raise InputError(f"watch cannot take these {len(words)} arguments", hint)
    if log_dir is not None and not posixpath.isabs(log_dir):
        raise InputError(f"The log folder {log_dir!r} is not absolute", "Give its full path on the cluster.")
    if not sys.stdout:
        raise InputError("Standard output is closed, so nothing could be reported", "Send it to a file instead.")
    if (seconds := parse_duration(interval, bare_unit=1)) <= 0:
        raise InputError("The interval must be more than 0", "60 seconds suits most clusters.")
    request = Request(
        refs=() if groups else tuple(map(JobRef.parse, words)),
        label=" ".join(words) if groups or words[1:] else str(JobRef.parse(words[0])),
        interval=max(1, seconds),
        check_in=parse_duration(check_in, bare_unit=1),
        log_folder=LogFolder(log_dir, name) if log_dir else None,
        recover=recover or invocation.recover,
    )
    try:
        watcher, report = asyncio.run(_wait(invocation.cluster(terminal_prompter(), host), request, words))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    context.find_root().close()
    try:
        text = as_json(report) if in_json else as_text(report)
        print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)
    except OSError:
        os._exit(128 + signal.SIGPIPE)  # nobody got it, so it stays unreported
    watcher.commit()
    os._exit(report.exit_code)  # at once: the exit code is part of what now counts as delivered


async def _wait(cluster: Cluster, request: Request, words: tuple[str, ...]) -> tuple[Watcher, WatchReport]:
    try:
        refs = request.refs or tuple(await _members(cluster, words))
        watcher = Watcher(cluster, structs.replace(request, refs=refs), _say)
        return watcher, await watcher.wait()
    finally:
        await cluster.close()


async def _members(cluster: Cluster, words: tuple[str, ...]) -> list[JobRef]:
    try:
        return await refs_of(cluster, words)
    except LinkError as error:
        _say(str(error))
        raise click.exceptions.Exit(Exit.UNREACHABLE) from None


def _say(notice: str) -> None:
    with suppress(OSError):
        click.echo(f"svigil: {plain_lines(notice)}", err=True)
