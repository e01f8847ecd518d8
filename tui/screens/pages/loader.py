"""How a page asks the backend for what it shows."""

from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from textual.widget import Widget

from svigil.backend.errors import SvigilError
from svigil.tui.session import Session
from svigil.tui.view.spans import Row, wrapped

T = TypeVar("T")


class Loader(Generic[T]):
    """Holds the answer to a page's question, or the reason why there is none. It calls `loaded` when either arrives."""

    def __init__(self, page: Widget, session: Session, loaded: Callable[[], None]) -> None:
        self.found: T | None = None
        self.problem = ""
        self._page = page
        self._session = session
        self._loaded = loaded

    @property
    def is_waiting(self) -> bool:
        return self.found is None and not self.problem

    def load(self, ask: Callable[[], Coroutine[Any, Any, T]]) -> None:
        """Forget the last answer and ask again."""
        self.found = None
        self.problem = ""
        self.refresh(ask)

    def refresh(self, ask: Callable[[], Coroutine[Any, Any, T]]) -> None:
        """Ask again, and keep the last answer until there is a new one. This cancels the page's earlier question."""
        self._page.run_worker(self._await_answer(ask), exclusive=True)

    def status_rows(self, waiting: str, width: int) -> list[Row]:
        """Return the rows that go above the answer: a blank one, and then `waiting` or the problem."""
        return [[], *(wrapped(waiting, "muted", width) if self.is_waiting else wrapped(self.problem, "bad", width))]

    async def _await_answer(self, ask: Callable[[], Coroutine[Any, Any, T]]) -> None:
        try:
            self.found = await self._session.call(ask())
            self.problem = ""
        except SvigilError as error:
            self.problem = str(error)
        self._loaded()
