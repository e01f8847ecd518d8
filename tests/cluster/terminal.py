"""A program in a real terminal, seen from outside: tmux for keys and the screen, /proc for what it costs."""

import itertools
import os
import shlex
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from tests.waiting import until

_numbers = itertools.count()


class Terminal:
    def __init__(self, size=(120, 35), owner=()):
        """With `lab.as_user()` as its `owner`, it is the user's own tmux, which what runs in it can ask."""
        self._tmux = [*owner, "tmux", "-u", "-L", f"svigil-{os.getpid()}-{next(_numbers)}", "-f", "/dev/null"]
        self.tmux("new-session", "-d", "-x", str(size[0]), "-y", str(size[1]), "env PS1='$ ' bash --norc")
        self.pid = int(self.tmux("display", "-p", "#{pane_pid}"))
        self._seen = set()
        until(lambda: "$" in self.screen(), every=0.02)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        for pid in self.survivors():
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)

    def tmux(self, *words):
        return subprocess.run([*self._tmux, *words], capture_output=True, text=True, errors="replace").stdout

    def start(self, argv, then='echo "exit $?"'):
        self.press(f"clear; {shlex.join(map(str, argv))}; {then}", "Enter")

    def attach(self, other):
        """Show the session of another Terminal in this one."""
        self.start([*other._tmux, "attach"])
        until(lambda: other.tmux("list-clients"))

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def screen(self, *flags):
        text = self.tmux("capture-pane", "-p", *flags)
        assert "bug in svigil" not in text, f"svigil met an unforeseen error:\n{text}"
        return text

    def sees(self, *texts, timeout=90, every=0.1):
        try:
            until(lambda: all(text in screen for screen in [self.screen()] for text in texts), timeout, every)
        except AssertionError:
            raise AssertionError(f"never saw {texts}:\n{self.screen()}") from None

    def resize(self, width, height):
        self.tmux("resize-window", "-x", str(width), "-y", str(height))

    def processes(self):
        """The /proc stat fields of every process below the shell, by pid."""
        stats = {}
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                stats[int(path.parent.name)] = path.read_text().rpartition(")")[2].split()
        tree = [self.pid]
        for pid in tree:
            tree += [child for child, fields in stats.items() if fields and int(fields[1]) == pid]
        return {pid: stats[pid] for pid in tree[1:]}

    def cost(self):
        """CPU seconds (ended children included) and resident MB."""
        tree = self.processes().values()
        ticks = sum(int(value) for fields in tree for value in fields[11:15])
        pages = sum(int(fields[21]) for fields in tree)
        return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGESIZE") / 1e6

    def key_latency(self, key):
        """Seconds from the key until the screen changes, or None if it does not."""
        before = self.screen("-e")
        start = time.perf_counter()
        self.press(key)
        while (elapsed := time.perf_counter() - start) < 1:
            if self.screen("-e") != before:
                return elapsed
        return None

    def hang_up(self):
        self._seen |= {(pid, fields[19]) for pid, fields in self.processes().items()}
        self.tmux("kill-server")

    def survivors(self):
        """The processes that were running at the hang-up and still are. The start time guards against a reused pid."""
        alive = []
        for pid, started in self._seen:
            with suppress(OSError):
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                if fields[19] == started and fields[0] != "Z":
                    alive.append(pid)
        return alive
