"""A task's resources, nodes, paths and script."""

from typing import ClassVar

from rich.cells import chop_cells
from textual.binding import Binding, BindingType

from svigil.backend.changes.last_success import changes_of, may_have_worked_before
from svigil.backend.model.changes import Changes
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.text import plain, plain_lines
from svigil.backend.slurm.batch.scripts import fetch_scripts
from svigil.tui.screens.pages.loader import Loader
from svigil.tui.screens.pages.sheet import Sheet
from svigil.tui.session import Session
from svigil.tui.view.details import details
from svigil.tui.view.spans import Row, rule

SCRIPT_LINES = 2000


class DetailsScreen(Sheet):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("i", "leave")]

    def __init__(self, session: Session, job: Job, task: Task) -> None:
        super().__init__(f"{task.name} {task.id}")
        self._session = session
        self._job = job
        self._subject = task
        self._snapshot = session.snapshot
        self._changes: Changes | None = None
        self._compared: str | None = None  # the submit line that the task had at that time
        self._script: list[tuple[str, str]] = [("Fetching…", "muted")]
        self._scripts = Loader[dict[str, str]](self, session, self._show_script)

    def on_mount(self) -> None:
        if self._job.tasks[0].owner:
            self._script = [("svigil does not read a colleague's script.", "muted")]
        else:
            self._scripts.load(lambda: fetch_scripts(self._session.cluster.slurm, [self._job]))
            self._compare_if_due()
            self.set_interval(1, self._follow)

    def _follow(self) -> None:
        """The page may have been opened before the log or accounting was read, and a running task may end."""
        snapshot = self._session.snapshot
        if snapshot is self._snapshot:
            return
        job = next((job for job in snapshot.jobs if job.id == self._job.id), self._job)
        if task := next((task for task in (*job.tasks, *job.steps) if task.id == self._subject.id), None):
            self._snapshot, self._job, self._subject = snapshot, job, task
            self.redraw()
            self._compare_if_due()

    def _compare_if_due(self) -> None:
        # Accounting's submit line may come later than the controller's record, and names the script more surely.
        if may_have_worked_before(self._subject, self._snapshot) and self._compared != self._subject.submit_line:
            self._compared = self._subject.submit_line
            self.run_worker(self._compare(), group="changes", exclusive=True)

    async def _compare(self) -> None:
        self._changes = await self._session.call(changes_of(self._session.cluster, self._snapshot, self._subject))
        self.redraw()

    def lines(self, width: int) -> list[Row]:
        rows: list[Row] = [[]]
        for name, value in details(self._job, self._subject, self._snapshot, self._changes).items():
            pieces = [piece for line in value.split("\n") for piece in chop_cells(plain(line), max(10, width - 14))]
            rows += [[(f" {'' if number else name:12}", "muted"), (piece, "")] for number, piece in enumerate(pieces)]
        rows += [[], rule([("Script as submitted", "")], width)]
        for line, style in self._script:
            rows += [[(f" {piece}", style)] for piece in chop_cells(line, max(10, width - 2)) or [""]]
        return rows

    def _show_script(self) -> None:
        absent = "Slurm no longer has it." if self._job.tasks[0].batch else "An interactive job has none."
        why_not = self._scripts.problem or absent
        lines = plain_lines((self._scripts.found or {}).get(self._job.id) or "").splitlines()
        self._script = [(line, _style(line)) for line in lines[:SCRIPT_LINES]] or [(why_not, "muted")]
        if len(lines) > SCRIPT_LINES:
            self._script.append((f"… and {len(lines) - SCRIPT_LINES:,} more lines", "muted"))
        self.redraw()


def _style(line: str) -> str:
    return "accent" if line.startswith("#SBATCH") else "muted" if line.lstrip().startswith("#") else ""
