"""A script's syntax tree."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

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
    # Single quotes keep their text, since awk's `$2` is no variable of the shell's.
    source = script.encode("utf-8", "surrogateescape")
    edges = [0, *(_edges_of_single_quotes(tree_of(script)) if "'" in script else ()), len(source)]
    pieces = [source[start:end] for start, end in pairwise(edges)]
    pieces[::2] = [re.sub(rb"(?<![\\$])\$([A-Za-z_]\w*|\d)", rb"${\1}", piece) for piece in pieces[::2]]
    return tree_of(b"".join(pieces).decode("utf-8", "surrogateescape"))


def _edges_of_single_quotes(root: Node) -> Iterator[int]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.type == "raw_string":
            yield from node.byte_range
        waiting += reversed(node.children)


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
