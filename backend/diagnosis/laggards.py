"""Which ranks kept a process group waiting, by what PyTorch's watchdog says of its members. Pure."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from svigil.backend.logs.ranks import Ranks
from svigil.backend.logs.watchdog import Member

Group = Mapping[int, Member]  # by global rank


class Laggards(NamedTuple):
    ranks: list[int]
    why: str


def laggards(told: Sequence[Ranks], waited: Set[int]) -> Laggards | None:
    """Return the likeliest suspects of any group. Those that have not waited themselves come first."""
    return min(_suspects(told, waited), key=lambda each: set(each.ranks) <= waited, default=None)


def _suspects(told: Sequence[Ranks], waited: Set[int]) -> Iterator[Laggards]:
    groups: dict[str, dict[int, Member]] = {}
    for ranks in told:
        for name, members in ranks.groups.items():
            groups.setdefault(name, {}).update(members)
    waited_in = {rank: name for ranks in told for rank, name in ranks.waited_in.items()}
    alive = {rank for ranks in told for rank in ranks.writers}
    for name, group in groups.items():
        # In a group that nobody waited in, the counts differ only because the ranks were stopped at different places.
        if name not in waited_in.values() or _is_several(group):
            continue
        # A rank that waits in another group is held up there, and is a victim too.
        if behind := _behind({rank: member for rank, member in group.items() if waited_in.get(rank, name) == name}):
            yield behind
        if (silent := _gaps(group)) and len(silent) <= max(1, len(group) // 7) and set(silent) <= alive - waited:
            yield Laggards(silent, "never reported")


def _is_several(group: Group) -> bool:
    """Whether it is several groups of one name, as older releases print them."""
    numbers = [member.number for member in group.values() if member.number is not None]
    return len(set(numbers)) < len(numbers)


def _behind(group: Group) -> Laggards | None:
    least = min((member.enqueued for member in group.values()), default=0)
    behind = sorted(rank for rank, member in group.items() if member.enqueued == least)
    ahead = Counter(member.enqueued for member in group.values() if member.enqueued > least)
    if not 0 < len(behind) <= ahead.total():
        return None
    [(usual, _)] = ahead.most_common(1)
    if least < 0:
        return Laggards(behind, "began no collective")
    return Laggards(behind, f"is behind, at collective {least:,} of {usual:,}")


def _gaps(group: Group) -> list[int]:
    """Return the global ranks of the members that said nothing, where those that spoke are evenly spaced.

    No line tells a group's size, so silent members after the last one that spoke are not seen.
    """
    ranks = {member.number: rank for rank, member in group.items() if member.number is not None}
    if len(ranks) < 3:  # any two are evenly spaced
        return []
    first, last = min(ranks), max(ranks)
    stride = (ranks[last] - ranks[first]) // (last - first)
    expected = {number: ranks[first] + (number - first) * stride for number in range(last + 1)}
    if not ranks.items() <= expected.items():
        return []
    return [rank for number, rank in expected.items() if number not in ranks]
