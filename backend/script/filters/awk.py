"""Runs an awk program in which each line is dealt with by itself, so that only the lines that it picks need a visit."""

import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from svigil.backend.script.filters.awk_syntax import COMPARISONS, Tree, plain_name, rules_of
from svigil.backend.script.filters.text import lines_of, regex, unescaped

Value = float | str
_NUMBER = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*", re.ASCII)
_COMPARE: dict[str, Callable[[Any, Any], bool]] = dict(
    zip(COMPARISONS, (operator.eq, operator.ne, operator.le, operator.ge, operator.lt, operator.gt), strict=True)
)
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": math.fmod,
}


class Input(str):
    """Text from a file or an option, which awk compares as a number if it looks like one."""


def awk(program: str, text: str, assignments: Sequence[str]) -> str:
    pairs = (each.split("=", 1) for each in assignments)
    run = _Run({plain_name(name): Input(unescaped(value)) for name, value in pairs})
    rules = []
    for condition, action in rules_of(program):
        if condition != ("BEGIN",):
            rules.append(("if", condition, action) if condition else action)
        elif run.execute(action):
            raise ValueError(program)
    lines = lines_of(text)
    whole = ("block", *rules)
    picked = run.picked_by(whole, text)
    for number in range(1, len(lines) + 1) if picked is None else sorted(picked):
        run.number = number
        run.take_line(lines[number - 1])
        if run.execute(whole) == "exit":
            break
    return "".join(run.printed)


class _Run:
    def __init__(self, given: Mapping[str, Value]) -> None:
        self.printed: list[str] = []
        self.number = 0
        self._variables: dict[str, Value] = {"FS": " ", "OFS": " ", "ORS": "\n", **given}
        self._fields = [""]  # the whole line is the first

    def take_line(self, line: str) -> None:
        self._fields = [line, *_fields_of(line, _text(self._variables["FS"]))]

    def picked_by(self, tree: Tree, text: str) -> set[int] | None:
        """Return the numbers of the only lines for which a statement or a condition can matter. None stands for all."""
        match tree:
            case ("block", *statements):
                picked = [self.picked_by(each, text) for each in statements]
                return None if None in picked else {number for each in picked for number in each or ()}
            case ("if", condition, _):
                return self.picked_by(condition, text)
            case ("&&", left, right):
                found = (self.picked_by(each, text) for each in (left, right))
                return next((each for each in found if each is not None), None)
            case ("==", left, right) if _is_constant(left) != _is_constant(right):
                varying, constant = (right, left) if _is_constant(left) else (left, right)
                return self._where(varying, self._value(constant), text)
        return None

    def _where(self, varying: Tree, value: Value, text: str) -> set[int] | None:
        match varying:
            case ("name", "NR"):
                number = _number(value)
                return {int(number)} if 1 <= number <= len(lines_of(text)) else set()
            case ("$", ("constant", float(column))) if column >= 1:
                return set(_index(text, _text(self._variables["FS"]), int(column)).get(_key(value), ()))
        return None

    def execute(self, statement: Tree) -> str:
        """Return the `next` or `exit` that the statement came to."""
        match statement:
            case ("next" | "exit" as verb,):
                return str(verb)
            case ("block", *statements):
                return next(filter(None, map(self.execute, statements)), "")
            case ("if", condition, action):
                return self.execute(action) if self._is_true(condition) else ""
            case ("print", *items):
                texts = [_text(self._value(item)) for item in items] or self._fields[:1]
                self.printed += [_text(self._variables["OFS"]).join(texts), _text(self._variables["ORS"])]
            case ("printf", layout, *items):
                self.printed.append(_formatted(_text(self._value(layout)), map(self._value, items)))
            case ("=", name, value) if not self.number:  # one in a later rule would outlast its line
                self._variables[name] = self._value(value)
            case ("sub" | "gsub" as verb, ("regex", old), ("constant", str(new)), *target) if _is_plain(old, new):
                self._substitute(old, new, verb == "gsub", self._column(target[0]) if target else 0)
            case _:
                raise ValueError(statement)
        return ""

    def _substitute(self, old: re.Pattern[str], new: str, is_global: bool, column: int) -> None:
        if column >= len(self._fields):
            raise ValueError(column)
        text, changes = old.subn(new, self._fields[column], count=0 if is_global else 1)
        if column == 0:
            self.take_line(text)
        elif changes:
            self._fields[column] = text
            self._fields[0] = _text(self._variables["OFS"]).join(self._fields[1:])

    def _column(self, tree: Tree) -> int:
        if tree[0] != "$" or (column := int(_number(self._value(tree[1])))) < 0:
            raise ValueError(tree)
        return column

    def _value(self, tree: Tree) -> Value:
        match tree:
            case ("constant", float(value) | str(value)):
                return value
            case ("name", "NR"):
                return float(self.number)
            case ("name", "NF"):
                return float(len(self._fields) - 1)
            case ("name", name) if name in self._variables:
                return self._variables[name]
            case ("$", _):
                return Input("".join(self._fields[self._column(tree) :][:1]))
            case ("join", left, right):
                return _text(self._value(left)) + _text(self._value(right))
            case (sign, left, right) if sign in _ARITHMETIC:
                return _ARITHMETIC[sign](_number(self._value(left)), _number(self._value(right)))
            case ("name" | "list", *_):
                raise ValueError(tree)
        return float(self._is_true(tree))

    def _is_true(self, tree: Tree) -> bool:
        match tree:
            case ("regex", pattern):
                return bool(pattern.search(self._fields[0]))
            case ("!", operand):
                return not self._is_true(operand)
            case ("&&", left, right):
                return self._is_true(left) and self._is_true(right)
            case ("||", left, right):
                return self._is_true(left) or self._is_true(right)
            case ("~" | "!~" as sign, left, right):
                pattern = right[1] if right[0] == "regex" else regex(_text(self._value(right)), True)
                return bool(pattern.search(_text(self._value(left)))) is (sign == "~")
            case (sign, left, right) if sign in _COMPARE:
                values = self._value(left), self._value(right)
                return _COMPARE[sign](*map(_number if all(map(_is_number, values)) else _text, values))
        value = self._value(tree)
        return bool(_number(value) if _is_number(value) else value)


