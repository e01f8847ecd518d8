"""The application: a theme, a session and the monitor's screen."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import SystemCommand
from textual.dom import DOMNode
from textual.filter import LineFilter
from textual.screen import Screen
from textual.worker import WorkerFailed

from svigil.backend.errors import SvigilError
from svigil.backend.model.text import plain
from svigil.themes.glyphs import wants_ascii
from svigil.themes.palette import FOLDER, load_palettes, remember_theme, starting_theme
from svigil.tui.bugs import nodes_involved, report_of
from svigil.tui.driver import SleepingDriver
from svigil.tui.keys import keymap
from svigil.tui.notifier import Notifier
from svigil.tui.screens.monitor.screen import MonitorScreen, monitor_screen
from svigil.tui.screens.overlay import Overlay, stop_work
from svigil.tui.session import Listener, Session
from svigil.tui.styling import AsciiFilter, Inks
from svigil.tui.textual_private import GuardedApp
from svigil.tui.tmux import TmuxPane


class Svigil(GuardedApp[SvigilError | None]):
    """Exits with the error that made it stop, if any. `others` opens each cluster that the user may switch to."""

    TITLE = "svigil"
    CSS_PATH = FOLDER / "svigil.tcss"
    COMMAND_PALETTE_BINDING: ClassVar[str] = "ctrl+p"

    def __init__(self, sessions: list[Session], others: dict[str, Callable[[], Session]] | None = None) -> None:
        config = sessions[0].cluster.config
        self.keys = keymap(config.keys)
        self._palettes = load_palettes()
        theme = starting_theme(self._palettes, config.theme)
        if colorless := bool(os.environ.get("NO_COLOR")):
            theme = "terminal"  # Textual would otherwise paint the chosen one in greys
        else:
            os.environ.pop("NO_COLOR", None)  # an empty one means nothing, but Textual takes it as set
        self._ascii = [AsciiFilter()] if wants_ascii(config.glyphs) else []
        super().__init__(SleepingDriver, ansi_color=colorless or None)
        self.sessions = sessions
        self._prompting = asyncio.Lock()
        self._has_asked_for_secret = False
        self._monitor: MonitorScreen | None = None
        self.bug_reports: list[str] = []  # of the errors that the monitor has outlived
        self._notifier = Notifier(self, config.notify)
        self._others = others or {}
        self._pane = TmuxPane(self._set_hidden)
        self._inks = {name: Inks(palette) for name, palette in self._palettes.items()}
        for name, palette in self._palettes.items():
            self.register_theme(palette.as_theme(name))
        self.theme = theme
        self.animation_level = "none"

    @property
    def inks(self) -> Inks:
        return self._inks[self.theme]

    @property
    def ascii_only(self) -> bool:
        return bool(self._ascii)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii]

    def on_mount(self) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit, None, 128 + signal.SIGTERM)
        self.push_screen(self._watch(self.sessions))
        self.set_timer(1, gc.enable)
        if not self.is_headless:
            self._pane.start()

    def watch_app_focus(self, has_focus: bool) -> None:
        self._pane.set_focus(has_focus)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.MouseDown | events.MouseScrollDown | events.MouseScrollUp):
            for session in self.sessions:
                session.touch()
        if isinstance(event, events.Key) and not event.is_forwarded and isinstance(self.screen, MonitorScreen):
            self.screen.remark("")
            self.clear_notifications()
        await super().on_event(event)

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for name in self._palettes:
            yield SystemCommand(f"Theme: {name}", "", lambda name=name: self._choose_theme(name), discover=False)
        if isinstance(screen, MonitorScreen):
            for key in self.keys.values():
                if not key.action.startswith(("move", "page", "leap", "cycle", "app.command_palette")):
                    yield SystemCommand(
                        f"{key.help}  ({key.shown[0]})", "", lambda key=key: screen.run_action(key.action)
                    )

    def action_command_palette(self) -> None:
        from svigil.tui.screens.dialogs.palette import PaletteScreen

        if not isinstance(self.screen, PaletteScreen):
            self.push_screen(PaletteScreen(id="--command-palette"))

    def action_next_theme(self) -> None:
        names = list(self._palettes)
        self._choose_theme(names[(names.index(self.theme) + 1) % len(names)])

    def action_switch_cluster(self) -> None:
        from svigil.tui.screens.dialogs.choice import ChoiceScreen

        async def switch(name: str | None) -> None:
            if name:
                try:
                    left = self.sessions
                    self.sessions = [self._others[name]()]
                except SvigilError as error:
                    self.notify(str(error), severity="error", markup=False)
                    return
                # A quick key may have opened a page on the old cluster meanwhile.
                while isinstance(self.screen, Overlay):
                    self.screen.dismiss()
                stop_work(self.screen)
                await self.switch_screen(self._watch(self.sessions))
                await asyncio.gather(*(asyncio.to_thread(session.close) for session in left))

        if self._others:
            self.push_screen(ChoiceScreen("Switch to", list(self._others)), switch)
        else:
            self.notify("No other cluster: add one under [clusters.NAME] in the config.", markup=False)

    def handle_bug(self, error: Exception) -> None:
        """An unforeseen error ends svigil only if the main screen cannot go on."""
        cause = error.error if isinstance(error, WorkerFailed) else error
        nodes = nodes_involved(self, cause)
        if not self._can_go_on(nodes[0] if nodes else self, in_worker=cause is not error):
            self._crash(cause)
            return
        if (report := self._record(cause)) not in self.bug_reports:
            self.bug_reports.append(report)
        outcome = "Something was left undone"
        overlays = (own for node in nodes for own in node.ancestors_with_self if isinstance(own, Overlay))
        if overlay := next(overlays, None):
            overlay.dismiss()
            outcome = "That page was closed"
        words = f"{outcome} because of a bug in svigil ({type(cause).__name__}).\nA report is printed when you quit."
        self.notify(words, severity="error", timeout=15, markup=False)

    def _can_go_on(self, failed: DOMNode, in_worker: bool) -> bool:
        """The main screen is no longer current once a part of it has failed, unless that was the work of one key."""
        if not (self.is_running and self._monitor and self._monitor.is_running):
            return False
        return self._monitor not in failed.ancestors_with_self or (in_worker and failed is self._monitor)

    def _crash(self, error: BaseException) -> None:
        self.abort(f"{self._record(error)}\nThis is a bug in svigil. Your jobs are not affected.")

    def _record(self, error: BaseException) -> str:
        """Write the error's report to the debug log, and return it."""
        if isinstance(error, Exception):
            self.fail_test(error)
        report = report_of(error, with_messages=not self._has_asked_for_secret)
        logging.getLogger(__name__).error("unforeseen error\n%s", report)
        return report

    def _set_hidden(self, hidden: bool) -> None:
        for session in self.sessions:
            session.set_hidden(hidden)

    def _choose_theme(self, name: str) -> None:
        self.theme = name
        self.run_worker(lambda: remember_theme(name), thread=True)

    def _watch(self, sessions: Sequence[Session]) -> MonitorScreen:
        for session in sessions if sessions[1:] else ():
            session.place = session.cluster.name
        screen = self._monitor = monitor_screen(sessions, self.keys)
        for session in sessions:
            self._listen(session, screen)
        return screen

    def _listen(self, session: Session, screen: MonitorScreen) -> None:
        def tell(sentence: str) -> None:
            words = f"{session.place}: {sentence}" if session.place else sentence
            self.notify(plain(words), severity="warning", timeout=15, markup=False)

        listener = Listener(
            call_later=self.call_later,
            published=lambda: screen.post_message(screen.Published()),
            tally_changed=lambda: self._notifier.show_title([each.snapshot for each in self.sessions]),
            announce=partial(self._notifier.announce, session.place),
            tell=tell,
            hook_failed=lambda problem: self.notify(plain(problem), severity="error", markup=False),
            ask=lambda question, secret, answer: self.run_worker(self._prompt(session, question, secret, answer)),
            crashed=self._crash,
        )
        session.attach(listener)

    async def _prompt(self, session: Session, question: str, secret: bool, answer: Future[str | None]) -> None:
        from svigil.tui.screens.dialogs.prompt import PromptScreen

        def withdraw() -> None:
            if answer.cancelled():  # the server hung up meanwhile
                prompt.dismiss(None)

        prompt = PromptScreen(question, secret)
        prompt.place = session.place
        self._has_asked_for_secret |= secret
        async with self._prompting:  # one at a time, or half of a password could go to another cluster
            if not answer.done():
                answer.add_done_callback(lambda _: self.call_later(withdraw))
                text = await self.push_screen_wait(prompt)
                if not answer.done():
                    answer.set_result(text)
