"""Set or clear the rate and the total that a job, or one of its tasks, is held against."""

import textwrap
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Input, Label

from svigil.backend.errors import InputError, SvigilError
from svigil.backend.forecast.expectations import Expectation, parse_rate, parse_total
from svigil.backend.model.jobs import Job, Task
from svigil.backend.model.units import format_duration
from svigil.tui.screens.base import Dialog
from svigil.tui.session import Session
from svigil.tui.view.spans import Row, fit, on
from svigil.tui.widgets.rows import Rows


class EstimateScreen(Dialog[None]):
    DEFAULT_CSS = """
    EstimateScreen > #frame { width: 66; }
    EstimateScreen Horizontal { height: 1; }
    EstimateScreen Label { width: 9; color: $text-muted; }
    EstimateScreen Input { width: 1fr; }
    EstimateScreen #facts { height: 2; margin: 1 0; }
    EstimateScreen #verdict { height: 2; margin-top: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "app.focus_previous"),
        Binding("down", "app.focus_next"),
        Binding("ctrl+t", "scope"),
    ]
    leave_label = "leave"

    def __init__(self, session: Session, job: Job, task: Task) -> None:
        super().__init__("Estimate")
        self._session = session
        self._job = job
        self._subject = task
        self._reading = session.snapshot.reading(task)
        self._scopes = [job.id] if task.id == job.id else [job.id, task.id]
        if task.step is not None or session.expected(job, task.id):
            self._scopes.reverse()
        told = session.expected(job, self._scopes[0]) or Expectation()
        self._rate = Input(f"{told.rate:.6g}" if told.rate else "", "like 1.4, 84/min or 2.5s/step", id="rate")
        self._total = Input(f"{told.total:.0f}" if told.total else "", "like 50k; empty: as the log says", id="total")
        self._verdict = Rows(self._verdict_rows, id="verdict")
        self._refusal = ""

    def body(self) -> ComposeResult:
        yield Rows(self._fact_rows, id="facts")
        for name, field in (("rate", self._rate), ("total", self._total)):
            field.cursor_blink = False
            yield Horizontal(Label(name), field)
        yield self._verdict

    def on_mount(self) -> None:
        self._name_scope()

    def action_scope(self) -> None:
        self._scopes.reverse()
        self._name_scope()

    def on_input_changed(self) -> None:
        self._refusal = ""
        self._verdict.redraw()

    def on_input_submitted(self) -> None:
        self.run_worker(self._save(), exclusive=True)

    def _name_scope(self) -> None:
        scope = self._scopes[0]
        other = self._scopes[-1]
        whole = "all of " if scope == self._job.id != other else ""
        self.set_title(f"Estimate for {whole}{scope} {self._job.name if scope == self._job.id else self._subject.name}")
        switch = [("ctrl+t", f"only {other}" if whole else f"all of {other}")] if other != scope else []
        self.set_keys([("enter", "save"), *switch, ("tab", "next")])

    def _typed(self) -> Expectation | None:
        rate = self._rate.value.strip()
        total = self._total.value.strip()
        expectation = Expectation(parse_rate(rate) if rate else None, parse_total(total) if total else None)
        return expectation if rate or total else None

    async def _save(self) -> None:
        try:
            await self._session.expect(self._job, self._scopes[0], self._typed())
        except SvigilError as error:
            self._refusal = f"Not saved: {error}"
            self._verdict.redraw()
        else:
            self.dismiss(None)

    def _fact_rows(self, width: int, _: int) -> list[Row]:
        forecast = self._reading.forecast
        progress = self._reading.progress
        unit = progress.unit if progress else "step"
        estimate = forecast.estimate if forecast else None
        measured = f"{forecast.rate:.4g} {unit}/s, {forecast.basis}" if forecast and forecast.rate else "not yet"
        expected = f"{estimate.rate:.4g} {unit}/s, {estimate.source}" if estimate and estimate.rate else "none"
        facts = {"measured": measured, "estimate": expected}
        return [on(fit([(f"{name:10}", "muted"), (fact, "")], width), "surface") for name, fact in facts.items()]

    def _verdict_rows(self, width: int, height: int) -> list[Row]:
        try:
            words, style = (self._refusal, "bad") if self._refusal else (self._consequence(self._typed()), "muted")
        except InputError as error:
            words = error.hint
            style = "warning"
        return [on(fit([(line, style)], width), "surface") for line in textwrap.wrap(words, width) + [""] * height]

    def _consequence(self, typed: Expectation | None) -> str:
        if typed is None:
            return "Saving with both empty clears what you set."
        forecast = self._reading.forecast
        limit = self._subject.time_limit
        rate = typed.rate or (forecast and forecast.rate)
        total = typed.total or (forecast and forecast.goal)
        if not (rate and total):
            return ""
        against = f", and the limit is {format_duration(limit)}" if limit else ""
        return f"At {rate:.4g}/s, {total:,.0f} take {format_duration(total / rate)}{against}."
