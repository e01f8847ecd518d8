"""Those who are to tell of the sweep's events. Run as a script, this is the monitor's backend with no screen."""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

from svigil.backend.events.announcer import Announcer
from svigil.backend.model.ids import JobRef
from svigil.backend.model.scope import Scope
from svigil.backend.monitor.monitor import Monitor
from svigil.backend.watch.report import json_line
from svigil.tui.cli.invocation import Invocation


def bad_ends(events):
    """By task or step; a range counts for each of its tasks."""
    ends = Counter()
    for task in (task for event in events if event["kind"] in ("failed", "cancelled") for task in event["tasks"]):
        ref = JobRef.parse(task["id"])
        ends.update([f"{ref.job_id}_{i}" for span in ref.spans for i in span] if task["count"] > 1 else [task["id"]])
    return ends


class Witness:
    def __init__(self, name):
        self.name = name
        self.process = None
        self.may_finish = self.has_finished = self._stopped = False
        self.too_soon = []
        self._delivered = []
        self._cut_short = []
        self._thread = threading.Thread(target=self._run, daemon=True)

    def events(self):
        return self._delivered + self._cut_short

    def ends(self):
        return bad_ends(self._delivered)

    def repeats(self):
        """What a run printed before it was killed, which the next may print again."""
        return bad_ends(self._cut_short)

    def signal(self, number):
        if self.process:
            self.process.send_signal(number)

    def stop(self):
        self._stopped = True
        while self._thread.is_alive():
            self.signal(9)
            self._thread.join(1)

    def _finish(self, words):
        self.has_finished = self.may_finish
        if not self.may_finish:
            self.too_soon.append(words)


class WatchLoop(Witness):
    def __init__(self, name, command):
        super().__init__(name)
        self.exits = Counter()
        self._command = command
        self._thread.start()

    def _run(self):
        while not self._stopped and not self.has_finished:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            self.process = subprocess.Popen(self._command, text=True, **pipes)
            output, said = self.process.communicate()
            code = self.process.returncode
            self.exits["killed" if code < 0 else code] += 1
            if code == 1 or "Traceback" in said:
                self.too_soon.append(said)
            if output.endswith("\n"):
                (self._cut_short if code < 0 else self._delivered).extend(json.loads(output)["events"])
            if code == 0:
                self._finish(output)


class Bystander(Witness):
    def __init__(self, lab):
        super().__init__("monitor")
        self.runs = set()  # each task whose metrics it has read, with their file
        home = lab.dir / "user/desktop"
        environment = {**os.environ, "XDG_STATE_HOME": str(home), "XDG_CONFIG_HOME": str(home)}
        command = [sys.executable, "-m", __name__, lab.ssh_config]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        assert self.process.stdout.readline() == "watching\n"
        self._thread.start()

    def megabytes(self):
        return round(
            int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024, 1
        )

    def _run(self):
        for line in self.process.stdout:
            event = json.loads(line)
            if "run" in event:
                self.runs.add(tuple(event["run"]))
                continue
            self._delivered.append(event)
            if event["kind"] == "finished":
                self._finish(line)


async def announce(cluster):
    monitor = Monitor(cluster, Scope.recent(3600), interval=2)
    announcer = Announcer(0)
    announcer.consider(await monitor.poll())
    print("watching", flush=True)
    told = set()

    def tell(snapshot):
        for event in announcer.consider(snapshot):
            print(json_line(event), flush=True)
        runs = {(task, each.run.location) for task, each in snapshot.readings.items() if each.run and each.run.trace}
        for run in runs - told:
            print(json.dumps({"run": run}), flush=True)
        told.update(runs)

    await monitor.run(tell)


if __name__ == "__main__":
    asyncio.run(announce(Invocation(hosts=("lab",), ssh_config=sys.argv[1]).cluster()))
