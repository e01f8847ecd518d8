"""`svigil open`."""

import json
import sys
from contextlib import aclosing

import click

from svigil.backend.cluster import Cluster
from svigil.backend.forward.forward import Forward, first_of
from svigil.backend.forward.status import Opening, Status, opening_json
from svigil.backend.inspection.look import require_leave_to_enter
from svigil.backend.link.transport import UnansweredError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import Scope
from svigil.backend.model.text import plain, printable
from svigil.backend.monitor.monitor import Monitor
from svigil.backend.slurm.queue.ledger import JUST_NOW
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.output import JSON
from svigil.tui.cli.terminal import SignalledError, Signals, StatusLine


@click.command()
@click.argument("name", metavar="JOB")
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(1, 65535),
    help="The server's port on the node, if svigil knows of none or the job has several.",
)
@JSON
@click.pass_obj
def open(invocation: Invocation, name: str, port: int | None, as_json: bool) -> None:
    """Make a job's notebook or other server reachable from this machine, and print its address with its token.

    It waits for the server if need be, and runs until the job ends or you press Ctrl-C.
    On a login host it also prints the ssh command to run on your own machine.
    """
    ref = JobRef.parse(name)
    printer = Printer(invocation.config.glyphs, as_json)

    async def until_signalled(cluster: Cluster) -> int:
        try:
            await Signals().race(_forward(cluster, ref, port, printer))
        except SignalledError as signalled:
            return signalled.status
        return 0

    sys.exit(invocation.run(until_signalled))


class Printer:
    """Each new address goes to stdout, and all else to stderr."""

    def __init__(self, glyphs: str, as_json: bool) -> None:
        self._stderr = StatusLine(glyphs)
        self._as_json = as_json
        self._printed: Opening | None = None

    def _say(self, words: str) -> None:
        self._stderr.say(plain(words))

    def report(self, status: Status) -> None:
        self._say(status.words + (" If it announces none, give --port." if status.lacks_port else ""))
        opening = status.opening
        if opening and (not self._printed or opening.url != self._printed.url):
            self._printed = opening
            # The token is what the user has asked for, so this is the one output that is not masked.
            if self._as_json:
                click.echo(json.dumps(opening_json(opening)))
            else:
                self._say(opening.directions)
                for line in filter(None, [opening.place.ssh_command, opening.url]):
                    click.echo(printable(line))


async def _forward(cluster: Cluster, ref: JobRef, port: int | None, printer: Printer) -> None:
    require_leave_to_enter(cluster)
    async with aclosing(Monitor(cluster, Scope.only([JobRef(ref.job_id, ref.spans)]))) as monitor:
        if outage := (await monitor.poll(JUST_NOW)).queue.outage:
            raise outage

        def report(status: Status) -> None:
            monitor.focus = None if status.opening else forward.task.id  # that task's log is read at every beat
            printer.report(status)

        forward = Forward(monitor, ref, port, report)
        await first_of(forward.run(), monitor.run(lambda _: None), _until_stranded(monitor))


async def _until_stranded(monitor: Monitor) -> None:
    """Raise once a login has failed after a question, since svigil then starts no other by itself."""
    while not isinstance(outage := (await monitor.next_snapshot()).queue.outage, UnansweredError):
        pass
    raise outage
