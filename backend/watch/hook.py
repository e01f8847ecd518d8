"""Runs the user's command for an event. The event reaches it as JSON on stdin, and never as part of the command."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from svigil.backend.errors import InputError
from svigil.backend.model.events import Event
from svigil.backend.watch.report import json_line

TIMEOUT = 30
_HINT = "Check `command` under [notify] in the config."


async def run_hook(command: str | Sequence[str], event: Event, cluster: str) -> None:
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else list(map(os.path.expanduser, command))
    try:  # in a session of its own, so that it cannot write over the screen
        process = await asyncio.create_subprocess_exec(
            *argv, stdin=PIPE, stdout=DEVNULL, stderr=PIPE, start_new_session=True
        )
    except (OSError, ValueError) as error:
        raise InputError(f"The notification command did not start: {error}", _HINT) from None
    payload = json_line({"cluster": cluster, **msgspec.to_builtins(event)}) + "\n"
    try:
        _, said = await asyncio.wait_for(process.communicate(payload.encode()), TIMEOUT)
    except TimeoutError:
        raise InputError(f"The notification command took more than {TIMEOUT} s, and was ended", _HINT) from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    if process.returncode:
        last = said.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise InputError(f"The notification command failed: {last or f'exit status {process.returncode}'}", _HINT)
