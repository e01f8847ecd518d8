"""Durations and sizes, as people type and read them."""

import re

from svigil.backend.errors import InputError

MINUTE = 60
HOUR = 3600
DAY = 86400
_SECONDS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": 1}
_PART = re.compile(
    r"(\d{1,9}(?:\.\d+)?)\s*(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
)
_CLOCK = re.compile(r"(?:(\d{1,9})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?(\.\d+)?")
_SIZE = re.compile(r"(\d{1,18}(?:\.\d+)?)\s*([KMGTP]?)(?:I?B)?")


def clock_seconds(text: str) -> float | None:
    """Slurm's `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` and `D-H:M:S`; None for anything else."""
    if not (found := _CLOCK.fullmatch(text)):
        return None
    days, *rest, fraction = found.groups()
    parts = [int(part) for part in rest if part is not None]
    units = (HOUR, MINUTE, 1) if days or len(parts) == 3 else (MINUTE, 1)
    whole = int(days or 0) * DAY + sum(part * unit for part, unit in zip(parts, units, strict=False))
    return whole + float(fraction or 0) * units[len(parts) - 1]


def parse_duration(text: str, bare_unit: int | None = None) -> float:
    """Seconds in `90s`, `1h30m` or `12:00:00`. A number alone is refused unless `bare_unit` says what it counts."""
    spelled = text.strip().lower()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", spelled):
        if bare_unit is None and float(spelled):
            raise InputError(f"{text!r} has no unit", f"Write {spelled}s, {spelled}m or {spelled}h.")
        return float(spelled) * (bare_unit or 1)
    if (seconds := clock_seconds(spelled)) is not None:
        return seconds
    if not spelled or _PART.sub("", spelled):
        raise InputError(f"{text!r} is not a duration", "Write it like 90s, 30m, 1h30m, 2d or 12:00:00.")
    return sum(float(number) * _SECONDS[unit[0]] for number, unit in _PART.findall(spelled))


def format_duration(seconds: float) -> str:
    """The two largest units: `45s`, `33m`, `2h 05m`, `3d 4h`."""
    seconds = max(0, round(seconds))
    if seconds < MINUTE:
        return f"{seconds}s"
    hours, minutes = divmod(round(seconds / MINUTE), 60)
    if hours < 48:
        return f"{minutes}m" if not hours else f"{hours}h {minutes:02}m" if minutes else f"{hours}h"
    days, hours = divmod(round(seconds / HOUR), 24)
    return f"{days}d {hours}h" if hours else f"{days}d"


def format_range(least: float, most: float) -> str:
    """`31–36m`, or `3h 50m–4h 10m`."""
    low, high = format_duration(least), format_duration(most)
    if low == high:
        return low
    return f"{low[:-1] if low[:-1].isdecimal() and high[:-1].isdecimal() and low[-1] == high[-1] else low}–{high}"


def format_clock(seconds: float) -> str:
    """`4:12`, `1:04:12` or `2-01:04:12`, which Slurm reads back as the same time."""
    minutes, second = divmod(max(0, round(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days}-{hour:02}:{minute:02}:{second:02}"
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"


def size_bytes(text: str, bare_unit: str = "M") -> int | None:
    """Bytes in `512M` or `1.5G`; None for anything else. As in Slurm, units are powers of 1,024."""
    if not (found := _SIZE.fullmatch(text.strip().upper())):
        return None
    unit = found[2] or ("" if text.strip()[-1] in "bB" else bare_unit)
    return round(float(found[1]) * (1 << 10 * ["", *"KMGTP"].index(unit)))


def parse_size(text: str) -> int:
    if (size := size_bytes(text)) is None:
        raise InputError(f"{text!r} is not a size", "Write it like 512M or 64G.")
    return size


def format_size(size: float) -> str:
    for unit in "BKMGT":
        if size < 1000 or unit == "T":
            break
        size /= 1024
    return f"{size:.1f}".removesuffix(".0") + unit if size < 100 else f"{size:.0f}{unit}"
