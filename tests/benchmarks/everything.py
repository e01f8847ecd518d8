"""Times every command and every page beside a release, on the login host and from 100 ms away.

python -m tests.benchmarks.everything [sweep|silence|crowd|failures]... [--only TEXT] [--places near|far] [--runs N]

The two take turns, so that other load hits both alike. Each has a state folder of its own.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.benchmarks.delays import distant_ssh_config
from tests.cluster.harness import ROOT, USER, Lab, install_into
from tests.cluster.terminal import Terminal
from tests.waiting import until

RELEASE = "4c60b8c"
VERSIONS = ("release", "now")
# In these, RUNS is the array, RUNNING and FAILED are tasks of it, and WAITING is a job that waits.
COMMANDS = (
    "--help",
    "jobs",
    "status",
    "jobs RUNS",
    "news --since 1h",
    "diagnose FAILED",
    "diagnose LOG",
    "compare RUNS",
    "inspect RUNNING",
    "why WAITING",
    "nodes",
    "cancel RUNNING --dry-run",
    "requeue FAILED --dry-run",
    "extend RUNNING --by 10m --dry-run",
    "hold WAITING --dry-run",
    "update WAITING --time 5m --dry-run",
    "check SCRIPT",
    "script --gpus 1 --runtime 1h -- true",
    "report RUNS",
    "report",
    "doctor",
    "schema jobs",
)
PAGE_KEYS = "SvpiIWuEaAPJ?ce"
WAITING = re.compile(r"(Asking|Reading|Fetching|Comparing)[\w ]*…")


def installed(version, source):
    """Return the program, in a place where the lab's user can run it."""
    venv = Path(f"/tmp/svigil-bench-{version}")
    install_into(venv, source)
    return venv / "bin/svigil"


def install(release):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(f"git -C {ROOT} archive {release} | tar -x -C {folder}", shell=True, check=True)
        return {"release": installed("release", folder), "now": installed("now", ROOT)}


