"""Runs that only the W&B server can tell about, asked with this machine's own key.

The server is the one that wandb is set up for here, never one named in a log: the key goes with each request.
"""

import asyncio
import json
import re
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from svigil.backend.errors import SvigilError
from svigil.backend.model.units import MINUTE
from svigil.backend.probe.trackers.wandb_files import numbers, row
from svigil.backend.trackers.run import RunHistory

CHILD = Path(__file__).with_name("api_child.py")
PATIENCE = 60  # for one answer, which may include the import on a slow filesystem
LONGEST_ANSWER = 64 << 20
LONGEST_BACKOFF = 30 * MINUTE
AT_ONCE = 40
STATES = {"preempted": "killed", "preempting": "running", "pending": "running"}


class Server:
    def __init__(self, interval: float) -> None:
        self.interval = max(10, interval)
        self.outage = ""
        self._pause = self.interval
        self._next_round = 0.0

    @property
    def ready(self) -> bool:
        return time.monotonic() >= self._next_round

    async def ask(self, runs: Mapping[str, RunHistory], now: float) -> None:
        """One round, by path. Trouble that is not one run's own ends it, and doubles the wait for the next."""
        paths = sorted(runs, key=lambda path: runs[path].read_at or 0)[:AT_ONCE]
        try:
            await self._converse({path: runs[path] for path in paths}, now)
            self.outage, self._pause = "", self.interval
        except SvigilError as error:
            self.outage, self._pause = str(error), max(self.interval, min(LONGEST_BACKOFF, 2 * self._pause))
        self._next_round = time.monotonic() + self._pause

    async def _converse(self, runs: Mapping[str, RunHistory], now: float) -> None:
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        try:
            child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", CHILD),
                stdin=pipe,
                stdout=pipe,
                stderr=nowhere,
                start_new_session=True,
                limit=LONGEST_ANSWER,
            )
        except OSError as error:
            raise SvigilError(f"Cannot start the W&B client: {error.strerror}") from None
        assert child.stdin and child.stdout
        try:
            child.stdin.write(json.dumps(list(runs)).encode() + b"\n")
            for run in runs.values():
                async with asyncio.timeout(PATIENCE):
                    _take(run, json.loads(await child.stdout.readline()))
                run.read_at = now
        except TimeoutError:
            raise SvigilError("The W&B server did not answer in time") from None
        except ValueError:
            raise SvigilError("The W&B client gave no answer that could be read") from None
        finally:
            child.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(child.wait(), 2)


def _take(run: RunHistory, answer: dict[str, Any]) -> None:
    if "error" in answer:
        run.problem = _own_problem(answer["error"], answer["message"], answer["status"])
        return
    rows = [row(values) for values in answer["rows"] if isinstance(values, dict)]
    run.name, run.state, run.problem = answer["name"], STATES.get(answer["state"], answer["state"]), ""
    run.forget()
    # The summary holds the last value of every metric, however old: it only adds to a history that lacks its step.
    run.add({each.get("_step"): each for each in rows[-1:] + rows[:-1]}.values(), numbers(answer["config"]))
    run.retrace()


def _own_problem(error: str, message: str, status: int | None) -> str:
    """What is wrong with this one run. Raises for what is wrong with all."""
    status = status or next(map(int, re.findall(r"\bHTTP (\d{3})\b", message)), None)
    if "No API key" in message or "No authentication" in message:
        raise SvigilError("This machine has no W&B key", "Run `wandb login` here.")
    if status == 429:
        raise SvigilError("W&B is limiting requests (429)", "svigil will ask less often.")
    if status == 401 or "WANDB_API_KEY invalid" in message:
        raise SvigilError("W&B refused this machine's key", "Run `wandb login --relogin` here.")
    if "Could not find run" in message or status in (403, 404):
        return "The W&B server has no such run for your key. For another server, set WANDB_BASE_URL."
    cause = f"it answered {status}" if status else message.strip().rpartition(": ")[2][:200] or error
    raise SvigilError(f"The W&B server cannot be asked: {cause}")
