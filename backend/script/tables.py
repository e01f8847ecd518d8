"""The files in which a script looks its task up, and which of its variables come from them."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

from svigil.backend.model.setup import UNKNOWN, Table, is_known

MOST_TABLES = 8
LONGEST_QUOTE = 80


@lru_cache(1024)
def names_in(source: str) -> frozenset[str]:
    """Return the variables that a piece of a script uses. Arithmetic and subscripts name them without a `$`."""
    source = re.sub(r"""("(?:\\.|[^"\\])*")|'[^']*'""", r"\1", source)
    bare = " ".join(re.findall(r"\(\(.*\)\)|(?<=\w)\[[^\]]*\]", source))
    return frozenset([*re.findall(r"(?<!\\)\$\{?#?(\w+|[@*])", source), *re.findall(r"[A-Za-z_]\w*", bare)])


class Tables:
    """Follows one run of a script.

    A file is a table only if the task's index picks from it, or it fills an array. So the file of an access token,
    which a script reads whole, never leaves the cluster.
    """

    def __init__(self, known: Mapping[str, Table]) -> None:
        self.paths: list[str] = []
        self.cells: dict[str, None] = {}  # the variables that were given a piece of a table as it stands
        self.reads = 0
        self._known = known
        self._of_the_task = {"SLURM_ARRAY_TASK_ID"}
        self._from_tables: set[str] = set()
        self._is_looking_up = False
        self._unread = ""
        self._unclear = ""

    @property
    def problem(self) -> str:
        """A sentence on why something that the script looks up is not known."""
        return self._unread or self._unclear

    def read(self, path: str) -> str:
        if not is_known(path):
            if self._is_looking_up:
                self._unclear = (
                    self._unclear or "The name of a file that its script reads is settled only when it runs."
                )
            return UNKNOWN
        table = self._known.get(path, Table())
        if self._is_looking_up and not posixpath.basename(path).startswith("."):
            self.reads += 1
            self._unread = self._unread or table.problem
            if path not in self.paths and len(self.paths) < MOST_TABLES:
                self.paths.append(path)
        return UNKNOWN if table.text is None else table.text

    @contextmanager
    def looking_up(self, applies: bool = True) -> Iterator[None]:
        before = self._is_looking_up
        self._is_looking_up = before or applies
        yield
        self._is_looking_up = before

    def depends_on_the_task(self, source: str) -> bool:
        return not self._of_the_task.isdisjoint(names_in(source))

    def gave(self, source: str, reads: int) -> bool:
        """Whether a table went into the source, before which `reads` was counted."""
        return self.reads > reads or (bool(self._from_tables) and not self._from_tables.isdisjoint(names_in(source)))

    def note_variables(self, names: Iterable[str], source: str, reads: int, *, are_cells: bool) -> None:
        """Note where the variables that the source has just set come from."""
        is_from_a_table = self.gave(source, reads)
        is_the_tasks = is_from_a_table or self.depends_on_the_task(source)
        for name in names:
            if is_the_tasks:
                self._of_the_task.add(name)
            if is_from_a_table:
                self._from_tables.add(name)
            if is_from_a_table and are_cells:
                self.cells[name] = None

    def note_output(self, source: str, output: str, reads: int) -> None:
        """Note why the commands of the source, which look something up, gave nothing that is of use."""
        if self._unclear or not self.depends_on_the_task(source):
            return
        if output == UNKNOWN:
            quote = " ".join(source.split())
            quote = quote if len(quote) <= LONGEST_QUOTE else f"{quote[:LONGEST_QUOTE]}…"
            self._unclear = f"svigil cannot work out `{quote}` without running it."
        elif not output.strip() and self.reads > reads and self.paths:
            self._unclear = f"{posixpath.basename(self.paths[-1])} has nothing for this task."

    def note_loop(self) -> None:
        self._unclear = self._unclear or "Its script reads a file in a loop, which svigil does not follow."
