"""The card of one run: what it is, where its results are, and the offer to stop the losers of its sweep."""

import posixpath

from svigil.backend.compare.cards import Card
from svigil.backend.compare.pruning import Pruning
from svigil.backend.compare.ranking import Ranked
from svigil.backend.model.checkpoints import Checkpoint
from svigil.backend.model.parameters import words
from svigil.backend.model.units import format_size
from svigil.tui.view.spans import Row, fit, joined

OTHER_CODE = "ran other code"


def to_copy(card: Card) -> dict[str, tuple[str, str]]:
    """Return, by its key, the name and the text of each thing that the card has."""
    best, latest = card.checkpoints.best, card.checkpoints.latest
    things = {
        "1": ("folder", card.folder),
        "2": ("best", best.path if best else ""),
        "3": ("latest", latest.path if latest and latest != best else ""),
        "4": ("command", card.command),
    }
    return {key: thing for key, thing in things.items() if thing[1]}


def card_rows(run: Ranked, card: Card, width: int) -> list[Row]:
    """Always two rows, so that the chart below stays where it is."""
    things = to_copy(card)
    about = [(words(run.parameters), ""), (OTHER_CODE if run.ran_other_code else "", "warning")]
    first: Row = [(f" {run.task.id}  ", "bold"), *joined(about)]
    if "4" in things:
        first += [("   4 " if any(text for text, _ in about) else "4 ", "accent bold"), (card.command, "muted")]
    second: Row = []
    if "1" in things:
        second += [(" 1 ", "accent bold"), (_within(card.folder, run.task.work_dir), "")]
    for key, checkpoint in (("2", card.checkpoints.best), ("3", card.checkpoints.latest)):
        if checkpoint and key in things:
            name = _within(checkpoint.path, card.folder)
            label = "" if things[key][0] in name else f"{things[key][0]} "
            second += [(f"   {key} ", "accent bold"), (label, "muted"), (name, ""), (f" {_facts(checkpoint)}", "muted")]
    if card.folder and (card.checkpoints.is_guess or not card.checkpoints):
        second.append(("   (by their time)" if card.checkpoints else "   no checkpoint found", "muted"))
    return [fit(first, width), fit(second, width)]


def card_lines(run: Ranked, card: Card) -> list[str]:
    """For a command's output, where paths stay whole, to be copied."""
    best, latest = card.checkpoints.best, card.checkpoints.latest
    guess = ", by its time" if card.checkpoints.is_guess else ""
    facts = {name: f"  ({_facts(each)}{guess})" for name, each in (("best", best), ("latest", latest)) if each}
    things = (f"   {name:<8} {text}{facts.get(name, '')}" for name, text in to_copy(card).values())
    return [f" {run.task.id}  {words(run.parameters)}".rstrip(), *things]


def offer(pruning: Pruning) -> str:
    standings = " or ".join(sorted({str(run.standing) for run in pruning.runs}))
    which = f"{len(pruning.runs):,} runs" if len(pruning.runs) > 1 else "1 run"
    return f"cancel {which}, {standings}" + (f" ({pruning.saving})" if pruning.saving else "")


def _facts(checkpoint: Checkpoint) -> str:
    return format_size(checkpoint.size) + ("" if checkpoint.step is None else f", step {checkpoint.step:,}")


def _within(path: str, folder: str) -> str:
    return posixpath.relpath(path, folder) if folder and path.startswith(f"{folder}/") else path
