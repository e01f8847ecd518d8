"""Groups the ranks that look alike, and picks out those that the others wait for."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct, structs

from svigil.backend.inspection.processes import Frame, Process, State

_FAULTS = (State.GONE, State.STOPPED, State.FILE)
_AT_WORK = (State.COMPUTING, State.BUSY)


class Group(Struct, frozen=True, kw_only=True):
    ranks: tuple[int, ...]
    state: State
    members: tuple[Process, ...] = ()  # none for ranks that are gone
    step: str = ""  # only where several steps each have their own ranks
    is_suspect: bool = False

    @property
    def stack(self) -> tuple[Frame, ...]:
        return next((member.whole_stack for member in self.members if member.whole_stack), ())

    @property
    def own_frame(self) -> Frame | None:
        """The innermost frame of the user's own code."""
        return next((frame for frame in self.stack if frame.is_own), None)

    @property
    def call(self) -> str:
        """The call of MPI or NCCL in which its ranks wait."""
        return self.members[0].call if self.state in (State.COLLECTIVE, State.MESSAGE) else ""

    @property
    def nodes(self) -> list[str]:
        return sorted({member.node for member in self.members})

    @property
    def cpu(self) -> float | None:
        return sum(member.cpu for member in self.members) / len(self.members) if self.members else None

    @property
    def is_still(self) -> bool:
        return all(member.is_still for member in self.members)


def groups_of(processes: Sequence[Process], *, is_whole: bool) -> list[Group]:
    """The suspects first, and then the largest. Unless every node has answered, no rank is taken for gone."""
    leads = [process for process in processes if process.leads]
    if any(process.step for process in leads):  # beside its steps, what the batch script runs is no rank
        leads = [process for process in leads if process.step]
    is_one_program = len({process.rank for process in leads}) == len(leads)
    programs: dict[str, list[Process]] = defaultdict(list)
    for process in leads:
        programs["" if is_one_program else process.step].append(process)
    groups = [
        structs.replace(group, step=step)
        for step, own in programs.items()
        for group in _judged(_alike(own) + (_gone(own) if is_whole else []), is_whole)
    ]
    return sorted(groups, key=lambda group: (not group.is_suspect, -len(group.ranks), group.step, group.ranks))


def _alike(leads: list[Process]) -> list[Group]:
    # Where only some have a stack, what /proc says of the others puts them with the most like them.
    found: dict[object, list[Process]] = defaultdict(list)
    for process in sorted(leads, key=lambda each: not each.whole_stack):
        like = (key for key, same in found.items() if not process.whole_stack and _look_alike(same[0], process))
        found[max(like, key=lambda key: len(found[key]), default=(process.state, process.where))].append(process)
    return [
        Group(ranks=tuple(sorted(each.rank or 0 for each in same)), state=same[0].state, members=tuple(same))
        for same in found.values()
    ]


def _look_alike(known: Process, other: Process) -> bool:
    """A rank that spins in one call of MPI looks like a rank in any other, so that says nothing."""
    return not known.call and structs.replace(known, stack=(), later_stack=None).state is other.state


def _gone(leads: list[Process]) -> list[Group]:
    size = max(process.size or 0 for process in leads)
    missing = sorted(set(range(size)) - {process.rank or 0 for process in leads})
    return [Group(ranks=tuple(missing), state=State.GONE)] if missing else []


def _judged(groups: list[Group], is_whole: bool) -> list[Group]:
    suspects = _waited_for(groups, is_whole) if any(group.call for group in groups) else _unusual(groups)
    return [structs.replace(group, is_suspect=group in suspects) for group in groups]


def _waited_for(groups: list[Group], is_whole: bool) -> list[Group]:
    """Return the suspects where some ranks wait in MPI or NCCL. While any rank gets on, it may yet release them all."""
    outside = [group for group in groups if not group.call]
    if any(group.state in _AT_WORK or not group.is_still for group in outside):
        return [group for group in outside if group.state is State.STOPPED]
    if outside or not is_whole:
        return outside
    usual, *others = sorted(groups, key=_patience, reverse=True)
    if others and _patience(usual) == _patience(others[0]):
        return []
    return [group for group in others if group.state is not State.COLLECTIVE] or others


def _patience(group: Group) -> tuple[int, int, bool]:
    """A collective waits for all who have not come. But a few ranks in one, among many that are not, have run ahead."""
    weight = 3 if group.state is State.COLLECTIVE else 1
    return weight * len(group.ranks), len(group.ranks), group.call != "MPI_Finalize"


def _unusual(groups: list[Group]) -> list[Group]:
    """The usual ranks are those in a collective, or else the most. A difference counts only if it lasts."""
    usual, *others = sorted(groups, key=_usualness, reverse=True)
    if not others or _usualness(usual) == _usualness(others[0]):
        return []
    outside = [group for group in others if group.state is not State.COLLECTIVE]

    def is_suspect(group: Group) -> bool:
        if group.state is State.GONE:  # where the rest work on, it has merely finished first
            return not _works(usual)
        if group.state in _AT_WORK and usual.state in _AT_WORK:
            return usual.is_still and group.is_still and len(usual.ranks) >= 3 * len(group.ranks)
        return group.is_still or (usual.is_still and not _works(usual))

    return [group for group in outside or others if is_suspect(group)]


def _works(group: Group) -> bool:
    return group.state is State.COMPUTING and not any(member.spins_to_wait for member in group.members)


def _usualness(group: Group) -> tuple[bool, bool, int, int]:
    """Of two groups of one size, the one that is more likely to be just waiting."""
    state = State.POLLING if group.state in _AT_WORK and not _works(group) else group.state
    return state not in _FAULTS, state is State.COLLECTIVE, len(group.ranks), list(State).index(state)
