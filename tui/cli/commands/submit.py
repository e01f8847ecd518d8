"""`svigil submit` and `svigil fetch`."""

import shlex
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, TypedDict

import click

from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, InputError, LinkError, SvigilError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import Scope
from svigil.backend.model.text import counted, listed, plain
from svigil.backend.model.units import format_size
from svigil.backend.model.verdict import BY_RECORD, Outcome
from svigil.backend.monitor.one_snapshot import one_snapshot
from svigil.backend.slurm.batch.submissions import SUBMISSIONS
from svigil.backend.submit.check.check_context import CheckContext, gather
from svigil.backend.submit.check.checklist import CheckResult, run_checklist
from svigil.backend.submit.files import fetching
from svigil.backend.submit.files.destination import Destination
from svigil.backend.submit.files.staging import collect
from svigil.backend.submit.launch import Launch, Launched
from svigil.tui.cli.commands.check import apply_limits, check_lines, limit_options, load_script
from svigil.tui.cli.following import Follower
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.passing import ScriptCommand
from svigil.tui.cli.terminal import SignalledError, Signals, StatusLine

target_option = click.option(
    "--to",
    "target",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="Where fetched files go. Your own files there are kept. Default: here.",
)


class KeptJson(TypedDict):
    path: str  # the job's name for a file, where something of yours was left as it is
    fetched_as: str  # where the job's version is


class SubmitJson(TypedDict):
    id: str | None
    directory: str | None
    exit_code: int | None  # with --wait
    outcome: Outcome | None  # with --wait
    check: CheckResult | None
    fetched: list[str] | None
    replaced: list[str] | None
    kept: list[KeptJson] | None


class FetchJson(TypedDict):
    fetched: list[str] | None  # below --to
    replaced: list[str] | None  # those of them that took the place of a version that svigil had sent or fetched
    kept: list[KeptJson] | None


@click.command(cls=ScriptCommand, options_metavar="")
@click.argument("path", metavar="SCRIPT", type=Path)
@click.argument("arguments", metavar="[ARG]... [OPTIONS] [-- SBATCH OPTIONS]", nargs=-1)
@click.option("--put", multiple=True, metavar="PATH...", help="Files and folders that the job needs.")
@click.option("--get", multiple=True, metavar="PATH...", help="What to fetch after success; * matches anything.")
@target_option
@click.option("--stage", is_flag=True, help="Run in a new folder even on the login host with nothing to put or get.")
@click.option("--wait", is_flag=True, help="Follow the job, and exit with its status.")
@click.option("--cancel-on-exit", is_flag=True, help="Wait, and cancel the job if svigil is ended first.")
@click.option("--force", is_flag=True, help="Submit in spite of errors.")
@click.option("--again", is_flag=True, help="Submit even if an interrupted run of this command has made a job.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON at the end, in place of the id.")
@limit_options
@click.pass_obj
def submit(
    invocation: Invocation,
    path: Path,
    arguments: tuple[str, ...],
    passed: tuple[str, ...],
    put: tuple[str, ...],
    get: tuple[str, ...],
    target: Path,
    stage: bool,
    wait: bool,
    cancel_on_exit: bool,
    force: bool,
    again: bool,
    as_json: bool,
    max_gpus: int | None,
    max_time: float | None,
    runtime: float | None,
) -> None:
    """Check SCRIPT, submit it and print the job's id.

    Over ssh, or with --put, --get or --stage, the job runs in a new folder of its own, which holds only the script and
    what you --put. Otherwise it runs in the current folder, as with sbatch. Options after SCRIPT that are not svigil's
    go to the script.
    """
    if invocation.config.read_only:
        raise InputError("svigil is read-only, so nothing was submitted", "Leave out --read-only, or `read_only`.")
    script = load_script(path, arguments, passed)
    artefacts = fetching.artefact_patterns(get)
    status = StatusLine(invocation.config.glyphs)
    report = invocation.so_far  # after a failure, it matters most whether there is a job
    report.update(dict.fromkeys(SubmitJson.__annotations__))

    def check(cluster: Cluster, context: CheckContext) -> None:
        report["check"] = checked = run_checklist(context, cluster.config.check.ignore)
        if lines := list(check_lines(checked, skips=bool(context.unavailable))):
            status.say("\n".join(lines))
        if checked.errors and not force:
            raise InputError(f"Not submitted: {counted(checked.errors, 'error')}", "--force submits it anyway.")

    async def submitted(cluster: Cluster) -> int:
        apply_limits(cluster, max_gpus, max_time)
        staged = stage or put or get or cluster.link.transport.remote
        files = collect(put, cluster.profile.staging.exclude) if staged else None
        launch = until_printed.enter_context(closing(Launch(cluster, script, files, artefacts)))
        await cluster.slurm.site()  # without Slurm there is no point in checking
        signals = Signals()
        names = None if files is None else frozenset(item.name for item in files)
        context = await signals.race(gather(cluster, script, runtime, names))
        job = await signals.race(launch.take_up(context, again, lambda text: status.say(plain(text))))
        if not job:
            check(cluster, context)
            await signals.race(launch.prepare(context, status.meter("Sending")))
            job = await launch.commit(context)  # a signal waits until the id is known
        report.update(id=job.job_id, directory=job.directory)
        try:
            code = await followed(cluster, job, signals)
        except InputError:  # the job left something out, which waiting for it again would not change
            launch.finish()
            raise
        launch.finish()
        return code

    async def followed(cluster: Cluster, job: Launched, signals: Signals) -> int:
        later = shlex.join(["svigil", "fetch", job.job_id, *(["--to", str(target)] if target.parts else [])])
        if not (wait or cancel_on_exit):
            _announce(job, status, as_json)
            if get:
                status.say(plain(f"`{later}` gets {listed(artefacts)} once it has succeeded."))
            return 0
        follower = Follower(cluster, job.job_id, status)
        report["exit_code"] = ended_with = await _wait(follower, job, signals, status, cancel_on_exit, as_json)
        report["outcome"] = follower.outcome
        if get and not ended_with and follower.outcome is Outcome.FAILED:
            status.say(plain(f"Nothing was fetched. `{later} --force` gets what is there."))
            return 0
        if ended_with or not get:
            return ended_with
        try:
            return await signals.race(_fetch(cluster, job, artefacts, target, status, report))
        except (LinkError, HostError, SignalledError):
            status.say(plain(f"The job has succeeded, and `{later}` tries again."))
            raise

    with ExitStack() as until_printed:
        _run(invocation, submitted, status, as_json)


