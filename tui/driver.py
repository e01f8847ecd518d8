"""Textual's terminal driver, asleep until there is input. Its own wakes ten times a second, all day."""

import os
import select
from codecs import getincrementaldecoder

from textual.constants import ESCAPE_DELAY
from textual.drivers.linux_driver import LinuxDriver

from svigil.backend import clock
from svigil.tui.textual_private import XTermParser

LINGER = ESCAPE_DELAY + 0.5  # only the time that passes after an Esc tells it from the start of a sequence


class SleepingDriver(LinuxDriver):
    _alarm: tuple[int, int] | None = None  # a pipe, which ends the input thread's sleep

    def start_application_mode(self) -> None:
        self._alarm = self._alarm or os.pipe()
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def disable_input(self) -> None:
        if alarm := self._alarm:
            os.close(alarm[1])
            super().disable_input()
            os.close(alarm[0])
            self._alarm = None

    def run_input_thread(self) -> None:
        assert self._alarm
        alarm = self._alarm[0]
        parser = XTermParser()
        decode = getincrementaldecoder("utf-8")("replace").decode  # Not every terminal sends UTF-8.
        awake_until = 0.0
        while True:
            ready = select.select([self.fileno, alarm], [], [], 0.05 if clock.monotonic() < awake_until else None)[0]
            if alarm in ready:
                return
            text = decode(os.read(self.fileno, 4096)) if ready else ""
            if text:
                awake_until = clock.monotonic() + LINGER
            for message in (*(parser.feed(text) if text else ()), *parser.tick()):
                self.process_message(message)
