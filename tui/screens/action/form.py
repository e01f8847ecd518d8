"""What can be set for each action, and the intent that the settings come to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, cast

from svigil.backend.actions import intents
from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import (
    Cancel,
    Extend,
    GivenEnvironment,
    Hold,
    How,
    Intent,
    Release,
    Requeue,
    Resume,
    Update,
)
from svigil.backend.actions.plan import Plan
from svigil.backend.actions.rerun.original_submission import script_job
from svigil.backend.actions.rerun.resume import ASK
from svigil.backend.actions.rerun.run_anyway import plan_run_anyway
from svigil.backend.actions.rerun.suggestions import combined
from svigil.backend.actions.verbs.extend import extendable, forecast_limit
from svigil.backend.actions.verbs.requeue import candidates, siblings, suggestions, waiting_tasks
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.units import MINUTE, format_size
from svigil.backend.slurm import control
from svigil.backend.slurm.control import Change

T = TypeVar("T")


@dataclass
class Field:
    key: str
    label: str
    placeholder: str = ""
    prefill: str = ""
    wide: bool = False
    hidden: bool = False
    flag: str = ""  # that of the doubt which it settles

    def __post_init__(self) -> None:
        self.text = self.prefill

    def value(self, parse: Callable[[str], T]) -> T | None:
        return parse(self.text) if self.text.strip() else None

    def typed(self, parse: Callable[[str], T]) -> T | None:
        """Only what differs from the prefill."""
        return None if self.text == self.prefill else self.value(parse)


@dataclass
class Switch:
    key: str
    label: str
    flag: str = ""  # what a plan's sentences call it
    on: bool = False
    exclusive: bool = False
    hidden: bool = False


class Form:
    def __init__(self, context: ActionContext) -> None:
        self.fields: dict[str, Field] = {}
        self.switches: dict[str, Switch] = {}
        self.scripts: dict[str, str] = {}
        self.reasons: tuple[str, ...] = ()  # why svigil chose the tasks, if it did

    def intent(self) -> Intent:
        raise NotImplementedError

    def set_text(self, name: str, text: str) -> None:
        self.fields[name].text = text

    def editable(self) -> dict[str, str]:
        """By job id, the script that would run."""
        return {}

    def set_script(self, name: str, text: str) -> None:
        self.scripts[name] = text

    def flip(self, name: str) -> None:
        chosen = self.switches[name]
        for switch in self.switches.values():
            switch.on = switch.on and not (chosen.exclusive and switch.exclusive)
        chosen.on = not chosen.on

    def fit_to(self, plan: Plan) -> None:
        """Show the fields and switches that settle the plan's doubts."""
        doubted = {doubt.option for doubt in plan.doubts}
        for option in doubted:
            self.offer(option)
        if "resume_with" in self.fields:
            asked = self.fields["resume_with"]
            asked.hidden = asked.hidden and ASK not in doubted and not any(ASK in each for each in plan.warnings)
        for name, field in self.fields.items():
            if field.flag and field.flag != ASK:
                field.hidden = not plan.launches or not (field.flag in doubted or self._corrected(name) is not None)

    def offer(self, option: str) -> None:
        """Show the switch that lifts a refusal."""
        for switch in self.switches.values():
            if option and switch.flag == option:
                switch.hidden = False

    @property
    def shown_switches(self) -> dict[str, Switch]:
        return {name: switch for name, switch in self.switches.items() if not switch.hidden}

    @property
    def is_undecided(self) -> bool:
        """Whether one of several ways has yet to be chosen."""
        ways = [switch.on for switch in self.switches.values() if switch.exclusive]
        return bool(ways) and not any(ways)

    def is_on(self, name: str) -> bool:
        return name in self.switches and self.switches[name].on

    def _add_arguments(self, context: ActionContext) -> None:
        if recipe := context.only_recipe:
            if recipe.line_doubt:
                self.fields["line"] = Field("g", "sbatch", prefill=recipe.line, wide=True, hidden=True, flag="--line")
            elif recipe.doubt:
                self.fields["arguments"] = Field(
                    "g", "arguments", prefill=recipe.arguments, wide=True, hidden=True, flag="--args"
                )
            self.fields["environment"] = Field("v", "variables", "NAME=VALUE", wide=True, hidden=True, flag="--env")

    def _add_resume(self, context: ActionContext, tasks: list[Task], key: str, *, on: bool) -> None:
        if any(task.id in context.checkpoints for task in tasks):
            self.switches["resume"] = Switch(key, "resume", "--resume", on=on)
            self.fields["resume_with"] = Field("h", "resume by", "--resume {}", wide=True, hidden=True, flag=ASK)

    def _resume(self, *, is_required: bool = True) -> Resume | None:
        typed = self.fields["resume_with"].value(intents.parse_resume) if "resume_with" in self.fields else None
        return typed or (Resume(is_required=is_required) if self.is_on("resume") else None)

    def _environment(self) -> GivenEnvironment | None:
        return self.fields["environment"].value(intents.parse_environment) if "environment" in self.fields else None

    def _corrected(self, name: str) -> str | None:
        field = self.fields.get(name)
        return field.text if field and field.text != field.prefill else None


