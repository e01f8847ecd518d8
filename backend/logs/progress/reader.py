"""Finds the main loop among all the loops of a log."""

import math
import re
from collections.abc import Iterable, Mapping

from svigil.backend.link.probe.loglines import Line, after_last_break, split
from svigil.backend.logs.progress import bars, counters, fields
from svigil.backend.logs.progress.loop import Loop
from svigil.backend.logs.progress.programs import programs
from svigil.backend.logs.progress.tick import Role, Tick
from svigil.backend.model.progress import Trace

MOST_LOOPS = 16
_DIGIT = re.compile(r"\d")
_SETTING = re.compile(
    r"(?<![a-z_])(?:(?P<steps>(?:max|total|train|num_train(?:ing)?)[ _-](?:optimization |train(?:ing)?[ _])?"
    r"(?:(?:time)?steps|iter(?:ation)?s?|updates?)|num_iterations)"
    r"|(?:(?:max|num|n|total|num_train)[ _-])?epochs|max_epoch)"
    rf"['\"]?(?:[ :=(]{{1,4}}| \.{{3,80}} )({fields.COUNT})(?![\w/]|\.\d*[1-9])"
    r"|(?:training|train) for (?P<announced>\d{1,7}) epochs|scheduled epochs: (?P<scheduled>\d{1,7})"
)
_TRAINING_LOSS = re.compile(r"(?!val|eval|test|best|min|dev).*loss")


class ProgressReader:
    """Pure and incremental: give it a log's text as it comes, with the time, and ask for the `trace`."""

    def __init__(self, samples: int = 256) -> None:
        self._samples = samples
        self.sane_offset = -1  # of the latest line with a training loss that is a number
        self._main: Loop | None = None
        self._latest: Loop | None = None
        self._loops: dict[tuple[str, float | None], Loop] = {}
        self._lead = 0  # how often the latest loop has moved since the main one did
        self._programs = programs()
        self._total: float | None = None
        self._epochs: float | None = None
        self._epoch: float | None = None  # under way, by a line of its own
        self._first_epoch = 1
        self._gapped: set[Loop] = set()
        self._moved: set[Loop] = set()
        self._open_line = b""
        self._fed = 0

    @property
    def main(self) -> Loop | None:
        main = self._main
        if not main or (main.role is Role.EVALUATION and main.span < 30):
            return None
        # One line that happens to hold a number is not yet a loop.
        sure = main.moves or main.role > Role.PLAIN or main.metrics or (main.tick.total and main.tick.loop != "count")
        return main if sure or main.tick.elapsed is not None else None

    @property
    def trace(self) -> Trace | None:
        return main.trace(self._total, self._epochs) if (main := self.main) else None

    def feed(self, text: str, at: float | None) -> Trace | None:
        """More of the log, cut anywhere. `at` is when it was written, where that is known."""
        data = self._open_line + text.encode("utf-8", "replace")
        whole = after_last_break(data, len(data))
        redrawn = data[whole - 1 : whole] == b"\r"  # a bar, which waits with no line end until it is drawn again
        self.read(split(data if redrawn else data[:whole], self._fed), at=at)
        self._open_line = data[max(0, whole - redrawn) :][:4096]
        self._fed += len(data) - len(self._open_line)
        return self.trace

    def skip(self) -> None:
        """Some of the log is left out here."""
        self._gapped = set(self._loops.values())
        self._epoch = None
        for program in self._programs:
            program.skip()

    def read(
        self, lines: Iterable[Line], matched: Mapping[int, Mapping[str, str | None]] = {}, at: float | None = None
    ) -> None:
        """`matched` has, by offset, the groups that the user's own patterns found."""
        for offset, line in lines:
            self._read(offset, line, matched.get(offset))
        if at is not None:
            for loop in self._moved:
                loop.seen(at)
        self._moved.clear()

    def _read(self, offset: int, line: str, groups: Mapping[str, str | None] | None) -> None:
        told = [tick for program in self._programs if (tick := program.read(line))]
        if not (told or _DIGIT.search(line)):
            return
        lowered = line.lower()
        tick = (groups and counters.users(groups)) or (told and told[0]) or None
        tick = tick or bars.bar(line, lowered) or bars.keras(line, lowered)
        if not tick:
            tick = counters.counter(line, lowered)
            if not (tick and tick.total) and self._read_settings(lowered):
                return
        metrics = (tick and tick.metrics) or fields.metrics_in(lowered)
        if groups:
            own = groups.keys() - {"done", "total", "epoch", "epochs"}
            metrics |= {name: value for name in own if (value := fields.maybe(groups[name])) is not None}
        if tick:
            self._follow(tick, fields.timestamp(line), offset, summary=bool(metrics))
        if metrics and not (tick and tick.role <= Role.EVALUATION and self._main is not self._latest):
            self._note(metrics, offset, own=bool(tick and tick.role is not Role.EPOCHS))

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
        if tick.role is Role.CHORE:
            return
        if tick.role is Role.EPOCHS:
            # An epoch is named either as it begins, or with its results as it ends. A bar counts the finished ones.
            is_bar = tick.loop != "epoch"
            self._first_epoch = 0 if tick.done == 0 and not is_bar else self._first_epoch
            self._epoch = tick.done + (is_bar or summary) if tick.done.is_integer() else None
            self._epochs = tick.total or self._epochs
        elif tick.epoch is None and self._epoch is not None and tick.role is not Role.WORKFLOW:
            tick.epoch, tick.first_epoch = self._epoch, self._first_epoch
        key = (tick.loop, None if tick.role in (Role.WORKFLOW, Role.EPOCHS) else tick.total)
        loop = self._loops.pop(key, None)
        if loop and loop.loses_its_place(tick, after_gap=loop in self._gapped):
            loop.restart(tick, stamp, offset)
            self._gapped.discard(loop)
            moved = True
        elif loop:
            moved = loop.advance(tick, stamp, offset, after_gap=loop in self._gapped)
            self._gapped.discard(loop)
        else:
            loop, moved = Loop(tick, stamp, offset, self._samples), True
        self._loops[key] = loop
        if len(self._loops) > MOST_LOOPS:
            del self._loops[next(old for old, each in self._loops.items() if each is not self._main)]
        if moved:
            self._moved.add(loop)
            self._lead = self._lead + 1 if loop is self._latest else 1
            self._latest = loop
            if not self._main or (loop is not self._main and _takes_over(loop, self._main, self._lead)):
                self._main = loop
            elif loop is not self._main and loop.role is not Role.EPOCHS and tick.elapsed:
                self._main.waited(tick.elapsed)

    def _note(self, metrics: dict[str, float], offset: int, *, own: bool) -> None:
        losses = {name: value for name, value in metrics.items() if _TRAINING_LOSS.match(name)}
        diverged = metrics.get("loss") == 0 and math.isnan(metrics.get("grad_norm", 0))
        if (
            losses
            and not diverged
            and all(map(math.isfinite, [losses["loss"]] if "loss" in losses else losses.values()))
        ):
            self.sane_offset = offset
        main, latest = self._main, self._latest
        if not main or not latest:
            return
        if "loss" in metrics and "learning_rate" in metrics and not own:
            # Hugging Face prints these beside a bar that has no name.
            bars = [loop for loop in self._loops.values() if loop.tick.loop == "bar " and not loop.finished]
            if bars and (main.role is Role.EPOCHS or main.finished):
                main = self._main = max(bars, key=lambda loop: loop.duration or 0)
            if main.role is Role.PLAIN:
                main.role = Role.TRAINING
        main.note(metrics)


