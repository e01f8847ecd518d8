"""What the user says a run should do: typed in the monitor, or given as `--comment "svigil rate=1.4 total=50000"`."""

import re

from msgspec import Struct

from svigil.backend.errors import InputError
from svigil.backend.model.text import plain
from svigil.backend.model.units import HOUR, MINUTE

_NUMBER = r"(?P<number>(?:[1-9]\d{0,2}(?:[,_]\d{3})+|\d+)(?:\.\d*)?(?:e[-+]?\d{1,2})?|\.\d+)"
_TIME = r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?"
_TOTAL = re.compile(rf"{_NUMBER} ?(?P<scale>[kmb]?)(?: ?(?:steps?|it(?:er(?:ation)?)?s?|epochs?))?")
_RATE = re.compile(
    rf"{_NUMBER}(?: ?(?P<each>{_TIME}) ?/ ?[a-z]+|(?P<scale>k(?![a-z]))? ?(?:[a-z]* ?/ ?(?P<per>{_TIME}))?)"
)
_SCALES = {"k": 1e3, "m": 1e6, "b": 1e9}
_SECONDS = {"s": 1, "m": MINUTE, "h": HOUR}
_COMMENT = re.compile(r"(?<![\w-])svigil:?((?:[\s,;]+\w+ ?= ?[^\s;\"']*)+)", re.IGNORECASE)


class Expectation(Struct, frozen=True):
    rate: float | None = None  # counts per second
    total: float | None = None


def parse_rate(text: str) -> float:
    """Counts per second in `1.4`, `1.4 it/s`, `84/min` or `2.5 s/step`."""
    found = _RATE.fullmatch(text.strip().lower())
    if not found or not (number := _number(found)):
        raise InputError(f"{plain(text)!r} is not a rate", "Write it like 1.4, 84/min or 2.5s/step.")
    if found["each"]:
        return 1 / (number * _SECONDS[found["each"][0]])
    return number / _SECONDS[(found["per"] or "s")[0]]


def parse_total(text: str) -> float:
    found = _TOTAL.fullmatch(text.strip().lower())
    if not found or (number := _number(found)) < 1:
        raise InputError(f"{plain(text)!r} is not a number of steps", "Write it like 50000, 50,000 or 50k.")
    return number


def read_comment(comment: str) -> Expectation:
    """The comment may say other things too."""
    found = _COMMENT.search(comment)
    values = {key.lower(): value.rstrip(",") for key, value in _pairs(found[1])} if found else {}
    if values and not values.keys() & {"rate", "total"}:
        raise InputError(f"{next(iter(values))!r} is neither rate nor total", "Write svigil rate=1.4 total=50000.")
    return Expectation(
        rate=parse_rate(values["rate"]) if "rate" in values else None,
        total=parse_total(values["total"]) if "total" in values else None,
    )


def _pairs(text: str) -> list[tuple[str, str]]:
    return re.findall(r"(\w+) ?= ?(.*?)(?=[\s;]|,[a-z]|$)", text, re.IGNORECASE)


def _number(found: re.Match[str]) -> float:
    """0 for a number too large or small to be meant."""
    number = float(found["number"].replace(",", "")) * _SCALES.get(found["scale"] or "", 1)
    return number if 1e-9 < number < 1e18 else 0
