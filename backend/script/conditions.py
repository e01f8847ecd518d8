"""Decides the simple tests of a script, such as whether it runs as an array."""

import operator
import re
from collections.abc import Callable

from tree_sitter import Node

from svigil.backend.model.setup import is_known
from svigil.backend.script.syntax import text_of
from svigil.backend.script.tables import Tables, names_in
from svigil.backend.script.words import Variables, value_of

_OF_NUMBERS: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")


def holds(test: Node, variables: Variables, tables: Tables) -> bool | None:
    """Return None unless the test is one comparison of known values."""
    if test.type != "test_command" or len(test.named_children) != 1:
        return None
    # A default such as `${MODE:-a}` is only a guess at a variable that the job may have been given.
    if not all(name in variables or name.isdecimal() for name in names_in(text_of(test))):
        return None
    parts = test.named_children[0].children
    signs = [text_of(part) for part in parts[-2:-1]]
    values = [value_of(part, variables, tables) for part in (*parts[:-2], *parts[-1:])]
    if not is_known("".join(values)):
        return None
    match signs, values:
        case ["-n" | "-z" as sign], [value] if value or text_of(parts[-1]).startswith('"'):
            return bool(value) == (sign == "-n")
        case ["=" | "==" | "!=" as sign], [left, right] if left and not re.search(r"[*?\[(]", right):
            return (left == right) != (sign == "!=")
        case [sign], [left, right] if sign in _OF_NUMBERS and all(map(_NUMBER.fullmatch, values)):
            return _OF_NUMBERS[sign](int(left), int(right))
    return None
