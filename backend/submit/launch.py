"""From a checked script to a job that svigil remembers."""

import os
import posixpath
import re
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError, SlurmError, SvigilError
from svigil.backend.probe.host.variables import ELSEWHERE
from svigil.backend.probe.runtime.wire import raw
from svigil.backend.slurm.batch import environments, sbatch
from svigil.backend.slurm.batch.submissions import Submission, remember
from svigil.backend.submit import staging
from svigil.backend.submit.check_context import CheckContext
from svigil.backend.submit.pending import Pending, PendingSubmissions
from svigil.backend.submit.preamble import with_preamble
from svigil.backend.submit.script import Script
from svigil.backend.submit.transfer import Item, Meter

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
    """One submission: `prepare`, then `commit`, which must not be cancelled."""

    cluster: Cluster
    script: Script
    inputs: Sequence[Item] | None  # None: the job runs in the current folder
    artefacts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        script = self.script
        profile = self.cluster.profile
        if option := next((name for name in _INSTEAD if name in script.options), None):
            raise InputError(f"svigil cannot follow a job that is submitted with --{option}", _INSTEAD[option])
        self._source = os.path.abspath(script.path)
        if clash := next((i for i in self.inputs or () if i.name == script.name and i.local != self._source), None):
            raise InputError(f"{clash.local} and the script would both be {script.name}", "Rename one.")
        self._text = with_preamble(script.runnable, profile.staging)
        names = [item.name for item in self.inputs or ()]
        self._submissions = PendingSubmissions(
            profile.host, os.getcwd(), self._text, script.given, script.arguments, names
        )
        self._pending = self._submissions.abandoned()
        self.resumed = bool(self._pending)  # an earlier run of this command never learnt how its sbatch went

    async def prepare(self, context: CheckContext, meter: Meter) -> None:
        if self._pending:
            return
        here = (await self.cluster.slurm.site()).name
        for name in ELSEWHERE:
            if (clusters := context.variables.get(name)) and not {here, "all"} & set(clusters.split(",")):
                raise InputError(
                    f"{name} sends jobs to {clusters}, and svigil follows those of {here}",
                    f"Reach that cluster with --host, or unset {name}.",
                )
        ticket = sbatch.new_ticket()
        if self.inputs is None:
            self._pending = Pending(ticket, os.getcwd())
            return
        stem = re.sub(r"[^\w.-]+", "_", posixpath.splitext(self.script.name)[0], flags=re.ASCII)[:40].lstrip(".-")
        directory = f"{await staging.staging_root(self.cluster)}/{stem}-{time.strftime('%Y%m%d-%H%M%S')}-{ticket[:6]}"
        chdir = context.script.options.get("chdir", "")
        folders = (posixpath.join(chdir, folder) for folder in ("", *context.log_folders().values()))
        with tempfile.NamedTemporaryFile() as copy:
            copy.write(raw(self._text))
            copy.flush()
            items = [item for item in self.inputs if item.name != self.script.name]
            items.append(Item(self.script.name, copy.tell(), 0o755, copy.name))
            await staging.stage(self.cluster, directory, items, (f for f in folders if not posixpath.isabs(f)), meter)
        self._pending = Pending(ticket, directory)

    async def commit(self, context: CheckContext) -> Launched:
        assert self._pending
        script = context.script
        staged = self.inputs is not None
        request = sbatch.Request(
            script=self._text,
            name=script.name,
            directory=self._pending.directory,
            options=script.command_line,
            arguments=script.arguments,
            staged=staged,
        )
        job_id = await self._submit(request, self._pending.ticket)
        directory = posixpath.normpath(posixpath.join(request.directory, script.options.get("chdir", "")))
        as_saved = not self.cluster.link.transport.remote and raw(self._text) == script.data
        try:
            record = structs.replace(
                Submission.of(request),
                source=self._source if as_saved else None,
                estimate=context.measurement.estimate if context.measurement else None,
                runtime=context.runtime,
                artefacts=self.artefacts,
            )
            await remember(self.cluster.store, job_id, record, await environments.present(self.cluster.slurm))
        except SvigilError as error:
            return Launched(job_id, directory, error.message)
        return Launched(job_id, directory)

    async def _submit(self, request: sbatch.Request, ticket: str) -> str:
        with self._submissions.noted(Pending(ticket, request.directory)):
            try:
                job_id = await sbatch.submit(self.cluster.slurm, request, ticket)
            except sbatch.UnconfirmedError as error:
                if not (self.resumed and error.looked):
                    raise SlurmError(
                        error.message, "Run the same command again: it will not make a second job."
                    ) from None
                self._submissions.settle()
                hint = "Unless `svigil jobs` shows that it has run and ended, run this again to submit it anew."
                raise SlurmError("The job of the earlier try is not in the queue", hint) from None
            except SlurmError:
                self._submissions.settle()
                if request.staged:
                    await staging.discard(self.cluster, request.directory)
                raise
            self._submissions.settle()
            return job_id
