"""Inside a running task. It looks once when it opens, and again only on request."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from svigil.backend.inspection.look import Inspection, look_or_recall
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.progress import Outlook
from svigil.backend.model.units import format_duration
from svigil.backend.slurm.values import hosts
from svigil.tui.screens.pages.loader import Loader
from svigil.tui.screens.pages.sheet import Sheet
from svigil.tui.session import Session
from svigil.tui.view.inspection import age_words, detail_rows, group_rows, note_rows
from svigil.tui.view.spans import Row, on, wrapped


class InspectionScreen(Sheet):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "choose(-1)"),
        Binding("down,j", "choose(1)"),
        Binding("enter", "unfold"),
        Binding("R,ctrl+r", "look"),
        Binding("plus", "look(True)"),
        Binding("!", "shell"),
        Binding("r", "act('requeue')"),
        Binding("c", "act('cancel')"),
    ]

    def __init__(self, session: Session, job: Job, task: Task) -> None:
        super().__init__(f"Inside {task.name} {task.parent_id}")
        self._session = session
        self._subject = task
        self._look = Loader[Inspection](self, session, self._looked)
        self._found: Inspection | None = None  # The keys still use it during the next look.
        self._is_native = False
        self._cursor = 0
        self._unfolded = True

    def on_mount(self) -> None:
        self._show_keys()
        self._look_inside()

    def lines(self, width: int) -> list[Row]:
        doing = (
            "Pausing each rank for a moment, to read its native stack…" if self._is_native else "Reading its processes…"
        )
        rows = self._look.status_rows(doing, width)
        if found := self._look.found:
            summary = " · ".join(filter(None, [age_words(found), self._silence(), found.summary]))
            rows += [*wrapped(summary, "warning bold" if found.suspects else "bold", width), []]
            for number, (group, row) in enumerate(zip(found.groups, group_rows(found, width - 1), strict=True)):
                is_chosen = number == self._cursor
                rows.append(on([("▌", "accent"), *row], "cursor") if is_chosen else [(" ", ""), *row])
                if is_chosen and self._unfolded:
                    rows += [*([(" ", ""), *line] for line in detail_rows(group, width - 1)), []]
            rows += [[], *note_rows(found, width, "" if self._is_native else "Press +")]
        return rows

    def action_choose(self, down: int) -> None:
        count = len(self._found.groups) if self._found else 0
        self._cursor = max(0, min(self._cursor + down, count - 1))
        self.slide_to(max(0, self._cursor - 3))
        self._show_keys()

    def action_unfold(self) -> None:
        self._unfolded = not self._unfolded
        self.redraw()

    def action_look(self, native: bool = False) -> None:
        if not self._look.is_waiting and not (native and self._session.simulated):
            self._is_native = native
            self._look_inside()

    def action_act(self, verb: str) -> None:
        from svigil.tui.screens.action.screen import ActionScreen

        session = self._session
        if self._found:
            screen = ActionScreen(session, verb, [JobRef.parse(self._subject.parent_id)], session.snapshot)
            self.app.push_screen(screen, self._acted)

    def action_shell(self) -> None:
        from svigil.tui.away.shell import open_shell

        if (node := self._node) and not self._session.simulated:
            # In a heterogeneous job, the node may be another component's.
            parts = (job.tasks[0] for job in self._session.snapshot.jobs if job.leader_id == self._subject.leader_id)
            task = next((own for own in parts if own.component is not None and node in hosts(own.nodes)), self._subject)
            self.run_worker(open_shell(self.app, self._session, task, node), group="shell", exclusive=True)

    @property
    def _node(self) -> str | None:
        """The first of the chosen ranks', or else of the task's."""
        groups = self._found.groups[self._cursor :] if self._found else ()
        return next(iter((groups and groups[0].nodes) or hosts(self._subject.nodes)), None)

    def _show_keys(self) -> None:
        if self._found and self._found.kept_from:
            self.set_keys([("r", "requeue"), ("enter", "whole stack"), ("↑↓", "choose")])
            return
        shell = [("!", f"shell on {self._node}")] if self._node and not self._session.simulated else []
        acts = [("r", "requeue"), ("c", "cancel")]
        native = [] if self._session.simulated else [("+", "native (pauses)")]
        self.set_keys([*acts, ("enter", "whole stack"), *shell, *native, ("R", "look again"), ("↑↓", "choose")])

    def _acted(self, outcome: object) -> None:
        if outcome:  # what is on screen is no longer so
            self.call_later(self.action_leave)

    def _silence(self) -> str:
        snapshot = self._session.snapshot
        reading = snapshot.reading(self._subject)
        if reading.outlook is not Outlook.STALLED or not reading.moved_at:
            return ""
        return f"silent for {format_duration(snapshot.taken_at - reading.moved_at)}"

    def _look_inside(self) -> None:
        cluster, jobs = self._session.cluster, self._session.snapshot.jobs
        self._look.load(lambda: look_or_recall(cluster, jobs, self._subject, native=self._is_native))
        self.redraw()

    def _looked(self) -> None:
        self._found = self._look.found
        self._cursor = 0
        self.redraw()
        self._show_keys()
