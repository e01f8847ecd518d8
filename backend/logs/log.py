"""All that is known of one log file. It does no I/O: it makes requests for the probe, and takes its reports."""

import errno
import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import structs

from svigil.backend.config.logs import LogSettings
from svigil.backend.logs import ranks
from svigil.backend.logs.catalog import BLOCKS
from svigil.backend.logs.engine import Engine
from svigil.backend.logs.marks import Marks, mark_for
from svigil.backend.logs.openings import Openings
from svigil.backend.logs.progress import ProgressReader
from svigil.backend.logs.rules import WORDS
from svigil.backend.model.findings import Cause
from svigil.backend.model.progress import Trace
from svigil.backend.model.text import plain
from svigil.backend.model.units import MINUTE
from svigil.backend.probe.logs.loglines import Line

SLICE = 64 << 20  # of the backlog, searched by one request
HINTS = 8  # lines kept for each hint word
LAST_LINES = 12
TAIL = 40  # lines, since a site's summary of the job may follow the program's last words
# srun says this again every minute or so, which is no sign of life.
STEP_WAITS = re.compile(r"srun: .*(?:step creation (?:temporarily|still) disabled|queued and waiting for resources)")
Cursor = dict[str, Any]  # how far a file has been read; the probe makes it


def sought(settings: LogSettings, hint_words: Sequence[str] = ()) -> dict[str, Any]:
    """What the probe is to look for."""
    return {
        "words": [*WORDS, *ranks.WORDS, *hint_words],
        "blocks": BLOCKS,
        "errors": [*(rule.pattern for rule in settings.rules), *settings.errors],
        "ignore": list(settings.ignore),
        "progress": list(settings.progress),
    }


def runaway_notice(pattern: str) -> str:
    return f"The pattern '{plain(pattern)}' under [logs] takes too long, and is not being used"


