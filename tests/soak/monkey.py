"""Presses random keys in the real monitor, in bursts, with the mouse and through resizes: does it fail or hang?

    PYTHONPATH=.dev:. python -m tests.soak.monkey [--lab] [--runs N] [--seed N] [--at-once N] [--bursts N]

It presses `y` too, so it runs only on the demo or on a lab cluster of its own. There, the runs with an even seed
are on the login host and the others go over ssh. A seed fixes the input, but not what the monitor has loaded by then.
"""

import argparse
import fcntl
import os
import re
import select
import signal
import string
import struct
import subprocess
import sys
import tempfile
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from random import Random

from tests.cluster.harness import Lab

ESCAPE = "\x1b[27u"  # Unlike a bare Esc, this cannot be taken for the start of the next key.
UP, DOWN, RIGHT, LEFT, HOME, END = (f"\x1b[{letter}" for letter in "ABCDHF")
PAGE_UP, PAGE_DOWN, SHIFT_TAB = "\x1b[5~", "\x1b[6~", "\x1b[Z"
BREAK_OFF = "\x1d" * 3  # It leaves a shell in a job.
# `q` would end the run, and after `!` the keys would be commands in a shell.
CHARACTERS = [key for key in string.ascii_letters + "123 /?:=>@[+~" if key != "q"]
MOVES = [UP, DOWN, DOWN, RIGHT, LEFT, HOME, END, PAGE_UP, PAGE_DOWN, "\t", SHIFT_TAB, "\r", "\r", "\r", "\x7f"]
# Single keys would hardly ever spell these.
PHRASES = ["flr>99\r", "fbs=64\r", "f\r\r\r", "/loss\r", "E1e308\r", "E1e-320\t9\r", ":\r\r\r", "Av", "u+", "vx", "1r"]
PHRASES += ["vX", "vXy", "v2", "v4", "v=", "v==X", "S\r", "Sr", "Sv", "P\r"]
# Ctrl-P, Ctrl-T, Ctrl-U, a wide character, a byte that is not UTF-8, a paste, and the focus leaving and returning.
ODDITIES = ["\x10", "\x14", "\x15", "語", "\udce9", "\x1b[200~[/b]\n\x1b[201~", "\x1b[O", "\x1b[I"]
KEYS = [*CHARACTERS, *"vpuAIEPWcrmeyy" * 2, *MOVES * 2, *PHRASES, *ODDITIES, *[ESCAPE] * 22]
SIZES = [(35, 120), (24, 80), (24, 80), (60, 200), (1, 1), (3, 10), (5, 200), (50, 12), (8, 30), (2, 76), (12, 40)]
SETTINGS = ["TERM=xterm-256color", "PAGER=true", "EDITOR=true", "VISUAL=true", "PYTHONFAULTHANDLER=1"]
DEMO = [sys.executable, "-m", "svigil.tui", "demo"]
LEAVE_SCREEN = b"\x1b[?1049l"
PATIENCE = 90  # seconds


class Program:
    """A command in a terminal of its own, with all that it has written."""

    def __init__(self, command):
        self.output = bytearray()
        self.has_ended = False
        self._terminal, other_end = os.openpty()
        os.set_blocking(self._terminal, False)
        self.resize(*SIZES[0])
        self._process = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=other_end, stdout=other_end, stderr=other_end
        )
        os.close(other_end)

    def resize(self, rows, columns):
        fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def press(self, keys):
        with suppress(OSError):  # It has ended, or has stopped reading. Either is noticed later.
            os.write(self._terminal, keys.encode(errors="surrogateescape"))

    def read(self, seconds, until=None):
        """Read for that long, or until the text comes or the program ends. Return whether the text came."""
        start = len(self.output)
        deadline = time.monotonic() + seconds
        while not self.has_ended and (left := deadline - time.monotonic()) > 0:
            if select.select([self._terminal], [], [], left)[0]:
                try:
                    self.output += os.read(self._terminal, 65536)
                except BlockingIOError:
                    continue
                except OSError:
                    self.has_ended = True
            if until and until in self.output[start:]:
                return True
        return False

    def insist(self, keys, patience, until=None):
        """Press the keys in turn until the text comes or the program ends. Return whether either happened."""
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            for key in keys:
                self.press(key)
                if self.read(0.3, until) or self.has_ended:
                    return True
        return False

    def last_words(self):
        """What it has written since it last left the full screen."""
        text = self.output.rpartition(LEAVE_SCREEN)[2][-20_000:].decode(errors="replace")
        return re.sub(r"\x1b[\[\]][0-9;?<>=]*[a-zA-Z]|\r", "", text).strip()

    def stacks(self):
        """End it, and return where Python says that its threads were."""
        start = len(self.output)
        self._process.send_signal(signal.SIGABRT)
        self.read(10)
        return self.output[start:].decode(errors="replace").rpartition("Fatal Python error")[2]

    def status(self):
        return self._process.wait(PATIENCE)

    def close(self):
        self._process.kill()
        self._process.wait()
        os.close(self._terminal)


