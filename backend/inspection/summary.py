"""Says in one line what a task's ranks are doing."""

from collections.abc import Sequence

from svigil.backend.inspection.ranks import Group
from svigil.backend.model.ids import format_indices
from svigil.backend.model.text import listed


def summary_of(groups: Sequence[Group]) -> str:
    if not groups:
        return "none of its processes runs a program"
    if odd := [group for group in groups if group.is_suspect]:
        return _difference(odd, [group for group in groups if not group.is_suspect])
    if len(groups) == 1:
        [group] = groups
        who = f"all {len(group.ranks)} ranks are" if len(group.ranks) > 1 else "it is"
        return f"{who} waiting in {_call_and_line(group)}" if group.call else f"{who} {group.state}"
    waiting = [group for group in groups if group.call]
    others = [group for group in groups if not group.call]
    if not others:
        return f"every rank waits in {_calls(waiting)}, and no rank stands out"
    if not waiting:
        return "no rank stands out"
    states = " or ".join(dict.fromkeys(group.state for group in others))
    return f"the others wait in {_calls(waiting)} while {_subject(others, 'is', 'are')} {states}"


def spelled_ranks(ranks: Sequence[int]) -> str:
    return f"rank{'s' if len(ranks) > 1 else ''} {format_indices(ranks)}"


def _difference(odd: Sequence[Group], usual: Sequence[Group]) -> str:
    nodes = sorted({node for group in odd for node in group.nodes})
    if not nodes:
        return f"{_subject(odd, 'is', 'are')} gone"
    count = sum(len(group.ranks) for group in usual)
    others = f"the other {count}" if count > 1 else "the other"
    on_nodes = f"on {listed(nodes)}"
    if all(group.call for group in odd):
        calls = listed([_call_and_line(group) for group in odd], 2)
        return f"{_subject(odd, f'{on_nodes} waits', f'{on_nodes} wait')} in {calls}, {others} in {_calls(usual)}"
    return f"{_subject(odd, f'{on_nodes} differs', f'{on_nodes} differ')} from {others}"


def _subject(groups: Sequence[Group], singular: str, plural: str) -> str:
    ranks = sorted({rank for group in groups for rank in group.ranks})
    return f"{spelled_ranks(ranks)} {singular if len(ranks) == 1 else plural}"


def _calls(groups: Sequence[Group]) -> str:
    return listed(list(dict.fromkeys(group.call for group in groups)), 2)


def _call_and_line(group: Group) -> str:
    return f"{group.call} at {group.own_frame.short_source}" if group.own_frame else group.call
