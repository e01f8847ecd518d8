"""`[logs]`: the user's own patterns."""

import re
import warnings
from typing import Annotated

from svigil.backend.config.table import Table, about
from svigil.backend.model.findings import Cause


class LogRule(Table, frozen=True):
    pattern: Annotated[str, about("A regular expression for the line.")]
    cause: Annotated[Cause, about("The cause of failure that the line names.")] = Cause.EXCEPTION
    advice: Annotated[str | None, about("What to do about it, in place of svigil's own advice.")] = None

    def __post_init__(self) -> None:
        _check(self.pattern)


class LogSettings(Table, frozen=True):
    also: Annotated[
        tuple[str, ...], about("More files that are a task's logs, with `*` and Slurm's `%j`, `%A`, `%a`, `%x`, `%t`.")
    ] = ()
    errors: Annotated[tuple[str, ...], about("Regular expressions for more lines that are errors.")] = ()
    ignore: Annotated[tuple[str, ...], about("Regular expressions for lines that are never errors.")] = ()
    progress: Annotated[
        tuple[str, ...],
        about("Regular expressions for your main loop, with the group `done` and maybe `total`, `epoch`, `epochs`."),
    ] = ()
    rules: Annotated[
        tuple[LogRule, ...], about("`[[logs.rules]]`: lines that name a cause, each with `pattern`, `cause`, `advice`.")
    ] = ()

    def __post_init__(self) -> None:
        for path in self.also:
            if not path.strip() or not path.isprintable() or "**" in path:
                raise ValueError(f"{path!r} is not a pattern for files. Write it like 'runs/%j/*.log'")
        for pattern in (*self.errors, *self.ignore):
            _check(pattern)
        for pattern in self.progress:
            if "done" not in _check(pattern).groupindex:
                raise ValueError(f"the pattern {pattern!r} needs a group named done, as in 'frame (?P<done>\\d+)'")


def _check(pattern: str) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    if "\b" in pattern:
        raise ValueError(f"the pattern {pattern!r} holds a backspace. Put it in 'single quotes' to keep its \\b")
    if "\u00a0" in pattern:
        raise ValueError(f"the pattern {pattern!r} holds a no-break space. Retype it, or write \\xa0 if you mean one")
    if not pattern.strip():
        raise ValueError("an empty pattern would match every line")
    return compiled
