"""Runs that only the W&B server can tell about, asked with this machine's own key.

The server is the one that wandb is set up for here, never one named in a log: the key goes with each request.
"""

import asyncio
import json
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.errors import SvigilError
from svigil.backend.model.jobs import Task
from svigil.backend.model.progress import WANDB
from svigil.backend.model.units import MINUTE
from svigil.backend.probe.trackers.metric_files import curves_of
from svigil.backend.probe.trackers.points import Block
from svigil.backend.probe.trackers.wandb_files import numbers, parameters
from svigil.backend.probe.trackers.wandb_history import add_row
from svigil.backend.trackers.curves import Curves
from svigil.backend.trackers.run import RunHistory
from svigil.backend.trackers.source import FoundRun, LogHints, RunSource
from svigil.backend.trackers.wandb.files import FLUSH
from svigil.backend.trackers.wandb.hints import LOG_WORDS, Hints

CHILD = Path(__file__).with_name("api_child.py")
PATIENCE = 60  # for one answer, which may include the import on a slow filesystem
LONGEST_ANSWER = 64 << 20
LONGEST_BACKOFF = 30 * MINUTE
AT_ONCE = 40
AFTERMATH = 600  # the server takes minutes to notice a crash
STATES = {"preempted": "killed", "preempting": "running", "pending": "running"}


class WandbApi(RunSource):
    name = WANDB
    log_words = LOG_WORDS

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._settings = cluster.config.wandb
        self._server = Server(self._settings.api_interval)
        self._hints = Hints()
        self._found: dict[str, FoundRun] = {}  # by task

    @property
    def enabled(self) -> bool:
        return self._settings.enabled

    @property
    def lag(self) -> float:
        return FLUSH + self._server.interval

    async def find(self, tasks: Sequence[Task], log_hints: LogHints) -> Sequence[FoundRun]:
        hints = self._hints.by_task(tasks, log_hints)
        histories = {run.location: run.history for run in self._found.values()}
        self._found = {}
        for task in tasks:
            if (hint := hints.get(task.id)) and hint.path:
                if hint.path not in histories:
                    histories[hint.path] = self._new_history()
                self._found[task.id] = FoundRun(task, hint.path, histories[hint.path], hint.url)
        return [*self._found.values()]

    async def read(self, runs: Sequence[FoundRun], seconds: float) -> None:
        due = {run.location: run.history for run in runs if run.history.may_have_changed(run.task, AFTERMATH)}
        if due and self._settings.api and self._server.ready:
            await self._server.ask(due, self.cluster.link.now())

    def awaits(self, task: Task) -> bool:
        run = self._found.get(task.id)
        if not run or not self._settings.api or self._server.outage:
            return False
        return run.history.may_have_changed(task, AFTERMATH)

    def problem(self, run: FoundRun) -> str:
        return run.history.problem or self._server.outage

    def _new_history(self) -> RunHistory:
        """With the API off a run is still found, for the sake of its link."""
        history = RunHistory()
        if not self._settings.api:
            history.unreadable = True
            history.problem = "The run's file was not found, and `wandb.api` is off"
        return history


class Server:
    def __init__(self, interval: float) -> None:
        self.interval = max(10, interval)
        self.outage = ""
        self._pause = self.interval
        self._next_round = 0.0

    @property
    def ready(self) -> bool:
        return clock.monotonic() >= self._next_round

    async def ask(self, runs: Mapping[str, RunHistory], now: float) -> None:
        """One round, by path. Trouble that is not one run's own ends it, and doubles the wait for the next."""
        paths = sorted(runs, key=lambda path: runs[path].read_at or 0)[:AT_ONCE]
        try:
            await self._converse({path: runs[path] for path in paths}, now)
            self.outage = ""
            self._pause = self.interval
        except SvigilError as error:
            self.outage = str(error)
            self._pause = max(self.interval, min(LONGEST_BACKOFF, 2 * self._pause))
        self._next_round = clock.monotonic() + self._pause

    async def _converse(self, runs: Mapping[str, RunHistory], now: float) -> None:
        try:
            child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", CHILD),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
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
    rows = [numbers(values) for values in answer["rows"] if isinstance(values, dict)]
    run.name = answer["name"]
    run.state = STATES.get(answer["state"], answer["state"])
    run.problem = ""
    # The summary holds the last value of every metric, however old: it only adds to a history that lacks its step.
    by_step = {each.get("_step", each.get("_runtime")): each for each in rows[-1:] + rows[:-1]}
    block = Block("", b"", 0, b"", 0, None)
    for step in sorted(by_step, key=lambda step: step or 0):
        add_row(block, by_step[step])
    curves = Curves()
    for name, points in curves_of(block).items():
        curves.add(name, points)
    run.set_curves(curves, parameters(answer["config"]))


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
