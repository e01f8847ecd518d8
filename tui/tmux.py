"""Whether the tmux pane that svigil runs in is out of sight.

It counts as hidden only while its return cannot be missed: when no client is attached to the server, which shows in the
mode of its socket, or when tmux will announce the return as a focus event.
"""

import os
import stat
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress

LOOK_EVERY = 10  # seconds
LOOK_FOR_A_CLIENT_EVERY = 1
_FORMAT = "#{window_active_clients} #{pane_active} #{focus-events}"
_HIDDEN = b"0 1 1"


class TmuxPane:
    def __init__(self, changed: Callable[[bool], object]) -> None:
        """`changed` is told whether it is hidden, on a thread of its own: a stopped tmux must hold nothing up."""
        self.is_hidden = False
        self._changed = changed
        self._socket = os.environ.get("TMUX", "").rsplit(",", 2)[0]
        self._id = os.environ.get("TMUX_PANE", "")
        self._has_focus = True
        self._refocused = threading.Event()

    def start(self) -> None:
        if self._socket and self._id:
            threading.Thread(target=self._watch, name="tmux", daemon=True).start()

    def set_focus(self, has_focus: bool) -> None:
        self._has_focus = has_focus
        self._refocused.set()

    def _watch(self) -> None:
        while True:
            self._refocused.clear()
            is_detached = self._has_no_client()
            is_hidden = is_detached or (not self._has_focus and self._is_in_a_hidden_window())
            if is_hidden != self.is_hidden:
                self.is_hidden = is_hidden
                self._changed(is_hidden)
            self._refocused.wait(LOOK_FOR_A_CLIENT_EVERY if is_detached else LOOK_EVERY)

    def _has_no_client(self) -> bool:
        with suppress(OSError):
            return not os.stat(self._socket).st_mode & stat.S_IXUSR
        return False

    def _is_in_a_hidden_window(self) -> bool:
        argv = ["tmux", "-S", self._socket, "display-message", "-p", "-t", self._id, _FORMAT]
        with suppress(OSError, subprocess.TimeoutExpired):
            answer = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=2, check=False)
            return answer.stdout.strip() == _HIDDEN
        return False
