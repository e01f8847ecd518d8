"""An error that svigil did not foresee: where on the screen it arose, and a report that is safe to share."""

import traceback
from typing import Any

from textual.app import App
from textual.dom import DOMNode
from textual.timer import Timer
from textual.widget import Widget
from textual.worker import Worker

from svigil.backend.model.text import plain_lines
from svigil.tui.textual_private import owner_of


def nodes_involved(app: App[Any], error: BaseException) -> list[DOMNode]:
    """Return the app, screens and widgets that were at work where the error passed, the outermost first.

    Textual does not say whose error it is, but the variables of the traceback's frames do.
    """
    nodes: list[DOMNode] = []
    for frame, _ in traceback.walk_tb(error.__traceback__):
        for value in frame.f_locals.values():
            node = value.node if isinstance(value, Worker) else owner_of(value) if isinstance(value, Timer) else value
            # A widget that is not mounted may be only half made.
            if isinstance(node, App) or (isinstance(node, Widget) and app.is_mounted(node)):
                nodes.append(node)
    return nodes


def report_of(error: BaseException, *, with_messages: bool) -> str:
    """Return the traceback, which never has local variables. A message can quote one, so those can be left out."""
    if with_messages:
        return plain_lines("".join(traceback.format_exception(error)))
    errors = [error]
    for each in errors:
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        errors += [cause for cause in (each.__cause__ or each.__context__, *members) if cause and cause not in errors]
    return plain_lines("\n".join(map(_without_message, reversed(errors))))


def _without_message(error: BaseException) -> str:
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Traceback (most recent call last):\n{frames}{type(error).__name__}: (left out: it may quote a password)\n"