def _takes_over(loop: Loop, main: Loop, lead: int) -> bool:
    """Whether a loop that has just moved `lead` times in a row is now the main one."""
    if loop.role is Role.EPOCHS and main.role in (Role.PLAIN, Role.TRAINING):
        # Epochs win over a count that never went anywhere, or that ended before they began.
        return lead > 2 and (not main.moves or (main.finished and not main.laps))
    if main.role is Role.EPOCHS and loop.role is Role.PLAIN:
        return bool(loop.tick.total) and (loop.tick.loop.startswith("bar") or loop.moves > 1) and loop.moves > 0
    if loop.role > main.role:
        return loop.role > Role.TRAINING or not (
            _same_count(loop, main) or (main.tick.total and not loop.moves and not loop.tick.total)
        )
    if loop.role < main.role:
        if loop.role is Role.PLAIN and main.role is Role.TRAINING and _same_count(main, loop):
            return True
        over = main.finished and main.tick.epoch is None and not main.laps
        return loop.role is Role.PLAIN and lead > 2 and (not main.moves or (over and loop.span > main.span / 2))
    if main.tick.total and not loop.tick.total and not main.finished and main.moves:
        return False
    longer = (loop.duration or 0) > (main.duration or 0)
    if loop.role is Role.PLAIN and loop.duration is not None and main.duration is not None:
        if main.finished and not main.laps:
            return longer or loop.duration > 0.2 * main.duration or loop.span > 60
        return longer and lead > 1
    return (
        not main.moves or bool(loop.tick.total and not main.tick.total) or lead > 2 or (main.finished and not main.laps)
    )


def _same_count(bare: Loop, full: Loop) -> bool:
    """Whether one loop is the other's counter, printed without its total."""
    total = full.tick.total
    return bool(total and not bare.tick.total and abs(bare.tick.done - full.tick.done) <= 0.02 * total + 1)
