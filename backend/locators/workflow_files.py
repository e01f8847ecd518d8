"""Reads a job's logs, sample and exit code from the small files that its workflow manager keeps for it."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import structs

from svigil.backend.link import Link
from svigil.backend.locators.search_schedule import LATE_FILE
from svigil.backend.model.jobs import Job, LogFile, Phase, Task
from svigil.backend.model.setup import Flow, Setup
from svigil.backend.model.work import Work, sample_in_nextflows_name, work_of
from svigil.backend.probe.logs import matches

AT_ONCE = 500
MOST_LOGS = 4  # of one rule
USR2 = 12  # on Linux, where the job runs


class Told(NamedTuple):
    logs: tuple[LogFile, ...] = ()
    sample: str = ""
    wrapped_exit_code: int | None = None


def setup_for(work: Work) -> Setup:
    """Return what is known of a script that a manager has written, so that Slurm need not be asked for it.

    It runs one command, whose exit code is on record. The manager may delete its logs once that has succeeded.
    """
    setup = Setup(
        is_sought=True,
        flow=Flow(is_known=True, programs=1, moves_its_log=True),
        folders=(work.own_folder or work.folder,),
    )
    return structs.replace(setup, warning_signal=USR2, warning_time=30) if work.manager == "Nextflow" else setup


class WorkflowFiles:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._told: dict[str, dict[str, Told]] = {}  # by job and task
        self._settled: set[tuple[str, float | None]] = set()  # the attempts of which no file can tell more

    async def refresh(self, jobs: Sequence[Job]) -> None:
        children = [
            (task, work) for job in jobs if work_of(job.tasks[0]) for task in job.tasks if (work := work_of(task))
        ]
        self._settled &= {(task.id, task.started) for task, _ in children}
        self._told = {task.job_id: self._told.get(task.job_id, {}) for task, _ in children}
        due = [(task, work) for task, work in children if task.started and (task.id, task.started) not in self._settled]
        readers = {"Snakemake": self._snakemakes, "Nextflow": self._nextflows, "Cromwell": self._cromwells}
        for manager, read in readers.items():
            own = [(task, work) for task, work in due if work.manager == manager]
            for first in range(0, len(own), AT_ONCE):
                await read(own[first : first + AT_ONCE])

    def of(self, job: Job) -> dict[str, Told]:
        return dict(self._told.get(job.id, {}))

    def with_told(self, job: Job, told: dict[str, Told]) -> Job:
        def changed(task: Task) -> Task:
            if not (own := told.get(task.id)):
                return task
            logs = (*task.logs, *(log for log in own.logs if log.path not in task.log_paths))
            note = "" if logs else task.log_note
            return structs.replace(
                task, logs=logs, log_note=note, sample=own.sample, wrapped_exit_code=own.wrapped_exit_code
            )

        tasks = {task.id: changed(task) for task in job.tasks}
        sharing = (
            structs.replace(s, logs=tasks[s.parent_id].logs) if s.shares_log and s.parent_id in tasks else s
            for s in job.steps
        )
        return structs.replace(job, tasks=tuple(tasks.values()), steps=tuple(sharing))

    async def _snakemakes(self, due: Sequence[tuple[Task, Work]]) -> None:
        """The job's Slurm log begins with its rule. Snakemake deletes it once the job has succeeded."""
        self._settled.update((task.id, task.started) for task, _ in due if task.phase is Phase.COMPLETED)
        due = [(task, work) for task, work in due if task.stdout and task.phase is not Phase.COMPLETED]
        texts = await self._texts([task.stderr or task.stdout or "" for task, _ in due], 32 << 10)
        for (task, work), text in zip(due, texts, strict=True):
            blocks = re.findall(r"(?m)^\s*(?:local)?(?:rule|checkpoint) \w+:\n((?: {4}.*\n)+)", text or "")
            fields = [field for block in blocks for field in re.findall(r"(?m)^ +(log|wildcards): (.*)", block)]
            # With --directory, the job's folder is not the workflow's, but the Slurm log lies below that.
            folder = (
                (task.stdout or "").partition("/.snakemake/")[0]
                if "/.snakemake/" in (task.stdout or "")
                else work.folder
            )
            names = dict.fromkeys(name for key, value in fields if key == "log" for name in value.split(", "))
            logs = [LogFile(posixpath.join(folder, name), None, posixpath.basename(name), found=True) for name in names]
            wildcards = next((value for key, value in fields if key == "wildcards"), "")
            sample = "_".join(re.split(r"(?:^|, )\w+=", wildcards)[1:]).replace("/", "_")
            self._note(task, Told(tuple(logs[:MOST_LOGS]), sample), is_whole=any(" resources: " in b for b in blocks))

    async def _nextflows(self, due: Sequence[tuple[Task, Work]]) -> None:
        """An array writes to /dev/null. Its script lists the folder of each task."""
        scripts = sorted({work.own_folder for task, work in due if task.spans})
        texts = await self._texts([f"{folder}/.command.sh" for folder in scripts], 1 << 20)
        listed = {folder: _array_in(text or "") for folder, text in zip(scripts, texts, strict=True)}
        folders = {}
        for task, work in due:
            if task.index is None:
                self._note(task, Told((LogFile(f"{work.own_folder}/.command.log", "both", "output"),)), is_whole=True)
            elif task.index < len(listed[work.own_folder]):
                folders[task] = listed[work.own_folder][task.index]
            else:
                self._note(task, Told(), is_whole=False)
        headers = await self._texts([f"{folder}/.command.run" for folder in folders.values()], 4 << 10)
        for (task, folder), header in zip(folders.items(), headers, strict=True):
            name = re.search(r"(?m)^(?:### name: '|# NEXTFLOW TASK: )(.*?)'?$", header or "")
            # The array's own wrapper redirects only stdout.
            logs = (
                LogFile(f"{folder}/.command.log", "stdout", "stdout"),
                LogFile(f"{folder}/.command.err", "stderr", "stderr"),
            )
            self._note(task, Told(logs, sample_in_nextflows_name(name[1]) if name else ""), is_whole=True)

    async def _cromwells(self, due: Sequence[tuple[Task, Work]]) -> None:
        """Its wrapper writes the command's exit code to a file, and exits with 0."""
        ended = [(task, work) for task, work in due if task.phase is Phase.COMPLETED]
        texts = await self._texts([f"{work.own_folder}/execution/rc" for _, work in ended], 20)
        codes = {
            task.id: int(text)
            for (task, _), text in zip(ended, texts, strict=True)
            if re.fullmatch(r"-?\d+\s*", text or "") and text
        }
        for task, work in due:
            logs = tuple(LogFile(f"{work.own_folder}/execution/{name}", name, name) for name in ("stdout", "stderr"))
            self._note(task, Told(logs, wrapped_exit_code=codes.get(task.id)), is_whole=task.id in codes)

    async def _texts(self, paths: list[str], length: int) -> list[str | None]:
        return await self._link.remote(matches.beginnings)(paths, length) if paths else []

    def _note(self, task: Task, told: Told, *, is_whole: bool) -> None:
        self._told[task.job_id][task.id] = told
        if is_whole or (not task.active and self._link.now() - (task.ended or 0) > LATE_FILE):
            self._settled.add((task.id, task.started))


def _array_in(script: str) -> list[str]:
    with suppress(ValueError):
        if found := re.search(r"(?m)^\s*array=\( (.*) \)$", script):
            return shlex.split(found[1])
    return []
