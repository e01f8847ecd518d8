"""`svigil [JOB]` and `svigil demo`."""

import gc
import os
import select
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial

import click

from svigil.backend.errors import InputError
from svigil.backend.link.routes import cluster_names
from svigil.backend.model.ids import JobRef
from svigil.backend.slurm.queue.colleagues import Colleagues
from svigil.tui.cli.clusters import by_cluster
from svigil.tui.cli.invocation import ACCOUNT, USER, Invocation
from svigil.tui.session import Session


@click.command(params=[USER, ACCOUNT])
@click.argument("job", metavar="[JOB]", required=False)
@click.option("--since", metavar="TIME", help="How long ended jobs stay, like 3d. Default: a day.")
@click.option("--read-only", is_flag=True, help="Disable every action.")
@click.option("--recover", is_flag=True, help="Rerun preempted tasks, and those whose node failed.")
@click.pass_obj
def monitor(invocation: Invocation, /, job: str | None, **flags: object) -> None:
    """The monitor, with the cursor on JOB."""
    invocation.add(**flags)
    whose = Colleagues.of(invocation.users, invocation.accounts)
    named = by_cluster(invocation, [job]) if job else {}
    refs = {host: [JobRef.parse(name) for name in names] for host, names in named.items()}
    if not invocation.chosen[1:] and named:
        invocation.choose(named)

    def session_on(host: str | None, refs: Sequence[JobRef] = ()) -> Session:
        return Session(partial(invocation.cluster, host=host), refs, recover=invocation.recover, whose=whose)

    others: dict[str, Callable[[], Session]] = {
        n: partial(session_on, n) for n in cluster_names(invocation.config, invocation.ssh_config)
    }
    _show(lambda: [session_on(host, refs.get(host, ())) for host in invocation.chosen], others)


@click.command()
@click.pass_obj
def demo(invocation: Invocation) -> None:
    """The monitor on a simulated cluster. No real job is shown or touched."""
    from svigil.backend.demo import simulated_cluster

    with simulated_cluster(invocation.config) as (cluster, simulation):
        _show(lambda: [Session(lambda _: cluster, interval=3, simulation=simulation)], {})


def _show(start: Callable[[], list[Session]], others: dict[str, Callable[[], Session]]) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise InputError(
            "The monitor needs a terminal", "In a script use `svigil jobs` or `svigil watch`; with ssh add -t."
        )
    threading.Thread(target=_exit_on_hangup, daemon=True).start()
    gc.disable()  # starting makes much that lasts and little garbage; the app turns it on again
    sessions = start()
    try:
        os.environ.setdefault("TEXTUAL_FPS", "240")  # a frame waits for the next tick, and there are none while idle
        from svigil.tui.app import Svigil

        app = Svigil(sessions, others)
        error = app.run()
        sessions = app.sessions
    finally:
        for session in sessions:
            session.close()
    for report in app.bug_reports:
        click.echo(f"{report}\nThis is a bug in svigil. The monitor went on without what had failed.", err=True)
    if error:
        raise error
    sys.exit(app.return_code)


def _exit_on_hangup() -> None:
    """Exit when the terminal goes away, which can happen with no SIGHUP and would leave Textual spinning.

    The probe needs no cleaning up, since it ends when its pipe closes.
    """
    watcher = select.poll()
    watcher.register(sys.stdin, 0)
    if any(events & select.POLLHUP for _, events in watcher.poll()):
        os._exit(1)
