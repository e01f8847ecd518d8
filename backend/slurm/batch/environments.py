"""The environment that a job was submitted in, from wherever that is still to be had."""

import codecs
import io
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from svigil.backend.errors import InputError
from svigil.backend.link import Lane
from svigil.backend.model.jobs import Job, Task
from svigil.backend.probe.host import accounted_environment, variables
from svigil.backend.probe.node import batch_script
from svigil.backend.slurm.client import NEUTRAL, Slurm
from svigil.backend.slurm.srun.on_nodes import on_nodes
from svigil.backend.store import JobShelf, Store

MAX_BYTES = 1 << 20


class Environment(Struct, frozen=True, kw_only=True):
    variables: dict[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()  # only their names: the values are those of the shell that submits
    digests: dict[str, str] = field(default_factory=dict)  # of the secrets' values, by name

    def __or__(self, later: "Environment") -> "Environment":
        """Return this environment with a later one laid over it."""
        secrets = sorted({*self.secrets} - later.variables.keys() | {*later.secrets})
        return Environment(
            variables={
                name: value for name, value in (self.variables | later.variables).items() if name not in secrets
            },
            secrets=tuple(secrets),
            digests={name: digest for name, digest in (self.digests | later.digests).items() if name in secrets},
        )

    @property
    def for_probe(self) -> dict[str, Any]:
        return {"variables": self.variables, "secrets": list(self.secrets)}


class Started(Struct, frozen=True):
    """What a job's script was started with, as its process shows."""

    environment: Environment
    arguments: tuple[str, ...] | None  # None once the script has made way for another program


ENVIRONMENTS = JobShelf("environments", Environment)
ARGUMENTS = JobShelf("arguments", tuple[str, ...])
THIS_LOGIN: dict[str, Any] = {"variables": None, "secrets": []}  # like `for_probe`


async def present(slurm: Slurm) -> Environment:
    """That of svigil on the login host."""
    return msgspec.convert(await slurm.link.remote(variables.present)(), Environment)


async def from_accounting(slurm: Slurm, task_id: str) -> Environment | None:
    if "job_env" not in (await slurm.site()).settings.get("AccountingStoreFlags", ""):
        return None
    found = await slurm.link.remote(accounted_environment.read, Lane.COMMAND, 60)(task_id, NEUTRAL)
    return msgspec.convert(found, Environment) if found else None


async def from_processes(slurm: Slurm, task: Task) -> Started | None:
    """It takes one short step in the job."""
    found = []
    async with aclosing(on_nodes(slurm, task, batch_script.started_with)) as output:
        async for results in output:
            if not isinstance(results, str):
                found += [result for _, result in results]
    # A task of a step on another node looks like a script that has made way for its program.
    script = next((each for each in found if each["arguments"] is not None), found[0] if len(found) == 1 else None)
    return msgspec.convert(script, Started) if script else None


async def from_this_host(slurm: Slurm, jobs: Sequence[Job]) -> list[tuple[Job, Started]]:
    """Read the scripts that run on the login host itself, as on a workstation. That takes no step in a job."""
    by_raw_id = {task.raw_id: job for job in jobs for task in job.tasks if task.executing and not task.component}
    if not by_raw_id:
        return []
    found = await slurm.link.remote(batch_script.on_this_host)(list(by_raw_id), (await slurm.site()).name)
    return [(by_raw_id[raw_id], msgspec.convert(each, Started)) for raw_id, each in found.items()]


async def save(store: Store, seen: Sequence[tuple[Job, Started]]) -> None:
    """Keep what a later rerun needs, unless it is on record already."""
    known = await ENVIRONMENTS.read(store, [job for job, _ in seen])
    await ENVIRONMENTS.write(store, [(job, each.environment) for job, each in seen if job.id not in known])
    await ARGUMENTS.write(store, [(job, each.arguments) for job, each in seen if each.arguments])


async def of_a_new_login(slurm: Slurm, names: Collection[str]) -> Environment:
    """Return those of the variables that a login shell sets, unless svigil's own shell has them with other values."""
    found = await slurm.link.remote(variables.of_a_new_login, Lane.COMMAND, 45)(sorted(names))
    return msgspec.convert(found, Environment)


def is_needed(options: Mapping[str, str]) -> bool:
    """Whether a job with these options gets anything from the shell that submits it."""
    items = options.get("export", "ALL").split(",")
    return not all("=" in item or item.upper() in ("NONE", "NIL") for item in items)


def read_file(path: str) -> dict[str, str]:
    """What `env -0`, `env` or `export -p` printed, or a `.env` file. Nothing in it is expanded or run."""
    hint = "Give `current`, or a file that `env -0 > FILE` wrote, or one with a NAME=value on each line."
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}", hint) from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MB, which no environment is", hint)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell's `>` writes
    text = data.decode("utf-16", "replace") if is_utf16 else data.decode("utf-8-sig", "surrogateescape")
    if "\0" in text:
        found = dict(word.partition("=")[::2] for word in text.split("\0") if "=" in word[1:])
    elif re.search(r"(?m)^_=.*/(print)?env$", text):  # the shell's note of the program that it ran
        found = accounted_environment.parse(text.replace("\r\n", "\n").rstrip("\n") + "\n")
    else:
        found = _dotenv(path, text, hint)
    if not found:
        raise InputError(f"{path} sets no variable", hint)
    return found


def _dotenv(path: str, text: str, hint: str) -> dict[str, str]:
    from dotenv.parser import parse_stream  # only here, to keep it out of the start

    exports = re.sub(r"(?m)^declare -\w+ ", "export ", text)
    found = {}
    for binding in parse_stream(io.StringIO(exports, newline=None)):
        is_bare_word = binding.key and binding.value is None and "export" not in binding.original.string
        if binding.error or is_bare_word or not re.fullmatch(r"\w*", binding.key or "", re.ASCII):
            raise InputError(f"Line {binding.original.line} of {path} does not set a variable", hint)
        if binding.key and binding.value is not None:
            if re.search(r"""^[^=]*=(?!\s*')[^#\n]*?(?<!\\)\$[\w{(']""", binding.original.string):
                raise InputError(
                    f"{binding.key} in {path} has a $ of the shell's, which svigil does not expand",
                    "Source the file, and give `--env current`.",
                )
            found[binding.key] = binding.value.replace("\\$", "$")
    return found
