"""The work that screens do in the background."""

import inspect
from typing import Any

from textual.screen import Screen
from textual.worker import Worker
from textual.worker_manager import WorkerManager


class Workers(WorkerManager):
    def _remove_worker(self, worker: Worker[Any]) -> None:
        """Close work that was cancelled before it began, or Python would warn that it was never awaited."""
        super()._remove_worker(worker)
        if inspect.iscoroutine(worker._work):
            worker._work.close()


def stop_work(screen: Screen[Any]) -> None:
    """Cancel the workers of a screen and its widgets. Textual does so only after it has removed what they draw on."""
    for node in screen.walk_children(with_self=True):
        screen.workers.cancel_node(node)
