"""What svigil remembers of a job that it submitted, so that it can be gauged, and run again exactly."""

import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct, field

from svigil.backend.model.ids import parse_indices
from svigil.backend.model.progress import Estimate
from svigil.backend.probe.secrets import WITHHELD, digest, is_masked_copy, mask, mask_words, masked, pattern_of
from svigil.backend.slurm.batch.environments import ENVIRONMENTS, Environment
from svigil.backend.slurm.batch.lost_characters import has_lost
from svigil.backend.slurm.batch.options import read_components
from svigil.backend.slurm.batch.sbatch import Request
from svigil.backend.slurm.batch.scripts import SCRIPTS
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
    """Each secret in it is WITHHELD."""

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
    digest: str = ""  # of the script as it was, if it held a secret
    source_digest: str = ""  # of the script before svigil changed a command in it

    @classmethod
    def of(cls, request: Request) -> "Submission":
        """Add the rest with `msgspec.structs.replace`."""
        spec = request.effective_options.get("array")
        script = mask(request.script)
        return cls(
            script=script,
            digest="" if script == request.script else digest(request.script.rstrip("\n")),
            name=request.name,
            directory=request.directory,
            options=masked(request.options),
            components=tuple(map(masked, request.components)),
            arguments=tuple(mask_words(request.arguments)),
            array=ArrayShape.of(spec) if spec else None,
        )

    @property
    def component_count(self) -> int:
        return max(1 + len(self.components), len(read_components(self.script)))

    def request(self, submit_line: str = "", copies: Iterable[str] = ()) -> Request:
        """The same job again. What was withheld is taken from Slurm's own record, where that settles it.

        A script that held a secret is taken from `copies`, such as Slurm's. It is empty if none of them is it.
        """
        same = (copy for copy in copies if is_masked_copy(self.script.rstrip("\n"), copy.rstrip("\n")))
        return Request(
            script=next(same, "") if WITHHELD in self.script else self.script,
            name=self.name,
            directory=self.directory,
            options=self._unmasked(self.options, submit_line),
            components=tuple(self._unmasked(options, submit_line) for options in self.components),
            arguments=unmasked(self.arguments, submit_line),
        )

    def had_another_secret(self, script: str) -> bool:
        """Whether a copy of the script that differs in nothing else has another secret than the one that ran."""
        return bool(self.digest and script) and digest(script.rstrip("\n"), like=self.digest) != self.digest

    def _unmasked(self, options: Mapping[str, str], line: str) -> dict[str, str]:
        # A secret with a space in it would be cut short, unless it is known what has to follow.
        following = rf" [-:]| \S*{re.escape(self.name)}(?: |$)"
        return {
            name: unmasked([f"--{name}={value}"], line, following)[0].partition("=")[2]
            for name, value in options.items()
        }


SUBMISSIONS = JobShelf("submissions", Submission)


async def remember(store: Store, job_id: str, submission: Submission, environment: Environment | None = None) -> None:
    """A heterogeneous job is filed under its first component, in which the script runs."""
    key = f"{job_id}+0" if submission.component_count > 1 else job_id
    await SUBMISSIONS.write_new(store, key, submission)
    if WITHHELD not in submission.script:
        await SCRIPTS.write_new(store, key, submission.script)
    if environment:
        await ENVIRONMENTS.write_new(store, key, environment)


def unmasked(words: Sequence[str], line: str, following: str = "$") -> tuple[str, ...]:
    """Return the words with their secrets put back from accounting's command line, or as they are if it lacks them."""
    spelled = " ".join(words)
    found = re.search(f" {pattern_of(spelled)}(?={following})", line) if WITHHELD in spelled else None
    if not found or any(map(has_lost, found.groups())):
        return tuple(words)
    secrets = iter(found.groups())
    return tuple(re.sub(WITHHELD, lambda _: next(secrets), word) for word in words)
