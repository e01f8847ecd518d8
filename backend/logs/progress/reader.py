"""Finds the main loop among all the loops of a log."""

import math
import re
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec import structs

from svigil.backend.logs.catalog import LAUNCHER
from svigil.backend.logs.progress import bars, counters, fields
from svigil.backend.logs.progress.announcements import pause_announced
from svigil.backend.logs.progress.clock import Clock
from svigil.backend.logs.progress.loop import Loop, thinned
from svigil.backend.logs.progress.main_loop import takes_over
from svigil.backend.logs.progress.programs import programs
from svigil.backend.logs.progress.tick import Purpose, Tick
from svigil.backend.model.progress import Trace
from svigil.backend.model.units import MINUTE
from svigil.backend.probe.logs.loglines import Line, after_last_break, split

MOST_LOOPS = 16
MOST_RUNS = 16
MOST_REMARKS = 8
EARLIER_SAMPLES = 24  # of an earlier run, which are enough to tell whether its loss had exploded
STRIDE = 16
RANKS_AHEAD = 10  # lines of the main loop by which ranks that print no steps may lead the one that does
Groups = Mapping[str, str | None]
_SHAPELESS = b"0123456789 #=>.-" + bytes(range(128, 256))
_DIGIT = re.compile(r"\d")
_PREFIX = re.compile(LAUNCHER + r"|\[?\d{4}-\d\d-\d\d[ T][\d:.,]{8,15}\]?[ :|-]{1,3}(?:\[?INFO\]?[ :|-]{1,3})?")
_SETTING = re.compile(
    r"(?<![a-z_])(?:(?P<steps>(?:max|total|train|num_train(?:ing)?)[ _-](?:optimization |train(?:ing)?[ _])?"
    r"(?:(?:time)?steps|iter(?:ation)?s?|updates?)|num_iterations)"
    r"|(?:(?:max|num|n|total|num_train)[ _-])?epochs|max_epoch)"
    rf"['\"]?(?:[ :=(]{{1,4}}| \.{{3,80}} )({fields.COUNT})(?![\w/]|\.\d*[1-9])"
    r"|(?:training|train) for (?P<announced>\d{1,7}) epochs|scheduled epochs: (?P<scheduled>\d{1,7})"
)
_TRAINING_LOSS = re.compile(r"(?!val|eval|test|best|min|dev).*loss")


class EarlierRun(NamedTuple):
    """The main loop as it stood when it began again from its start, as it does for a script's next program."""

    trace: Trace
    end: int  # the offset
    diverged: bool
    last_lines: tuple[str, ...]  # that followed its last step


