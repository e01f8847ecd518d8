"""The parameters that a task's program is given, as far as its script shows. Pure."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from svigil.backend.model.jobs import Task
from svigil.backend.model.parameters import typed
from svigil.backend.model.progress import Parameter
from svigil.backend.probe.secrets import is_secret
from svigil.backend.script.commands import Command
from svigil.backend.script.words import is_known
from svigil.backend.slurm.batch.options import read_submit_line

LONGEST = 200
MOST_FOLDERS = 8
_PROGRAM = re.compile(r".*\.(?:py|jl|R|lua)|\./.*")
_ASSIGNED = re.compile(r"""(?m)^\s*(?:export\s+)?(\w+)=["']?\$\{?(\d)\b""")
_PASSED_ON = re.compile(r"""\s--(\w[\w.-]*)[ =]["']?\$\{?(\d)\b""")
_OUTPUT = re.compile(r"(?i)dir|out|log|save|root|path|folder")


def parameters_of(
    script: str, commands: Sequence[Command], arguments: Sequence[str], options: Mapping[str, str]
) -> tuple[tuple[str, Parameter], ...]:
    """The program's names for them come first, then the script's. An argument with no name is `$1`."""
    names = _assigned(script)
    given = ((names.get(name, name), value) for name, value in _pairs(arguments))
    exported = (pair.partition("=")[::2] for pair in options.get("export", "").split(",") if "=" in pair)
    own = [pair for pair in _pairs(_program_words(commands)[0]) if not pair[0].startswith("$")]
    found: dict[str, Parameter] = {}
    for name, value in (*own, *given, *exported):
        if is_known(name + value) and len(value) <= LONGEST and not is_secret(name, value):
            found.setdefault(name, typed(value))
    return tuple(found.items())


def argument_names(script: str, arguments: Sequence[str]) -> dict[int, str]:
    """By the place of each argument that holds a value, its name."""
    given = {f"${place}": name for name, place in _PASSED_ON.findall(script)} | _assigned(script)
    return {place: given.get(name, name) for name, _, place in _settings(arguments) if place is not None}


def step_parameters(step: Task) -> tuple[tuple[str, Parameter], ...]:
    _, words = read_submit_line(step.submit_line, step.name)
    start = next((place for place, word in enumerate(words) if _PROGRAM.fullmatch(word)), 0)
    return parameters_of("", [], words[start + 1 :], {})


def folders_of(commands: Sequence[Command]) -> tuple[str, ...]:
    words, folder = _program_words(commands)
    paths = (value for name, value in _pairs(words) if _OUTPUT.search(name) and value != "true")
    whole = (posixpath.normpath(posixpath.join(folder, path)) for path in (".", *paths) if folder)
    return tuple(dict.fromkeys(filter(is_known, whole)))[:MOST_FOLDERS]


def _program_words(commands: Sequence[Command]) -> tuple[Sequence[str], str]:
    """What follows the program's name, and its folder. Of several, the one with the most to say; none in a loop."""
    runs = []
    for command in (command for command in commands if command.program not in ("cd", "pushd")):
        argv = command.argv
        starts = (n + 1 for n, word in enumerate(argv) if _PROGRAM.fullmatch(word) or argv[n - 1 : n] == ("-m",))
        if start := max(list(starts)[:2], key=lambda n: argv[n - 1].endswith(".py"), default=0):
            runs.append((argv[start - 1], argv[start:], command.folder))
    program, words, folder = max(runs, key=lambda run: len(run[1]), default=("", (), ""))
    is_repeated = len({run[1] for run in runs if run[0] == program}) > 1
    return () if is_repeated else words, folder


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
