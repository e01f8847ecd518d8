"""Tells the user of events: toast, bell, terminal title and desktop notification."""

import atexit
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from textual.app import App
from textual.notifications import SeverityLevel

from svigil.backend.config.notify import NotifySettings
from svigil.backend.model.events import Event, Kind
from svigil.backend.model.parameters import words
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import plain
from svigil.backend.watch import status
from svigil.tui.textual_private import write_to_terminal

MOST_AT_ONCE = 3  # on the screen and the desktop; the command gets every event
SAVE_TITLE = "\x1b[22;2t"
RESTORE_TITLE = "\x1b[23;2t"
_SEVERITY: dict[Kind, SeverityLevel] = {Kind.FAILED: "error", Kind.ERRORS: "warning", Kind.WARNING: "warning"}


class Notifier:
    def __init__(self, app: App[Any], settings: NotifySettings) -> None:
        self._app = app
        self._settings = settings
        self._title = ""

    def show_title(self, snapshots: Sequence[Snapshot]) -> None:
        """Put each cluster's tally in the terminal's title."""
        title = plain("svigil " + " | ".join(map(_tally, snapshots)))
        if not self._settings.title or title == self._title:
            return
        if not self._title and not self._app.is_headless:
            write_to_terminal(self._app, SAVE_TITLE)
            atexit.register(_restore_title)
        self._title = title
        write_to_terminal(self._app, f"\x1b]2;{title}\x07")

    def announce(self, place: str, events: list[Event]) -> None:
        """`place` is the cluster's name, where it is one of several."""
        notes = [(event.kind, event.title, _body(event)) for event in events]
        if len(notes) > MOST_AT_ONCE:
            rest = events[MOST_AT_ONCE - 1 :]
            notes[MOST_AT_ONCE - 1 :] = [(rest[0].kind, f"{len(rest)} more events", f"{rest[0].subject}, and others")]
        for kind, what, body in notes:
            title = f"{place}: {what}" if place else what
            if self._settings.toast:
                self._app.notify(f"{title}: {body}", severity=_SEVERITY.get(kind, "information"), markup=False)
            if kind is not Kind.CANCELLED:  # most likely the user's own doing
                write_to_terminal(self._app, desktop_sequence(self._settings.desktop, title, body, os.environ))
        if self._settings.bell and any(event.kind is not Kind.CANCELLED for event in events):
            self._app.bell()


def desktop_sequence(style: str, title: str, body: str, environment: Mapping[str, str]) -> str:
    if style == "auto":
        term = environment.get("TERM", "")
        kitty = "kitty" in term or "KITTY_WINDOW_ID" in environment
        style = (
            "osc99"
            if kitty
            else "osc777"
            if "VTE_VERSION" in environment or term.startswith(("rxvt", "foot"))
            else "osc9"
        )
    title, body = (plain(text.partition("\n")[0]).replace(";", ",")[:200] for text in (f"svigil: {title}", body))
    sequence = {
        "osc9": f"\x1b]9;{title}: {body}\x07",
        "osc777": f"\x1b]777;notify;{title};{body}\x07",
        "osc99": f"\x1b]99;;{title}: {body}\x07",
    }.get(style, "")
    return f"\x1bPtmux;\x1b{sequence}\x1b\\" if sequence and "TMUX" in environment else sequence


def _tally(snapshot: Snapshot) -> str:
    if snapshot.queue.polled_at is None:
        return f"{snapshot.cluster}: no data"
    stale = " (stale)" if snapshot.queue.outage else ""
    return f"{snapshot.cluster}: {status.words(status.summary_of(snapshot))}{stale}"


def _restore_title() -> None:
    """A tally that stayed in the title would soon be untrue."""
    with suppress(OSError, ValueError):
        print(RESTORE_TITLE, end="", file=sys.__stderr__, flush=True)


def _body(event: Event) -> str:
    return ", ".join(filter(None, [event.subject, plain(words(event.parameters)), str(event.summary or "")]))
