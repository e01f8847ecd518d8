"""The parameters that a task's program is given, as far as its script shows. Pure."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from svigil.backend.model.jobs import Task
from svigil.backend.model.parameters import typed
from svigil.backend.model.progress import Parameter
from svigil.backend.model.setup import is_known
from svigil.backend.probe.secrets import is_secret
from svigil.backend.script.program import PROGRAM, Call, tidy
from svigil.backend.slurm.batch.options import read_submit_line

LONGEST = 200
MOST_FOLDERS = 8
_SEPARATOR = re.compile(r"[\s,;:|]")  # a value that holds one is a whole row
_ASSIGNED = re.compile(r"""(?m)^\s*(?:export\s+)?(\w+)=["']?\$\{?(\d)\b""")
_PASSED_ON = re.compile(r"""\s--(\w[\w.-]*)[ =]["']?\$\{?(\d)\b""")
_OUTPUT = re.compile(r"(?i)dir|out|log|save|root|path|folder")


def parameters_of(
    script: str, call: Call, arguments: Sequence[str], options: Mapping[str, str]
) -> tuple[tuple[str, Parameter], ...]:
    """The program's names for them come first, then the script's. An argument with no name is `$1`."""
    names = _assigned(script)
    given = ((names.get(name, name), value) for name, value in _pairs(arguments))
    exported = (pair.partition("=")[::2] for pair in options.get("export", "").split(",") if "=" in pair)
    pairs = list(_pairs(call.words))
    own = [pair for pair in pairs if not pair[0].startswith("$")]
    cells = list(_cells(script, call, dict(own)))
    if cells and not call.program:
        own = pairs = []  # the options of any other program may mean anything, like `-var T 300` to LAMMPS
    unnamed = [pair for pair in pairs if pair not in own] if call.is_from_table else []
    found: dict[str, Parameter] = {}
    for name, value in (*own, *cells, *unnamed, *given, *exported):
        if is_known(name + value) and len(value) <= LONGEST and not is_secret(name, value):
            found.setdefault(name, typed(value))
    return tuple(found.items())


def why_unknown(call: Call, lookup_problem: str, has_some: bool) -> str:
    """Return a sentence on why the program's parameters are not all known, or nothing if they are."""
    cells = call.command.cells if call.command else ()
    pairs = [*_pairs(call.words), *((name.lower(), value) for name, value in cells)]
    unknown = [name for name, value in pairs if not is_known(name + value) and not _OUTPUT.search(name)]
    if lookup_problem and (unknown or not call.words or not all(value for _, value in cells)):
        return lookup_problem
    if call.is_repeated:
        return f"Its script runs {posixpath.basename(call.program) or 'its program'} in several ways."
    if unknown:
        is_named = is_known(unknown[0]) and not unknown[0].startswith("$")
        return f"{f'The value of {unknown[0]}' if is_named else 'An argument'} is settled only when its script runs."
    return "" if has_some else "Its script gives its program no named parameters."


def argument_names(script: str, arguments: Sequence[str]) -> dict[int, str]:
    """By the place of each argument that holds a value, its name."""
    given = {f"${place}": name for name, place in _PASSED_ON.findall(script)} | _assigned(script)
    return {place: given.get(name, name) for name, _, place in _settings(arguments) if place is not None}


def step_parameters(step: Task) -> tuple[tuple[str, Parameter], ...]:
    _, words = read_submit_line(step.submit_line, step.name)
    start = next((place for place, word in enumerate(words) if PROGRAM.fullmatch(word)), 0)
    return parameters_of("", Call(), words[start + 1 :], {})


def folders_of(call: Call) -> tuple[str, ...]:
    words, folder = call.words, call.command.folder if call.command and call.program else ""
    paths = (value for name, value in _pairs(words) if _OUTPUT.search(name) and value != "true")
    whole = (posixpath.normpath(posixpath.join(folder, path)) for path in (".", *paths) if folder)
    return tuple(dict.fromkeys(filter(is_known, whole)))[:MOST_FOLDERS]


def _cells(script: str, call: Call, own: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the script's variables that hold one value of a table, and that the program has no name of its own for."""
    for variable, value in call.command.cells if call.command else ():
        value = tidy(value)
        names = _names_given(script, variable)
        is_named = any(own.get(name) == value for name in names or ())
        if names is not None and not is_named and value and not _SEPARATOR.search(value):
            yield variable.lower(), value


@lru_cache(256)
def _names_given(script: str, variable: str) -> list[str] | None:
    """Return the options that the script sets to a variable, or None if it neither uses nor exports that."""
    use = rf"""["']?\$\{{?{re.escape(variable)}\b"""
    if not re.search(rf"{use}|\bexport\b.*\b{re.escape(variable)}\b|\bset +-\w*a", script):
        return None
    return re.findall(rf"(\w[\w.-]*)(?:=|[ \t]+){use}", script)


def _pairs(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    return ((name, value) for name, value, _ in _settings(words))


def _settings(words: Sequence[str]) -> Iterator[tuple[str, str, int | None]]:
    """Each name and value, and which word holds the value. A flag has none."""
    taken = False
    for place, (word, following) in enumerate(zip(words, (*words[1:], "--"), strict=False)):
        name, has_value, value = word.lstrip("-+").partition("=")
        if taken:
            taken = False
        elif has_value and name:
            yield name, value, place
        elif _is_option(word):
            taken = not _is_option(following) and following != "--" and not re.match(r"\+*[\w.]+=", following)
            yield (name, following, place + 1) if taken else (name, "true", None)
        elif word != "--":
            yield f"${place + 1}", word, place


def _assigned(script: str) -> dict[str, str]:
    return {f"${place}": name.lower() for name, place in _ASSIGNED.findall(script)}


def _is_option(word: str) -> bool:
    return bool(re.match(r"--?[A-Za-z]", word))