class ProgressReader:
    """Pure and incremental: give it a log's text as it comes, with the time, and ask for the `trace`."""

    def __init__(self, samples: int = 256) -> None:
        self._samples = samples
        self.sane_offset = -1  # of the latest line with a training loss that is a number
        self.earlier_runs: list[EarlierRun] = []
        self.is_interleaved = False  # several processes count in this log, so a step back is no new run
        self._pauses_outlived = Counter[str]()
        self._latest_pauses = deque[str](maxlen=RANKS_AHEAD)  # what was announced before each of its latest lines
        self._aside = ""  # the latest line, unless it is the main loop's
        self._place = (0.0, 0.0)  # the epoch and the count of the main loop's latest line
        self._steps_in_run = 0  # the main loop's lines since it last began again
        self._remarks: list[str] = []  # the first lines since the main loop last moved
        self._main: Loop | None = None
        self._latest: Loop | None = None
        self._loops: dict[tuple[str, float | None], Loop] = {}
        self._lead = 0  # how often the latest loop has moved since the main one did
        self._programs = programs()
        self._clock = Clock()
        self._total: float | None = None
        self._epochs: float | None = None
        self._epoch: float | None = None  # the current one, where a separate line names it
        self._first_epoch = 1
        self._gapped: set[Loop] = set()
        self._moved: set[Loop] = set()
        self._open_line = b""
        self._fed = 0

    @property
    def main(self) -> Loop | None:
        main = self._main
        if not main or (main.purpose is Purpose.PREPARATION and main.span < 5 * MINUTE):
            return None
        # A counter repeats and advances. One line is enough only if it has a total, a clock or results of its own.
        has_total = main.tick.total and main.tick.loop != "count"
        return main if main.moves or has_total or main.has_results or main.tick.elapsed is not None else None

    @property
    def trace(self) -> Trace | None:
        return main.trace(self._total, self._epochs) if (main := self.main) else None

    @property
    def announced_before_last_step(self) -> str:
        """The kind of pause that the line before the main loop's latest announces, if nothing has followed that."""
        return self._latest_pauses[-1] if self._latest_pauses and not self._aside else ""

    def pauses_outlived(self, announced: str) -> int:
        """Return how often the main loop went on after this kind of announcement.

        The latest ones do not count, since ranks that are ahead may have announced the present pause with them.
        """
        return self._pauses_outlived[announced] - self._latest_pauses.count(announced)

    def feed(self, text: str, at: float | None) -> Trace | None:
        """More of the log, cut anywhere. `at` is when it was written, where that is known."""
        data = self._open_line + text.encode("utf-8", "replace")
        whole = after_last_break(data, len(data))
        redrawn = data[whole - 1 : whole] == b"\r"  # a bar, which waits with no line end until it is drawn again
        self.read(split(data if redrawn else data[:whole], self._fed), at=at)
        self._open_line = data[max(0, whole - redrawn) :][:4096]
        self._fed += len(data) - len(self._open_line)
        return self.trace

    def skip(self, *, epoch_is_told: bool = False) -> None:
        """Some of the log is left out here. `epoch_is_told`: if it names an epoch, that line comes next."""
        self._gapped = set(self._loops.values())
        self._epoch = self._epoch if epoch_is_told else None
        self._clock.skip()
        for program in self._programs:
            program.skip()

    def read(self, lines: Sequence[Line], matched: Mapping[int, Groups] = {}, at: float | None = None) -> None:
        """`matched` has, by offset, the groups that the user's own patterns found."""
        for _, alike in groupby(lines, lambda line: line[1].encode().translate(None, _SHAPELESS)):
            self._read_alike([*alike], matched)
        if at is not None:
            for loop in self._moved:
                loop.seen(at)
        self._moved.clear()

    def _read_alike(self, lines: list[Line], matched: Mapping[int, Groups]) -> None:
        """Lines that differ only in their numbers. Once a loop has a history, only every STRIDE-th is parsed."""
        index = plod_until = 0
        while index < len(lines):
            offset, text = lines[index]
            place = self._parse(text, matched.get(offset))
            self._take(place, text, offset, matched.get(offset))
            loop = self._latest
            # Early in a run, a leap could pass over the rest of a short one and land in the next.
            may_leap = self._steps_in_run >= STRIDE * 2 or self.is_interleaved or loop is not self._main
            while may_leap and place and loop and loop.moves >= STRIDE * 2 and plod_until <= index < len(lines) - 2:
                ahead = min(index + STRIDE, len(lines) - 1)
                offset, text = lines[ahead]
                # An earlier run may only have been interrupted by another process, and a leap must not hide its rest.
                least = ahead - index if self.earlier_runs and not self.is_interleaved else 0
                if not _leads_to(place, tick := self._parse(text, matched.get(offset)), least):
                    plod_until = ahead
                    break
                index = ahead
                place = tick
                self._take(tick, text, offset, matched.get(offset))
            index += 1

    def _parse(self, line: str, groups: Groups | None) -> Tick | None:
        line = line[prefix.end() :] if (prefix := _PREFIX.match(line)) else line
        told = [tick for program in self._programs if (tick := program.read(line))]
        tick = (groups and counters.users(groups)) or (told and told[0]) or None
        if tick or not _DIGIT.search(line):
            return tick
        lowered = line.lower()
        if tick := bars.bar(line, lowered) or bars.keras(line, lowered):
            if "max_epochs=" in lowered:  # Lightning's last words, on the line of its bar
                self._read_settings(lowered.rpartition("]")[2])
            return tick
        tick = counters.counter(line, lowered)
        return None if not (tick and tick.total) and self._read_settings(lowered) else tick

    def _take(self, tick: Tick | None, line: str, offset: int, groups: Groups | None) -> None:
        is_exception = not tick and "Error: " in line  # such as `KeyError: 0.1`
        metrics = {} if is_exception else (tick and tick.metrics) or fields.metrics_in(line.lower())
        if groups:
            own = groups.keys() - {"done", "total", "epoch", "epochs"}
            metrics |= {name: value for name in own if (value := fields.maybe(groups[name])) is not None}
        stamp = self._clock.read(line, tick)
        if not tick and len(self._remarks) < MOST_REMARKS:
            self._remarks.append(line[:200])
        if tick:
            self._follow(tick, stamp, offset, summary=bool(metrics.keys() - {"lr", "learning_rate"}))
        if tick and self._main and self._main.moved_offset == offset:
            announced = self._aside and pause_announced(self._aside)
            self._pauses_outlived[announced] += 1
            self._latest_pauses.append("" if tick.purpose is Purpose.EPOCHS else announced)
            self._aside = ""
        elif line.strip():
            self._aside = line
        aside = (
            tick
            and tick.purpose <= Purpose.EVALUATION
            and (tick.purpose is Purpose.CHORE or self._main is not self._latest)
        )
        if metrics and not aside and (tick or len(line) < 600):
            self._note(metrics, offset, own=bool(tick and tick.purpose is not Purpose.EPOCHS))

    def _read_settings(self, lowered: str) -> bool:
        if "step" not in lowered and "iter" not in lowered and "epoch" not in lowered and "update" not in lowered:
            return False
        found = [] if "loss" in lowered and len(lowered) < 300 else [*_SETTING.finditer(lowered)]
        if found and re.search(r"sav(?:e|ing) |checkpoint at", lowered) and len(lowered) < 300:
            return False
        for each in found:
            value = fields.number(each[2] or each["announced"] or each["scheduled"]) or None
            self._total, self._epochs = (value, self._epochs) if each["steps"] else (self._total, value)
        return bool(found) and "reward" not in lowered

    def _follow(self, tick: Tick, stamp: float | None, offset: int, *, summary: bool) -> None:
        if tick.purpose is Purpose.CHORE:
            return
        if tick.purpose is Purpose.EPOCHS:
            # An epoch is named either as it begins, or with its results as it ends. A bar counts the finished ones.
            is_bar = tick.loop != "epoch"
            self._first_epoch = 0 if tick.done == 0 and not is_bar else self._first_epoch
            self._epoch = tick.done + (is_bar or summary) if tick.done.is_integer() else None
            self._epochs = tick.total or self._epochs
        elif tick.epoch is None and self._epoch is not None and tick.purpose is not Purpose.WORKFLOW:
            tick = structs.replace(tick, epoch=self._epoch, first_epoch=self._first_epoch)
        key = (tick.loop, None if tick.purpose in (Purpose.WORKFLOW, Purpose.EPOCHS) else tick.total)
        loop = self._loops.pop(key, None)
        if loop and loop.loses_its_place(tick, after_gap=loop in self._gapped):
            loop.restart(tick, stamp, offset)
            self._gapped.discard(loop)
            moved = True
        elif loop:
            self._note_if_begun_again(loop, tick, offset)
            moved = loop.advance(tick, stamp, offset, after_gap=loop in self._gapped)
            self._gapped.discard(loop)
        else:
            loop = Loop(tick, stamp, offset, self._samples)
            moved = True
        loop.has_results |= summary
        self._loops[key] = loop
        if len(self._loops) > MOST_LOOPS:
            del self._loops[next(old for old, each in self._loops.items() if each is not self._main)]
        if moved:
            self._moved.add(loop)
            self._remarks = [] if loop is self._main else self._remarks
            if tick.loop == "epoch":
                loop.under_way = self._first_epoch - summary
            self._lead = self._lead + 1 if loop is self._latest else 1
            self._latest = loop
            if not self._main or (loop is not self._main and takes_over(loop, self._main, self._lead)):
                self._main = loop
            elif loop is not self._main and loop.purpose is not Purpose.EPOCHS and tick.elapsed:
                self._main.waited(tick.elapsed)

    def _note_if_begun_again(self, loop: Loop, tick: Tick, offset: int) -> None:
        if loop is not self._main:
            return
        self._steps_in_run += 1
        place = (tick.epoch or 0, tick.done)
        goes_back = place < self._place and loop not in self._gapped
        self._place = place
        if not goes_back:
            return
        if place > loop.first_place:
            self.is_interleaved = True
        elif len(self.earlier_runs) < MOST_RUNS:
            self._steps_in_run = 0
            trace = loop.trace(self._total, self._epochs).last_lap()
            losses = [value for name, value in loop.metrics.items() if _TRAINING_LOSS.match(name)]
            brief = structs.replace(
                trace, samples=(*thinned([*trace.samples[:-3]], EARLIER_SAMPLES), *trace.samples[-3:])
            )
            self.earlier_runs.append(EarlierRun(brief, offset, not all(map(math.isfinite, losses)), (*self._remarks,)))

    def _note(self, metrics: dict[str, float], offset: int, *, own: bool) -> None:
        losses = {name: value for name, value in metrics.items() if _TRAINING_LOSS.match(name)}
        diverged = metrics.get("loss") == 0 and math.isnan(metrics.get("grad_norm", 0))
        if (
            losses
            and not diverged
            and all(map(math.isfinite, [losses["loss"]] if "loss" in losses else losses.values()))
        ):
            self.sane_offset = offset
        main = self._main
        if not main:
            return
        if "loss" in metrics and "learning_rate" in metrics and not own:
            # Hugging Face prints these beside a bar that has no name.
            unnamed = [loop for loop in self._loops.values() if loop.tick.loop == "bar " and not loop.ends_lap]
            if unnamed and (main.purpose is Purpose.EPOCHS or main.ends_lap):
                main = self._main = max(unnamed, key=lambda loop: loop.duration or 0)
            if main.purpose is Purpose.PLAIN:
                main.purpose = Purpose.TRAINING
        main.note(metrics)


def _leads_to(tick: Tick, later: Tick | None, least_steps: int) -> bool:
    if not later or (tick.loop, tick.total) != (later.loop, later.total):
        return False
    is_further = later.done > tick.done and later.done - tick.done >= least_steps
    return is_further and (tick.epoch == later.epoch or tick.purpose is Purpose.EPOCHS)
