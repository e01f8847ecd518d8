"""A script as it is written: each statement once, with its variables left as they are."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from svigil.backend.script.syntax import line_of, parsed, redirects_of, text_of

_SIMPLE = ("command", "declaration_command", "variable_assignment", "variable_assignments")
_REPEATING = ("do_group", "function_definition")
_QUOTED = ("heredoc_body", "string", "raw_string")
_PREFIXES = ("time", "exec", "nohup")


class Statement(NamedTuple):
    line: int
    words: tuple[str, ...] = ()  # without their quotes
    background: bool = False
    repeated: bool = False  # in a loop or a function
    output: str | None = None  # the file that the shell sends it to
    teed: bool = False  # piped into `tee`

    @property
    def argv(self) -> tuple[str, ...]:
        """Without the assignments before it."""
        first = next((i for i, word in enumerate(self.words) if not re.match(r"\w+=", word)), len(self.words))
        return self.words[first:]

    @property
    def program(self) -> str:
        return self.argv[0].rpartition("/")[2] if self.argv else ""


def statements(script: str) -> Iterator[Statement]:
    waiting = [(parsed(script), Statement(0))]
    while waiting:
        node, around = waiting.pop()
        if node.type not in _SIMPLE:
            waiting += reversed([*_parts(node, around)])
        elif words := words_as_written(node):
            yield around._replace(line=line_of(node), words=words, output=_output(node) or around.output)


def outside_quotes(script: str) -> Iterator[tuple[int, str]]:
    """The lines that are not the text of a here-document or a string, with their numbers."""
    quoted: set[int] = set()
    waiting = [parsed(script)]
    while waiting:
        node = waiting.pop()
        if node.type in _QUOTED:
            quoted.update(range(line_of(node) + (node.type != "heredoc_body"), node.end_point[0] + 2))
        else:
            waiting += node.children
    return ((number, line) for number, line in enumerate(script.split("\n"), 1) if number not in quoted)


def _parts(node: Node, around: Statement) -> Iterator[tuple[Node, Statement]]:
    around = around._replace(repeated=around.repeated or node.type in _REPEATING, output=_output(node) or around.output)
    children = node.children
    if node.type == "pipeline" and (last := words_as_written(children[-1]))[:1] == ("tee",):
        around = around._replace(teed=True, output=last[-1] if last[1:] else around.output)
    for child, following in zip(children, [*children[1:], None], strict=False):
        if child.is_named:
            yield child, around._replace(background=True) if following and following.type == "&" else around


def words_as_written(node: Node) -> tuple[str, ...]:
    parts = [node] if node.type == "variable_assignment" else node.children
    words = [_as_written(part) for part in parts if not part.type.endswith("_redirect")]
    while words[1:] and words[0] in _PREFIXES:
        del words[0]
    return tuple(words)


def _output(node: Node) -> str | None:
    redirects = (each for each in redirects_of(node) if re.match(r"[1&]?>(?!&\d)", text_of(each)))
    targets = [target for each in redirects if (target := each.child_by_field_name("destination"))]
    return _as_written(targets[-1]) if targets else None


def _as_written(node: Node) -> str:
    word = re.sub(r"\$\{(\w+)\}(?!\w)", r"$\1", text_of(node).strip())
    return re.sub(r"""\\(.)|'([^']*)'|"((?:\\.|[^"\\])*)\"""", lambda part: part[1] or part[2] or part[3] or "", word)
