"""Seeks the files of some tasks' runs, and reads the parameters that lie beside them."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from svigil.backend.link import Link
from svigil.backend.model.jobs import Task
from svigil.backend.model.parameters import Parameters, typed
from svigil.backend.model.progress import Parameter
from svigil.backend.probe.secrets import is_secret
from svigil.backend.probe.trackers import run_folders
from svigil.backend.trackers.files.ties import SLACK, RunFolder, Seeker, Tie, ties

# By the probe's name for each format, the preferred first.
TRACKERS = {
    "tensorboard": "TensorBoard",
    "csv": "Lightning CSV",
    "mlflow_db": "MLflow",
    "mlflow": "MLflow",
    "trainer_state": "Trainer state",
}
AT_ONCE = 200
LONGEST_TEXT = 200
MOST_PARAMETERS = 500


class Finder:
    def __init__(self, link: Link, budget: int) -> None:
        """`budget` is how many names one search may list."""
        self.is_whole = True  # the latest search came to its end
        self.cost = 0  # the names that it listed
        self.untied = 0  # how many runs it found that no task could be shown to have written
        self.unread: list[str] = []  # the paths of MLflow's stores that it could not read
        self._link = link
        self._budget = budget
        self._noted: dict[str, Parameters] = {}  # by the path of a file of parameters
        self._notes_of_runs: set[str] = set()  # of those that the latest search found
        self._mentioned: dict[str, list[str]] = {}  # by log

    def overrides(self, task: Task) -> Parameters:
        """Hydra's."""
        return next((self._noted[path] for path in _override_files(task) if self._noted.get(path)), {})

    async def find(self, tasks: Sequence[Task], since: Mapping[str, float]) -> dict[str, Tie]:
        """By task id. `since` has the start of an earlier attempt, whose files it may go on with."""
        await self._read_notes([path for task in tasks for path in _override_files(task)])
        logs = [path for task in tasks for path in task.log_paths[:2] if not self._mentioned.get(path)]
        for first in range(0, len(logs), AT_ONCE):
            self._mentioned |= await self._link.remote(run_folders.paths_in)(logs[first : first + AT_ONCE])
        seekers = [self._seeker(task, since.get(task.id) or task.started or 0) for task in tasks]
        own_folders = (path for seeker in seekers for path in _own_folders(seeker.task))
        roots = list(dict.fromkeys([*own_folders, *(task.work_dir for task in tasks if task.work_dir)]))
        earliest = min((seeker.since for seeker in seekers), default=0) - SLACK
        stores = sorted({task.setup.mlflow_store for task in tasks} - {""})
        found = await self._link.remote(run_folders.find, within=30)(roots, earliest, self._budget, stores)
        self.unread = found["unread"]
        self.is_whole = found["is_whole"]
        self.cost = found["cost"]
        runs = msgspec.convert(found["runs"], list[RunFolder])
        await self._read_notes([run.note for run in runs if run.note])
        self._notes_of_runs = {run.note for run in runs}
        for run in runs:
            run.parameters = self._noted.get(run.note) or without_secrets(run.parameters)
        tied: dict[str, Tie] = {}
        folders = set()
        for name in TRACKERS:
            of_format = ties(seekers, [run for run in runs if run.format == name])
            folders |= {run.folder for tie in of_format.values() for run in tie.runs}
            tied |= {key: tie for key, tie in of_format.items() if key not in tied or tied[key].is_guess > tie.is_guess}
        self.untied = len({run.folder for run in runs} - folders)
        return tied

    def forget_others(self, tasks: Sequence[Task]) -> None:
        notes = self._notes_of_runs | {path for task in tasks for path in _override_files(task)}
        logs = {path for task in tasks for path in task.log_paths}
        self._noted = {path: each for path, each in self._noted.items() if path in notes}
        self._mentioned = {path: each for path, each in self._mentioned.items() if path in logs}

    def _seeker(self, task: Task, since: float) -> Seeker:
        base = task.setup.folders[0] if task.setup.folders else task.work_dir
        said = (path for log in task.log_paths[:2] for path in self._mentioned.get(log, ()))
        mentioned = (posixpath.normpath(posixpath.join(base, path)) for path in said)
        parameters = {**dict(task.setup.parameters), **self.overrides(task)}
        return Seeker(task, since, frozenset([*_own_folders(task), *mentioned]), parameters)

    async def _read_notes(self, paths: list[str]) -> None:
        unread = [path for path in dict.fromkeys(paths) if not self._noted.get(path)]
        for first in range(0, len(unread), AT_ONCE):
            some = unread[first : first + AT_ONCE]
            texts = await self._link.remote(run_folders.notes)(some)
            for path in some:
                of_folder = {name[len(path) + 1 :]: text for name, text in texts.items() if name.startswith(f"{path}/")}
                self._noted[path] = without_secrets(_from_yaml(texts[path]) if path in texts else of_folder)


def without_secrets(parameters: Mapping[str, Parameter]) -> dict[str, Parameter]:
    short = ((name, value) for name, value in parameters.items() if len(str(value)) <= LONGEST_TEXT)
    return {name: typed(value) for name, value in short if not is_secret(name, str(value))}


def _own_folders(task: Task) -> list[str]:
    return [*task.setup.folders, *(posixpath.dirname(path) for path in task.log_paths[:8])]


def _override_files(task: Task) -> list[str]:
    return [f"{posixpath.dirname(log.path)}/.hydra/overrides.yaml" for log in task.logs if log.label == "Hydra"]


def _from_yaml(text: str) -> dict[str, Parameter]:
    """A mapping, or Hydra's list of `name=value`. The loader builds nothing but text, whatever tags the file has."""
    import yaml  # only here, to keep it out of the start

    try:
        tree = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError, UnicodeError):
        return {}
    if isinstance(tree, list):
        pairs = (item.lstrip("+").partition("=") for item in tree if isinstance(item, str))
        return {name: value for name, _, value in pairs if value}
    return dict(pair for _, pair in zip(range(MOST_PARAMETERS), _flattened(tree, ""), strict=False))


def _flattened(tree: Any, prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in tree.items() if isinstance(tree, dict) and prefix.count(".") < 5 else ():
        if isinstance(value, str):
            yield f"{prefix}{name}", value
        elif isinstance(value, list) and all(isinstance(item, str) for item in value):
            yield f"{prefix}{name}", f"[{','.join(value)}]"
        else:
            yield from _flattened(value, f"{prefix}{name}.")