def bursts_of(seed, count):
    """Yield a new size or None, the keys, and the seconds until the next burst."""
    random = Random(seed)
    rows, columns = SIZES[0]
    for _ in range(count):
        size = random.choice(SIZES) if random.random() < 0.15 else None
        rows, columns = size or (rows, columns)
        keys = random.choices(KEYS, k=random.choice([1, 1, 2, 4, 10]))
        if random.random() < 0.2:
            keys += keys[-1:] * 3  # A key is held down.
        if random.random() < 0.2:
            place = f"{random.randint(1, columns)};{random.randint(1, rows)}"
            click = f"\x1b[<0;{place}M\x1b[<0;{place}m"
            mouse = random.choice([click, click * 2, f"\x1b[<64;{place}M", f"\x1b[<65;{place}M"])
            keys.insert(random.randint(0, len(keys)), mouse)
        yield size, "".join(keys), random.choice([0.02, 0.02, 0.1, 0.1, 0.25, 0.5])


def complaint_about(command, seed, bursts, patience=PATIENCE):
    """Return what went wrong in one run, or an empty string."""
    left = list(bursts_of(seed, bursts))
    while True:  # The palette can quit, and the rest of the keys then go to a new monitor.
        with closing(Program(command)) as program:
            if (complaint := _play(program, left, patience)) or not left:
                return complaint


def _play(program, bursts, patience):
    """Use up the bursts, then check that the monitor still draws, and quit it."""
    if not program.read(PATIENCE, until=b"Jobs"):
        return f"it did not start:\n{program.last_words()}"
    while bursts and not program.has_ended:
        size, keys, pause = bursts.pop(0)
        if size:
            program.resize(*size)
        program.press(keys)
        if program.read(pause, until=b"returns to svigil"):  # The palette has opened a shell.
            program.press(BREAK_OFF)
    program.resize(*SIZES[0])
    if not program.insist([BREAK_OFF, ESCAPE, ESCAPE, "?"], patience, until=b"Go to that line"):
        return f"it hangs, and does not show its help:\n{program.stacks()}"
    has_quit_early = program.has_ended
    if not program.insist([ESCAPE, "q"], patience):
        return f"it hangs, and does not quit:\n{program.stacks()}"
    words = program.last_words()
    # On leaving, svigil also prints the errors that only closed a page.
    if program.status() or re.search("Traceback|Warning", words):
        return f"it failed, and its exit code was {program.status()}:\n{words}"
    if has_quit_early and b"Search for commands" not in program.output:
        return f"it ended unasked:\n{words}"
    return ""


@contextmanager
def on_the_demo():
    """Yield a function that prepares for some runs, and returns the command of each."""
    with tempfile.TemporaryDirectory() as home:
        command = ["env", *SETTINGS, f"XDG_CONFIG_HOME={home}/config", f"XDG_STATE_HOME={home}/state", *DEMO]
        yield lambda seeds: [command for _ in seeds]


@contextmanager
def on_a_lab():
    """Like `on_the_demo`. The runs cancel jobs, so each batch of them gets a new sweep."""
    lab = Lab()

    def prepare(seeds):
        lab.reset()
        lab.scene("sweep")
        here = lab.as_user("env", *SETTINGS, lab.program)
        *laptop, program = lab.as_client()
        return [[*laptop, *SETTINGS, program, *lab.remote] if seed % 2 else here for seed in seeds]

    try:
        lab.up()
        yield prepare
    finally:
        lab.down()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--lab", action="store_true", help="on a real Slurm cluster, and not on the demo")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1, help="of the first run; the others count on from it")
    parser.add_argument("--at-once", type=int, default=2, help="runs")
    parser.add_argument("--bursts", type=int, default=120, help="of keys in a run; they take about 20 seconds")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.runs)
    failed = []
    with on_a_lab() if options.lab else on_the_demo() as prepare, ThreadPoolExecutor(options.at_once) as pool:
        for first in range(0, len(seeds), options.at_once):
            batch = seeds[first : first + options.at_once]
            complaints = pool.map(complaint_about, prepare(batch), batch, [options.bursts] * len(batch))
            for seed, complaint in zip(batch, complaints, strict=True):
                print(f"seed {seed}: {complaint or 'no error'}", flush=True)
                failed += [seed] if complaint else []
    print(f"{len(failed)} of {len(seeds)} runs failed", *failed)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
