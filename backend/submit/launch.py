"""From a checked script to a job that svigil remembers."""

import os
import posixpath
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import structs

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError, SlurmError, SvigilError
from svigil.backend.model.text import listed
from svigil.backend.probe.host.variables import ELSEWHERE
from svigil.backend.probe.runtime.wire import raw
from svigil.backend.slurm.batch import environments, sbatch
from svigil.backend.slurm.batch.submissions import Submission, remember
from svigil.backend.submit.check.check_context import CheckContext
from svigil.backend.submit.files import staging
from svigil.backend.submit.files.copies import Copies, place_of
from svigil.backend.submit.files.transfer import Item, Meter
from svigil.backend.submit.inputs import Inputs, differences, file_digests, inputs_of, salted
from svigil.backend.submit.interrupted import fate_of
from svigil.backend.submit.pending import Note, PendingSubmissions
from svigil.backend.submit.preamble import with_preamble
from svigil.backend.submit.script import Script

_INSTEAD = {
    "wait": "Use svigil's own --wait.",
    "test-only": "`svigil check` does that.",
    "wrap": "`svigil script -- COMMAND` writes a script.",
    "clusters": "Reach that cluster with --host.",
}


class Launched(NamedTuple):
    job_id: str
    directory: str  # where it runs
    problem: str = ""  # why it could not be remembered


