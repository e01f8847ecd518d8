"""The options that a Python program declares. Pure."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from svigil.backend.programs.declared import Kind, Option

_FROM_FUNCTIONS = {"typer", "fire", "tyro", "jsonargparse"}
_FROM_CLASSES = {"tyro", "simple_parsing", "draccus", "pyrallis", "HfArgumentParser", "TrlParser", "jsonargparse"}
_WITH_DASHES = {"typer", "tyro"}
_SPELLS_TRUTHS = {"draccus", "pyrallis", "jsonargparse"}


def declared_in(trees: Sequence[ast.Module]) -> list[Option]:
    """`trees` are the program's file, and then the modules of its own that it imports."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    used = {name for node in nodes for name in _imported(node)}
    options = [option for node in nodes if (option := _of_call(node) or _of_argv_test(node))]
    if used & _FROM_FUNCTIONS:
        options += (each for function in _entry_points(nodes) for each in _of_parameters(function, used))
    if used & _FROM_CLASSES:
        options += _of_dataclasses(nodes, used)
    return options


def in_config(config: Any, prefix: str = "") -> Iterator[Option]:
    """Yield the keys of a Hydra config whose values are all text, as YAML's base loader gives them."""
    for key, value in config.items() if isinstance(config, dict) and prefix.count(".") < 5 else ():
        if isinstance(value, dict):
            yield from in_config(value, f"{prefix}{key}.")
        elif isinstance(value, str):
            default = {"true": True, "false": False, "null": None, "~": None, "???": None}.get(value.lower(), value)
            kind: Kind = "truth" if isinstance(default, bool) else "number" if value.isdecimal() else "text"
            yield Option(f"{prefix}{key}=", kind, bool(default))


def called(node: ast.AST) -> str:
    """Return the last part of the name of the function that a node calls. Empty if it is no call."""
    function = node.func if isinstance(node, ast.Call) else None
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def constant(node: ast.AST | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def _imported(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield from (each.name.partition(".")[0] for each in node.names)
        yield (getattr(node, "module", "") or "").partition(".")[0]


def _of_call(node: ast.AST) -> Option | None:
    """Read a declaration of argparse, optparse, click or absl."""
    if not isinstance(node, ast.Call):
        return None
    function = called(node)
    texts = [text for text in map(constant, node.args) if isinstance(text, str)]
    if function.startswith("DEFINE_") and texts and node.args[1:]:
        kind: Kind = "flag" if "bool" in function else _kind(function)
        return Option(f"--{texts[0]}", kind, bool(constant(node.args[1])), texts[-1])
    spellings = [text.partition("/")[0] for text in texts if text.startswith("-")]
    if function not in ("add_argument", "add_option", "option") or not spellings:
        return None
    given = {each.arg: each.value for each in node.keywords}
    action = ast.unparse(given["action"]) if "action" in given else ""
    default = constant(given.get("default"))
    is_flag = re.search("store_(?:true|false|const)|Boolean", action) or "is_flag" in given or "/" in texts[0]
    kind = _kind(ast.unparse(given["type"]) if "type" in given else type(default).__name__)
    spelling = next((each for each in spellings if each.startswith("--")), spellings[0])
    about, dest = (str(constant(given.get(name)) or "") for name in ("help", "dest"))
    return Option(spelling, "flag" if is_flag else kind, bool(default), about, dest)


def _of_argv_test(node: ast.AST) -> Option | None:
    """Read `"--resume" in sys.argv`."""
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In):
        text = constant(node.left)
        if isinstance(text, str) and text.startswith("--") and "argv" in ast.unparse(node.comparators[0]):
            return Option(text, "flag")
    return None


def _entry_points(nodes: Sequence[ast.AST]) -> Iterator[ast.FunctionDef]:
    runners = (node for node in nodes if isinstance(node, ast.Call) and called(node) in ("Fire", "run", "cli", "CLI"))
    named = {each.id for node in runners for each in node.args if isinstance(each, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and (node.name in named or "command" in map(called, node.decorator_list)):
            yield node


def _of_parameters(function: ast.FunctionDef, used: set[str]) -> Iterator[Option]:
    arguments = function.args
    with_defaults = zip(reversed(arguments.args), reversed(arguments.defaults), strict=False)
    for each, default in (*with_defaults, *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)):
        yield _of_field(each.arg, each.annotation, default, used)


def _of_dataclasses(nodes: Sequence[ast.AST], used: set[str]) -> Iterator[Option]:
    """A class that is a field of another is left out, since each library has a prefix of its own for its options."""
    classes = [node for node in nodes if isinstance(node, ast.ClassDef) and node.decorator_list]
    fields = [(owner.name, each) for owner in classes for each in owner.body if isinstance(each, ast.AnnAssign)]
    nested = {ast.unparse(each.annotation) for _, each in fields}
    for owner, each in fields:
        if owner not in nested and isinstance(each.target, ast.Name):
            yield _of_field(each.target.id, each.annotation, each.value, used)


def _of_field(name: str, annotation: ast.expr | None, value: ast.expr | None, used: set[str]) -> Option:
    spelling = "--" + (name.replace("_", "-") if used & _WITH_DASHES else name)
    default = constant(value)
    for call in (node for part in (annotation, value) if part for node in ast.walk(part) if isinstance(node, ast.Call)):
        given = [*map(constant, call.args), *(constant(each.value) for each in call.keywords if each.arg == "default")]
        spellings = [each for each in given if isinstance(each, str) and each.startswith("-")]
        spelling = spellings[0].partition("/")[0] if spellings else spelling
        default = next((each for each in given if each not in spellings), default)
    kind = _kind(ast.unparse(annotation) if annotation else type(default).__name__)
    return Option(spelling, "flag" if kind == "truth" and not used & _SPELLS_TRUTHS else kind, bool(default), dest=name)


def _kind(type_name: str) -> Kind:
    if re.search(r"(?i)(?<![a-z0-9])(?:str|string|path)(?![a-z0-9_])", type_name):
        return "text"
    if "bool" in type_name.lower():
        return "truth"
    return "number" if re.search(r"(?i)(?<![a-z])(?:int|float)", type_name) else "text"
