"""What tells the runs of a sweep apart, and how to choose runs by it."""

import math
import operator
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from svigil.backend.errors import InputError
from svigil.backend.model.progress import Parameter
from svigil.backend.model.text import listed

Parameters = Mapping[str, Parameter]
SEED = re.compile(r"(?i)(?:.*[._-])?(?:seed|rep|repeat|replicate?|fold)")
# These differ from run to run without being a choice.
_BOOKKEEPING = re.compile(
    r"(?i)(?:.*[._-])?(?:(?:out(?:put)?|log(?:ging)?|save|work|run|ckpt|checkpoint|results?|root|tb)[_-]?(?:dir|path|file|to)"
    r"|out(?:put)?|(?:run|exp|experiment|job|task|wandb)[_-]?(?:name|id)|(?:master[_-])?port|host(?:name)?|pid|timestamp"
    r"|(?:resume|restore)(?:[_-](?:from|path|ckpt|checkpoint))*|cpi)"
)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_TERM = re.compile(r"([^=<>!\s]+)(==|=|!=|<=|>=|<|>)(.+)", re.DOTALL)
_ORDERINGS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def numbers_in(name: str) -> list[Parameter]:
    """Return the numbers that a file's or a folder's name spells, as in `lr1e-3_bs64`."""
    return [*map(typed, re.findall(r"(?<![\d.])(?:\d+\.\d+|\d+)(?:e-?\d+)?", name))]


def values_in(name: str) -> list[Parameter]:
    """Return the numbers and the words of a name, each of which may be a parameter's value."""
    return [*numbers_in(name), *map(typed, re.findall(r"[^\W_]+", name))]


def typed(value: Parameter) -> Parameter:
    """So that `1e-2` equals `0.01`, and `64.0` equals `64`."""
    if isinstance(value, str):
        if value.lower() in ("true", "false"):
            return value.lower() == "true"
        if not _NUMBER.fullmatch(value) or len(value) > 24:
            return value
        value = int(value) if value.lstrip("+-").isdigit() else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value


def spelled(value: Parameter) -> str:
    if isinstance(value, float):
        return re.sub(r"\.?0*e(-?)\+?0*", r"e\1", f"{value:.5e}") if abs(value) < 0.01 else f"{value:.6g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def words(parameters: Parameters) -> str:
    return " ".join(f"{name}={spelled(value)}" for name, value in parameters.items())


def shared(runs: Sequence[Parameters]) -> dict[str, Parameter]:
    first = runs[0] if runs else {}
    return {name: value for name, value in first.items() if all(own.get(name) == value for own in runs)}


def differing(runs: Mapping[str, Parameters]) -> dict[str, dict[str, Parameter]]:
    """By run: the parameters that differ, each once, under the shortest end of its name that is clear."""
    columns: dict[str, dict[str, Parameter]] = {}
    for run, parameters in runs.items():
        for name, value in parameters.items():
            columns.setdefault(name, {})[run] = value
    described = [run for run, parameters in runs.items() if parameters]
    kept: dict[str, dict[str, Parameter]] = {}
    for name, column in columns.items():
        if all(value is True for value in column.values()):  # a flag, which the others were not given
            column = dict.fromkeys(described, False) | column
        if len(set(column.values())) < 2 or _BOOKKEEPING.fullmatch(name):
            continue
        if same := next((other for other in kept if _are_one(name, column, other, kept[other])), None):
            column = kept[same] | column
            name = name if same.startswith("$") and kept.pop(same) else same
        kept[name] = column
    names = {name: _shortened(name, kept) for name in sorted(kept, key=lambda name: bool(SEED.fullmatch(name)))}
    return {run: {short: kept[name][run] for name, short in names.items() if run in kept[name]} for run in runs}


class Condition(NamedTuple):
    name: str
    sign: str
    values: tuple[Parameter, ...]  # any of them

    def holds(self, parameters: Parameters) -> bool:
        """Never of a run whose value is not known."""
        own = [value for name, value in parameters.items() if _is_named(name, self.name)]
        value = parameters.get(self.name, own[0] if own else None)
        if value is None:
            return False
        if self.sign not in _ORDERINGS:
            return (value in self.values) != (self.sign == "!=")
        return not isinstance(value, str) and _ORDERINGS[self.sign](value, float(self.values[0]))


def parse_where(text: str) -> tuple[Condition, ...]:
    hint = "Write it like 'lr=0.01 bs>64', or 'optimizer=adam,sgd' for either."
    try:
        terms = shlex.split(re.sub(r"\s*([=<>!]=?)\s*", r"\1", text))
    except ValueError as error:
        raise InputError(f"Cannot read {text!r}: {str(error).lower()}", hint) from None
    conditions = []
    for term in terms or [text]:
        if not (found := _TERM.fullmatch(term)):
            raise InputError(f"{term!r} is not a condition", hint)
        values = tuple(map(typed, found[3].split(",")))
        if found[2] in _ORDERINGS and (len(values) > 1 or isinstance(values[0], str)):
            raise InputError(f"{term!r} compares with something that is not a number", hint)
        conditions.append(Condition(found[1].lstrip("-"), found[2], values))
    return tuple(conditions)


def matching(runs: Mapping[str, Parameters], where: Iterable[Condition]) -> list[str]:
    """Raises InputError for a name that no run has, or that several parameters end with."""
    conditions = list(where)
    short = differing(runs)
    whole = {run: {**parameters, **short[run]} for run, parameters in runs.items()}
    names = {name for parameters in whole.values() for name in parameters}
    for condition in conditions:
        meant = sorted(name for name in names if _is_named(name, condition.name))
        if not meant:
            known = list(dict.fromkeys([*(name for own in short.values() for name in own), *sorted(names)]))
            hint = f"There are: {listed(known, 20)}." if known else "svigil has found none of their parameters."
            raise InputError(f"No run has a parameter {condition.name}", hint)
        if len(meant) > 1 and condition.name not in meant:
            raise InputError(f"{condition.name} could be {listed(meant, separator=' or ')}", "Give more of its name.")
    return [run for run, parameters in whole.items() if all(condition.holds(parameters) for condition in conditions)]


def _is_named(name: str, given: str) -> bool:
    return f".{name}".replace("-", "_").endswith(f".{given}".replace("-", "_"))


def _are_one(name: str, column: Parameters, other_name: str, other: Parameters) -> bool:
    """One setting under two names, as a script and its tracker call it. Whole numbers can agree by chance."""
    both = column.keys() & other.keys()
    if len({column[run] for run in both}) < 2 or any(column[run] != other[run] for run in both):
        return False
    first, second = sorted((each.rpartition(".")[2].lower().replace("-", "_") for each in (name, other_name)), key=len)
    initials = "".join(part[:1] for part in second.split("_"))
    is_akin = first.startswith("$") or first in second or first in initials
    return is_akin or any(column[run] not in range(11) for run in both)


def _shortened(name: str, names: Iterable[str]) -> str:
    parts = name.split(".")
    ends = (".".join(parts[first:]) for first in reversed(range(len(parts))))
    vague = ("name", "type", "_target_", "value", "size")
    return next((e for e in ends if e not in vague and not any(_is_named(n, e) for n in names if n != name)), name)
