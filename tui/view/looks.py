"""The glyph, colour and word for each state. No state is told by colour alone."""

import time
from typing import NamedTuple

from svigil.backend.model.findings import Cause
from svigil.backend.model.jobs import Task
from svigil.backend.model.progress import Outlook
from svigil.backend.model.reading import Reading
from svigil.backend.model.roles import Role
from svigil.backend.model.units import DAY
from svigil.backend.model.verdict import BY_RECORD, Outcome, Verdict
from svigil.backend.slurm.reasons import never_starts, whereabouts

FILL = "▁▂▃▄▅▆▇█"


class Look(NamedTuple):
    glyph: str
    style: str
    word: str

    @property
    def troubled(self) -> bool:
        return self.style in ("bad", "warning")


OUTCOMES = {
    Outcome.SUCCEEDED: Look("✓", "good", "done"),
    Outcome.CONTINUED: Look("→", "muted", "continued"),
    Outcome.UNCHECKED: Look("○", "muted", "unchecked"),
    Outcome.DOUBTFUL: Look("!", "warning", "doubtful"),
    Outcome.FAILED: Look("✗", "bad", "failed"),
    Outcome.CANCELLED: Look("⊘", "muted", "cancelled"),
    Outcome.UNKNOWN: Look("?", "muted", "unknown"),
    Outcome.RUNNING: Look("●", "accent", "running"),
    Outcome.PENDING: Look("·", "muted", "pending"),
}
OUTLOOKS = {
    Outlook.WILL_TIME_OUT: Look("!", "warning", "will time out"),
    Outlook.AT_RISK: Look("!", "warning", "may time out"),
    Outlook.STALLED: Look("z", "warning", "stalled"),
}
UP = OUTCOMES[Outcome.RUNNING]._replace(word="up")
DIVERGED = Look("~", "warning", "diverged")
ERRING = Look("E", "bad", "error in its log")
BLOCKED = Look("#", "warning", "never starts")
PAUSED = Look("‖", "muted", "held or suspended")
LEGEND = (
    *OUTCOMES.values(),
    Look("▂▅▇", "accent", "running, by progress"),
    *(OUTLOOKS[Outlook.WILL_TIME_OUT], OUTLOOKS[Outlook.STALLED], DIVERGED, ERRING, BLOCKED, PAUSED),
)
_CONCERNS = {str(kind): look for kind, look in OUTLOOKS.items()}
_CONCERNS |= {"nan_loss": DIVERGED, "never_starts": BLOCKED, "hung": OUTCOMES[Outcome.FAILED]}


def look_of(task: Task, reading: Reading, verdict: Verdict) -> Look:
    look = OUTCOMES[verdict.outcome]
    problem = verdict.problem
    if verdict.outcome is Outcome.PENDING:
        return BLOCKED if never_starts(task) else PAUSED if task.held else look
    if problem and problem.cause is Cause.NAN_LOSS and verdict.outcome in (Outcome.RUNNING, Outcome.DOUBTFUL):
        return DIVERGED
    if verdict.outcome is not Outcome.RUNNING:
        return look
    if problem:
        return ERRING
    if task.paused:
        return PAUSED
    if reading.outlook in OUTLOOKS:
        return OUTLOOKS[reading.outlook]
    if verdict.role is Role.SERVICE:
        return UP
    if reading.progress and reading.progress.fraction is not None:
        return look._replace(glyph=FILL[max(0, min(7, int(reading.progress.fraction * 8)))])
    return look


def look_of_concern(kind: str) -> Look:
    if kind == "buffered":
        return Look("·", "muted", kind)
    failure = kind == "failed" or kind in list(Cause)
    return _CONCERNS.get(kind) or (OUTCOMES[Outcome.FAILED] if failure else Look("!", "warning", kind))


def count_style(outcome: Outcome) -> str:
    look = OUTCOMES[outcome]
    return look.style if look.troubled else "" if outcome is Outcome.RUNNING else "muted"


def ending_words(task: Task, verdict: Verdict) -> str:
    """Say how a task stands: in Slurm's words where they agree with the verdict, since they tell more."""
    if verdict.role.stands_by and verdict.outcome in (Outcome.SUCCEEDED, Outcome.CONTINUED) and not verdict.problem:
        return "ended"
    if verdict.outcome is BY_RECORD[task.phase].outcome and verdict.outcome is not Outcome.UNCHECKED:
        return state_words(task)
    return OUTCOMES[verdict.outcome].word


def state_words(task: Task) -> str:
    if task.elsewhere:
        return whereabouts(task)
    if task.held:
        return "held"
    spelled = {"TIMEOUT": "timed out", "NODE_FAIL": "node failed", "UNKNOWN": "end unknown"}
    return spelled.get(task.state) or task.state.lower().replace("_", " ")


def moment(when: float, now: float) -> str:
    """In this machine's time zone, with as much of the date as is needed."""
    same_day = time.localtime(when)[:3] == time.localtime(now)[:3]
    layout = "%H:%M" if same_day else "%a %H:%M" if abs(when - now) < 6 * DAY else "%d %b %H:%M"
    return time.strftime(layout, time.localtime(when))
