"""What the failures of a sweep have in common, where chance would hardly bring that about."""

from collections.abc import Sequence

from svigil.backend.model.chance import chance_of
from svigil.backend.model.parameters import SEED, Parameters, spelled
from svigil.backend.model.verdict import Outcome

CHANCE = 0.02  # the most, for all the parameters together


def findings(runs: Sequence[tuple[Outcome, Parameters]]) -> list[str]:
    """Only the runs that failed, that succeeded or that still run say anything."""
    failed = [own for outcome, own in runs if outcome is Outcome.FAILED]
    others = [own for outcome, own in runs if outcome in (Outcome.RUNNING, Outcome.SUCCEEDED)]
    if len(failed) < 2 or not others:
        return []
    names = [name for name in failed[0] if all(name in own for own in (*failed, *others))]
    tried = sum(not SEED.fullmatch(name) for name in names) or 1
    found = []
    for name in names:
        value = failed[0][name]
        spared = sum(own[name] == value for own in others)
        chance = chance_of(len(failed), len(failed) + spared, len(failed), len(failed) + len(others))
        if all(own[name] == value for own in failed) and chance * tried <= CHANCE:
            rest = f"as have {spared} of the {len(others)} others" if spared else "and no other run has"
            found.append(f"All {len(failed)} failures have {name}={spelled(value)}, {rest}.")
    return found
