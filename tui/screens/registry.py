"""The screens that a key opens. Each is imported only then, to keep the start quick."""

from collections.abc import Callable
from enum import Enum, auto
from pkgutil import resolve_name
from typing import Any, NamedTuple

from textual.screen import Screen


class About(Enum):
    """What a screen is given after the session."""

    NOTHING = auto()
    TASK = auto()  # the job and the task under the cursor
    ANY_TASK = auto()  # that task, or None
    TASKS = auto()  # the marked tasks, or else that one
    JOBS = auto()  # the ids of what is marked, or else of the job under the cursor and those like it


class Jump(NamedTuple):
    """What a page closes with to have the monitor go to a task, and perhaps do what one of its keys does."""

    task_id: str
    key: str = ""  # by its name


class Entry(NamedTuple):
    factory: Callable[..., Screen[Any]]
    about: About


def lazy(name: str) -> Callable[..., Screen[Any]]:
    """`pages.plot:PlotScreen`."""
    return lambda *arguments: resolve_name(f"{__package__}.{name}")(*arguments)


SCREENS = {
    "attempts": Entry(lazy("dialogs.attempts:AttemptsScreen"), About.TASK),
    "capacity": Entry(lazy("pages.capacity:CapacityScreen"), About.NOTHING),
    "compare": Entry(lazy("pages.compare:CompareScreen"), About.JOBS),
    "details": Entry(lazy("pages.details:DetailsScreen"), About.TASK),
    "estimate": Entry(lazy("dialogs.estimate:EstimateScreen"), About.TASK),
    "history": Entry(lazy("pages.history:HistoryScreen"), About.ANY_TASK),
    "inspection": Entry(lazy("pages.inspection:InspectionScreen"), About.TASK),
    "journal": Entry(lazy("pages.journal:JournalScreen"), About.NOTHING),
    "news": Entry(lazy("pages.news:NewsScreen"), About.NOTHING),
    "plot": Entry(lazy("pages.plot:PlotScreen"), About.TASKS),
    "waiting": Entry(lazy("pages.waiting:WaitingScreen"), About.TASK),
    "usage": Entry(lazy("pages.usage:UsageScreen"), About.TASK),
}