class CancelForm(Form):
    def __init__(self, context: ActionContext) -> None:
        super().__init__(context)
        phases = {task.phase for task in context.targets}
        if Phase.RUNNING in phases:
            self.fields["signal"] = Field("s", "signal", "instead, like USR1", wide=True)
            if Phase.PENDING in phases:
                self.switches["pending"] = Switch("p", "only the pending tasks")

    def intent(self) -> Intent:
        signal = self.fields["signal"].value(intents.parse_signal) if self.fields else None
        return Cancel(pending_only=self.is_on("pending"), signal=signal, reasons=self.reasons)


class RequeueForm(Form):
    def __init__(self, context: ActionContext) -> None:
        super().__init__(context)
        tasks = candidates(context, Requeue())
        hint = combined(list(suggestions(context, tasks, Requeue()).values()))
        task = (tasks or context.targets)[0]
        self.fields = {
            "memory": Field("m", "memory", _size(task.memory and task.memory // task.node_count), _size(hint.memory)),
            "time_limit": Field("t", "time", _time(task.time_limit), _time(hint.time_limit)),
            "partition": Field("p", "partition", task.partition),
            "excluded": Field("x", "exclude", "nodes", ",".join(hint.excluded or ())),
        }
        if any(len(association.qos) > 1 for association in context.limits.associations):
            self.fields["qos"] = Field("u", "QOS", task.qos)
        if any(task.step is None for task in context.targets):
            self._add_arguments(context)
            remedies = (context.verdict(each).remedy for each in tasks)
            self._add_resume(context, tasks, "c", on=any(each and each.change == "resume" for each in remedies))
            if any(recipe.edited for recipe in context.recipes.values()):
                self.switches["edited"] = Switch("s", "edited script", "--edited")
            if waiting_tasks(context, {task.job_id for task in context.targets}):
                self.switches["siblings"] = Switch(
                    "w", "for waiting tasks too", "--siblings", hidden=not siblings(context)
                )
            if any(task.queued for task in context.targets):
                self.switches["new"] = Switch("a", "new job", "--new")
        self.switches["again"] = Switch("i", "run it again", "--again", hidden=True)
        if context.profile.max_gpus and task.gpus:
            self.switches["over_cap"] = Switch("o", "over the cap", "--over-cap", hidden=True)
        if plan_run_anyway(context, Requeue(), tasks):  # nothing is rerun, so there is nothing to set
            settings: list[Field | Switch] = [*self.fields.values(), *self.switches.values()]
            for setting in settings:
                setting.hidden = True
        self._job_id = script_job(task.job_id)
        self._recipe = context.only_recipe if task.step is None and task.batch else None

    def editable(self) -> dict[str, str]:
        if not (recipe := self._recipe):
            return {}
        is_file_meant = self.is_on("edited") or self.is_on("siblings") or not recipe.request.script
        script = recipe.edited if is_file_meant and recipe.edited else recipe.request.script
        return {self._job_id: self.scripts.get(self._job_id, script)} if script else {}

    def set_script(self, name: str, text: str) -> None:
        if self.editable().get(name) == text:
            return
        super().set_script(name, text)
        if name == self._job_id:
            self.offer("--siblings")
            self.switches.pop("edited", None)  # the choice between the two other scripts

    def intent(self) -> Intent:
        """A suggestion that is left as it is goes only to the tasks whose cause calls for it."""
        fields = self.fields
        return Requeue(
            change=Change(
                memory=fields["memory"].typed(intents.parse_memory),
                time_limit=fields["time_limit"].typed(intents.parse_limit),
                partition=fields["partition"].typed(intents.parse_partitions),
                qos=fields["qos"].typed(intents.parse_qos) if "qos" in fields else None,
                excluded=fields["excluded"].typed(intents.parse_nodes),
            ),
            declined=frozenset(
                name for name in intents.NO_SUGGESTIONS & fields.keys() if not fields[name].text.strip()
            ),
            edited=self.is_on("edited") or self.is_on("siblings"),
            siblings=self.is_on("siblings"),
            arguments=self._corrected("arguments"),
            line=self._corrected("line"),
            environment=self._environment(),
            scripts=dict(self.scripts),
            new=self.is_on("new"),
            again=self.is_on("again"),
            resume=self._resume(),
            over_cap=self.is_on("over_cap"),
        )


class ExtendForm(Form):
    def __init__(self, context: ActionContext) -> None:
        super().__init__(context)
        tasks = extendable(context)
        forecast = forecast_limit(context)
        half = control.minutes((tasks[0].time_limit or 0) / 2) * MINUTE if tasks and not forecast else None
        self.fields = {"by": Field("b", "by", "", _time(half)), "to": Field("t", "to", "", _time(forecast))}
        self._add_arguments(context)
        self.switches = {
            "in-place": Switch("i", "in place", on=True, exclusive=True),
            "follow-on": Switch("f", "follow-on", "--follow-on", exclusive=True),
            "restart": Switch("r", "restart", "--restart", exclusive=True),
            "request": Switch("a", "ask", "--request", exclusive=True),
        }
        self._add_resume(context, tasks, "c", on=True)

    def set_text(self, name: str, text: str) -> None:
        super().set_text(name, text)
        if text and name in ("by", "to"):
            self.fields["to" if name == "by" else "by"].text = ""

    def intent(self) -> Intent:
        how = next(name for name, switch in self.switches.items() if switch.on and switch.exclusive)
        starts_again = how in ("follow-on", "restart")
        return Extend(
            by=self.fields["by"].value(intents.parse_time),
            to=self.fields["to"].value(intents.parse_time),
            how=cast("How", how),
            arguments=self._corrected("arguments") if starts_again else None,
            line=self._corrected("line"),
            environment=self._environment(),
            resume=self._resume(is_required=False) if starts_again else None,
            from_zero="resume" in self.switches and not self._resume(),
        )


class UpdateForm(Form):
    def __init__(self, context: ActionContext) -> None:
        super().__init__(context)
        task = context.targets[-1]
        self.fields = {"partition": Field("p", "partitions", task.partition), "after": Field("d", "depend on", "a job")}
        self.fields["time"] = Field("l", "time limit", _time(task.time_limit))
        if task.gpus > 1:
            self.fields["gpus"] = Field("g", "GPUs", str(task.gpus))
        if task.spans:
            self.fields["throttle"] = Field("t", "throttle", str(context.jobs[task.job_id].throttle or ""))
        if any(task.dependency for task in context.targets if task.active):
            self.switches["replace"] = Switch("r", "replace the dependency")

    def intent(self) -> Intent:
        return Update(
            throttle=self.fields["throttle"].value(intents.parse_throttle) if "throttle" in self.fields else None,
            dependency=self.fields["after"].value(str) or ("" if self.is_on("replace") else None),
            replace=self.is_on("replace"),
            partition=self.fields["partition"].value(intents.parse_partitions),
            time_limit=self.fields["time"].value(intents.parse_limit),
            gpus=self.fields["gpus"].value(intents.parse_gpus) if "gpus" in self.fields else None,
        )


class HoldForm(Form):
    def intent(self) -> Intent:
        return Hold()


class ReleaseForm(Form):
    def intent(self) -> Intent:
        return Release()


FORMS: dict[str, type[Form]] = {
    "cancel": CancelForm,
    "requeue": RequeueForm,
    "extend": ExtendForm,
    "hold": HoldForm,
    "release": ReleaseForm,
    "update": UpdateForm,
}


def _size(size: int | None) -> str:
    return format_size(size) if size else ""


def _time(seconds: float | None) -> str:
    return intents.spell_time(seconds or 0)
