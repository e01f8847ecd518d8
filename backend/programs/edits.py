"""Changes a program's command line in the text of a script. Pure.

Each way to write a change is tried by following the changed script. One counts only if the program then gets exactly
the words that were meant, and every other program gets what it did.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from tree_sitter import Node

from svigil.backend.model.checkpoints import PLACE
from svigil.backend.programs.calls import Call, calls_of
from svigil.backend.script.syntax import line_of, text_of, tree_of
from svigil.backend.script.words import Variables

CHECKPOINT = "SVIGIL_CHECKPOINT"  # the variable in which a resumed script has its task's checkpoint
# After these, a shell that the command starts may not have the script's variables.
_DROPS_VARIABLES = re.compile(r"--cleanenv|--contain|--export|\b(?:docker|podman|ssh)\b|\benv -i|\bexec -[eC]\b")
_WORD = r"""(?:\$\{[^}]*\}|\$\((?:[^()]|\([^()]*\))*\)|"(?:\\.|[^"\\])*"|'[^']*'|[^\s;&|<>()"'\\])+"""


def with_words(script: str, variables: Variables, call: Call, words: Sequence[str]) -> str | None:
    """Return the script with more words at the end of the call. None if that cannot be written for sure."""
    text = " ".join(map(_quoted, words))
    source = script.encode("utf-8", "surrogateescape")

    def inserted(offset: int, addition: str) -> str:
        head, tail = (part.decode("utf-8", "surrogateescape") for part in (source[:offset], source[offset:]))
        return f"{head} {addition}{tail}"

    def attempts() -> Iterator[str]:
        for command in _commands_on(tree_of(script), call.command.line):
            arguments = command.children_by_field_name("argument") or command.children_by_field_name("name")
            if not call.command.nested:
                yield inserted(arguments[-1].end_byte, text)
            elif PLACE not in "".join(words) or not _DROPS_VARIABLES.search(text_of(command)):
                for each in arguments:
                    if each.type == "string":
                        yield inserted(each.end_byte - 1, re.sub(r'([$`"\\])', r"\\\1", text))
                    elif each.type == "raw_string":
                        yield inserted(each.end_byte - 1, text.replace("'", "'\\''"))

    return _first_that_gives(script, variables, call, (*call.words, *words), attempts())


def with_value(script: str, variables: Variables, call: Call, place: int, value: str) -> str | None:
    """Return the script with another value in `call.words[place]`, which is `NAME=VALUE` or follows its name."""
    name, equals, _ = call.words[place].partition("=")
    is_joined = bool(equals and re.fullmatch(r"[-+]*[\w.-]+", name))
    word = f"{name}={value}" if is_joined else value
    if is_joined:
        pattern = rf"""(?<![^\s("'])()(?=["']?{re.escape(name)}=){_WORD}"""
    else:
        pattern = rf"(?<![\w-])({re.escape(call.words[place - 1])}(?:\s|\\\n)+){_WORD}"
    attempts = (
        script[: found.end(1)] + _quoted(word) + script[found.end() :] for found in re.finditer(pattern, script)
    )
    return _first_that_gives(script, variables, call, (*call.words[:place], word, *call.words[place + 1 :]), attempts)


def _first_that_gives(
    script: str, variables: Variables, call: Call, words: tuple[str, ...], attempts: Iterable[str]
) -> str | None:
    variables = variables | {CHECKPOINT: (PLACE,)}
    wanted = [words if each == call else each.words for each in calls_of(script, variables)]
    return next((each for each in attempts if [own.words for own in calls_of(each, variables)] == wanted), None)


def _commands_on(root: Node, line: int) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.type == "command" and line_of(node) == line:
            yield node
        waiting += (child for child in node.named_children if line_of(child) <= line <= child.end_point[0] + 1)


def _quoted(word: str) -> str:
    if PLACE not in word:
        return shlex.quote(word)
    return '"' + re.sub(r'([$`"\\])', r"\\\1", word).replace(PLACE, f"${{{CHECKPOINT}}}") + '"'
