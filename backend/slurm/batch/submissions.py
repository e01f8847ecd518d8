"""What svigil remembers of a job that it submitted, so that it can be gauged, and run again exactly."""

from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from svigil.backend.model.ids import parse_indices
from svigil.backend.model.progress import Estimate
from svigil.backend.slurm.batch.environments import ENVIRONMENTS, Environment
from svigil.backend.slurm.batch.options import read_components, read_directives, read_submit_line
from svigil.backend.slurm.batch.sbatch import Request
from svigil.backend.slurm.batch.scripts import SCRIPTS
from svigil.backend.slurm.batch.secrets import (
    WITHHELD,
    arguments_without_secrets,
    option_without_secrets,
    script_without_secrets,
)
from svigil.backend.store import JobShelf, Store


class ArrayShape(Struct, frozen=True):
    """The array as it was first submitted. Scripts shard by it, so a rerun of some indices has to see the same."""

    count: int
    least: int
    greatest: int
    step: int = 1

    @classmethod
    def of(cls, spec: str) -> "ArrayShape":
        spans = parse_indices(spec.strip("[]"))
        indices = {index for span in spans for index in span}
        return cls(len(indices), min(indices), max(indices), spans[0].step if len(spans) == 1 else 1)


class Submission(Struct, frozen=True, kw_only=True):
    """The values in `--export`, and whatever looks like a token, are WITHHELD."""

    script: str
    name: str
    directory: str
    options: dict[str, str] = field(default_factory=dict)
    components: tuple[dict[str, str], ...] = ()
    arguments: tuple[str, ...] = ()
    source: str | None = None  # the file that the user edits, if that is on the cluster
    estimate: Estimate | None = None
    runtime: float | None = None  # expected, of one task
    array: ArrayShape | None = None
    artefacts: tuple[str, ...] = ()  # what `--get` named

    @classmethod
    def of(cls, request: Request) -> "Submission":
        """Add the rest with `msgspec.structs.replace`."""
        spec = (read_directives(request.script) | request.options).get("array")
        return cls(
            script=script_without_secrets(request.script),
            name=request.name,
            directory=request.directory,
            options=_without_secrets(request.options),
            components=tuple(map(_without_secrets, request.components)),
            arguments=tuple(arguments_without_secrets(request.arguments)),
            array=ArrayShape.of(spec) if spec else None,
        )

    @property
    def component_count(self) -> int:
        return max(1 + len(self.components), len(read_components(self.script)))

    def request(self, submit_line: str = "", copies: Iterable[str] = ()) -> Request:
        """The same job again. What was withheld is taken from Slurm's own record, where that settles it.

        A script that held a secret is taken from `copies`, such as Slurm's. It is empty if none of them is it.
        """
        same = (copy for copy in copies if script_without_secrets(copy).rstrip("\n") == self.script.rstrip("\n"))
        options, words = read_submit_line(submit_line)
        exact = {
            name: options[name]
            for name, value in self.options.items()
            if name in options and option_without_secrets(name, options[name]) == value and len(words) > 0
        }
        agree = tuple(arguments_without_secrets(words[1:])) == self.arguments
        return Request(
            script=next(same, "") if WITHHELD in self.script else self.script,
            name=self.name,
            directory=self.directory,
            options=self.options | (exact if agree else {}),
            components=self.components,
            arguments=tuple(words[1:]) if agree else self.arguments,
        )


SUBMISSIONS = JobShelf("submissions", Submission)


async def remember(store: Store, job_id: str, submission: Submission, environment: Environment | None = None) -> None:
    """A heterogeneous job is filed under its first component, in which the script runs."""
    key = f"{job_id}+0" if submission.component_count > 1 else job_id
    await SUBMISSIONS.write_new(store, key, submission)
    if WITHHELD not in submission.script:
        await SCRIPTS.write_new(store, key, submission.script)
    if environment:
        await ENVIRONMENTS.write_new(store, key, environment)


def _without_secrets(options: Mapping[str, str]) -> dict[str, str]:
    return {name: option_without_secrets(name, value) for name, value in options.items()}
