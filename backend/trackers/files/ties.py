"""Which run's folder is which task's. Where the evidence leaves two readings, there is no tie. Pure."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct, field

from svigil.backend.model.jobs import Task
from svigil.backend.model.parameters import Parameters, differing, numbers_in, values_in
from svigil.backend.slurm.values import hosts

SLACK = 3  # seconds, between a node's clock and the controller's
LAST_WRITE = 40  # after a task's end
SURE_ID = 1000  # a smaller job id may be in a folder's name by chance
_HASH = re.compile(r"[\da-f]{32}")  # MLflow's id of a run, whose digits may spell a job's by chance


class RunFolder(Struct, kw_only=True):
    """One run, in one format."""

    folder: str
    format: str
    files: list[tuple[str, float]]  # each with when it last changed
    began: float | None = None
    host: str = ""
    note: str = ""  # the file or folder that holds its parameters
    parameters: Parameters = field(default_factory=dict)
    task_id: str = ""  # as the run itself has noted it

    @property
    def changed_at(self) -> float:
        return max(at for _, at in self.files)


class Seeker(NamedTuple):
    task: Task
    since: float  # the start of its first attempt
    paths: frozenset[str]  # that its script, its launcher or its logs name
    parameters: Parameters


class Tie(NamedTuple):
    runs: list[RunFolder]  # oldest first: a run that resumes has several
    is_guess: bool = False


def ties(seekers: Sequence[Seeker], runs: Sequence[RunFolder]) -> dict[str, Tie]:
    """By task id, for the runs of one format. Each kind of evidence is tried on what the stronger kinds have left."""
    found: dict[str, Tie] = {}
    # A run that has noted the id of some other job is not for these to guess at.
    ids = {*_named_by_id(seekers), *(seeker.task.job_id for seeker in seekers)}
    left = [run for run in runs if run.task_id in ids or not re.fullmatch(r"\d+(?:_\d+)?", run.task_id)]
    for evidence in (_by_noted_id, _by_path, _by_id, _by_parameters):
        owners = evidence(seekers, left)
        owned = defaultdict(list)
        for run in left:
            fitting = [seeker for seeker in owners(run) if _could_have_written(seeker, run)]
            if len(fitting) == 1:
                owned[fitting[0].task.id].append(run)
        taken = {id(run) for own in owned.values() for run in own}
        left = [run for run in left if id(run) not in taken]
        found = {task_id: Tie(own) for task_id, each in owned.items() if (own := _one_after_another(each))} | found
    return found | _by_time([seeker for seeker in seekers if seeker.task.id not in found], left)


Owners = Callable[[RunFolder], Sequence[Seeker]]


def _by_noted_id(seekers: Sequence[Seeker], runs: Sequence[RunFolder]) -> Owners:
    """The run has noted the task's id. An array's id is also one task's own, unless several runs have noted it."""
    arrays = {seeker.task.job_id for seeker in seekers if seeker.task.spans}
    counts = Counter(run.task_id for run in runs)
    by_id = {name: each for name, each in _named_by_id(seekers).items() if name not in arrays or counts[name] == 1}
    return lambda run: [by_id[run.task_id]] if run.task_id in by_id else []


def _named_by_id(seekers: Sequence[Seeker]) -> dict[str, Seeker]:
    return {name: seeker for seeker in seekers for name in (seeker.task.raw_id, seeker.task.id) if name}


def _by_path(seekers: Sequence[Seeker], _: Sequence[RunFolder]) -> Owners:
    """The run lies in a folder that one task alone names. That all tasks start in it is no evidence."""
    naming = defaultdict(list)
    for seeker in seekers:
        for path in seeker.paths:
            if not f"{seeker.task.work_dir}/".startswith(f"{path.rstrip('/')}/"):
                naming[path].append(seeker)
    return lambda run: next((naming[path] for path in _ancestors(run.folder) if path in naming), [])


def _by_id(seekers: Sequence[Seeker], runs: Sequence[RunFolder]) -> Owners:
    """Its name holds the task's id. A small one counts only if that is so of all the runs beside it."""
    by_id = _named_by_id(seekers)
    shared = {seeker.task.job_id for seeker in seekers if seeker.task.spans}

    def named(run: RunFolder) -> list[str]:
        text = _HASH.sub("-", "/".join(run.folder.split("/")[-3:]))
        pairs = [f"{job}_{index}" for job, index in re.findall(r"(?<![\d.])(?=(\d+)[_/-](\d+)(?![\d.]))", text)]
        if whole := [name for name in pairs if name in by_id]:
            return whole
        # An array's id is also one task's own, and only Lightning means that.
        numbers = re.findall(r"(?<![\d.])\d+(?![\d.])", posixpath.basename(text))
        return [name for name in numbers if name in by_id and (name not in shared or f"version_{name}" in text)]

    unnamed = {posixpath.dirname(run.folder) for run in runs if not named(run)}

    def is_sure(name: str, run: RunFolder) -> bool:
        is_counted = run.format == "csv" and f"version_{name}" in run.folder  # that logger only ever counts
        if "_" in name or is_counted:
            return not is_counted
        return int(name) >= SURE_ID or (
            posixpath.dirname(run.folder) not in unnamed and f"version_{name}" in run.folder
        )

    return lambda run: [by_id[name] for name in named(run) if is_sure(name, run)]


