"""The child process. It takes programs as JSON on its input, and answers with what each of them declares."""

import ast
import json
import posixpath
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

from svigil.backend.programs.declared import Declared, Option
from svigil.backend.programs.python.options import called, constant, declared_in, in_config
from svigil.backend.programs.python.resuming import with_resuming

MOST_PATHS = 200  # that are tried for one program's imports
MOST_KEYS = 2000  # of a config


def examine(path: str, folder: str, texts: Mapping[str, str]) -> tuple[Declared, list[str]]:
    """Return what the program declares as far as `texts` show, and the other files that may tell more."""
    if not (tree := _parsed(texts[path])):
        return Declared(), []
    imports = [each for each in dict.fromkeys(islice(_imports(tree, path, folder), MOST_PATHS)) if each != path]
    config = _hydra_config(tree, path)
    trees = [tree, *filter(None, (_parsed(texts[each]) for each in imports if each in texts))]
    with suppress(RecursionError):
        options = (*declared_in(trees), *(_config_options(texts[config]) if config in texts else ()))
        return with_resuming(options, trees), [*imports, *filter(None, [config])]
    return Declared(), []


def _parsed(text: str) -> ast.Module | None:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.parse(text.removeprefix("\ufeff"))
    return None


def _imports(tree: ast.Module, path: str, folder: str) -> Iterator[str]:
    """Yield the paths at which its imports would be if they were the user's own."""
    beside = posixpath.dirname(path)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules = [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules = [node.module or "", *(f"{node.module or ''}.{each.name}" for each in node.names[:3])]
        else:
            continue
        for module in filter(None, modules):
            for root in dict.fromkeys((beside, folder)):
                yield posixpath.join(root, *module.split(".")) + ".py"


def _hydra_config(tree: ast.Module, path: str) -> str:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and called(node) == "main":
            given = {each.arg: constant(each.value) for each in node.keywords}
            if name := str(given.get("config_name") or "").removesuffix(".yaml"):
                folder = posixpath.join(posixpath.dirname(path), str(given.get("config_path") or ""))
                return posixpath.normpath(f"{folder}/{name}.yaml")
    return ""


def _config_options(text: str) -> list[Option]:
    import yaml  # only here, since most programs have no config

    with suppress(yaml.YAMLError, UnicodeError):
        return [*islice(in_config(yaml.load(text, yaml.BaseLoader)), MOST_KEYS)]
    return []


if __name__ == "__main__":
    folders, sources = json.load(sys.stdin)
    json.dump({path: examine(path, folder, sources) for path, folder in folders.items()}, sys.stdout)
