"""A shell in a job. It goes over svigil's link, so it needs no second login."""

import asyncio
import os
import tty
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

from textual.app import App

from svigil.backend.errors import SlurmError, SvigilError
from svigil.backend.inspection.look import task_to_enter
from svigil.backend.link import Link
from svigil.backend.model.jobs import Task
from svigil.backend.model.text import plain
from svigil.backend.probe.host import terminal
from svigil.backend.probe.node.processes import MARK
from svigil.backend.slurm.srun.shell import shell_command
from svigil.backend.slurm.values import hosts
from svigil.tui.away.terminal import STDIN, STDOUT, lent, write
from svigil.tui.session import Session

BREAK_OFF = b"\x1d\x1d\x1d"  # Ctrl-] three times, for a node that no longer answers
SIZE_CHECK = 0.25  # seconds


class BrokenOffError(Exception):
    pass


async def open_shell(app: App[Any], session: Session, task: Task, node: str | None = None) -> None:
    """On `node`, or else the task's first."""
    cluster = session.cluster

    async def prepare() -> tuple[Task, str, list[str]]:
        whole = task_to_enter(cluster, session.snapshot.jobs, task)
        await cluster.link.host()  # a login may have a question, which needs the screen
        where = node or next(iter(hosts(task.nodes) or hosts(whole.nodes)), "")
        return whole, where, await shell_command(cluster.slurm, whole, where)

    screen = app.screen
    try:
        whole, where, argv = await session.call(prepare())
        if app.screen is not screen:
            return  # the user has moved on
        with lent(app):
            name = f"{session.place}:{whole.id}" if session.place else whole.id
            greeting = f"A shell on {where} in {whole.name} {name}, which shares its memory and GPUs."
            tty.setraw(STDIN)
            write(f"\r\n{plain(greeting)}\r\n`exit` returns to svigil, as does Ctrl-] three times.\r\n".encode())
            session.start(_converse(cluster.link, argv)).result()
    except SvigilError as error:
        app.notify(plain(str(error)), severity="error", timeout=15, markup=False)


async def _converse(link: Link, argv: list[str]) -> None:
    env = {MARK: "1", "TERM": os.environ.get("TERM", "xterm")}
    last = b""
    with suppress(BrokenOffError):
        stream = link.stream(terminal.run, feed=_keys())(argv, env, [*os.get_terminal_size(STDOUT)])
        async with aclosing(stream):
            async for output in stream:
                if isinstance(output, bytes):
                    write(output)
                    last = (last + output)[-1000:]
                elif output:
                    said = [line for line in last.decode(errors="replace").splitlines() if "srun: " in line]
                    why = said[-1].partition("srun: ")[2].removeprefix("error: ") if said else f"exit status {output}"
                    raise SlurmError(f"The shell ended: {why}")


async def _keys() -> AsyncIterator[bytes | list[int]]:
    """And the size of the window, when that changes."""
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    size = os.get_terminal_size(STDOUT)
    recent = b""
    while True:
        ready.clear()
        loop.add_reader(STDIN, ready.set)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(ready.wait(), SIZE_CHECK)
        finally:
            loop.remove_reader(STDIN)
        if size != (size := os.get_terminal_size(STDOUT)):
            yield [*size]
        if ready.is_set():
            typed = os.read(STDIN, 4096)
            recent = recent[-len(BREAK_OFF) :] + typed
            if not typed or BREAK_OFF in recent:
                raise BrokenOffError
            yield typed
