"""Why a job waits, as rows."""

from collections.abc import Callable, Iterator

from svigil.backend.model.text import listed
from svigil.backend.waiting.blockers import when
from svigil.backend.waiting.explanation import Explanation
from svigil.backend.waiting.sooner import Option
from svigil.tui.view.spans import DOT, Row, wrapped

LABEL = 12


def waiting_rows(found: Explanation, now: float, width: int, offer: Callable[[int, Option], str]) -> Iterator[Row]:
    """`offer` says how to make a change: by a key, or by a command."""

    def section(label: str, lines: list[str], style: str = "") -> Iterator[Row]:
        for number, line in enumerate(filter(None, lines)):
            yield from wrapped(line, style, width, (f" {'' if number else label:{LABEL}}", "muted"))

    yield from wrapped(_sentence(found.summary), "warning bold" if found.blocker else "bold", width)
    if not found.blocker:
        return
    yield []
    yield from section("Because", [_sentence(line) for line in found.details])
    yield from section(
        "Place", [f"Number {found.place.position:,} of {found.place.of:,} waiting"] if found.place else []
    )
    yield from section("Priority", [_priority(found)])
    yield from section("Fair share", [_fair_share(found)])
    yield from section("Budget", found.budgets)
    start = found.expected_start
    yield from section("Start", [f"Slurm expects {when(start, now)}" if start else "Slurm has no estimate"])
    yield from section("Hidden", [f"The site hides {listed(found.hidden)}"] if found.hidden else [], "muted")
    yield from section("Not read", found.unread, "bad")
    if found.sooner or found.no_sooner or found.untried:
        yield []
    for number, option in enumerate(found.sooner):
        yield from section("" if number else "Sooner", [_option(option, now)], "good")
        yield from section(
            "", [offer(number + 1, option) if option.verb else "Slurm cannot change that: submit it again"]
        )
    yield from section("No sooner", [f"With {listed(found.no_sooner, 6, ', or ')}"] if found.no_sooner else [], "muted")
    yield from section("Not known", [f"Could not be tried: {each}" for each in found.untried], "muted")


def _option(option: Option, now: float) -> str:
    if option.start is None:
        return f"With {option.change}, it would be within the limits" if option.options else _sentence(option.change)
    return f"With {option.change}, it could start {'now' if option.start <= now + 60 else when(option.start, now)}"


def _priority(found: Explanation) -> str:
    if not found.priority:
        return "First come, first served" if found.by_arrival else ""
    parts = sorted(found.priority.parts.items(), key=lambda part: -part[1])
    return (
        f"{found.priority.total:,}"
        + (", from " if parts else "")
        + DOT.join(f"{name} {value:,}" for name, value in parts)
    )


def _fair_share(found: Explanation) -> str:
    if not (own := found.fair_share):
        return ""
    factor = "" if own.factor is None else f"; your factor is {own.factor:.2f} of 1"
    return f"Account {own.account} has used {own.usage:.0%} of late, for a share of {own.share:.0%}{factor}"


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
