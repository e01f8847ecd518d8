"""svigil beside turm, lazyslurm and a bare Textual app, on a real cluster. One JSON object for each measurement.

python -m tests.benchmarks.race [sweep|idle|biglog|crowd|commands]... [--only NAME] [--window SECONDS]
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from tests.cluster.harness import ROOT, Lab
from tests.cluster.terminal import Terminal

VENV = Path("/tmp/svigil-bench")  # where the lab's user can run it
BARE = """
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static("sw" "eep")
Bare().run()
"""
RUNNERS = {
    "turm": [VENV / "bin/turm", "--me"],
    "lazyslurm": [VENV / "bin/lazyslurm", "--no-live"],  # or it would ssh to the nodes, which the lab has none of
    "svigil": [VENV / "bin/svigil"],
}
LAUNCHES = 5


class Race:
    def __init__(self, lab, only, window):
        self.lab, self.window = lab, window
        self.runners = {name: argv for name, argv in RUNNERS.items() if only in (None, name)}

    def sweep(self):
        self.scene("sweep", "RUNNING")
        for name, argv in (self.runners | {"bare Textual": [VENV / "bin/python", "-c", BARE]}).items():
            report("sweep", name, launch_s=self.launch(argv, "sweep"))
        for name, argv in self.runners.items():
            self.scene("sweep", "RUNNING")
            report("sweep", name, **self.left_alone(argv, "sweep"))

    def idle(self):
        self.scene("sweep", "RUNNING")
        report("sweep, idle", "svigil", **self.left_alone(RUNNERS["svigil"], "sweep", settle=130))
        self.scene("sweep", "RUNNING")
        report("sweep, ten instances", "svigil", **self.left_alone(RUNNERS["svigil"], "sweep", instances=10))

    def biglog(self):
        self.scene("biglog", "RUNNING")
        for name, argv in self.runners.items():
            launch = self.launch(argv, "END-OF-BIG-LOG")
            report(
                "1 GB log", name, launch_s=launch, rss_mb=self.left_alone(argv, "END-OF-BIG-LOG", window=10)["rss_mb"]
            )

    def crowd(self):
        self.scene("crowd", "RUNNING")
        for name, argv in self.runners.items():
            report(
                "11,000 tasks", name, **self.left_alone(argv, "single" if name == "lazyslurm" else "crowd", keys=True)
            )
        with Terminal() as terminal:
            terminal.start(self.lab.as_user(*RUNNERS["svigil"]))
            terminal.sees("10,000 tasks")
            terminal.press("Right")
            report("11,000 tasks, in the grid", "svigil", key_ms=key_ms(terminal))

    def commands(self):
        self.scene("sweep", "RUNNING")
        report("start", "monitor", launch_s=self.launch(RUNNERS["svigil"], "sweep"))
        for word in ("--help", "status"):
            argv = ["sh", "-c", f"{RUNNERS['svigil'][0]} {word}; echo FINI''SHED"]
            report("start", word, launch_s=self.launch(argv, "FINISHED", cold=False))

    def scene(self, name, state):
        # In a new cluster, so that no tool has the jobs of an earlier scene to list.
        self.lab.control("down")
        self.lab.control("up")
        self.lab.reset()
        ids = self.lab.scene(name)
        while state not in self.lab.states(ids[0]).values():
            time.sleep(0.5)
        time.sleep(15)

    def launch(self, argv, text, cold=True):
        """The median, with nothing stored by an earlier run."""
        samples = []
        for _ in range(LAUNCHES):
            if cold:
                shutil.rmtree(self.lab.state, ignore_errors=True)
            with Terminal() as terminal:
                terminal.press(f"clear; read; {' '.join(map(quoted, self.lab.as_user(*argv)))}", "Enter")
                time.sleep(0.3)
                start = time.perf_counter()
                terminal.press("Enter")
                terminal.sees(text, every=0.01)
                samples.append(time.perf_counter() - start)
        return round(statistics.median(samples), 2)

    def left_alone(self, argv, text, settle=10, instances=1, keys=False, window=None):
        window = window or self.window
        with ExitStack() as stack:
            terminals = [stack.enter_context(Terminal()) for _ in range(instances)]
            for terminal in terminals:
                terminal.start(self.lab.as_user(*argv))
                terminal.sees(text)
            first = terminals[0]
            figures = {"key_ms": key_ms(first)} if keys else {}
            time.sleep(settle)
            cpu, requests = first.cost()[0], self.requests()
            time.sleep(window)
            figures["cpu_percent"] = round((first.cost()[0] - cpu) / window * 100, 2)
            figures["requests_per_minute"] = round((self.requests() - requests) / window * 60, 1)
            figures["rss_mb"] = round(first.cost()[1])
            first.hang_up()
            time.sleep(3)
            return figures | {"orphans": len(first.survivors())}

    def requests(self):
        found = re.search(r"labuser\s.*?count:(\d+)", self.lab.control("admin", "sdiag"))
        return int(found[1]) if found else 0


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


def install():
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", VENV], check=True)
    pip = [sys.executable, "-m", "pip", "--python", VENV / "bin/python", "install", "--quiet"]
    subprocess.run([*pip, "turm", "lazyslurm-py", ROOT], check=True)


def main():
    scenes = ["sweep", "idle", "biglog", "crowd", "commands"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", nargs="*", default=scenes)
    parser.add_argument("--only", choices=RUNNERS)
    parser.add_argument("--window", type=float, default=60, help="seconds for which each is left alone")
    arguments = parser.parse_args()
    install()
    lab = Lab()
    try:
        race = Race(lab, arguments.only, arguments.window)
        for scene in arguments.scenes:
            getattr(race, scene)()
    finally:
        lab.down()


if __name__ == "__main__":
    main()