@click.command()
@click.argument("name", metavar="JOB")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@target_option
@click.option("--force", is_flag=True, help="Fetch even if the job has not succeeded.")
@JSON
@click.pass_obj
def fetch(invocation: Invocation, name: str, paths: tuple[str, ...], target: Path, force: bool, as_json: bool) -> None:
    """Fetch files from the folder that JOB ran in: the PATHs, or else what its --get named."""
    ref = JobRef.parse(name)
    named = fetching.artefact_patterns(paths)
    invocation.so_far.update(dict.fromkeys(FetchJson.__annotations__))
    status = StatusLine(invocation.config.glyphs)

    async def fetched(cluster: Cluster) -> int:
        snapshot = await one_snapshot(cluster, Scope.only([ref]), 0)
        found = snapshot.queue.resolve([ref])
        job = found[0][0]
        for task in () if force else (task for _, selected in found for task in selected):
            outcome = snapshot.verdict(task).outcome
            if outcome not in (Outcome.SUCCEEDED, Outcome.DOUBTFUL, Outcome.UNCHECKED):
                state = task.state if outcome is BY_RECORD[task.phase].outcome else outcome
                raise InputError(f"Job {task.id} is {state}, so nothing was fetched", "--force fetches what is there.")
        records = {} if named else await SUBMISSIONS.read(cluster.store, [job])
        if not (patterns := named or (records[job.id].artefacts if records else ())):
            raise InputError(f"Job {ref} was submitted with no --get", f"Name what to fetch: svigil fetch {ref} PATH")
        source = Launched(job.leader_id, job.tasks[0].work_dir)
        return await Signals().race(_fetch(cluster, source, patterns, target, status, invocation.so_far))

    _run(invocation, fetched, status, as_json)


def _run(invocation: Invocation, work: Callable[[Cluster], Awaitable[int]], status: StatusLine, as_json: bool) -> None:
    try:
        code = invocation.run(work)
    except SignalledError as signalled:
        code = signalled.status
    finally:
        status.say()
    if as_json:
        print_json(invocation.so_far)
    sys.exit(code)


def _announce(job: Launched, status: StatusLine, as_json: bool) -> None:
    status.say(plain(f"Submitted job {job.job_id} in {job.directory}"))
    if job.problem:
        status.say(plain(f"svigil could not remember how it was submitted: {job.problem}"))
    if not as_json:
        click.echo(job.job_id)


async def _wait(
    follower: Follower, job: Launched, signals: Signals, status: StatusLine, cancel_on_exit: bool, as_json: bool
) -> int:
    try:
        _announce(job, status, as_json)
        return await signals.race(follower.follow())
    except (SignalledError, SvigilError, OSError) as cause:
        status.say()
        names = " ".join(follower.job_ids)
        asks = isinstance(cause, SignalledError) and cause.number == signal.SIGINT
        if cancel_on_exit or (asks and await signals.confirm(f"Cancel job {names}?")):
            await follower.cancel()
        elif isinstance(cause, SignalledError):
            status.say(f"Job {names} goes on. `svigil watch {names}` follows it.")
        raise


async def _fetch(
    cluster: Cluster, job: Launched, patterns: Sequence[str], target: Path, status: StatusLine, report: dict[str, Any]
) -> int:
    status.show(f"Fetching {listed(patterns)}")
    destination = Destination(target, (await cluster.slurm.site()).name, job.job_id)
    got = await fetching.fetch(cluster, job.directory, patterns, destination, status.meter("Fetching"))
    replaced = [landed.path for landed in got.files.values() if landed.replaced]
    kept = [KeptJson(path=item.name, fetched_as=at.path) for item, at in got.files.items() if at.path != item.name]
    report.update(fetched=[landed.path for landed in got.files.values()], replaced=replaced, kept=kept)
    size = format_size(sum(item.size for item in got.files))
    status.say(plain(f"Fetched {counted(len(got.files), 'file')} ({size}) to {target}/"))
    if replaced:
        status.say(plain(f"Replaced, as unchanged since svigil sent or fetched it: {listed(replaced, 10)}"))
    for each in kept:
        yours, jobs = target / each["path"], target / each["fetched_as"]
        status.say(plain(f"Kept what you have at {yours}; the job's version is {jobs}"))
    if got.skipped:
        status.say(plain(f"Left out, as no plain file or as a link to elsewhere: {listed(got.skipped)}"))
    if got.missing:
        missing = listed(got.missing)
        raise InputError(f"The job left no {missing} in {job.directory}", "Paths are relative to that folder.")
    return 0
