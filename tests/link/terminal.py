"""svigil on a terminal of its own."""

import os
import pty
import re
import select
import subprocess
import sys
import termios
from contextlib import suppress

from tests.cluster.harness import ROOT
from tests.waiting import until


class Terminal:
    def __init__(self, *argv, size=(200, 24), **variables):
        self._ours, self._theirs = pty.openpty()
        termios.tcsetwinsize(self._theirs, size[::-1])
        inherited = {name: os.environ[name] for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME")}
        usual = {"PATH": "/usr/bin:/bin", "TERM": "xterm-256color", "LANG": "C.UTF-8", "WANDB_MODE": "offline"}
        self._output = b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", sys.executable, "-m", "svigil.tui", *map(str, argv)],
            env={**inherited, **usual, "PYTHONPATH": str(ROOT / ".dev"), **variables},
            stdin=self._theirs,
            stdout=self._theirs,
            stderr=self._theirs,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()
        os.close(self._theirs)

    @property
    def text(self):
        """All that it has printed, without the escapes."""
        with suppress(OSError):
            while self._ours and select.select([self._ours], [], [], 0)[0]:
                self._output += os.read(self._ours, 1 << 16)
        return re.sub(r"\x1b\[[0-9;?<>=$]*[a-zA-Z]", "", self._output.decode(errors="replace"))

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._theirs)[3] & termios.ECHO)

    def expect(self, words):
        until(lambda: words in self.text, every=0.05)

    def type(self, text):
        os.write(self._ours, text.encode())

    def hang_up(self):
        if self._ours:
            os.close(self._ours)
            self._ours = None

    def wait(self):
        until(lambda: (self.text, self.process.poll())[1] is not None, every=0.05)
        return self.text and self.process.returncode
