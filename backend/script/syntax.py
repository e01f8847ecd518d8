"""A script's syntax tree."""

import posixpath
import re
from functools import lru_cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

SHELLS = ("bash", "sh", "zsh", "dash", "ksh")


def shebang_of(script: str) -> list[str]:
    """The interpreter and its options."""
    words = script.partition("\n")[0].removeprefix("#!").split()
    if words and posixpath.basename(words[0]) == "env":
        while words[1:] and re.match(r"-|\w+=", words[1]):
            del words[1]
        return words[1:]
    return words


def shell_of(script: str) -> str | None:
    return next((name for word in shebang_of(script) if (name := posixpath.basename(word)) in SHELLS), None)


@lru_cache(64)
def parsed(script: str) -> Node:
    # The parser cuts a word like `$a-$b.log` in two, but not `${a}-${b}.log`.
    return tree_of(re.sub(r"(?<![\\$])\$([A-Za-z_]\w*|\d)", r"${\1}", script))


def tree_of(source: str) -> Node:
    return Parser(Language(tree_sitter_bash.language())).parse(source.encode("utf-8", "surrogateescape")).root_node


def text_of(node: Node) -> str:
    return (node.text or b"").decode("utf-8", "surrogateescape")


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def first_error(node: Node) -> int:
    while not node.is_error and (child := next((child for child in node.children if child.has_error), None)):
        node = child
    return line_of(node)


def redirects_of(node: Node) -> list[Node]:
    """Those after a here-document's marker hang on that."""
    own = node.children_by_field_name("redirect")
    return [each for redirect in own for each in (redirect, *redirect.children_by_field_name("redirect"))]
