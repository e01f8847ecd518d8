"""What a shell makes of `$((...))`, for the five operators that index a sweep."""

import operator
import re
from collections.abc import Callable

from tree_sitter import Node

from svigil.backend.model.setup import UNKNOWN
from svigil.backend.script.syntax import text_of, tree_of

LONGEST = 200


def _quotient(a: int, b: int) -> int:
    """The shell rounds towards zero."""
    return a // b if a * b >= 0 else -(-a // b)


_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b),
}


def evaluate(expression: str, variable: Callable[[str], str]) -> str:
    if len(expression) > LONGEST:
        return UNKNOWN
    root = tree_of(f"$(( {expression} ))")
    try:
        return UNKNOWN if root.has_error else str(_number(root, variable))
    except (ValueError, ZeroDivisionError):
        return UNKNOWN


def _number(node: Node, variable: Callable[[str], str]) -> int:
    # No signs: the parser takes `-a + 1` for `-(a + 1)`.
    text = text_of(node)
    match node.type, node.children:
        case "number" | "variable_name", _:
            return _integer(text if text[0].isdecimal() else variable(text))
        case "binary_expression", [left, sign, right] if sign.type in _OPERATORS:
            return _OPERATORS[sign.type](_number(left, variable), _number(right, variable))
        case "arithmetic_expansion" | "parenthesized_expression", [_, inner, _]:
            return _number(inner, variable)
        case "program" | "command" | "command_name", [inner]:
            return _number(inner, variable)
    raise ValueError(text)


def _integer(text: str) -> int:
    """`010` is octal, which is why scripts write `10#$PADDED`."""
    if text.startswith("10#"):
        return int(text[3:])
    return int(text, 8 if re.fullmatch(r"-?0\d+", text) else 0)
