"""What each key of the monitor does."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from textual.binding import Binding, BindingType

from svigil.backend.errors import InputError, SvigilError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.text import counted
from svigil.backend.model.verdict import Outcome
from svigil.backend.slurm.queue.colleagues import Colleagues
from svigil.tui.keys import Key
from svigil.tui.screens.monitor.layout import MonitorLayout
from svigil.tui.screens.registry import SCREENS, About, Jump
from svigil.tui.session import Session

if TYPE_CHECKING:
    from svigil.tui.forwards import Forwards


class MonitorScreen(MonitorLayout, inherit_bindings=False):
    """Other screens are imported when their key is pressed, to keep the start quick."""

    def action_move(self, across: int, down: int) -> None:
        exits = {
            (self.concerns, 0, 1): self.jobs,
            (self.jobs, 0, -1): self.concerns if self.board.concerns else self.jobs,
            (self.jobs, 1, 0): self.grid,
            (self.grid, -1, 0): self.jobs,
        }
        self.activate(self.pane if self.pane.move(across, down) else exits.get((self.pane, across, down), self.pane))

    def action_page(self, direction: int) -> None:
        least = 1 if self.pane is self.log_view else 2
        self.pane.move(0, direction * max(least, self.pane.room))
        self.activate(self.pane)

    def action_leap(self, direction: int) -> None:
        self.pane.leap(direction)
        self.activate(self.pane)

    def action_cycle(self, step: int) -> None:
        panes = self.panes if self.board.concerns else self.panes[1:]
        self.activate(panes[(panes.index(self.pane) + step) % len(panes)])

    def action_enter(self) -> None:
        has_grid = len(self.selection.cells or ()) > 1
        self.activate(self.grid if self.pane is self.jobs and has_grid else self.log_view)

    def action_back(self) -> None:
        if self.log_view.search or self.attempt:
            self.log_view.search = ""
            self.attempt = None
        elif self.zoomed:
            self.zoomed = False
        elif self.pane is self.log_view:
            self.log_view.leap(1)
            self.pane = self.grid if len(self.selection.cells or ()) > 1 else self.jobs
        elif self.pane is not self.jobs:
            self.pane = self.jobs
        elif self.board.marked:
            self.board.clear_marks()
        elif self.selection.filter:
            self.board.set_filter("")
        else:
            for session in self.sessions:
                session.wave_news_away()
        self.redraw()

    def action_concern(self, number: int) -> None:
        if number < len(self.board.concerns):
            self.board.choose_line(number, step=self.pane is self.concerns)
            self.activate(self.concerns)

    def action_dismiss_concern(self) -> None:
        if self.pane is self.concerns and (concern := self.selection.concern):
            self.run_worker(self.session.dismiss(concern), exit_on_error=False)
        else:
            self.remark("First choose a line of Needs you, by its number.")

    def action_trouble(self) -> None:
        if self.board.move_to_trouble():
            self.activate(self.grid)
        else:
            self.remark("No task is in trouble.")

    def action_zoom(self) -> None:
        self.zoomed = not self.zoomed
        self.redraw()

    def action_fold(self) -> None:
        if not self.selection.fold():
            self.remark("This job is not part of a campaign.")
        self.redraw()

    def action_sort(self) -> None:
        self.board.next_order()
        self.redraw()

    async def action_filter(self) -> None:
        from svigil.tui.screens.dialogs.ask import AskScreen

        def apply(words: str | None) -> None:
            self.board.set_filter(words or "")
            self.activate(self.jobs)

        await self.app.push_screen(
            AskScreen("Filter", self.selection.filter, "name, id, project, state, partition or lr=0.01", apply), apply
        )

    async def action_colleagues(self) -> None:
        from svigil.tui.screens.dialogs.ask import AskScreen

        def show(words: str | None) -> None:
            try:
                for session in self.sessions if words is not None else ():
                    session.show_colleagues(Colleagues.parse(words or ""))
            except InputError as error:
                self.remark(str(error))
            self.redraw()

        if self.session.simulated:
            self.remark("The simulated cluster has nobody else on it.")
        else:
            example = "user names or account=NAME; empty for none"
            await self.app.push_screen(AskScreen("Colleagues", str(self.session.whose), example), show)

    def action_mark(self) -> None:
        if self._is_a_colleagues():
            return
        self.selection.marks ^= set(self._pointed_at())
        if self.pane in (self.jobs, self.grid):
            self.pane.move(*((0, 1) if self.pane is self.jobs else (1, 0)))
        self.redraw()

    def action_poll(self) -> None:
        for session in self.sessions:
            session.retry()
        self.remark("Asked Slurm.")

    def action_act(self, verb: str) -> None:
        from svigil.tui.screens.action.screen import ActionScreen

        part = next((part for part in self.board.own if part.marks), self.selection)

        def finished(outcome: object) -> None:
            if outcome:
                part.marks.clear()
                self.has_acted = True
            if outcome and self.board.marked:  # each cluster's marks get a plan of their own
                self.action_act(verb)
            self.redraw()

        if not part.marks and self._is_a_colleagues():
            return
        if self.session.cluster.config.read_only:
            self.remark("svigil is read-only, so actions are off.")
        elif ids := sorted(part.marks) or self._pointed_at(verb):
            refs = [JobRef.parse(name) for name in ids]
            self.app.push_screen(ActionScreen(self.session_of[part], verb, refs, part.snapshot), finished)
        else:
            self.remark(f"There is nothing here to {verb}.")

    async def action_find(self) -> None:
        from svigil.tui.screens.dialogs.ask import AskScreen

        def search(words: str | None) -> None:
            if words is not None:
                self.log_view.search = words
                if words:
                    self.action_jump(backwards=True)

        await self.app.push_screen(AskScreen("Find", self.log_view.search, "text anywhere in this log"), search)

    def action_jump(self, backwards: bool) -> None:
        async def match() -> None:
            self.remark("Searching…")
            try:
                found = await self.log_view.next_match(backwards)
                self.remark("" if found else f"Not in this log: {self.log_view.search}")
            except SvigilError as error:
                self.remark(str(error))
            self.redraw()

        if self.log_view.search:
            self.run_worker(match(), group="search", exclusive=True)
        elif not self.log_view.next_error(backwards):
            self.remark("No error has been found in this log so far.")

    def action_stream(self) -> None:
        from svigil.tui.screens.dialogs.logs import LogsScreen

        def chosen(path: str | None) -> None:
            if path:
                self.log_view.choose(path)
                self.redraw()

        task = self.log_view.subject
        if task and len(task.logs) > 2:
            self.app.push_screen(LogsScreen(task, self.selection.snapshot.reading(task), self.log_view.path), chosen)
        elif not self.log_view.next_file():
            self.remark("This task has no second log: stdout and stderr go to one place.")

    def action_wrap(self) -> None:
        self.log_view.wrap = not self.log_view.wrap
        self.redraw()

    def action_copy(self) -> None:
        text = self.log_view.selected_text
        self._copy(text, counted(text.count("\n") + 1, "line"))

    def action_copy_path(self) -> None:
        self._copy(self.log_view.path or "", "the path")

    def action_pager(self) -> None:
        from svigil.tui.away.pager import open_in_pager

        if not (path := self.log_view.path) or self.log_view.is_empty:
            self.remark("There is no log to open.")
            return
        try:
            open_in_pager(self.app, self.session, path)
        except SvigilError as error:
            self.remark(str(error))

    def action_shell(self) -> None:
        from svigil.tui.away.shell import open_shell

        if not (task := self.selection.task):
            self.remark("There is no job to open a shell in.")
        elif self.session.simulated:
            self.remark("The simulated cluster has no nodes to open a shell on.")
        elif not self._is_a_colleagues():
            self.run_worker(open_shell(self.app, self.session, task), group="shell", exclusive=True)

    def action_open_server(self) -> None:
        from svigil.tui.screens.dialogs.server import ServerScreen

        if not (task := self.selection.task):
            self.remark("There is no job with a server to open.")
        elif self.session.simulated:
            self.remark("The simulated cluster has no servers to open.")
        elif not self._is_a_colleagues():
            self.app.push_screen(ServerScreen(self._forwards.of(self.session, task)))

    def action_help(self) -> None:
        from svigil.tui.screens.pages.help import HelpScreen

        self.app.push_screen(HelpScreen(self.keys))

    def action_open(self, name: str) -> None:
        from svigil.tui.screens.base import Framed

        factory, about = SCREENS[name]
        job = self.selection.own_job
        part = self.selection
        if name == "news" and not self.session.missed:
            part = next((own for own in self.board.own if self.session_of[own].missed), part)
        task = part.task
        if about is About.NOTHING:
            screen = factory(self.session_of[part])
        elif about is About.ANY_TASK:
            screen = factory(self.session, task if part.is_own else None)
        elif name != "details" and self._is_a_colleagues():
            return
        elif not (job and task):
            self.remark("There is no job to show.")
            return
        elif about is About.TASK:
            screen = factory(self.session, job, task)
        elif about is About.JOBS:
            screen = factory(self.session, sorted(self.selection.marks) or self._jobs_like(job))
        else:
            screen = factory(self.session, self._chosen_tasks(task))

        def closed(result: object) -> None:
            if isinstance(result, Task):
                self.attempt = result
                self.activate(self.log_view)
            elif isinstance(result, Jump) and not self.board.move_to(part, result.task_id):
                self.remark(f"{result.task_id} ended too long ago to be listed. `svigil {result.task_id}` shows it.")
            elif isinstance(result, Jump):
                self.activate(self.grid if result.key else self.log_view)
                if result.key:
                    self.call_later(self.run_action, self.keys[result.key].action)

        if isinstance(screen, Framed):
            screen.place = part.place
        self.app.push_screen(screen, closed)

    @cached_property
    def _forwards(self) -> "Forwards":
        from svigil.tui.forwards import Forwards

        return Forwards(self, self.keys["open"].shown[0])

    def _is_a_colleagues(self) -> bool:
        """Tells the user, if the job under the cursor is."""
        if task := not self.selection.is_own and self.selection.task:
            self.remark(f"This job is {task.owner}'s: svigil only shows it and its log.")
        return bool(task)

    def _pointed_at(self, verb: str = "") -> list[str]:
        """A whole group, a whole job or one task, by the active pane."""
        if self.pane is self.concerns:
            concern = self.selection.concern
            if concern and concern.action == verb and concern.action_ids:
                return list(concern.action_ids)
            return list(concern.task_ids) if concern else []
        chosen = self.selection.job if self.pane is self.jobs else self.selection.task
        workflow = self.selection.task and self.selection.snapshot.workflow_of(self.selection.task.job_id)
        if workflow and workflow.head and not workflow.head.active and verb == "requeue":
            return [workflow.head.id]  # the manager would not see the rerun of one of its jobs
        if isinstance(chosen, Job) and chosen.is_campaign:
            return [task.id for task in chosen.tasks if self._is_meant(task, verb)]
        return [chosen.id] if chosen else []

    def _is_meant(self, task: Task, verb: str) -> bool:
        """Of a campaign, the jobs that the same key would reach in an array."""
        if verb == "requeue":
            return self.selection.snapshot.verdict(task).outcome is Outcome.FAILED
        if verb in ("hold", "release", "update"):
            return task.phase is Phase.PENDING
        return task.active or not verb

    def _jobs_like(self, job: Job) -> list[str]:
        """Its campaign, or else the jobs of its name and folder."""
        snapshot = self.selection.snapshot
        if job.id in snapshot.campaign_of:
            return list(snapshot.campaign_of[job.id].job_ids)

        def likeness(own: Job) -> object:
            return own.id if own.is_array else (own.name, own.tasks[0].work_dir)

        return [own.id for own in snapshot.jobs if likeness(own) == likeness(job)]

    def _chosen_tasks(self, here: Task) -> list[Task]:
        ids = self.selection.marks or set(self._pointed_at() if self.pane is self.concerns else ())
        jobs = self.selection.snapshot.jobs if ids else ()
        return [task for job in jobs for task in job.cells if task.id in ids or job.id in ids] or [here]

    def _copy(self, text: str, what: str) -> None:
        if text:
            self.app.copy_to_clipboard(text.encode(errors="replace").decode())
        self.remark(f"Copied {what}." if text else "There is nothing to copy.")


def monitor_screen(sessions: Sequence[Session], keys: Mapping[str, Key]) -> MonitorScreen:
    """Textual takes bindings from a class, and these depend on the config."""
    actions = {word: key.action for key in keys.values() for word in key.keys.split()}
    actions |= {str(number): f"concern({number - 1})" for number in range(1, 10)}

    class BoundScreen(MonitorScreen, inherit_bindings=False):
        # With priority, a key is dealt with before the next is delivered, so typing ahead reaches what it opens.
        BINDINGS: ClassVar[list[BindingType]] = [
            Binding(word.replace(",", "comma"), action, priority=True) for word, action in actions.items()
        ]

    return BoundScreen(sessions, keys)