class Log:
    def __init__(
        self, path: str, settings: LogSettings, earlier: Cursor | None = None, samples: int = 256, restarts: int = 0
    ) -> None:
        """What lies before `earlier` is a previous attempt's. `samples` bounds the history of its progress."""
        self._restarts = restarts
        self.path = path
        self.problem = ""  # why it could not be read the last time
        self.errno: int | None = None
        self.skimmed = False  # it has grown, by nothing that looks like an error, and that is yet to be read
        self._longest_silence = 0.0
        self._open_pause = 0.0  # a silence that other lines have ended, but no work
        self._silence = 0.0  # since its last change, when it was last looked at
        self._settings = settings
        self.cursor = earlier
        self._rerun = bool(earlier)
        self._samples = samples
        self._forget()

    def _forget(self) -> None:
        self.marks = Marks()
        self.progress = ProgressReader(self._samples)
        self.erred_at: float | None = None  # about when its latest error was written
        self.hints: dict[str, str] = {}  # the latest lines that hold a hint word, oldest first, each with its word
        self.ranks = ranks.Ranks()
        self.tail: list[Line] = []  # its last lines that are not blank
        self.openings = Openings()
        self.engine = Engine()
        self.spoke_at: float | None = None  # like `changed_at`, but for srun's word that a step still waits
        self.last_growth = 0  # bytes, between the last two looks that differed
        self.backlog: list[range] = []  # bytes that have yet to be searched for errors

    @property
    def size(self) -> int:
        return self.cursor["size"] if self.cursor else 0

    @property
    def changed_at(self) -> float | None:
        return self.cursor["mtime"] if self.cursor else None

    @property
    def last_lines(self) -> list[str]:
        return [text for _, text in self.tail[-LAST_LINES:]]

    @property
    def missing(self) -> bool:
        return self.errno == errno.ENOENT

    @property
    def longest_pause(self) -> float:
        """The longest silence after which its work went on, as svigil saw it or by the log's own clock."""
        return max(self._longest_silence, loop.longest_pause if (loop := self.progress.main) else 0)

    @property
    def fresh(self) -> bool:
        """Whether nothing has been read of it yet."""
        return self.cursor is None or self._rerun

    @property
    def _has_begun(self) -> bool:
        return bool(self.progress.main and self.progress.main.moves)

    @property
    def _worked_at(self) -> int:
        return self.progress.main.moved_offset if self.progress.main else self.size

    def request(self, budget: int, skim: float = 0) -> dict[str, Any]:
        return {"path": self.path, "cursor": self.cursor, "budget": budget, "rerun": self._rerun, "skim": skim}

    def take(self, report: Mapping[str, Any], now: float, *, final: bool, hint_words: Sequence[str] = ()) -> None:
        """`final`: nothing more will be written, so a last line with no end is whole."""
        self.problem = report.get("problem", "")
        self.errno = report.get("errno")
        self.skimmed = "skimmed" in report
        if "cursor" not in report:
            if self.cursor and not (self.problem or self._rerun or self.skimmed):
                self._silence = now - self.cursor["mtime"]
            return
        if self.cursor and report["anew"]:
            self._forget()
        self._open_pause = max(self._open_pause, self._silence)
        self._silence = 0.0
        had_begun = self._has_begun
        worked_at = self._worked_at
        begins = _after_last_run(report["hits"], final) if self._restarts and self.fresh else 0
        self.last_growth = report["cursor"]["size"] - (0 if report["anew"] else self.size)
        self.cursor = report["cursor"]
        self._take_tail([line for line in report["excerpts"][-1]["lines"] if line[0] >= begins])
        self._rerun = False
        whole_until = report["cursor"]["size" if final or report["redrawn"] else "resume"]
        every_line = []
        for index, excerpt in enumerate(excerpts := report["excerpts"]):
            if index:
                self.progress.skip(epoch_is_told=len(excerpts) == 2)
            lines = [line for line in excerpt["lines"] if begins <= line[0] < whole_until]
            every_line += lines
            self.openings.read(lines)
            at = self.changed_at if excerpt is excerpts[-1] else None
            self.progress.read(lines, dict(excerpt["counters"]), at)
        self.engine.read(every_line, report["cursor"]["mtime"])
        if self._has_begun and not had_begun:
            self._longest_silence = self._open_pause = 0  # its start-up will not come again
        elif self._worked_at != worked_at and not any("CANCELLED AT" in hit["line"] for hit in report["hits"]):
            self._longest_silence = max(self._longest_silence, self._open_pause)
            self._open_pause = 0
        if unsearched := range(max(begins, report["start"]), report["searched"]):
            self.backlog.append(unsearched)
        self._take_hits([hit for hit in report["hits"] if hit["offset"] >= begins], hint_words)

    def fail(self, problem: str) -> None:
        """The probe gave no report. What is known stays."""
        self.problem = problem
        self.skimmed = False
        self.errno = None

    def next_slice(self) -> range:
        """From the end backwards, since that is where a cause most often lies."""
        return self.backlog[-1][-SLICE:]

    def take_slice(self, part: range, report: Mapping[str, Any], hint_words: Sequence[str] = ()) -> None:
        for index, waiting in enumerate(self.backlog):
            if waiting.stop == part.stop:  # unless the file was written anew meanwhile
                rest = range(waiting.start, part.start)
                self.backlog[index : index + 1] = [rest] if rest and "hits" in report else []
                self._take_hits(report.get("hits", ()), hint_words)
                return

    def _take_tail(self, lines: list[Line]) -> None:
        new = [(offset, text) for offset, text in lines[-2 * TAIL :] if text.strip()]
        # A line that had no end yet is sent again.
        self.tail = [*(line for line in self.tail if not new or line[0] < new[0][0]), *new][-TAIL:]
        if self.spoke_at is None or not new or not all(STEP_WAITS.match(text) for _, text in new):
            self.spoke_at = self.changed_at

    def _take_hits(self, hits: list[dict[str, Any]], hint_words: Sequence[str]) -> None:
        marks = []
        repeats = 0
        for hit in hits:
            if word := next((word for word in hint_words if word in hit["line"]), None):
                self._take_hint(hit["line"], word)
            if mark := mark_for(hit, self.path, self._settings.rules):
                marks.append(mark)
                repeats += hit.get("count", 1) - 1 if mark.cause is not Cause.NAN_LOSS else 0
            self.ranks.take(hit["line"], hit.get("count", 1), is_complaint=bool(mark and mark.cause is Cause.NCCL))
        if marks:
            self.erred_at = self.changed_at
            self.marks.add(marks, repeats, self.progress.sane_offset)

    def _take_hint(self, line: str, word: str) -> None:
        """Each word has its own allowance, so that a frequent one pushes out no other's lines."""
        self.hints.pop(line, None)  # a line that comes again is the latest
        self.hints[line] = word
        alike = [kept for kept, its_word in self.hints.items() if its_word == word]
        if len(alike) > HINTS:
            del self.hints[alike[0]]


def _after_last_run(hits: Sequence[Mapping[str, Any]], final: bool) -> int:
    """In a log that is appended to, Slurm's notice parts the attempts. The last may be this one's, if it has ended."""
    notices = [hit for hit in hits if "*** JOB " in hit["line"]]
    if final and notices and "REQUEUE" not in notices[-1]["line"]:
        notices.pop()
    return notices[-1]["offset"] + 1 if notices else 0


def main_log(logs: Sequence[Log]) -> Log | None:
    """The one with the likeliest main loop. Of programs that ran one after another, the latest counts."""
    loops = [(loop, log) for log in logs if (loop := log.progress.main)]
    if not loops:
        return None
    latest = max(loop.reached_at or 0 for loop, _ in loops)
    current = [(loop, log) for loop, log in loops if not (loop.ends_lap and (loop.reached_at or 0) < latest - 1)]
    _, best = max(current, key=lambda pair: (pair[0].standing, (pair[0].reached_at or 0) > latest - MINUTE))
    return best


def main_trace(logs: Sequence[Log]) -> Trace | None:
    """A loop's bar is often in stderr while its loss is in stdout."""
    if not (best := main_log(logs)):
        return None
    loops = [loop for log in logs if (loop := log.progress.main)]
    trace = best.progress.trace
    if trace and not trace.latest.metrics and (others := [loop.metrics for loop in loops if loop.metrics]):
        return structs.replace(trace, latest=structs.replace(trace.latest, metrics=others[0]))
    return trace
