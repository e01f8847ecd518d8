"""How a program goes on from a checkpoint: by an option of its own or of its framework, or unasked. Pure."""

import ast
import re
from collections.abc import Iterator, Sequence

from svigil.backend.programs.declared import Declared, Option
from svigil.backend.programs.python.options import called, constant

_RESUMES = re.compile(
    r"(?:auto_?)?(?:resume|restore|restart|continue)(?:_from|_training|_train|_run)?"
    r"(?:_(?:checkpoint|ckpt|model))?(?:_(?:path|file))?|load_(?:from_)?(?:checkpoint|ckpt)(?:_path)?"
)
# An option with such a name may as well say where to save, so it counts only if the source loads from it.
_MAY_RESUME = re.compile(r"(?:checkpoint|ckpt|load)(?:_(?:path|file|from))?")
_OF_ANOTHER_THING = re.compile(r"(?i)wandb|logger|mlflow|comet|pre-?train|fine-?tun|evaluat|inference")
_LOADS = re.compile(r"load|load_(?:state_dict|state|checkpoint|ckpt|weights|model)|restore(?:_checkpoint)?")
_LOOKS = re.compile(r"exists|isfile|isdir|is_file|is_dir|glob")
_FINDS_THE_LATEST = re.compile(r"\w*(?:last|latest)_(?:checkpoint|ckpt|step)\w*|BackupAndRestore")
_OF_A_CHECKPOINT = re.compile(r"(?i)ckpt|checkpoint|last|latest|resum|state")
# The frameworks take the checkpoint under these names: Lightning's `fit`, and the `train` of Hugging Face's Trainer.
_HANDED_OVER = {"fit": "ckpt_path", "train": "resume_from_checkpoint"}


def with_resuming(options: tuple[Option, ...], trees: Sequence[ast.Module]) -> Declared:
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    handed = [each.value for own in calls for each in own.keywords if each.arg == _HANDED_OVER.get(called(own), "")]
    option = _declared(options, calls, handed) or _of_framework(trees, handed)
    if option and option.is_set:
        return Declared(options, resumes_unasked=True)
    # Where there is an option, a module's function that loads a checkpoint is most likely called for that.
    own = trees[:1] if option else trees
    return Declared(options, option, any(map(constant, handed)) or any(_looks_by_itself(tree, option) for tree in own))


def _declared(options: Sequence[Option], calls: Sequence[ast.Call], handed: Sequence[ast.expr]) -> Option | None:
    loaded = _names([each for call in calls if _LOADS.fullmatch(called(call)) for each in call.args])
    saved = _names([each for call in calls if re.match("save|dump", called(call)) for each in call.args])
    given = _names([each for each in handed if isinstance(each, ast.Attribute | ast.Name) or called(each) == "get"])

    def rank(option: Option) -> int:
        name = option.name.rpartition(".")[2]
        if option.kind == "number" or _OF_ANOTHER_THING.search(option.name):
            return 0
        if _RESUMES.fullmatch(name):
            return 3 if option.kind == "text" else 2
        if option.is_set or option.attribute in saved or _OF_ANOTHER_THING.search(option.help):
            return 0
        return int(option.attribute in given or bool(_MAY_RESUME.fullmatch(name) and option.attribute in loaded))

    ranked = sorted(filter(rank, options), key=rank, reverse=True)
    # Where there is a flag beside a path, the flag is what turns resuming on.
    return next((each for each in ranked if rank(each) == 2), ranked[0] if ranked else None)


def _of_framework(trees: Sequence[ast.AST], handed: Sequence[ast.expr]) -> Option | None:
    names = _names(trees)
    if "LightningCLI" in names:
        return Option("--ckpt_path")
    # The Trainer parses this option, but ignores it unless the program hands it to `train`.
    if names & {"HfArgumentParser", "TrlParser"} and handed and "resume_from_checkpoint" in names:
        return Option("--resume_from_checkpoint")
    return None


def _looks_by_itself(tree: ast.Module, option: Option | None) -> bool:
    """Return whether it loads a checkpoint if there is one, other than when its option says so."""
    for node in _not_under(tree, option.attribute if option else ""):
        if _FINDS_THE_LATEST.fullmatch(called(node)):
            return True
        if isinstance(node, ast.If | ast.IfExp | ast.Try) and _OF_A_CHECKPOINT.search(text := ast.unparse(node)):
            if isinstance(node, ast.Try):
                looks = any(each.type and "FileNotFound" in ast.unparse(each.type) for each in node.handlers)
            else:
                looks = any(_LOOKS.fullmatch(called(each)) for each in ast.walk(node.test))
            loads = isinstance(node, ast.IfExp) or any(_LOADS.fullmatch(called(each)) for each in ast.walk(node))
            if looks and loads and not _OF_ANOTHER_THING.search(text):
                return True
    return False


def _not_under(tree: ast.Module, attribute: str) -> Iterator[ast.AST]:
    """Yield the nodes, except those that a test of this attribute guards."""
    waiting: list[ast.AST] = [tree]
    while waiting:
        node = waiting.pop()
        if not (isinstance(node, ast.If | ast.IfExp) and attribute in _names([node.test])):
            yield node
            waiting += ast.iter_child_nodes(node)


def _names(nodes: Sequence[ast.AST]) -> set[str]:
    """Return the variables, attributes and keys that the nodes mention."""
    parts = (part for node in nodes for part in ast.walk(node))
    found = (getattr(part, "attr", None) or getattr(part, "id", None) or constant(part) for part in parts)
    return {each for each in found if isinstance(each, str) and each}
