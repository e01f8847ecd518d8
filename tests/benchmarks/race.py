"""svigil beside turm, lazyslurm and a bare Textual app, on a real cluster. One JSON object for each measurement.

python -m tests.benchmarks.race [sweep|changing|biglog|crowd]... [--alone] [--window SECONDS]
"""

import argparse
import json
import re
import shutil
import statistics
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from svigil.backend.monitor.monitor import IDLE_AFTER
from tests.cluster.harness import ROOT, Lab, install_into
from tests.cluster.terminal import Terminal
from tests.waiting import until

VENV = Path("/tmp/svigil-bench")  # where the lab's user can run it
BARE_APP = """
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static("sw" "eep")
Bare().run()
"""
BARE = [VENV / "bin/python", "-c", BARE_APP]
RUNNERS = {
    "turm": [VENV / "bin/turm", "--me"],
    "lazyslurm": [VENV / "bin/lazyslurm", "--no-live"],  # or it would ssh to the nodes, which the lab has none of
    "svigil": [VENV / "bin/svigil"],
}
LAUNCHES = 7


class Race:
    def __init__(self, lab, alone, window):
        self.lab, self.window = lab, window
        self.runners = {name: argv for name, argv in RUNNERS.items() if name == "svigil" or not alone}

    def sweep(self):
        self.scene("sweep")
        for name, seconds in self.launches(self.runners | {"bare Textual": BARE}, "sweep").items():
            report("sweep", name, launch_s=seconds)
        self.scene("sweep")
        with ExitStack() as stack:
            terminals = {name: self.opened(stack, argv, "sweep") for name, argv in self.runners.items()}
            for name, terminal in terminals.items():
                report("sweep", name, key_ms=key_ms(terminal))
            unseen = self.out_of_sight(stack)
            began = time.monotonic()
            time.sleep(10)
            self.side_by_side("sweep", terminals)
            time.sleep(max(0, began + IDLE_AFTER + 10 - time.monotonic()))
            self.side_by_side("sweep, idle", terminals | unseen)
            for name in terminals.keys() - {"svigil"}:
                terminals[name].hang_up()
            report("sweep, idle", "svigil", requests_per_minute=self.request_rate() / (1 + len(unseen)))

    def changing(self):
        """From the first frame on, while the sweep's tasks start, fail and hang."""
        runs = {name: [argv] for name, argv in self.runners.items()} | {"ten svigils": [RUNNERS["svigil"]] * 10}
        for name, instances in runs.items():
            self.scene("sweep", settle=0)
            with ExitStack() as stack:
                terminals = [self.opened(stack, argv, "sweep") for argv in instances]
                rate = self.request_rate()
                terminals[0].hang_up()
                time.sleep(3)
                report("changing queue", name, requests_per_minute=rate, orphans=len(terminals[0].survivors()))

    def biglog(self):
        self.scene("biglog", settle=0)
        for name, seconds in self.launches(self.runners, "END-OF-BIG-LOG").items():
            with ExitStack() as stack:
                terminal = self.opened(stack, self.runners[name], "END-OF-BIG-LOG")
                time.sleep(10)
                report("1 GB log", name, launch_s=seconds, rss_mb=round(terminal.cost()[1]))

    def crowd(self):
        self.scene("crowd")
        with ExitStack() as stack:
            terminals = {}
            for name, argv in self.runners.items():
                terminals[name] = self.opened(stack, argv, "single" if name == "lazyslurm" else "crowd")
                report("11,000 tasks", name, key_ms=key_ms(terminals[name]))
            time.sleep(10)
            self.side_by_side("11,000 tasks", terminals)
            terminals["svigil"].press("Right")
            report("11,000 tasks, in the grid", "svigil", key_ms=key_ms(terminals["svigil"]))

    def scene(self, name, settle=10):
        # In a new cluster, so that no tool has the jobs of an earlier scene to list.
        self.lab.control("down")
        self.lab.control("up")
        self.lab.reset()
        ids = self.lab.scene(name)
        until(lambda: "RUNNING" in self.lab.states(ids[0]).values())
        time.sleep(settle)

    def launches(self, runs, text):
        """The medians, with nothing stored by an earlier run. They take turns, so that other load hits all alike."""
        samples = {name: [] for name in runs}
        for name in [*runs] * LAUNCHES:
            shutil.rmtree(self.lab.state, ignore_errors=True)
            with Terminal() as terminal:
                terminal.press(f"clear; read; {' '.join(map(quoted, self.lab.as_user(*runs[name])))}", "Enter")
                time.sleep(0.3)
                start = time.perf_counter()
                terminal.press("Enter")
                terminal.sees(text, every=0.01)
                samples[name].append(time.perf_counter() - start)
        return {name: round(statistics.median(seconds), 2) for name, seconds in samples.items()}

    def opened(self, stack, argv, text):
        terminal = stack.enter_context(Terminal())
        terminal.start(self.lab.as_user(*argv))
        terminal.sees(text)
        return terminal

    def out_of_sight(self, stack):
        """Two more of svigil, in tmux servers of the user's. Each has its own state, and so pays for its own polls."""
        detached, hidden = (stack.enter_context(Terminal(owner=self.lab.as_user())) for _ in range(2))
        hidden.tmux("set", "-s", "focus-events", "on")
        stack.enter_context(Terminal()).attach(hidden)
        for terminal in (detached, hidden):
            terminal.start(["env", f"XDG_STATE_HOME={self.lab.state}/{terminal.pid}", *RUNNERS["svigil"]])
            terminal.sees("sweep")
        hidden.tmux("new-window")
        return {"svigil, detached": detached, "svigil, in a hidden window": hidden}

    def side_by_side(self, work, terminals):
        """All at once, so that the ratios hold on a busy host."""
        before = {name: terminal.cost()[0] for name, terminal in terminals.items()}
        time.sleep(self.window)
        for name, terminal in terminals.items():
            seconds, megabytes = terminal.cost()
            share = (seconds - before[name]) / self.window
            report(work, name, cpu_percent=round(share * 100, 2), rss_mb=round(megabytes), pss_mb=shared_once(terminal))

    def request_rate(self):
        before = self.lab.requests()
        time.sleep(self.window)
        return round((self.lab.requests() - before) / self.window * 60, 1)


def shared_once(terminal):
    """Megabytes, with each page divided among the processes that share it."""
    kibibytes = 0
    for pid in terminal.processes():
        with suppress(OSError):
            kibibytes += sum(map(int, re.findall(r"\nPss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())))
    return round(kibibytes * 1024 / 1e6)


def quoted(word):
    return "$'" + word.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"


def key_ms(terminal):
    time.sleep(3)
    samples = []
    for key in ["Down", "Up"] * 10:
        samples.append(terminal.key_latency(key))
        time.sleep(0.15)
    answered = [sample for sample in samples if sample is not None]
    return round(statistics.median(answered) * 1000) if len(answered) >= 10 else None


def report(work, name, **figures):
    print(json.dumps({"work": work, "name": name, **figures}), flush=True)


def main():
    scenes = ["sweep", "changing", "biglog", "crowd"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", nargs="*", default=scenes)
    parser.add_argument("--alone", action="store_true", help="leave out the other monitors")
    parser.add_argument("--window", type=float, default=60, help="seconds for which each is left alone")
    arguments = parser.parse_args()
    install_into(VENV, "turm", "lazyslurm-py", ROOT)
    lab = Lab()
    try:
        race = Race(lab, arguments.alone, arguments.window)
        for scene in arguments.scenes:
            getattr(race, scene)()
    finally:
        lab.down()


if __name__ == "__main__":
    main()