def _by_parameters(seekers: Sequence[Seeker], _: Sequence[RunFolder]) -> Owners:
    """All that tells the task from the others is in the run's own parameters, or in its folder's name."""
    short = differing({seeker.task.id: seeker.parameters for seeker in seekers})
    by_values = defaultdict(list)
    for seeker in seekers:
        if own := short[seeker.task.id]:
            by_values[tuple(own.items())].append(seeker)
    names = list(dict.fromkeys(name for own in short.values() for name in own))

    def owners(run: RunFolder) -> list[Seeker]:
        noted = {name.rpartition(".")[2].replace("-", "_").lower(): value for name, value in run.parameters.items()}
        own = tuple((name, noted.get(name.replace("-", "_").lower())) for name in names)
        if all(value is not None for _, value in own):
            return by_values.get(own, [])  # type: ignore[arg-type]
        name = posixpath.basename(run.folder)
        if re.fullmatch(r"version_\d+|[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_[^_]*|[\da-f]{32}|[\d_-]+", name):
            return []  # a counter, a time or a hash
        words = values_in(name)
        numbers = Counter[object](numbers_in(name))

        def fits(values: tuple[tuple[str, object], ...]) -> bool:
            wanted = Counter(value for _, value in values if not isinstance(value, str))
            return all(value in words for _, value in values) and not wanted - numbers

        return [seeker for values, same in by_values.items() if fits(values) for seeker in same]

    return owners


def _by_time(seekers: Sequence[Seeker], runs: Sequence[RunFolder]) -> dict[str, Tie]:
    """One task alone ran where and when the run was written, and no other run fits that task."""
    nodes = {seeker.task.id: {node.partition(".")[0] for node in hosts(seeker.task.nodes)} for seeker in seekers}
    named = set().union(*nodes.values())
    possible = defaultdict(list)
    doubted = set()
    for run in runs:
        writers = [
            seeker.task.id
            for seeker in seekers
            if _could_have_written(seeker, run)
            and (run.began or run.changed_at) >= seeker.since - SLACK
            and f"{run.folder}/".startswith(f"{seeker.task.work_dir.rstrip('/')}/")
            and (run.host not in named or run.host in nodes[seeker.task.id])
            and not _names_a_sibling(seeker.task, run)
        ]
        for task_id in writers:
            possible[task_id].append(run)
        if len(writers) > 1:
            doubted.update(writers)
    sure = {task_id: own for task_id, own in possible.items() if task_id not in doubted}
    return {task_id: Tie(chain, True) for task_id, own in sure.items() if (chain := _one_after_another(own))}


def _names_a_sibling(task: Task, run: RunFolder) -> bool:
    """A task that has ended is no longer among the seekers, but its run is still its own."""
    named = re.findall(rf"(?<![\d.-]){re.escape(task.job_id)}_\d+(?![\d.])", run.folder.removeprefix(task.work_dir))
    return bool(task.spans and named) and task.id not in named


def _could_have_written(seeker: Seeker, run: RunFolder) -> bool:
    end = seeker.task.ended
    is_in_time = end is None or (run.began or run.changed_at) <= end + (SLACK if run.began else LAST_WRITE)
    return is_in_time and run.changed_at >= seeker.since - SLACK and (run.began or seeker.since) >= seeker.since - SLACK


def _one_after_another(runs: list[RunFolder]) -> list[RunFolder]:
    """Nothing if two were written at once, in folders that are not each other's: those are several runs."""
    runs = sorted(runs, key=lambda run: run.began or run.changed_at)
    for earlier, later in pairwise(runs):
        if _home(earlier) != _home(later) and (later.began or later.changed_at) < earlier.changed_at - SLACK:
            return []
    return runs


def _home(run: RunFolder) -> str:
    """Keras has a folder for each phase, and `add_hparams` one that is named by the time."""
    parent, name = posixpath.split(run.folder)
    return parent if phase_of(run.folder) or re.fullmatch(r"\d{10}\.\d+", name) else run.folder


def phase_of(folder: str) -> str:
    name = posixpath.basename(folder)
    return name if name in ("train", "validation", "val", "eval", "test") else ""


def _ancestors(path: str) -> Iterator[str]:
    while path != "/" and path:
        yield path
        path = posixpath.dirname(path)
