"""What svigil remembers of a job that it submitted, so that it can be gauged, and run again exactly."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct, field

from svigil.backend.model.ids import parse_indices
from svigil.backend.model.progress import Estimate
from svigil.backend.slurm.options import read_directives, read_submit_line
from svigil.backend.slurm.sbatch import Request
from svigil.backend.slurm.scripts import SCRIPTS
from svigil.backend.store import JobShelf, Store

WITHHELD = "<withheld>"
_SECRET_NAME = r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|secret|wandb|auth)[-_.]?key)"
_SECRET = re.compile(
    rf"(?<![a-z])(?P<name>{_SECRET_NAME}[=: ])\S+"
    r"|(?P<scheme>://[^/:@\s]*:)[^/@\s]+(?=@)"
    r"|\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[a-z]-|wandb_v1_)[\w-]{20,}",
    re.IGNORECASE,
)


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
    """The values in `--export`, and whatever looks like a token, are WITHHELD. No environment is kept."""

    script: str
    name: str
    directory: str
    options: dict[str, str] = field(default_factory=dict)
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
            script=request.script,
            name=request.name,
            directory=request.directory,
            options={name: without_secrets(name, value) for name, value in request.options.items()},
            arguments=tuple(arguments_without_secrets(request.arguments)),
            array=ArrayShape.of(spec) if spec else None,
        )

    def request(self, submit_line: str = "") -> Request:
        """The same job again. What was withheld is taken from Slurm's own record, where that settles it."""
        options, words = read_submit_line(submit_line)
        exact = {
            name: options[name]
            for name, value in self.options.items()
            if name in options and without_secrets(name, options[name]) == value and len(words) > 0
        }
        agree = tuple(arguments_without_secrets(words[1:])) == self.arguments
        return Request(
            script=self.script,
            name=self.name,
            directory=self.directory,
            options=self.options | (exact if agree else {}),
            arguments=tuple(words[1:]) if agree else self.arguments,
        )


SUBMISSIONS = JobShelf("submissions", Submission)


async def remember(store: Store, job_id: str, submission: Submission) -> None:
    await SUBMISSIONS.write_new(store, job_id, submission)
    await SCRIPTS.write_new(store, job_id, submission.script)


def without_secrets(option: str, value: str) -> str:
    return (
        re.sub(r"=[^,]*(?:,(?!\w+(?:[=,]|$))[^,]*)*", f"={WITHHELD}", value) if option == "export" else _masked(value)
    )


def arguments_without_secrets(arguments: Sequence[str]) -> Iterator[str]:
    for before, word in zip(["", *arguments], arguments, strict=False):
        named = re.fullmatch(rf"--?(?:\S*[-_.])?{_SECRET_NAME}", before, re.IGNORECASE) and not word.startswith("--")
        yield WITHHELD if named else _masked(word)


def _masked(text: str) -> str:
    return _SECRET.sub(lambda found: (found["name"] or found["scheme"] or "") + WITHHELD, text)