class Bench:
    def __init__(self, lab, programs, arguments):
        self.lab, self.programs, self.arguments = lab, programs, arguments
        self.work = Path(f"~{USER}/scene-{lab.port}").expanduser()

    def sweep(self):
        self.everywhere("sweep", self.new_sweep, lasts=200)

    def crowd(self):
        self.everywhere("crowd", self.new_crowd, lasts=2000)

    def new_sweep(self):
        _, runs, waiting = self.scene("sweep")
        until(lambda: self.lab.states(runs).get(f"{runs}_3") == "FAILED")
        self.lab.run("scancel", f"{runs}_7")  # It hangs, and a silent task is timed apart.
        names = {"RUNS": runs, "RUNNING": f"{runs}_2", "FAILED": f"{runs}_3", "WAITING": waiting}
        return names | {"SCRIPT": self.work / "train.sh", "LOG": self.work / f"logs/sweep-{runs}_3.out"}

    def new_crowd(self):
        [runs] = self.scene("crowd")
        until(lambda: list(self.lab.states(runs).values()).count("RUNNING") == 64)
        self.lab.run("scancel", "--signal=KILL", "--batch", f"{runs}_3")
        return {"RUNS": runs, "RUNNING": f"{runs}_2", "FAILED": f"{runs}_3", "WAITING": f"{runs}_9000"}

    def silence(self):
        """A task that has hung, while a monitor of each version watches it."""
        self.scene("clear")
        job = self.lab.submit("--wrap", 'for n in $(seq 40); do echo "step $n/500"; sleep 0.2; done; sleep 900')
        with Terminal() as before, Terminal() as now:
            for version, terminal in zip(VERSIONS, (before, now), strict=True):
                terminal.start(self.argv(version, [], None))
            time.sleep(110)  # It hangs after 8 s, is overdue a minute later, and is then measured twice.
            self.command("beside a monitor", f"diagnose {job}")

    def failures(self):
        """What takes long or much memory only at a size of its own."""
        self.scene("clear")
        held = self.lab.submit("--hold", "--array=0-99999", "--wrap", "true")
        self.command("100,000 held tasks", f"cancel {held}_500 --dry-run", with_memory=True)
        self.lab.run("scancel", held)
        failed = self.lab.submit("--array=0-2999%16", "--mem=10M", "--wrap", 'echo "KeyError: $SLURM_JOB_ID"; exit 1')
        self.lab.wait_for(failed, "FAILED", timeout=1200)
        self.command("3,000 failures", f"watch {failed}", afresh=True)
        self.command("3,000 failures", "jobs", afresh=True)

    def scene(self, name):
        self.lab.up()
        self.lab.reset()
        return self.lab.scene(name)

    def everywhere(self, scene, begin, lasts):
        """The scene is begun anew once it is `lasts` seconds old, since its tasks come to an end."""
        waiting = [(place, line) for place in self.arguments.places for line in (*COMMANDS, "pages")]
        waiting = [(place, line) for place, line in waiting if self.arguments.only in line]
        while waiting:
            names = begin()
            until_when = time.monotonic() + lasts
            with distant_ssh_config(self.lab) as distant:
                while waiting and time.monotonic() < until_when:
                    place, line = waiting.pop(0)
                    label, config = (f"{scene}, 100 ms away", distant) if place == "far" else (scene, None)
                    words = [str(names.get(word, word)) for word in line.split()]
                    if line == "pages":
                        self.pages(label, names["RUNNING"], config)
                    elif not {"LOG", "SCRIPT"} & set(words):
                        self.command(label, " ".join(words), config)

    def argv(self, version, words, ssh_config):
        program = self.programs[version]
        if not ssh_config:
            return self.lab.as_user("env", f"XDG_STATE_HOME={self.lab.state}/{version}", program, *words)
        self.lab.configure(f'[clusters.lab]\nhost = "lab"\nsetup = "export XDG_STATE_HOME={self.lab.state}/{version}"')
        argv = self.lab.as_client("--host", "lab", "--ssh-config", ssh_config, *words)
        return [str(program) if word == str(self.lab.program) else word for word in argv]

    def command(self, place, line, ssh_config=None, afresh=False, with_memory=False):
        seconds = {version: [] for version in VERSIONS}
        megabytes = {}
        for version in VERSIONS * self.arguments.runs:
            if afresh:
                shutil.rmtree(self.lab.state, ignore_errors=True)
            # The lab's wrapper takes time of its own, so the clock starts only once it has run.
            argv = self.argv(version, line.split(), ssh_config)
            at = argv.index(str(self.programs[version]))
            gated = [*argv[:at], "sh", "-c", 'echo; read _; exec "$@"', "sh", *argv[at:]]
            process = subprocess.Popen(gated, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            process.stdout.readline()
            began = time.perf_counter()
            process.stdin.close()
            output = process.stdout.read()
            usage = os.wait4(process.pid, 0)[2]
            took = time.perf_counter() - began
            assert b'Traceback (most recent call last):\n  File "/tmp/svigil' not in output, output.decode()
            if b"No such command" not in output:
                seconds[version].append(took)
                megabytes[version] = usage.ru_maxrss / 1000
        # A child's peak starts at that of this process, so a smaller one cannot be told.
        report(place, line, seconds, "{now:.0f} MB, and {release:.0f}".format(**megabytes) if with_memory else "")

    def pages(self, place, task, ssh_config):
        seconds = {key: {version: [] for version in VERSIONS} for key in PAGE_KEYS}
        for version in VERSIONS * self.arguments.runs:
            with Terminal() as terminal:
                terminal.start(self.argv(version, [task], ssh_config))
                terminal.sees("following")
                time.sleep(3)
                for key in PAGE_KEYS:
                    if version == "now" or key != "S":
                        seconds[key][version].append(seconds_to_page(terminal, key))
                        terminal.press("Escape")
                        until(lambda: not has_page(terminal.screen()), every=0.05)
        for key, each in seconds.items():
            report(place, f"the page of {key}", each)


def seconds_to_page(terminal, key):
    """A page may be drawn empty before it says that it waits, so it counts as loaded only if it stays so."""
    began = time.perf_counter()
    terminal.press(key)
    while True:
        until(lambda: has_loaded_page(terminal.screen()), every=0.01)
        seconds = time.perf_counter() - began
        time.sleep(0.1)
        if has_loaded_page(terminal.screen()):
            return seconds


def has_page(screen):
    return "╭" in screen or "following" not in screen


def has_loaded_page(screen):
    return has_page(screen) and not WAITING.search(screen)


def report(place, work, seconds, note=""):
    before, now = (statistics.median(seconds[version]) if seconds[version] else None for version in VERSIONS)
    ratio = f"{before:6.2f} s {now / before:5.2f}x" if before else " " * 15
    print(f"{place:22} {work[:40]:40} {now:6.2f} s {ratio}  {note}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", nargs="*", default=["sweep", "silence", "crowd", "failures"])
    parser.add_argument("--only", default="", help="the commands that have this text, or `pages`")
    parser.add_argument("--places", nargs="+", choices=["near", "far"], default=["near", "far"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--release", default=RELEASE)
    arguments = parser.parse_args()
    programs = install(arguments.release)
    lab = Lab()
    print(f"{'':63} {'now':>8} {'release':>8}")
    try:
        for scene in arguments.scenes:
            getattr(Bench(lab, programs, arguments), scene)()
    finally:
        lab.down()


if __name__ == "__main__":
    main()
