"""The variables that a script takes from the environment in which it was submitted."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from svigil.backend.model.setup import is_known
from svigil.backend.script.commands import follow
from svigil.backend.script.syntax import SHELLS, parsed, shebang_of, shell_of, text_of
from svigil.backend.script.words import Variables

_OF_SLURM = (
    r"(?:SLURMD?|SRUN|PMIX?|OMPI)_\w+|(?:CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|ENVIRONMENT"
    r"|TE?MP(?:DIR)?|(?:LOCAL|JOB)_?(?:SCRATCH|DIR)|(?:LOCAL_)?RANK|WORLD_SIZE|(?:PBS|LSB|SGE)_\w+"
)
_OF_THE_SHELL = (
    r"_|\d+|(?:BASH|EPOCH|ZSH_)\w*|S?RANDOM|SECONDS|LINENO|PPID|E?UID|GROUPS|(?:OLD)?PWD|IFS|OPT(?:ARG|IND)|REPLY|MAPFILE"
    r"|PIPESTATUS|FUNCNAME|SHLVL|SHELLOPTS|(?:OS|HOST|MACH)TYPE|PS\d|COLUMNS|LINES|HOST(?:NAME)?|argv|status|cwd"
    r"|HOME|USER|LOGNAME|SHELL|PATH|LANG|LC_\w+|TERM|TZ"
)
# A script only adds to these, as in `export PYTHONPATH=src:$PYTHONPATH`.
_SEARCH_PATHS = (
    r"(?:(?:LD_)?LIBRARY_|PYTHON|C|MAN|MODULE|CLASS|MATLAB|PKG_CONFIG_|CMAKE_PREFIX_|C_INCLUDE_)PATH"
    r"|LD_PRELOAD|R_LIBS(?:_USER)?|PERL5LIB"
)
_ALWAYS_SET = re.compile("|".join([_OF_SLURM, _OF_THE_SHELL, _SEARCH_PATHS]))
_BY_NAME = re.compile(
    r"""(?:\benviron(?:\.get)?[\[(]|[gG]etenv\(|\bENV[\[{])\s*\\?["']?(\w+)(?!\w|\\?["']\] *=[^=])"""
    r"""|\bprintenv +([A-Z]\w*)|\[ +(?:! +)?-v +(\w+)"""
)
_SETS_ITS_WORDS = ("read", "mapfile", "readarray", "getopts", "let")


class Uses(NamedTuple):
    read: frozenset[str] = frozenset()  # before the script itself sets them
    assigned: frozenset[str] = frozenset()


@lru_cache(64)
def uses(script: str) -> Uses:
    """Leaves out of `read` what Slurm, a shell, or a module or an environment that the script loads would set."""
    code = re.sub(r"(?m)^\s*#.*", "", script)
    read: set[str] = set()
    assigned: set[str] = set()
    if shell_of(script) or not script.startswith("#!"):
        _walk(parsed(script), read, assigned)
        read = {name for name in read if not _begins_with_assignment(name, code)}
    elif any(word.endswith("csh") for word in shebang_of(script)):
        assigned = set(re.findall(r"(?:\b(?:setenv|set|foreach)|@) +(\w+)", code))
        read = {*re.findall(r"\$\{?\??([A-Za-z_]\w*)", code)} - assigned | {*re.findall(r"\$\{?\?(\w+)", code)}
    read |= {"".join(names) for names in _BY_NAME.findall(code)} - assigned
    loaded = _set_by_loading(code)
    return Uses(
        frozenset(n for n in read if not _ALWAYS_SET.fullmatch(n) and not loaded.search(n)), frozenset(assigned)
    )


def sourced_files(script: str, folder: str, variables: Mapping[str, str]) -> list[str]:
    """Return the paths of the files that the script sources, as far as they can be worked out."""
    known: Variables = {
        name: (value,) for name, value in {**variables, "PWD": folder, "SLURM_SUBMIT_DIR": folder}.items()
    }
    commands = follow(script, known).commands if shell_of(script) else []
    sources = (each for each in commands if each.argv[0] in ("source", ".") and each.argv[1:])
    return [*filter(is_known, (posixpath.normpath(posixpath.join(each.folder, each.argv[1])) for each in sources))]


def _walk(root: Node, read: set[str], assigned: set[str]) -> None:
    """Go through the script in its order. Functions come last, since they run only when they are called."""
    waiting: list[Node | str] = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node, str):
            assigned.add(node)
        elif node.type == "variable_name":
            read |= {text_of(node)} - assigned
        elif node.type == "function_definition":
            assigned |= _set_for_callers(node)
            waiting[:0] = reversed(node.named_children)
        else:
            waiting += reversed([*_parts(node)])


def _parts(node: Node) -> Iterator[Node | str]:
    """Yield a node's children in the order in which the shell takes them, and the names that it sets."""
    children = node.named_children
    if node.type in ("variable_assignment", "for_statement"):
        name = re.split(r"\W", text_of(children[0]))[0]
        yield from node.children_by_field_name("value")
        yield name
        yield from node.children_by_field_name("body")
    elif node.type in ("declaration_command", "unset_command"):
        for child in children:
            if child.type != "variable_name":
                yield child
            elif not text_of(node).startswith("export"):
                yield text_of(child)
    elif node.type == "command":
        yield from children
        yield from _of_command([text_of(child) for child in children if child.type != "variable_assignment"])
    else:
        yield from children


def _of_command(words: list[str]) -> Iterator[Node | str]:
    if words and (words[0] in _SETS_ITS_WORDS or words[:2] == ["printf", "-v"]):
        yield from (re.split(r"\W", word.strip("\"'"))[0] for word in words[1:])
    for program, option, text in zip(words, words[1:], words[2:], strict=False):
        if posixpath.basename(program) in SHELLS and re.fullmatch(r"-[a-z]*c", option) and text.startswith("'"):
            yield parsed(text[1:-1])


def _begins_with_assignment(name: str, code: str) -> bool:
    """Go by the text too, since the parser loses its way in some scripts, and then takes assignments for words."""
    first = re.search(rf"(?m)^.*\b{re.escape(name)}\b(?:.*\\\n)*.*", code)
    return bool(first and re.fullmatch(rf"(?s)\s*(?:export +)?{name}=(?!.*\b{name}\b).*", first[0]))


def _set_for_callers(function: Node) -> set[str]:
    """Return the variables that a function sets without reading them first."""
    read: set[str] = set()
    assigned: set[str] = set()
    if body := function.child_by_field_name("body"):
        _walk(body, read, assigned)
    return assigned - read


def _set_by_loading(code: str) -> re.Pattern[str]:
    """Match the variables of the modules and environments that the script loads. A module's are named after it."""
    lines = re.findall(r"\b(?:(?:module|spack) +(?:load|add|swap)|ml) +([^\n;&|]+)", code)
    names = {name.upper() for line in lines for name in re.findall(r"(?<![\w.])[A-Za-z]{3,}", line)}
    if lines:
        names |= {"^EB(?:ROOT|VERSION)", "^LOADEDMODULES$", "^LMOD_", "^(?:CC|CXX|FC)$", "^MKLROOT$"}
    if any("MPI" in name for name in names):
        names.add("MPI")
    if re.search(r"\bactivate\b|conda\.sh|\bshell\.\w+ hook", code):
        names |= {"^CONDA_", "^MAMBA_", "^VIRTUAL_ENV"}
    return re.compile("|".join(sorted(names)) or "(?!)")
