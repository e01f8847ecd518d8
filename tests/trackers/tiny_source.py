"""A whole run source, as an example: the job prints `Metrics in PATH`, a file of JSON lines."""

import json

from svigil.backend.probe.host import files
from svigil.backend.trackers.curves import Curves
from svigil.backend.trackers.run import RunHistory
from svigil.backend.trackers.source import FoundRun, RunSource


class TinySource(RunSource):
    name = "Tiny"
    log_words = ("Metrics in ",)

    def __init__(self, cluster):
        super().__init__(cluster)
        self._histories = {}

    async def find(self, tasks, log_hints):
        found = []
        for task in tasks:
            paths = [line.partition("Metrics in ")[2] for line in log_hints.get(task.id, ()) if "Metrics in " in line]
            if paths:
                found.append(FoundRun(task, paths[-1], self._histories.setdefault(task.id, RunHistory())))
        return found

    async def read(self, runs, seconds):
        for run in runs:
            asked_at = self.cluster.link.now()
            reply = await self.cluster.link.remote(files.read)(path=run.location, start=0, length=1 << 20)
            parameters, *steps = map(json.loads, reply["data"].splitlines())
            curves = Curves()
            for name in {name for each in steps for name in each} - {"time"}:
                curves.add(name, [(step, each["time"], each[name]) for step, each in enumerate(steps)])
            run.history.set_curves(curves, parameters)
            run.history.read_at = asked_at

    def awaits(self, task):
        return task.id in self._histories and self._histories[task.id].may_have_changed(task, aftermath=0)
