"""Progress bars: tqdm and its kin, which Hugging Face, Lightning and Ultralytics use, and Keras."""

import re

from svigil.backend.logs.progress.fields import REAL, epoch_in, maybe, number, purpose_of, seconds
from svigil.backend.logs.progress.tick import Purpose, Tick

_AMOUNT = r"\d{1,15}(?:\.\d{1,6})?[kMGT]?"
_CLOCK = r"\d{1,6}:\d\d(?::\d\d)?"
_RATE = rf"(?P<rate>{_AMOUNT}|\?) ?(?P<unit>[^\W\d]{{0,12}}/ ?\w{{1,12}})"
_BARS = [
    (word, re.compile(pattern))
    for word, pattern in (
        # tqdm, with a total or without
        (" [", rf"(?<![\d.])(?P<done>{_AMOUNT})(?:/(?P<total>{_AMOUNT}|\?)| ?[^\W\d]{{1,12}}) "
               rf"\[(?P<elapsed>{_CLOCK})(?:<(?:[\d:?]|\d days?, ){{1,20}})?(?:, +{_RATE}|\])"),
        # tqdm-loggable
        ("elapsed:", rf"(?<![\d.])(?P<done>{_AMOUNT})[a-z]*/(?:(?P<total>{_AMOUNT})[a-z]*|-) rate:(?:{_RATE}|-) "
                     rf"remaining:\S+ elapsed:(?P<elapsed>{_CLOCK})"),
        # Lightning's rich bar
        ("•", rf"(?<![\d.])(?P<done>\d{{1,15}})/(?P<total>\d{{1,15}}|--) +(?P<elapsed>{_CLOCK}) • \S+ +{_RATE}"),
        # Ultralytics' own bar
        ("% ", rf"\d% [━─╸]+ (?P<done>\d{{1,15}})/(?P<total>\d{{1,15}})(?: {_RATE})?(?: (?P<brief>[\d:.]{{1,12}})s?)?"),
    )
]  # fmt: skip
_DRAWING = re.compile(r"(?:\d{1,3}%\|[^|]*\||[━─╸╺]+)? *\d{0,3}$")
_BARE_EPOCH = re.compile(r"\[(\d{1,5})/(\d{1,5})\]\W*$")
_KERAS = re.compile(
    r"\s*(\d{1,12})/(\d{1,12}|Unknown) (?:\[[=>.]+\] -|━+|-) (?:ETA: \S+|(\d{1,9})s|[\d:]{1,9})"
    rf"(?: (?:- \S+/epoch )?(?:- )?({REAL})([mu]?)s/(?:step|sample))?(?: -|$)"
)


def bar(line: str, lowered: str) -> Tick | None:
    for word, pattern in _BARS:
        if word in line and (matches := [*pattern.finditer(line)]):
            # Several writers can leave several bars on one line.
            begin = line.find("]", matches[-2].end() - 1) + 1 if len(matches) > 1 else 0
            return _tick(matches[-1], line[begin : matches[-1].start()], lowered[begin:])
    return None


def _tick(found: re.Match[str], before: str, lowered: str) -> Tick:
    fields = found.groupdict()
    label = before[: len(before) - len(drawn[0])] if (drawn := _DRAWING.search(before[-200:])) else before
    label = label.lower().strip()
    per, _, each = (fields["unit"] or "it/s").replace(" ", "").partition("/")
    rate = maybe(fields["rate"])
    unit = per if each == "s" else each
    tick = Tick(
        # The first word of the label names the loop. "nan" and "inf" are values, not words.
        loop="bar " + " ".join(re.findall(r"[a-z]{2,}", re.sub(r"nan|inf", "", label))[:1]),
        purpose=Purpose.CHORE if unit.endswith("B") else purpose_of(label, lowered),
        done=number(fields["done"]),
        total=maybe(fields["total"]) or None,
        unit="step" if unit in ("it", "") else unit,
        rate=(rate if each == "s" else 1 / rate) if rate else None,
        elapsed=seconds(fields["elapsed"]) if fields.get("elapsed") else maybe(fields.get("brief")),
    )
    if epoch := epoch_in(label) or epoch_in(lowered.rpartition("/")[2]) or _BARE_EPOCH.match(label):
        tick.epoch = float(epoch[1])
        tick.epochs = maybe(epoch[2])
        if "v_num" in lowered:  # Lightning counts from 0, and its rich bar shows the last epoch, not their number
            tick.first_epoch = 0
            tick.epochs = tick.epochs and tick.epochs + 1
    if tick.purpose is Purpose.TRAINING and ("epoch" in unit or (re.match(r"(?:train\w* )?epochs?\W*$", label))):
        tick.purpose = Purpose.EPOCHS
        tick.unit = "epoch"
    return tick


def keras(line: str, lowered: str) -> Tick | None:
    if not (found := _KERAS.match(line)):
        return None
    step_time = found[4] and float(found[4]) * {"": 1, "m": 1e-3, "u": 1e-6}[found[5]]
    done = float(found[1])
    total = maybe(found[2])
    return Tick(
        loop="keras",
        purpose=Purpose.TRAINING if "loss" in lowered else Purpose.EVALUATION,
        done=done,
        total=total or None,
        elapsed=maybe(found[3]) if done == total and found[3] != "0" else None,
        rate=1 / step_time if step_time else None,
    )
