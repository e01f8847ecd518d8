"""Follows the lines in which vLLM's engine reports its throughput. They go on when it is stuck."""

import re
from collections.abc import Sequence
from enum import Enum

from svigil.backend.model.units import DAY, HOUR, MINUTE
from svigil.backend.probe.logs.loglines import Line

_REPORT = re.compile(
    r"(\d\d):(\d\d):(\d\d)\b.*Avg prompt throughput: (?P<read>[\d.]+) tokens/s, Avg generation throughput: "
    r"(?P<report>(?P<made>[\d.]+) tokens/s, Running: (?P<running>\d+) reqs,"
    r".*?(?:Waiting|Pending): (?P<waiting>\d+) reqs)"
)
_ANSWER = re.compile(r'"POST /\S* HTTP/[\d.]+" 200')


class Load(Enum):
    WORKING = "working"
    IDLE = "idle"
    STUCK = "stuck"  # it has requests, and makes no tokens


class Engine:
    def __init__(self) -> None:
        self.load = Load.WORKING
        self.report = ""  # the latest
        self.seconds = 0.0  # from the first report of this load to the latest, by the log's clock
        self.since: float | None = None  # the epoch time of that first report
        self._time_of_day = 0

    def read(self, lines: Sequence[Line], changed_at: float) -> None:
        for _, text in lines:
            if "tokens/s, Running: " in text and (found := _REPORT.search(text)):
                self._take(found)
            elif self.load is not Load.WORKING and _ANSWER.search(text):
                self.load = Load.WORKING
        if self.since is None and self.report:
            # Only the seconds of the log's clock are used, since its time zone is not known. With them, every
            # instance comes to the same moment, and so tells of one stall.
            lateness = (int(changed_at) - self._time_of_day + 5) % MINUTE - 5
            self.since = int(changed_at) - lateness - self.seconds

    def _take(self, found: re.Match[str]) -> None:
        time_of_day = int(found[1]) * HOUR + int(found[2]) * MINUTE + int(found[3])
        makes_tokens = (found["read"] + found["made"]).strip("0.")
        has_requests = (found["running"] + found["waiting"]).strip("0")
        load = Load.WORKING if makes_tokens else Load.STUCK if has_requests else Load.IDLE
        if load is self.load:
            # The lines of several processes can be a little out of order.
            self.seconds += (time_of_day - self._time_of_day + MINUTE) % DAY - MINUTE
        else:
            self.seconds, self.since = 0, None
        self.load, self.report, self._time_of_day = load, found["report"], time_of_day
