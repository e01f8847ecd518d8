"""An action from the monitor: the plan follows the form, `y` carries it out, and the verified outcome is shown."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from svigil.backend import clock
from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.execution.execute import carry_out
from svigil.backend.actions.execution.preflight import ChangedError, check_unchanged
from svigil.backend.actions.fetch_context import merged
from svigil.backend.actions.intents import Intent
from svigil.backend.actions.plan import Plan, short
from svigil.backend.actions.registry import VERBS, look, plan_action
from svigil.backend.actions.verbs.adjust import NothingAskedError
from svigil.backend.actions.verbs.extend import denied
from svigil.backend.errors import InputError, SvigilError
from svigil.backend.history.journal import Entry
from svigil.backend.model.ids import JobRef
from svigil.backend.model.partitions import Capacity
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.text import listed, plain
from svigil.backend.slurm.resources.capacity import capacity
from svigil.tui.away.editor import edited
from svigil.tui.screens.action.form import FORMS, Field, Form, Switch
from svigil.tui.screens.action.parts import Passage, Settings
from svigil.tui.screens.base import Dialog
from svigil.tui.session import Session
from svigil.tui.view.plans import capacity_rows, other_way_rows, outcome_rows, plan_rows, said
from svigil.tui.view.spans import Row

# `y` counts only while a plan is on screen. These are the seconds before one may appear, in which stray keys run out.
FIRST_PAUSE = 0.4
CHANGE_PAUSE = 1.5
FOLLOW_EVERY = 0.5  # seconds between looks at the monitor's snapshot, which cost Slurm nothing


class ActionScreen(Dialog[Entry]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "confirm"),
        Binding("n,q", "leave"),
        Binding("enter", "close"),
        Binding("up,k", "slide(-1)"),
        Binding("down,j", "slide(1)"),
        Binding("pageup", "slide(-8)"),
        Binding("pagedown,space", "slide(8)"),
    ]
    DEFAULT_CSS = """
    ActionScreen Settings { margin-bottom: 1; }
    ActionScreen.roomy Settings, ActionScreen.roomy Passage { margin: 1 0; }
    """
    leave_label = "leave"

    def __init__(
        self,
        session: Session,
        verb: str,
        refs: Sequence[JobRef],
        snapshot: Snapshot,
        typed: Mapping[str, str] = {},
        reasons: tuple[str, ...] = (),
    ) -> None:
        """`typed` fills fields of the form, by name. `reasons` say why svigil chose these tasks, if it did."""
        super().__init__(f"{verb.capitalize()} {listed([short(str(ref)) for ref in merged(refs)], 3)}")
        self.place = session.place
        self._session = session
        self._verb = verb
        self._typed = typed
        self._reasons = reasons
        self._refs = refs
        self._snapshot = snapshot
        self._contexts: dict[str, ActionContext] = {}
        self._form: Form | None = None
        self._plan: tuple[ActionContext, Plan] | None = None
        self._entry: Entry | None = None
        self._capacity: Capacity | None = None
        self._notice = ""
        self._problem: SvigilError | None = None
        self._planning = True
        self._not_before = clock.monotonic() + FIRST_PAUSE
        self._sent = False
        self._overtaken = False
        self._leaders = {ref.leader for ref in refs}
        self._followed = snapshot.queue
        self._states = self._states_in(snapshot)
        self._passage = Passage()

    def body(self) -> ComposeResult:
        yield self._passage

    def on_mount(self) -> None:
        self._replan()
        self.set_interval(FOLLOW_EVERY, self._follow)

    def on_resize(self) -> None:
        self._draw()

    def on_key(self, event: events.Key) -> None:
        if not self._form or self.focused or self._sent:
            return
        for name, field in self._form.fields.items():
            if event.key == field.key and not field.hidden:
                self.query_one(f"#field-{name}").focus()
        for name, switch in self._form.shown_switches.items():
            if event.key == switch.key:
                self._form.flip(name)
                self._replan()
        if event.key == "e" and (scripts := self._editable()):
            self._edit(self._form, scripts)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._form and event.input.name and event.value != self._form.fields[event.input.name].text:
            self._form.set_text(event.input.name, event.value)
            self._replan()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.set_focus(None)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if event.widget.name == "partition":
            self.run_worker(self._fetch_capacity(), group="capacity", exclusive=True)
        self._draw()

    def on_descendant_blur(self) -> None:
        self._draw()

    def action_slide(self, down: int) -> None:
        self._passage.slide(down)

    def action_leave(self) -> None:
        if self.focused:
            self.set_focus(None)
        else:
            self.dismiss(self._entry)

    def action_close(self) -> None:
        if self._entry:
            self.dismiss(self._entry)

    def action_confirm(self) -> None:
        if self._planning or self._sent or not self._plan:
            return
        if self._plan[1].steps:
            self._sent = True
            self.app.run_worker(self._carry_out(*self._plan))  # the app's, so that leaving does not cut it short
        else:
            self.app.copy_to_clipboard("\n".join(self._plan[1].documents.values()))
            self._notice = "Copied."
        self._draw()

    def _editable(self) -> dict[str, str]:
        drafts = self._plan[1].drafts if self._plan else {}
        return drafts or (self._form.editable() if self._form else {})

    def _edit(self, form: Form, scripts: dict[str, str]) -> None:
        try:
            for name, script in scripts.items():
                form.set_script(name, edited(self.app, script))
            self._notice = ""
        except SvigilError as error:
            self._notice = str(error)
        self._plan = None
        self._not_before = clock.monotonic() + FIRST_PAUSE
        self._replan()
        self._draw()

    def _states_in(self, snapshot: Snapshot) -> list[object]:
        jobs = (job for job in snapshot.whole_jobs or snapshot.jobs if job.leader_id in self._leaders)
        return [(task.id, task.state, task.held, task.restarts, task.time_limit) for job in jobs for task in job.tasks]

    def _follow(self) -> None:
        """A snapshot can be older than the plan, so a change in it is only a reason to ask Slurm."""
        snapshot = self._session.snapshot
        if self._sent or self._planning or snapshot.queue is self._followed:
            return
        self._followed = snapshot.queue
        if (states := self._states_in(snapshot)) != self._states:
            self._states = states
            self.run_worker(self._check_plan(), group="check", exclusive=True)

    async def _check_plan(self) -> None:
        shown = self._plan
        try:
            if shown:
                await self._session.call(check_unchanged(self._session.cluster, *shown))
            elif self._problem:
                self._start_over(self._notice)
        except ChangedError as change:
            if self._plan is shown and not self._sent:
                self._overtake(f"{change.message}.")
        except SvigilError:
            pass  # It is checked again before it is carried out.

    def _overtake(self, notice: str) -> None:
        self._overtaken = True
        self._not_before = clock.monotonic() + CHANGE_PAUSE
        self._start_over(notice)

    def _replan(self) -> None:
        self._planning = True
        self.run_worker(self._make_plan(), group="plan", exclusive=True)

    async def _make_plan(self) -> None:
        try:
            if not self._form:
                self._form = await self._session.call(self._new_form())
                if self._form.fields or self._form.switches:
                    await self.query_one("#frame").mount(Settings(self._form), before=self._passage)
            planned = None if self._form.is_undecided else await self._session.call(self._planned(self._form.intent()))
            await asyncio.sleep(self._not_before - clock.monotonic())
            self._plan = planned
            self._problem = None
        except SvigilError as error:
            self._plan = None
            self._problem = error
            if self._form:
                self._form.offer(error.option)
        self._planning = False
        if self._plan and self._form:
            self._form.fit_to(self._plan[1])
            self.set_title(self._plan[1].title)
        self._draw()

    async def _new_form(self) -> Form:
        form = FORMS[self._verb](await self._context_for(self._verb))
        form.reasons = self._reasons
        for name in self._typed.keys() & form.fields.keys():
            form.set_text(name, self._typed[name])
        return form

    async def _planned(self, intent: Intent) -> tuple[ActionContext, Plan]:
        context = await self._context_for(intent.verb)
        return context, await plan_action(self._session.cluster, context, intent)

    async def _context_for(self, verb: str) -> ActionContext:
        if verb not in self._contexts:
            self._contexts[verb] = await look(self._session.cluster, VERBS[verb], self._refs, self._snapshot)
            self._contexts[verb].overtaken = self._overtaken
        return self._contexts[verb]

    async def _fetch_capacity(self) -> None:
        with suppress(SvigilError):
            self._capacity = await self._session.call(capacity(self._session.cluster.slurm))
            self._draw()

    async def _carry_out(self, context: ActionContext, plan: Plan) -> None:
        again = ""
        try:
            self._entry = await self._session.call(carry_out(self._session.cluster, context, plan, "monitor"))
        except ChangedError as change:
            again = f"{change.message}, so nothing was done."
        except InputError as refusal:
            again = str(refusal)
        except SvigilError as error:
            self._plan = None
            self._problem = error
        self._session.refresh()
        if not self.is_current:
            words = self._entry.summary if self._entry else again or self._problem
            self.app.notify(
                plain(f"{self.full_title if self.place else plan.title}: {words}"), markup=False, timeout=15
            )
            return
        if self._entry and self._form and (running := denied(self._form.intent(), plan, self._entry)):
            del self._form.switches["in-place"]  # and no other way is chosen for the user
            self._refs = [JobRef.parse(task.id) for task in running]
            self._start_over(" ".join(f"{result}." for result in self._entry.results or () if result.ok))
        elif again:
            self._overtake(again)
        else:
            self._draw()

    def _start_over(self, notice: str) -> None:
        self._notice = notice
        self._sent = False
        self._contexts = {}
        self._plan = None
        self._entry = None
        self._replan()
        self._draw()

    def _draw(self) -> None:
        roomy = self.size.height >= 22
        taken = 3
        self.set_class(roomy, "roomy")
        for settings in self.query(Settings):
            settings.display = not self._sent and settings.row_count > 0
            settings.sync()
            taken += (settings.row_count + 1) * settings.display
        self._passage.show(self._text, min(84, self.size.width) - 4, self.size.height - taken - 2 * roomy)
        self.set_keys(self._keys())

    def _text(self, width: int) -> Iterator[Row]:
        if not self._sent:
            yield from said("!", self._notice, width, "warning bold")
        if self._entry:
            yield from outcome_rows(self._entry, width)
        elif isinstance(self._problem, NothingAskedError):
            yield from said(" ", self._problem.hint, width, "muted")
        elif self._problem:
            yield from said("✗", self._with_keys(str(self._problem)), width, "bad")
        elif self._form and self._form.is_undecided:
            yield from other_way_rows(self._with_keys, width)
        elif self._sent or not self._plan:
            yield [("Carrying it out, and checking with Slurm…" if self._sent else "Asking Slurm…", "muted")]
        if self._capacity and self.focused and self.focused.name == "partition":
            yield from (*capacity_rows(self._capacity), [])
        if self._plan and not self._sent:
            yield from plan_rows(self._plan[1], width, spell=self._with_keys)

    def _with_keys(self, sentence: str) -> str:
        """A sentence names a flag; here, a key stands for it."""
        form = self._form
        settings: list[Field | Switch] = [*form.fields.values(), *form.switches.values()] if form else []
        for setting in (each for each in settings if each.flag):
            # In quotes, the same word is an example of a program's own option.
            sentence = re.sub(rf"(?<!'){setting.flag}(?![\w-])", f"[{setting.key}]", sentence)
        return sentence

    def _keys(self) -> list[tuple[str, str]]:
        if self.focused:
            return [("enter", "done"), ("tab", "next field")]
        if self._sent:
            return [("enter", "close")] if self._entry else []
        edit = [("e", "edit the script")] if self._editable() else []
        if not self._plan:
            return edit
        plan = self._plan[1]
        return [("y", plan.verb if plan.steps else "copy"), *edit, ("↑↓", "scroll")]
