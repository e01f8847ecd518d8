"""Tells the user of events: toast, bell, terminal title, desktop notification and their own command."""

import asyncio
import atexit
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from textual.notifications import SeverityLevel

from svigil.backend.errors import SvigilError
from svigil.backend.events.announcer import Announcer
from svigil.backend.model.events import Event, Kind
from svigil.backend.model.parameters import words
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import plain
from svigil.backend.watch import status
from svigil.backend.watch.hook import run_hook
from svigil.tui.session import Session
from svigil.tui.textual_private import write_to_terminal

if TYPE_CHECKING:
    from svigil.tui.app import Svigil

MOST_AT_ONCE = 3  # on the screen and the desktop; the command gets every event
SAVE_TITLE = "\x1b[22;2t"
RESTORE_TITLE = "\x1b[23;2t"
_SEVERITY: dict[Kind, SeverityLevel] = {Kind.FAILED: "error", Kind.ERRORS: "warning", Kind.WARNING: "warning"}


class Notifier:
    def __init__(self, app: "Svigil", session: Session) -> None:
        self._app = app
        self._session = session
        self._settings = session.cluster.config.notify
        self._announcer = Announcer(self._settings.quiet_for, since=session.first_polled_at)
        self._stored: object = None
        self._title = ""
        self._hooks = asyncio.Lock()
        self._running_hooks: set[asyncio.Task[None]] = set()

    def observe(self, snapshot: Snapshot) -> None:
        """On the backend's thread. The screen's is troubled only when there is news."""
        if events := [event for event in self._announcer.consider(snapshot) if event.kind in self._settings.events]:
            self._app.call_later(self._announce, events)
            if self._settings.command and not self._session.simulated:  # here, since the screen may be suspended
                hook = asyncio.create_task(self._run_command(self._settings.command, events, snapshot.cluster))
                self._running_hooks.add(hook)
                hook.add_done_callback(self._running_hooks.discard)
        if snapshot.queue.polled_at is None:
            return
        summary = status.summary_of(snapshot)
        if (summary, snapshot.queue.polled_at) != self._stored and not self._session.simulated:
            self._stored = summary, snapshot.queue.polled_at
            status.store_aside(snapshot, self._session.cluster.label)
        title = plain("svigil " + " | ".join(_tally(session.snapshot) for session in self._app.sessions))
        if self._settings.title and title != self._title:
            self._app.call_later(self._set_title, title)
            self._title = title

    def _set_title(self, title: str) -> None:
        if not self._app.has_own_title and not self._app.is_headless:
            self._app.has_own_title = True
            write_to_terminal(self._app, SAVE_TITLE)
            atexit.register(_restore_title)
        write_to_terminal(self._app, f"\x1b]2;{title}\x07")

    def _announce(self, events: list[Event]) -> None:
        notes = [(event.kind, event.title, _body(event)) for event in events]
        if len(notes) > MOST_AT_ONCE:
            rest = events[MOST_AT_ONCE - 1 :]
            notes[MOST_AT_ONCE - 1 :] = [(rest[0].kind, f"{len(rest)} more events", f"{rest[0].subject}, and others")]
        for kind, what, body in notes:
            title = f"{self._session.place}: {what}" if self._session.place else what
            if self._settings.toast:
                self._app.notify(f"{title}: {body}", severity=_SEVERITY.get(kind, "information"), markup=False)
            if kind is not Kind.CANCELLED:  # most likely the user's own doing
                write_to_terminal(self._app, desktop_sequence(self._settings.desktop, title, body, os.environ))
        if self._settings.bell and any(event.kind is not Kind.CANCELLED for event in events):
            self._app.bell()

    async def _run_command(self, command: str | tuple[str, ...], events: list[Event], cluster: str) -> None:
        problem = None
        async with self._hooks:
            for event in events:
                try:
                    await run_hook(command, event, cluster)
                except SvigilError as error:
                    problem = error
        if problem:
            self._app.notify(plain(str(problem)), severity="error", markup=False)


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
