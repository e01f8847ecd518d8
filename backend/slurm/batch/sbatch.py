"""Submits a job at most once, whatever happens to the link or the controller meanwhile."""

import asyncio
import posixpath
import re
import secrets
from contextlib import suppress
from typing import Any

from msgspec import Struct, field

from svigil.backend import clock
from svigil.backend.errors import HostError, LinkError, SlurmError
from svigil.backend.link import Lane, Output
from svigil.backend.probe.host import receipts
from svigil.backend.probe.host.commands import NOT_FOUND
from svigil.backend.probe.host.steps import submitted
from svigil.backend.probe.runtime.wire import raw
from svigil.backend.probe.secrets import mask
from svigil.backend.slurm.batch.environments import THIS_LOGIN, Environment
from svigil.backend.slurm.batch.options import read_directives, spell_options
from svigil.backend.slurm.client import Slurm, failure_of
from svigil.backend.slurm.queue.squeue import MINE
from svigil.backend.slurm.values import SEPARATOR, rows

TIMEOUT = 60
RECONNECT_FOR = 45
MOST_LINES = 12  # of a submit filter's output
LOOK_AFTER = (0, 5, 15)  # seconds before each look for a job whose submission got no answer

# The request may have reached the controller, which will then queue the job when it comes round.
_UNANSWERED = re.compile(r"Socket timed out|Zero Bytes|(send|receive) failure|Connection reset|Broken pipe")
_UNASKED = re.compile(r"Unable to contact|standby mode|configuration (source|file)|Protocol authentication")
_NODES_AWAY = re.compile(r"Required node not available|Requested nodes are busy|Requested partition configuration not")


class UnconfirmedError(SlurmError):
    """The job may or may not exist. To find out, submit the same request again, with the same ticket."""

    def __init__(self, message: str, *, looked: bool = False) -> None:
        super().__init__(message, "Look at `svigil jobs` before you submit it again.")
        self.looked = looked  # the controller answered afterwards, and did not have the job


class Request(Struct, frozen=True, kw_only=True):
    script: str  # its text
    directory: str  # where sbatch is run, on the login host
    name: str = "job.sh"  # the script's file name, and so the job's name unless an option gives one
    options: dict[str, str] = field(default_factory=dict)  # as `read_options` gives them
    components: tuple[dict[str, str], ...] = ()  # the options of a heterogeneous job's further components
    arguments: tuple[str, ...] = ()
    base: Environment | None = None  # in place of the login's environment
    environment: dict[str, str] = field(default_factory=dict)  # on top of that; it may hold secrets
    staged: bool = False  # the script is the file `name` in `directory`, which no other submission uses

    @property
    def effective_options(self) -> dict[str, str]:
        """The script's directives, with the command line's options over them."""
        return read_directives(self.script) | self.options

    @property
    def option_words(self) -> list[str]:
        further = (word for options in self.components for word in (":", *spell_options(options)))
        return [*spell_options(self.options), *further]

    @property
    def words(self) -> list[str]:
        """All that follows `sbatch` on its command line."""
        return [*self.option_words, self.name, *self.arguments]

    @property
    def job_environment(self) -> dict[str, Any]:
        return self.base.for_probe if self.base else THIS_LOGIN


class Trial(Struct, frozen=True):
    """What `sbatch --test-only` says."""

    refusal: str = ""
    start: float | None = None
    partition: str = ""
    nodes_away: bool = False  # the refusal is only for want of nodes that are up: sbatch would queue the job


def new_ticket() -> str:
    return secrets.token_hex(8)


async def submit(slurm: Slurm, request: Request, ticket: str | None = None) -> str:
    """The job's id. All calls with one ticket, from any instance, make one job between them and give its id.

    Raises UnconfirmedError if the job may exist; after any other error it does not.
    """
    command = await order(slurm, request, ticket or new_ticket())
    output = await _run_once(slurm, command)
    if job_id := await _job_made(slurm, request, command, output):
        return job_id
    raise _refusal(output)


async def earlier_job(slurm: Slurm, request: Request, ticket: str) -> str | None:
    """The job that an earlier `submit` with this ticket made, if any. It never makes one. Raises UnconfirmedError."""
    command = await order(slurm, request, ticket)
    outcome = await slurm.link.remote(receipts.withdraw, Lane.COMMIT, TIMEOUT + 20)(command["folder"], TIMEOUT)
    return await _job_made(slurm, request, command, Output(**outcome))


