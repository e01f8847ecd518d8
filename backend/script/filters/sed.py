"""The part of sed that picks and tidies lines: addresses, blocks, `p`, `d`, `q` and `s`."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from svigil.backend.script.filters.text import joined, lines_of, regex, unescaped

_ADDRESS = r"\d{1,9}|\$|/(?:\\.|[^/\\])+/"
_COMMAND = re.compile(
    rf"[\s;]*(?:(?P<first>{_ADDRESS})(?:,(?P<last>\+?\d{{1,9}}|\$))?)?\s*(?P<negated>!)?\s*"
    r"(?:(?P<verb>[{}]|[pdq](?=\s*(?:[;}\n]|$)))"
    r"|s(?P<mark>[^\w\s\\])(?P<old>(?:\\.|(?!(?P=mark)).)*)(?P=mark)(?P<new>(?:\\.|(?!(?P=mark)).)*)(?P=mark)"
    r"(?P<flags>[gp]*)(?=\s*(?:[;}\n]|$)))"
)


class Instruction(NamedTuple):
    address: range | re.Pattern[str] | None  # line numbers, or what a line must hold
    is_negated: bool
    verb: str
    block: Sequence["Instruction"] = ()
    substitution: tuple[re.Pattern[str], str, str] | None = None  # with its replacement and its flags


def sed(program: str, text: str, *, is_quiet: bool, is_extended: bool) -> str:
    lines = lines_of(text)
    instructions = _parsed(program, len(lines), is_extended)
    printed: list[str] = []
    lacks_line_feed = False  # sed adds none to a last line that has none
    for number in _worth_a_visit(instructions, len(lines), is_quiet):
        before = len(printed)
        line, ended_by = _run(instructions, number, lines[number - 1], printed)
        if not is_quiet and ended_by != "d":
            printed.append(line)
        if ended_by == "q":
            break
        lacks_line_feed = number == len(lines) and len(printed) > before and not text.endswith("\n")
    return joined(printed).removesuffix("\n" * lacks_line_feed)


def _parsed(program: str, count: int, is_extended: bool) -> list[Instruction]:
    blocks: list[list[Instruction]] = [[]]
    place = 0
    while program[place:].strip("; \t\n"):
        if not (found := _COMMAND.match(program, place)) or (found["verb"] == "}" and len(blocks) == 1):
            raise ValueError(program)
        place = found.end()
        if found["verb"] == "}":
            blocks.pop()
            continue
        block: list[Instruction] = []
        address = _address(found["first"], found["last"], count, is_extended)
        substitution = None if found["verb"] else _substitution(found, is_extended)
        blocks[-1].append(Instruction(address, bool(found["negated"]), found["verb"] or "s", block, substitution))
        if found["verb"] == "{":
            blocks.append(block)
    if len(blocks) > 1:
        raise ValueError(program)
    return blocks[0]


def _address(first: str | None, last: str | None, count: int, is_extended: bool) -> range | re.Pattern[str] | None:
    if first is None:
        return None
    if first.startswith("/") and not last:
        return regex(first[1:-1], is_extended)
    start = count if first == "$" else int(first)
    if start == 0 and first != "$":
        raise ValueError("sed has no line 0")
    end = start if not last else count if last == "$" else int(last) + start * last.startswith("+")
    return range(start, max(start, end) + 1)


def _substitution(found: re.Match[str], is_extended: bool) -> tuple[re.Pattern[str], str, str]:
    def piece(each: re.Match[str]) -> str:
        if each[0] == "&" or each[0][1:].isdecimal():
            return rf"\g<{each[0][1:] or 0}>"
        return (unescaped(each[0]) if each[0][1].isalpha() else each[0][1]).replace("\\", r"\\")

    old = regex(found["old"], is_extended)
    # Python and sed differ in which alternative they take, and in where they find an empty match.
    if re.search(r"(?<!\\)\|", old.pattern) or ("g" in found["flags"] and old.fullmatch("") and "*" in old.pattern):
        raise ValueError(found[0])
    if any(int(group) > old.groups for group in re.findall(r"\\(\d)", found["new"])):
        raise ValueError(found[0])
    return old, re.sub(r"\\.|&", piece, found["new"]), found["flags"]


def _worth_a_visit(instructions: Sequence[Instruction], count: int, is_quiet: bool) -> Iterable[int]:
    """Return the numbers of the lines that may print or quit. Each of a thousand tasks need not go through them all."""
    numbers: set[int] = set()
    for each in instructions:
        if each.verb == "d" and each.address is None and not each.is_negated:
            break
        if each.verb == "d" and each.is_negated and isinstance(each.address, range):
            numbers.update(each.address[:count])
            break
        if isinstance(each.address, range) and not each.is_negated:
            numbers.update(each.address[:count])
        elif not each.substitution or "p" in each.substitution[2]:
            return range(1, count + 1)
    else:
        if not is_quiet:
            return range(1, count + 1)
    return sorted(number for number in numbers if 0 < number <= count)


def _run(instructions: Sequence[Instruction], number: int, line: str, printed: list[str]) -> tuple[str, str]:
    """Return the line as the instructions leave it, and the `d` or `q` that ended them."""
    for address, is_negated, verb, block, substitution in instructions:
        applies = address is None or (number in address if isinstance(address, range) else bool(address.search(line)))
        if applies == is_negated:
            continue
        if verb in "dq":
            return line, verb
        if verb == "p":
            printed.append(line)
        elif substitution:
            old, new, flags = substitution
            line, changes = old.subn(new, line, count=0 if "g" in flags else 1)
            if changes and "p" in flags:
                printed.append(line)
        else:
            line, ended_by = _run(block, number, line, printed)
            if ended_by:
                return line, ended_by
    return line, ""
