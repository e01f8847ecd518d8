"""Which of a task's checkpoints is the best, and which is the one to resume from. Pure."""

import posixpath
import re
from collections.abc import Sequence

from msgspec import Struct

from svigil.backend.model.checkpoints import NO_CHECKPOINTS, Checkpoint, Checkpoints

TOGETHER = 5  # seconds within which two files count as one save
WHOLE = 0.9  # of the size of the one before it, below which a checkpoint was cut short
_BEST = re.compile(r"(?i)(?<![a-z])best")
_LAST = re.compile(r"(?i)(?<![a-z])(?:last|latest)(?![a-z])")
_STEP = re.compile(r"(?i)(?:step|iter|updates?)s?[-_=]?(\d{1,15})|^(?:checkpoint-|restart\.)?(\d{1,15})$")
_LOSS = re.compile(r"(?i)val\w*loss[-_=](\d+\.\d+)")


class Saved(Struct, frozen=True):
    """A checkpoint as the probe lists it."""

    path: str
    size: int
    modified: float
    parts: int = 1  # its files

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


class Mention(Struct, frozen=True):
    """A path that a log says was saved to."""

    path: str
    is_best: bool = False
    step: int | None = None


def choose(saved: Sequence[Saved], mentions: Sequence[Mention], *, is_guess: bool = False) -> Checkpoints:
    if not saved:
        return NO_CHECKPOINTS
    whole = sorted(saved, key=lambda each: (each.modified, _step(each, mentions) or 0))
    if _was_cut_short(whole[-1], whole[:-1]):
        whole.pop()
    best, latest = (
        Checkpoint(each.path, each.size, each.modified, _step(each, mentions)) if each else None
        for each in (_best(whole, mentions), _latest(whole))
    )
    return Checkpoints(best, latest, is_guess)


def _was_cut_short(newest: Saved, earlier: Sequence[Saved]) -> bool:
    """A job that is stopped while it saves leaves less than it did the time before."""
    series = re.sub(r"\d+", "", newest.path)
    before = next((each for each in reversed(earlier) if re.sub(r"\d+", "", each.path) == series), None)
    return before is not None and (newest.size < WHOLE * before.size or newest.parts < before.parts)


def _best(saved: Sequence[Saved], mentions: Sequence[Mention]) -> Saved | None:
    if named := [each for each in saved if _BEST.search(each.name)]:
        return named[-1]
    kept = {each.path: each for each in saved if not _LAST.search(each.name)}
    if praised := [kept[each.path] for each in mentions if each.is_best and each.path in kept]:
        return praised[-1]
    losses = {path: float(found[1]) for path, each in kept.items() if (found := _LOSS.search(each.name))}
    return kept[min(losses, key=losses.__getitem__)] if losses else None


def _latest(saved: Sequence[Saved]) -> Saved:
    """One that is named best often has only the weights, so any other is preferred."""
    others = [each for each in saved if not _BEST.search(each.name)] or saved
    recent = (each for each in reversed(others) if each.modified >= others[-1].modified - TOGETHER)
    return next((each for each in recent if _LAST.search(each.name)), others[-1])


def _step(saved: Saved, mentions: Sequence[Mention]) -> int | None:
    if found := _STEP.search(saved.name):
        return int(found[1] or found[2])
    return next((each.step for each in reversed(mentions) if each.path == saved.path), None)