@dataclass
class Launch:
    """One submission: `take_up` an interrupted one, or `prepare` and then `commit`, which must not be cancelled.

    It stays on record for the next run of the command, unless `finish` is called before `close`.
    """

    cluster: Cluster
    script: Script
    files: Sequence[Item] | None  # None: the job runs in the current folder
    artefacts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        script = self.script
        if option := next((name for name in _INSTEAD if name in script.options), None):
            raise InputError(f"svigil cannot follow a job that is submitted with --{option}", _INSTEAD[option])
        self._source = os.path.abspath(script.path)
        if clash := next((i for i in self.files or () if i.name == script.name and i.local != self._source), None):
            raise InputError(f"{clash.local} and the script would both be {script.name}", "Rename one.")
        self._text = with_preamble(script.runnable, self.cluster.profile.staging)
        self._ticket = sbatch.new_ticket()
        self._directory = os.getcwd()
        self._digests: dict[Item, str] = {}
        self._inputs: Inputs = {}
        self._submissions = PendingSubmissions()
        self._passed_over: list[Note] = []
        self._is_finished = False

    async def take_up(self, context: CheckContext, again: bool, say: Callable[[str], None]) -> Launched | None:
        """The job of an earlier run of this command that was cut short, if it had the same inputs.

        Raises InputError if it had others and is still in the queue. With `again`, earlier runs are disregarded.
        """
        await self._read_inputs(context)
        for note in self._submissions.abandoned(self._inputs):
            if not again and (job_id := await self._job_to_take_up(context, note, say)):
                self._ticket = note.ticket
                self._directory = note.directory
                return await self._remember(context, job_id)
            self._passed_over.append(note)
        return None

    async def prepare(self, context: CheckContext, meter: Meter) -> None:
        here = (await self.cluster.slurm.site()).name
        for name in ELSEWHERE:
            if (clusters := context.variables.get(name)) and not {here, "all"} & set(clusters.split(",")):
                raise InputError(
                    f"{name} sends jobs to {clusters}, and svigil follows those of {here}",
                    f"Reach that cluster with --host, or unset {name}.",
                )
        if self.files is None:
            return
        stem = re.sub(r"[^\w.-]+", "_", posixpath.splitext(self.script.name)[0], flags=re.ASCII)[:40].lstrip(".-")
        root = await staging.staging_root(self.cluster)
        moment = time.strftime("%Y%m%d-%H%M%S", time.localtime(clock.now()))
        self._directory = f"{root}/{stem}-{moment}-{self._ticket[:6]}"
        chdir = context.script.options.get("chdir", "")
        folders = (posixpath.join(chdir, folder) for folder in ("", *context.log_folders().values()))
        inner = (folder for folder in folders if not posixpath.isabs(folder))
        with tempfile.NamedTemporaryFile() as copy:
            copy.write(raw(self._text))
            copy.flush()
            script = Item(self.script.name, copy.tell(), 0o755, copy.name)
            await staging.stage(self.cluster, self._directory, [*self._sent_as_they_are, script], inner, meter)

    async def commit(self, context: CheckContext) -> Launched:
        for note in self._passed_over:
            self._submissions.forget(note.ticket)
        self._submissions.begin(self._ticket, self._directory, self._inputs)
        request = self._request(context, self._directory)
        try:
            job_id = await sbatch.submit(self.cluster.slurm, request, self._ticket)
        except sbatch.UnconfirmedError as error:
            raise SlurmError(error.message, "Run the same command again: it will not make a second job.") from None
        except SlurmError:
            self.finish()
            if request.staged:
                await staging.discard(self.cluster, request.directory)
            raise
        return await self._remember(context, job_id)

    def finish(self) -> None:
        """The command has done all that it was asked to, so running it again makes a new job."""
        self._is_finished = True

    def close(self) -> None:
        if self._is_finished:
            self._submissions.forget(self._ticket)
        self._submissions.release()

    @property
    def _sent_as_they_are(self) -> list[Item]:
        """Without the script, of which the cluster gets svigil's own text."""
        return [item for item in self.files or () if item.name != self.script.name]

    async def _read_inputs(self, context: CheckContext) -> None:
        script = self.script
        self._digests = await file_digests(self._sent_as_they_are)
        files = None if self.files is None else self._digests
        self._inputs = await inputs_of(self.cluster, context.script, self._text, files)
        place = self.cluster.profile.host, os.getcwd()
        names = [item.name for item in self.files or ()]
        command = (await self.cluster.slurm.site()).name, place, self._source, script.given, script.arguments
        self._submissions = PendingSubmissions(
            *place, self._text, script.given, script.arguments, names, command=command
        )

    async def _job_to_take_up(self, context: CheckContext, note: Note, say: Callable[[str], None]) -> str | None:
        say("An earlier run of this command was cut short; finding out whether it made a job.")
        request = structs.replace(self._request(context, note.directory), staged=note.directory != os.getcwd())
        fate = await fate_of(self.cluster, request, note.ticket)
        if fate.is_obsolete:
            say(
                f"It made job {fate.job_id}, which was cancelled or ended long ago." if fate.job_id else "It made none."
            )
            return None
        if note.is_of(self._inputs):
            if fate.job_id:
                say(f"It made job {fate.job_id} from the same inputs, so no new job is submitted.")
                return fate.job_id
            self._submissions.forget(note.ticket)
            hint = "Unless `svigil jobs` shows that it has run and ended, run this again to submit it anew."
            raise SlurmError("The job of the earlier try is not in the queue", hint)
        how = "may differ from this one, since its inputs were not recorded"
        if note.inputs is not None:
            how = f"differs from this one in {listed(differences(note.inputs, salted(self._inputs, note.ticket)), 6)}"
        if fate.is_active:
            raise InputError(
                f"Not submitted: the earlier job {fate.job_id} exists, and {how}",
                f"Cancel it with `svigil cancel {fate.job_id}`, or give --again to have both.",
            )
        say(f"The earlier job {fate.job_id} has ended, and {how}." if fate.job_id else "Slurm has no job of it.")
        return None

    def _request(self, context: CheckContext, directory: str) -> sbatch.Request:
        return sbatch.Request(
            script=self._text,
            name=context.script.name,
            directory=directory,
            options=context.script.command_line,
            arguments=context.script.arguments,
            staged=self.files is not None,
        )

    async def _remember(self, context: CheckContext, job_id: str) -> Launched:
        script = context.script
        directory = posixpath.normpath(posixpath.join(self._directory, script.options.get("chdir", "")))
        as_saved = not self.cluster.link.transport.remote and raw(self._text) == script.data
        sent = {place_of(item.local): digest for item, digest in self._digests.items()}
        Copies.sent_with((await self.cluster.slurm.site()).name, job_id).add(sent)
        try:
            record = structs.replace(
                Submission.of(self._request(context, self._directory)),
                source=self._source if as_saved else None,
                estimate=context.measurement.estimate if context.measurement else None,
                runtime=context.runtime,
                artefacts=self.artefacts,
            )
            await remember(self.cluster.store, job_id, record, await environments.present(self.cluster.slurm))
        except SvigilError as error:
            return Launched(job_id, directory, error.message)
        return Launched(job_id, directory)
