"""What each rule of a workflow asked for and used."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from svigil.backend.model.text import plain
from svigil.backend.model.units import format_duration, format_size
from svigil.backend.usage.figures import figures
from svigil.backend.usage.rules import RuleUsage
from svigil.tui.view.spans import Row, rule, shortened_path, wrapped
from svigil.tui.view.table import Column, table

LONGEST_NAME = 24
_COLUMNS = (
    Column("rule", numbers=False),
    Column("jobs"),
    Column("cores", rank=1),
    Column("most memory"),
    Column("longest"),
    Column("write", numbers=False, least=30),
)


def rule_usage_rows(rules: Sequence[RuleUsage], width: int) -> Iterator[Row]:
    for (manager, folder), each in groupby(sorted(rules, key=lambda each: each[:2]), lambda each: each[:2]):
        own = list(each)
        yield rule([(manager, ""), (f"  {shortened_path(plain(folder), width // 2)}", "muted")], width)
        yield from table(_COLUMNS, list(map(_cells, own)), width)
        for noted in (each for each in own if each.notes):
            yield from wrapped(f"{_name(noted)}: {'; '.join(noted.notes)}", "muted", width)


def _cells(each: RuleUsage) -> list[Row | str]:
    found = figures(each.usage)
    cores = None if found.cpu_efficiency is None else found.cpu_efficiency * found.cpus
    return [
        _name(each),
        f"{len(each.usage.every_run):,}",
        _used_of(cores, found.cpus, lambda count: f"{round(count, 1):g}"),
        _used_of(found.memory, found.memory_limit, format_size),
        _used_of(found.elapsed, found.time_limit, format_duration),
        [(each.setting, "accent")],
    ]


def _name(each: RuleUsage) -> str:
    return shortened_path(plain(each.usage.id), LONGEST_NAME)


def _used_of(used: float | None, asked: float | None, spell: Callable[[float], str]) -> Row:
    return [("?" if used is None else spell(used), ""), (f" of {spell(asked)}" if asked else "", "muted")]