def _fields_of(line: str, separator: str) -> list[str]:
    if separator == " ":
        return re.findall(r"[^ \t]+", line)
    if not line:
        return []
    if len(separator) == 1:
        return line.split(separator)
    pattern = regex(separator, True)
    if pattern.groups or pattern.fullmatch(""):
        raise ValueError(separator)
    return pattern.split(line)


@lru_cache(16)
def _index(text: str, separator: str, column: int) -> Mapping[Value, Sequence[int]]:
    """Return the numbers of the lines, by what they have in one column."""
    numbers = defaultdict(list)
    for number, line in enumerate(lines_of(text), 1):
        numbers[_key("".join(_fields_of(line, separator)[column - 1 : column]))].append(number)
    return numbers


def _key(value: Value) -> Value:
    """Two values that awk takes for equal have the same key."""
    return _number(value) if _is_number(Input(value) if isinstance(value, str) else value) else value


def _is_constant(tree: Tree) -> bool:
    if tree[0] in ("$", "regex") or tree in (("name", "NR"), ("name", "NF")):
        return False
    return all(_is_constant(each) for each in tree if isinstance(each, tuple))


def _is_plain(old: re.Pattern[str], new: str) -> bool:
    return not old.fullmatch("") and not re.search(r"[&\\]", new)


def _is_number(value: Value) -> bool:
    return isinstance(value, float) or (isinstance(value, Input) and bool(_NUMBER.fullmatch(value)))


def _number(value: Value) -> float:
    if isinstance(value, float):
        return value
    return float(found[1]) if (found := _NUMBER.match(value)) else 0.0


def _text(value: Value) -> str:
    if isinstance(value, str):
        return str(value)
    return str(int(value)) if value.is_integer() else f"{value:.6g}"


def _formatted(layout: str, values: Iterable[Value]) -> str:
    kinds = re.findall(r"%(?:-?\d{0,2}(?:\.\d)?([sdfge]))?", layout)
    if not all(kinds):
        raise ValueError(layout)
    return layout % tuple(_text(v) if kind == "s" else _number(v) for kind, v in zip(kinds, values, strict=True))
