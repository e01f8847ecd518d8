"""The log's own clock: when a line of progress was written, by its timestamp or by the lines before it."""

import re
from collections import deque
from contextlib import suppress
from datetime import date

from svigil.backend.logs.progress.tick import Purpose, Tick
from svigil.backend.model.units import DAY, HOUR, MINUTE

NEAR = 3  # lines before one of progress, whose timestamp counts as its own
HABIT = 3  # lines of progress in a row with such a neighbour, so that a banner's date starts no clock
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = "|".join(_MONTHS)
_TIME = re.compile(
    r"(?:(?:(?P<year>\d{4})[-/])?(?P<month>\d\d)[-/](?P<day>\d\d)(?:/(?P<late_year>\d{4}))?[ T_,-]{1,2}"
    r"|\b[IWE](?P<glog>\d{4}) "
    rf"|\b(?P<name>{_MONTH})[ -]{{1,2}}(?P<name_day>\d\d?),?(?: \d{{4}})? "
    rf"|\b(?P<day_first>\d\d?)[ -](?P<late_name>{_MONTH})[ -]\d{{4}},? "
    r"|^|(?<=\[)|(?<=\d ))"
    r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d(?:[.,]\d{1,6})?)(?![\d<])(?: ?(?P<half>[AP])M\b)?"
)
_UNIX = re.compile(r"""(?:^\[?|\b(?:_?time(?:stamp)?|ts)["']?[:=] ?)([12]\d{9}\.\d+)\b""")
_KERAS_EPOCH = re.compile(r" ?(?:- )?(\d{1,7})s - loss")  # on the line after `Epoch 3/10`
_EPOCH_TOOK = re.compile(
    r"(?i)(?:(?<!total )(?<!total_)(?<!batch )(?<!data )(?<![a-z])time(?: taken)?|took|duration|(?:done|ed) in)"
    r"[ :=]{1,3}(?:(\d{1,4}) ?m(?:in)? )?(\d{1,7}(?:\.\d+)?) ?(s|secs?|seconds|min|minutes)\b(?!/)"
)


def timestamp(line: str) -> float | None:
    """The time near the start of a line, in seconds from any origin. With no date, from midnight."""
    if not (found := _TIME.search(line, 0, 80)) or re.search(r"(?i)eta|finish", line[: found.start()]):
        return float(unix[1]) if (unix := _UNIX.search(line)) else None
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "P" else 0)
    return _days(found) * DAY + hour * HOUR + int(found["minute"]) * MINUTE + float(found["second"].replace(",", "."))


def _days(found: re.Match[str]) -> int:
    glog = found["glog"] or ""
    name = found["name"] or found["late_name"]
    month = _MONTHS.index(name) + 1 if name else found["month"] or glog[:2]
    day = found["name_day"] or found["day_first"] or found["day"] or glog[2:]
    with suppress(ValueError):
        return date(int(found["year"] or found["late_year"] or 2000), int(month), int(day)).toordinal()
    return 0


class Clock:
    """Shown every line that is read, it tells the time of those that hold progress."""

    def __init__(self) -> None:
        self._before: deque[str] = deque(maxlen=NEAR)
        self._streak = 0
        self._epochs = _EpochTimes()

    def read(self, line: str, tick: Tick | None) -> float | None:
        if not tick:
            self._before.append(line)
            return None
        before = [*self._before]
        self._before.clear()
        if (stamp := timestamp(line)) is not None or tick.elapsed is not None or tick.step_time:
            return stamp
        if tick.loop == "epoch" and (seconds := self._epochs.read(line, before, tick.done)) is not None:
            return seconds
        if tick.loop == "keras":
            return None  # its bar tells the time when it is full
        stamp = next((stamp for stamp in map(timestamp, reversed(before)) if stamp is not None), None)
        self._streak = 0 if stamp is None else self._streak + 1
        return stamp if self._streak >= HABIT or tick.purpose is Purpose.WORKFLOW else None

    def skip(self) -> None:
        self._before.clear()


class _EpochTimes:
    """The sum of how long each epoch is said to have taken."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None  # an epoch, and its seconds
        self._latest = 0.0
        self._sum = 0.0
        self._every_epoch = False

    def read(self, line: str, before: list[str], epoch: float) -> float | None:
        if found := _EPOCH_TOOK.search(line):
            seconds = float(found[1] or 0) * MINUTE + float(found[2]) * (MINUTE if found[3][0] in "mM" else 1)
        elif found := next(filter(None, map(_KERAS_EPOCH.match, before)), None):
            seconds = float(found[1])
        else:
            return None
        if not self._first or epoch < self._latest:
            self._first = epoch, seconds
            self._latest = epoch
            self._sum = seconds
            self._every_epoch = False
        first_epoch, first_seconds = self._first
        self._every_epoch = self._every_epoch or epoch == self._latest + 1
        # A time that grows with the number of epochs is the whole run's already.
        is_a_sum = seconds > first_seconds * (1 + (epoch - first_epoch) / 2)
        self._sum = seconds if is_a_sum and epoch > first_epoch else self._sum + seconds * (epoch - self._latest)
        self._latest = epoch
        # Printed only now and then, it may be the time of one epoch or of all since the last line.
        return self._sum if self._every_epoch else None
