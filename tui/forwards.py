"""The servers that the user has opened with a key. Each stays open behind the screens until its job ends."""

from collections.abc import Callable
from functools import partial

from textual.screen import Screen
from textual.worker import Worker

from svigil.backend.errors import SvigilError
from svigil.backend.forward.forward import Forward
from svigil.backend.forward.status import Status
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Task
from svigil.backend.model.text import plain
from svigil.tui.session import Session


class TaskForward:
    """It is work of the monitor's screen, so it ends with that. Unless a dialog shows it, its news is notified."""

    def __init__(self, screen: Screen[None], session: Session, task: Task, key: str) -> None:
        self.title = f"{task.name} {task.id}"
        self.place = session.place
        self.status = Status("")
        self.has_failed = False
        self.shown_by: Callable[[], None] | None = None
        self._screen = screen
        self._session = session
        self._ref = JobRef.parse(task.id)
        self._key = key
        self._worker: Worker[None] | None = None
        self._url = ""

    @property
    def is_running(self) -> bool:
        return self._worker is not None and not self.status.is_over

    def start(self, port: int | None = None) -> None:
        self.stop()
        self.has_failed = False
        self.status = Status("Looking for its server.")
        self._worker = self._screen.run_worker(partial(self._run, port), group="forwards")

    def stop(self) -> None:
        if self._worker:
            self._worker.cancel()
        self._worker = None

    async def _run(self, port: int | None) -> None:
        worker = self._worker

        def report(status: Status) -> None:
            if worker is self._worker and self.is_running:  # a late status may come from one that has stopped
                self._take(status)

        async def forward() -> None:
            monitor = await self._session.monitor()
            await Forward(monitor, self._ref, port, partial(self._session.to_screen, report)).run()

        try:
            await self._session.call(forward())
        except SvigilError as error:
            self.has_failed = True
            report(Status(str(error), is_over=True))

    def _take(self, status: Status) -> None:
        self.status = status
        has_new_address = status.opening and status.opening.url != self._url
        self._url = status.opening.url if status.opening else self._url
        if self.shown_by:
            self.shown_by()
        elif has_new_address or not self.is_running:
            words = f"{status.words} Press {self._key} on it for the address." if status.opening else status.words
            about = ": ".join(filter(None, [self.place, self.title, words]))
            self._screen.notify(plain(about), severity="error" if self.has_failed else "information", markup=False)


class Forwards:
    def __init__(self, screen: Screen[None], key: str) -> None:
        self._screen = screen
        self._key = key
        self._by_task: dict[tuple[Session, str], TaskForward] = {}

    def of(self, session: Session, task: Task) -> TaskForward:
        """Return the task's forward, which is started unless it runs."""
        forward = self._by_task.setdefault((session, task.id), TaskForward(self._screen, session, task, self._key))
        if not forward.is_running:
            forward.start()
        return forward
