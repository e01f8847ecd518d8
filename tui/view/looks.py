"""The glyph, colour and word for each state. No state is told by colour alone."""

import time
from typing import NamedTuple

from svigil.backend.model.findings import Cause, Detail
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Outlook
from svigil.backend.model.reading import Reading
from svigil.backend.model.units import DAY
from svigil.backend.slurm.reasons import never_starts, whereabouts

FILL = "▁▂▃▄▅▆▇█"


class Look(NamedTuple):
    glyph: str
    style: str
    word: str

    @property
    def troubled(self) -> bool:
        return self.style in ("bad", "warning")


PHASES = {
    Phase.COMPLETED: Look("✓", "good", "done"),
    Phase.FAILED: Look("✗", "bad", "failed"),
    Phase.CANCELLED: Look("⊘", "muted", "cancelled"),
    Phase.UNKNOWN: Look("?", "muted", "unknown"),
    Phase.RUNNING: Look("●", "accent", "running"),
    Phase.PENDING: Look("·", "muted", "pending"),
}
OUTLOOKS = {
    Outlook.WILL_TIME_OUT: Look("!", "warning", "will time out"),
    Outlook.AT_RISK: Look("!", "warning", "may time out"),
    Outlook.STALLED: Look("z", "warning", "stalled"),
}
DIVERGED = Look("~", "warning", "loss is NaN")
ERRING = Look("E", "bad", "error in its log")
ENDED_EARLY = Look("!", "warning", "ended early")
BLOCKED = Look("#", "warning", "never starts")
PAUSED = Look("‖", "muted", "held or suspended")
LEGEND = (
    *PHASES.values(),
    Look("▂▅▇", "accent", "running, by progress"),
    *(OUTLOOKS[Outlook.WILL_TIME_OUT], OUTLOOKS[Outlook.STALLED], DIVERGED, ERRING, BLOCKED, PAUSED),
)
_CONCERNS = {str(kind): look for kind, look in OUTLOOKS.items()} | {"nan_loss": DIVERGED, "never_starts": BLOCKED}


def look_of(task: Task, reading: Reading) -> Look:
    cause = reading.failure and reading.failure.cause
    if task.phase is Phase.PENDING:
        return BLOCKED if never_starts(task) else PAUSED if task.held else PHASES[task.phase]
    if task.phase is Phase.COMPLETED and reading.successor and not reading.findings:
        return PHASES[task.phase]
    if task.phase is Phase.COMPLETED and reading.proves_failure:
        return PHASES[Phase.FAILED]
    if reading.diagnosis and reading.diagnosis.kind == Detail.ENDED_EARLY:
        return ENDED_EARLY
    if task.phase in (Phase.RUNNING, Phase.COMPLETED) and cause and cause is not Cause.CANCELLED:
        return DIVERGED if cause is Cause.NAN_LOSS else ERRING
    if task.phase is not Phase.RUNNING:
        return PHASES[task.phase]
    if task.paused:
        return PAUSED
    if reading.outlook in OUTLOOKS:
        return OUTLOOKS[reading.outlook]
    if reading.progress and reading.progress.fraction is not None:
        return PHASES[task.phase]._replace(glyph=FILL[max(0, min(7, int(reading.progress.fraction * 8)))])
    return PHASES[task.phase]


def look_of_concern(kind: str) -> Look:
    if kind == "buffered":
        return Look("·", "muted", kind)
    failure = kind == "failed" or kind in list(Cause)
    return _CONCERNS.get(kind) or (PHASES[Phase.FAILED] if failure else Look("!", "warning", kind))


def state_words(task: Task) -> str:
    if task.elsewhere:
        return whereabouts(task)
    if task.held:
        return "held"
    spelled = {"TIMEOUT": "timed out", "NODE_FAIL": "node failed", "COMPLETED": "done", "UNKNOWN": "end unknown"}
    return spelled.get(task.state) or task.state.lower().replace("_", " ")


def moment(when: float, now: float) -> str:
    """In this machine's time zone, with as much of the date as is needed."""
    same_day = time.localtime(when)[:3] == time.localtime(now)[:3]
    layout = "%H:%M" if same_day else "%a %H:%M" if abs(when - now) < 6 * DAY else "%d %b %H:%M"
    return time.strftime(layout, time.localtime(when))
