"""The value of a formula in a LAMMPS input, as far as it is plain arithmetic."""

import math
import operator
import re
from collections import deque
from collections.abc import Callable

Named = Callable[[str], float | None]  # gives the value of a name, such as `v_steps` or `dt`

_TOKEN = re.compile(r"[\d.]+(?:[eE][-+]?\d+)?|\w+|\S")
# From the loosest to the tightest.
_OPERATORS: tuple[dict[str, Callable[[float, float], float]], ...] = (
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.truediv, "%": math.fmod},
    {"^": math.pow},
)
_FUNCTIONS: dict[str, Callable[[float], float]] = {
    "-": operator.neg,
    "round": lambda number: math.floor(number + 0.5),
    "floor": math.floor,
    "ceil": math.ceil,
    "abs": abs,
    "sqrt": math.sqrt,
}


def value_of(formula: str, named: Named) -> float | None:
    tokens = deque(_TOKEN.findall(formula))
    try:
        value = _operation(tokens, named)
    except (IndexError, ValueError, ArithmeticError, RecursionError):
        return None
    return value if math.isfinite(value) and not tokens else None


def _operation(tokens: deque[str], named: Named, level: int = 0) -> float:
    if level == len(_OPERATORS):
        return _operand(tokens, named)
    value = _operation(tokens, named, level + 1)
    while tokens and tokens[0] in _OPERATORS[level]:
        value = _OPERATORS[level][tokens.popleft()](value, _operation(tokens, named, level + 1))
    return value


def _operand(tokens: deque[str], named: Named) -> float:
    token = tokens.popleft()
    if token in _FUNCTIONS:
        return float(_FUNCTIONS[token](_operand(tokens, named)))
    if token == "(":
        inner = _operation(tokens, named)
        if tokens.popleft() != ")":
            raise ValueError("a bracket is not closed")
        return inner
    value = named(token) if token[0].isalpha() else float(token)
    if value is None:
        raise ValueError(f"{token} is not known")
    return value