async def _job_made(slurm: Slurm, request: Request, command: dict[str, Any], output: Output) -> str | None:
    """None if sbatch refused it."""
    path = command["argv"][-1 - len(request.arguments)]
    if job_id := submitted(output.status, output.stdout):
        return job_id
    if output.status and output.status > 0 and not _UNANSWERED.search(output.stderr):
        return None
    looked = False
    for pause in LOOK_AFTER:
        await asyncio.sleep(pause)
        with suppress(SlurmError, LinkError, HostError):
            if job_id := await _job_running(slurm, path):
                return job_id
            looked = True
    raise UnconfirmedError(
        f"Slurm did not say whether it took the job ({_said(output) or 'sbatch printed nothing'})",
        looked=looked,
    )


async def order(slurm: Slurm, request: Request, ticket: str) -> dict[str, Any]:
    """The arguments of the probe's `receipts.run_once`."""
    receipt = await slurm.store.folder("receipts", ticket)
    # The path is this submission's alone, so the job can be found by it should sbatch not tell the id.
    path = posixpath.join(request.directory if request.staged else f"{receipt}/files", request.name)
    return {
        "folder": receipt,
        "files": {} if request.staged else {request.name: raw(request.script)},
        "keep_files": mask(request.script) == request.script,
        "timeout": TIMEOUT,
        "argv": ["sbatch", "--parsable", *request.option_words, path, *request.arguments],
        "cwd": request.directory,
        "env": request.environment,
        "job": request.job_environment,
    }


async def try_out(slurm: Slurm, request: Request) -> Trial:
    """Ask whether Slurm would take the job, which makes none. Raises SlurmError if Slurm cannot be asked."""
    output = await slurm.link.run(
        ["sbatch", "--test-only", *request.option_words],
        stdin=request.script,
        cwd=request.directory,
        env=request.environment | {"SLURM_TIME_FORMAT": "%s"},
        job=request.job_environment,
    )
    if output.status in (None, NOT_FOUND) or _UNANSWERED.search(output.stderr) or _UNASKED.search(output.stderr):
        raise _refusal(output)
    if output.status:
        refusal = _said(output) or f"exit status {output.status}"
        return Trial(refusal=refusal, nodes_away=bool(_NODES_AWAY.search(output.stderr)))
    found = re.search(r"to start at (\d+) .*?(?: in partition (\S+))?$", output.stderr, re.MULTILINE)
    return Trial(start=float(found[1]), partition=found[2] or "") if found else Trial()


async def _run_once(slurm: Slurm, command: dict[str, Any]) -> Output:
    deadline = None
    while True:
        try:
            return Output(**await slurm.link.remote(receipts.run_once, Lane.COMMIT, TIMEOUT + 20)(**command))
        except (LinkError, HostError) as error:
            if isinstance(error, HostError) and error.errno and not deadline:
                raise  # the receipt could not be begun, so sbatch was not run
            deadline = deadline or clock.monotonic() + RECONNECT_FOR
            if clock.monotonic() > deadline:
                raise UnconfirmedError(f"The job may or may not have been submitted: {error.message}") from None
            await asyncio.sleep(1)


async def _job_running(slurm: Slurm, path: str) -> str | None:
    fields = ("ArrayJobID", "Command")
    columns = ",".join(f"{name}:{SEPARATOR}" for name in fields)
    output = await slurm.ask([*MINE, "--states=all", f"--Format={columns}"])
    ours = (row["ArrayJobID"] for row in rows(output, fields) if f"{row['Command']} ".startswith(f"{path} "))
    return min(ours, key=int, default=None)


def _said(output: Output) -> str:
    """All of it, since a site's own explanation comes before Slurm's verdict. Some sites print theirs on stdout."""
    of_filter = [line for line in output.stdout.splitlines() if re.search(r"\w", line)]
    failed = next((place for place, line in enumerate(of_filter) if re.search("(?i)fail|error", line)), 0)
    said = [*of_filter[failed:][:MOST_LINES], *output.stderr.splitlines()]
    lines = (re.sub(r"^sbatch: (error: )?|^-+> ", "", line.strip()).strip() for line in said)
    return "; ".join(line for line in dict.fromkeys(lines) if line and not line.startswith('Try "sbatch --help"'))


def _refusal(output: Output) -> SlurmError:
    if output.status == NOT_FOUND and not output.stderr.startswith("sbatch"):
        return SlurmError(f"Cannot run sbatch in {output.stderr}")
    known = failure_of(["sbatch"], output)
    return known if known and known.hint else SlurmError(f"sbatch: {_said(output)}")
