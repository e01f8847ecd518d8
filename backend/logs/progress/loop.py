"""One loop of a program, followed over time."""

import math
from itertools import pairwise
from statistics import median

from msgspec import structs

from svigil.backend.logs.progress.tick import Purpose, Tick
from svigil.backend.model.progress import Progress, Sample, Trace
from svigil.backend.model.units import DAY

MOST_METRICS = 24
FEW_STEPS = 20
RECENT = 20  # the latest samples are never thinned


class Loop:
    def __init__(self, tick: Tick, stamp: float | None, offset: int, capacity: int) -> None:
        self._capacity = capacity
        self.purpose = tick.purpose
        self.moves = 0
        self.under_way: int | None = None  # where its lines show that; see `Trace.under_way`
        self.stride = 1.0  # the counts from one line to the next
        self.has_results = False  # a line of it has reported a loss or the like
        self._has_stride = False
        self._counts_from_zero = tick.done == 0
        self.first_offset = offset
        self.first_place = (tick.epoch or 0, tick.done)
        self.began_again_at = offset  # the offset at which another run of the program took the loop over
        self.longest_pause = 0.0
        self.metrics: dict[str, float] = {}
        self.reached_at: float | None = None
        self.restart(tick, stamp, offset)

    def restart(self, tick: Tick, stamp: float | None, offset: int) -> None:
        self.tick = tick
        self.moved_offset = self._offset_before = offset
        self.laps = 0  # how often its counter has started again
        self._first_epoch = 0 if tick.epoch == 0 else tick.first_epoch
        self._per_epoch: bool | None = None  # whether its counter starts again with each epoch, once that is seen
        self._lap_length = tick.total or 0
        self._base = (self._epochs_done(tick) or 0) * self._lap_length  # its position when the counter was 0
        # The log's own clock, and the last line that told it. Until one does, samples are timed as they are seen.
        self._clock: float | None = None
        self._timed: tuple[Tick, float | None, float] | None = None
        self._samples: list[Sample] = []
        self._stragglers: set[float] = set()
        self._wait = 0.0
        self._last_seen: tuple[float, float, int] | None = None  # the time, and its clock and laps then
        self._add(self._base + tick.done, stamp)

    @property
    def ends_lap(self) -> bool:
        """Whether its counter may start again with the next line. `Trace.finished` says whether its work is done."""
        total = self.tick.total
        if not total:
            return False
        may_skip_total = total > FEW_STEPS or (self._counts_from_zero and not self.is_a_bar)
        return self.tick.done >= total - (self.stride if may_skip_total else 0)

    @property
    def is_between_epochs(self) -> bool:
        tick = self.tick
        has_epochs = bool(self.laps) or self._epochs_done(tick) is not None
        is_at_end = self.ends_lap or (not tick.total and tick.done + self.stride > self._lap_length)
        return tick.unit == "epoch" or (has_epochs and (is_at_end or tick.done == 0))

    @property
    def epoch_ends_passed(self) -> int:
        """Those that it has gone on from. Its first step in an epoch may still be waiting for data."""
        start = self._samples[0].position
        if self.tick.unit == "epoch":
            return self.moves
        if not self._lap_length or self._base <= start:
            return 0
        return math.ceil((self._base - start) / self._lap_length) - (self.tick.done == 0)

    @property
    def has_timestamps(self) -> bool:
        return bool(self._timed and self._timed[1] is not None)

    @property
    def is_a_bar(self) -> bool:
        """A bar counts finished steps, and its clock starts again with its counter."""
        return self.tick.loop.startswith(("bar", "keras"))

    @property
    def worked_at(self) -> int:
        """The offset of its last sign of work. A bar is drawn once more when it is closed, also after a crash."""
        return self._offset_before if self.is_a_bar else self.moved_offset

    @property
    def standing(self) -> tuple[bool, bool, Purpose]:
        """For choosing between the main loops of two files."""
        return self.purpose >= Purpose.PLAIN, bool(self.tick.total) or self.purpose > Purpose.TRAINING, self.purpose

    @property
    def span(self) -> float:
        """The seconds that the loop has run, as far as the log tells."""
        return self._clock or 0

    @property
    def duration(self) -> float | None:
        """The seconds that one pass through it takes."""
        tick = self.tick
        return tick.total / tick.rate if tick.total and tick.rate else tick.elapsed if not tick.total else None

    def loses_its_place(self, tick: Tick, *, after_gap: bool) -> bool:
        """Whether the line cannot be set beside the earlier ones, because only one side knows its epoch."""
        one_sided = (tick.epoch is None) != (self.tick.epoch is None)
        return one_sided and self._per_epoch is not False and (after_gap or tick.done < self.tick.done)

    def advance(self, tick: Tick, stamp: float | None, offset: int, *, after_gap: bool) -> bool:
        """Whether the line moved the loop forward."""
        last = self.tick
        self.purpose = max(self.purpose, tick.purpose)
        self._first_epoch = min(self._first_epoch, 0 if tick.epoch == 0 else tick.first_epoch)
        new_epoch = None not in (tick.epoch, last.epoch) and tick.epoch != last.epoch
        self._learn_how_it_counts(tick, new_epoch, after_gap)
        lapped = tick.done < last.done or (new_epoch and self._epochs_done(tick) is not None)
        if not lapped and tick.done == last.done:
            self.waited((tick.elapsed or 0) - (last.elapsed or 0))
            self.tick = structs.replace(last, rate=tick.rate or last.rate, epoch=tick.epoch, total=tick.total)
            return False
        if lapped and not (new_epoch or after_gap) and self._is_a_straggler(tick):
            return False
        self._lap_length = tick.total or max(self._lap_length, last.done, tick.done)
        if lapped:
            self._lap(tick, after_gap)
            self.began_again_at = self.began_again_at if self._samples else offset
        else:
            self.stride = min(self.stride if self._has_stride else math.inf, tick.done - last.done)
            self._has_stride = True
        self.tick = tick
        self._offset_before = self.moved_offset
        self.moved_offset = offset
        self.moves += 1
        self._stragglers = set()
        before = self._timed
        span = self.span
        self._add(self._base + tick.done, stamp)
        if before and not after_gap and self.moves > 1:  # the first step includes the start-up
            # The reader leaps over lines, whose usual time is no pause.
            skipped = max(0, self._base + tick.done - before[2] - self.stride)
            usual = skipped and span * skipped / max(1, before[2] - self._samples[0].position)
            self.longest_pause = max(self.longest_pause, self.span - span - usual)
        return True

    def waited(self, seconds: float) -> None:
        """It has stood still this long, for validation perhaps. A bar that then starts again does not show it."""
        self._wait = max(self._wait, seconds)

    def _learn_how_it_counts(self, tick: Tick, new_epoch: bool, after_gap: bool) -> None:
        last = self.tick
        runs_on = (new_epoch and not after_gap) or (last.epoch is None and tick.epoch is not None and not self.laps)
        if new_epoch and (tick.done < last.done or (tick.done == last.done and self.ends_lap)):
            self._per_epoch = self.purpose is not Purpose.EPOCHS
        elif runs_on and tick.done > last.done and self._per_epoch is None:
            self._per_epoch = False
            if not self.laps:  # the counter already includes the earlier epochs, so their offset is taken back
                self._samples = [structs.replace(each, position=each.position - self._base) for each in self._samples]
                self._timed = self._timed and (*self._timed[:2], self._timed[2] - self._base)
                self._base = 0

    def _is_a_straggler(self, tick: Tick) -> bool:
        """A step back is a rank that lags, unless the loop is at its start again or goes on from there."""
        self._stragglers.add(tick.done)
        return len(self._stragglers) < 4 and tick.done > 0 and not (self.ends_lap and tick.done < self.tick.done / 2)

    def note(self, metrics: dict[str, float]) -> None:
        if len(self.metrics) >= MOST_METRICS:
            metrics = {name: value for name, value in metrics.items() if name in self.metrics}
        self.metrics = self.metrics | metrics
        self._samples[-1] = structs.replace(self._samples[-1], metrics=self._samples[-1].metrics | metrics)

    def seen(self, at: float) -> None:
        """Its latest line was written at about this time."""
        self.reached_at = at
        if self._clock is None:
            self._samples[-1] = structs.replace(self._samples[-1], seconds=at)
        elif self._last_seen and self.laps > self._last_seen[2] and self.is_a_bar:
            # Between two laps, time passed that no bar has counted.
            unseen = max(0, at - self._last_seen[0] - (self._clock - self._last_seen[1]))
            self._clock += unseen
            self._samples = [
                structs.replace(each, seconds=each.seconds + unseen)
                if each.position > self._base and each.seconds is not None
                else each
                for each in self._samples
            ]
        self._last_seen = None if self._clock is None else (at, self._clock, self.laps)

    def trace(self, total: float | None, epochs: float | None) -> Trace:
        """`total` and `epochs` are what other lines of the log have said."""
        tick = self.tick
        position = self._samples[-1].position
        epochs = tick.epochs or epochs
        total = tick.total or (epochs if tick.unit == "epoch" else None if self.laps else total)
        total = total if total and tick.done <= total * 1.05 else None
        if self._epochs_done(tick) is None:
            goal = None if self.laps else total
        else:
            length = tick.total or (self._lap_length if self.laps else 0)
            if not epochs and length and tick.remaining is not None and tick.step_time:
                epochs = max(tick.epoch or 1, round((position + tick.remaining / tick.step_time) / length))
            goal = epochs * length if epochs and length and (tick.epoch or 0) <= epochs else None
        latest = Progress(
            done=tick.done,
            total=total,
            fraction=min(1, position / goal) if goal else None,
            rate=tick.rate or self._recent_rate(),
            unit=tick.unit,
            epoch=tick.done if tick.unit == "epoch" else tick.epoch,
            epochs=total if tick.unit == "epoch" else epochs,
            metrics=self.metrics,
        )
        samples = tuple(self._samples)
        under_way = self._usually_under_way(total) if self.under_way is None else self.under_way
        return Trace(latest=latest, samples=samples, goal=goal, reached_at=self.reached_at, under_way=under_way)

    def _epochs_done(self, tick: Tick) -> float | None:
        """None unless the counter is one within an epoch."""
        counts_within = bool(tick.total) if self._per_epoch is None else self._per_epoch
        if tick.epoch is None or not counts_within or tick.unit == "epoch" or not tick.epoch.is_integer():
            return None
        return max(0, tick.epoch - self._first_epoch)

    def _lap(self, tick: Tick, after_gap: bool) -> None:
        epochs_done = self._epochs_done(tick)
        if epochs_done is not None:
            base = epochs_done * self._lap_length
        else:
            base = self._base + self._lap_length if tick.total and (self.ends_lap or after_gap) else 0
        self._base = base
        self.laps = self.laps + 1 if base else 0
        # A run that starts over has a new history, and so has one that made an unknown number of laps.
        if base + tick.done < self._samples[-1].position or (after_gap and epochs_done is None):
            self._samples = []
            self._clock = None
            self._timed = None
            self._last_seen = None

    def _add(self, position: float, stamp: float | None) -> None:
        tick = self.tick
        seconds = None
        if stamp is not None or tick.elapsed is not None or tick.step_time:
            if self._timed:
                seconds = self._clock = self.span + self._since(*self._timed, stamp, position)
            else:
                self._samples = [structs.replace(each, seconds=None) for each in self._samples]
                seconds = self._clock = tick.elapsed or 0
            self._timed = tick, stamp, position
        self._wait = 0
        if not self._samples or position > self._samples[-1].position:  # the end of one lap is the start of the next
            self._samples.append(Sample(position, seconds))
        if len(self._samples) > self._capacity:
            self._samples[:-RECENT] = thinned(self._samples[:-RECENT], self._capacity // 2)

    def _since(self, then: Tick, then_stamp: float | None, then_at: float, stamp: float | None, at: float) -> float:
        """The seconds between two lines, by the best clock that both have."""
        now = self.tick
        steps = at - then_at
        if stamp is not None and then_stamp is not None:
            passed = stamp - then_stamp
            if -60 < passed < 27 * DAY:  # a month would be the next day, written before its month
                return max(0, passed)
            if not now.elapsed:
                return passed % DAY  # past midnight, in a log with no dates
        if now.elapsed is not None and then.elapsed is not None:
            same_lap = now.done > then.done and math.isclose(steps, now.done - then.done)
            if now.elapsed >= then.elapsed and (same_lap or not self.is_a_bar):
                return now.elapsed - then.elapsed
            pace = then.elapsed / then.done if then.done else now.elapsed / (now.done or 1)
            return now.elapsed + max(0, steps - now.done) * pace + self._wait
        return steps * (now.step_time or then.step_time or 1 / (now.rate or then.rate or math.inf))

    def _usually_under_way(self, total: float | None) -> int:
        """A short count of items with no results is mostly printed as each item begins, like `Processing 3/3`."""
        if self.is_a_bar or self.purpose is Purpose.WORKFLOW or self.stride != 1:
            return 0
        is_printed_before = not self.has_results and self.tick.unit != "epoch" and (total or math.inf) <= FEW_STEPS
        return is_printed_before - self._counts_from_zero

    def usual_gap(self) -> float | None:
        """Return the seconds from one line to the next by the log's own clock, leaving its pauses out."""
        timed = [(each.position, each.seconds) for each in self._samples[-RECENT:] if each.seconds is not None]
        paces = [(after - before) / (to - start) for (start, before), (to, after) in pairwise(timed) if to > start]
        rate = self.tick.rate or self._recent_rate()
        if not self.span or not rate:
            return None
        # A clock that counts whole seconds shows most quick steps as taking no time.
        return self.stride * ((paces and median(paces)) or 1 / rate)

    def _recent_rate(self) -> float | None:
        timed = [(each.position, each.seconds) for each in self._samples[-RECENT:] if each.seconds is not None]
        if len(timed) < 2 or timed[-1][1] <= timed[0][1]:
            return None
        return (timed[-1][0] - timed[0][0]) / (timed[-1][1] - timed[0][1])


def thinned(samples: list[Sample], count: int) -> list[Sample]:
    """About `count` samples at even distances, with the first and the last. Timed ones are kept in preference."""
    if len(samples) <= count:
        return samples
    first = samples[0].position
    stride = (samples[-1].position - first) / count or 1
    kept: dict[int, Sample] = {}
    for sample in samples[1:-1]:
        slot = int((sample.position - first) / stride)
        held = kept.get(slot)
        if not held or (held.seconds is None and sample.seconds is not None):
            kept[slot] = structs.replace(sample, metrics=held.metrics | sample.metrics) if held else sample
        elif rare := {k: v for k, v in sample.metrics.items() if k not in held.metrics or not math.isfinite(v)}:
            kept[slot] = structs.replace(held, metrics=held.metrics | rare)  # such as a validation loss, or a NaN
    return [samples[0], *kept.values(), samples[-1]]
