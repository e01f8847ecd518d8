"""Expands a shell's words as far as that can be done without running anything. The rest is UNKNOWN."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from tree_sitter import Node

from svigil.backend.model.setup import NODE, PLACEHOLDERS, UNKNOWN
from svigil.backend.script.arithmetic import evaluate
from svigil.backend.script.syntax import text_of

Variables = dict[str, tuple[str, ...]]
"""A plain variable is an array of one. `@` holds the arguments, and `PWD` the current folder."""

LONGEST_VALUE = 4096
MOST_WORDS = 256
_EXPANSION = re.compile(
    r"\$\{(?P<length>#)?(?P<name>\w+|[@*])(?:\[(?P<index>(?:\[[@*]\]|[^\]])*)\])?(?P<rest>.*)\}", re.DOTALL
)
_OPERATION = re.compile(r"(:?[-=?]|##?|%%?|//?)(.*)", re.DOTALL)


def is_known(text: str) -> bool:
    return not any(placeholder in text for placeholder in PLACEHOLDERS)


def words_of(nodes: Iterable[Node], variables: Variables) -> list[str]:
    """The words of a command line or a list, of which one node may give several."""
    words: list[str] = []
    for node in nodes:
        text = text_of(node)
        if whole := re.fullmatch(r'"?\$(?:([@*])|\{([@*])\}|\{(\w+)\[[@*]\]\})"?', text):
            words += variables.get(whole[3] or "@", (UNKNOWN,))
        elif counted := re.fullmatch(r"\{(\d{1,9})\.\.(\d{1,9})\}", text):
            words += map(str, range(int(counted[1]), int(counted[2]) + 1)[:MOST_WORDS])
        elif node.type in ("simple_expansion", "expansion", "command_substitution"):
            words += value_of(node, variables).split()
        elif node.type != "comment":
            words.append(value_of(node, variables))
    return words[:MOST_WORDS]


def value_of(node: Node, variables: Variables) -> str:
    text = text_of(node)
    match node.type:
        case "word" | "number" | "extglob_pattern":
            if text == "~" or text.startswith("~/"):
                text = _variable("HOME", variables) + text[1:]
            value = re.sub(r"\\(.)", r"\1", text)
        case "raw_string":
            value = text[1:-1]
        case "string":
            value = _quoted(node, variables)
        case "concatenation" | "command_name":
            value = "".join(value_of(part, variables) for part in node.children)
        case "simple_expansion":
            value = _variable(text.strip()[1:], variables)
        case "expansion":
            value = _expansion(text.strip(), variables)
        case "arithmetic_expansion":
            value = _arithmetic(text.strip()[3:-2], variables)
        case "command_substitution":
            value = _output(node, variables)
        case _:
            value = UNKNOWN
    return value if len(value) <= LONGEST_VALUE else UNKNOWN


def _quoted(node: Node, variables: Variables) -> str:
    source = node.text or b""
    parts = []
    done = 1
    for child in node.named_children:
        if child.type != "string_content":
            blanks = len(child.text or b"") - len((child.text or b"").lstrip())  # the parser counts these in
            parts += [
                _unescaped(source[done : child.start_byte - node.start_byte + blanks]),
                value_of(child, variables),
            ]
            done = child.end_byte - node.start_byte
    return "".join([*parts, _unescaped(source[done:-1])])


def _unescaped(quoted: bytes) -> str:
    return re.sub(r'\\([$`"\\])|\\\n', r"\1", quoted.decode("utf-8", "surrogateescape"))


def _variable(name: str, variables: Variables) -> str:
    if name in ("@", "*"):
        return " ".join(variables.get("@", (UNKNOWN,)))
    if name.isdecimal() and name != "0":
        return _element("@", int(name[:9]) - 1, variables)
    return _element(name, 0, variables)


def _element(name: str, index: int, variables: Variables) -> str:
    values = variables.get(name, (UNKNOWN,))
    if UNKNOWN in values[: index + 1]:  # it may have stood for any number of words
        return UNKNOWN
    return values[index] if 0 <= index < len(values) else ""


def _substituted(text: str, variables: Variables) -> str:
    """For the short texts inside `${...}` and `$((...))`."""
    return re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda found: _variable(found[1] or found[2], variables), text)


def _expansion(text: str, variables: Variables) -> str:
    if not (parts := _EXPANSION.fullmatch(text)):
        return UNKNOWN
    name = parts["name"]
    if parts["index"] in ("@", "*"):
        values = variables.get(name, (UNKNOWN,))
        return str(len(values)) if parts["length"] and UNKNOWN not in values else " ".join(values)
    if parts["length"]:
        return UNKNOWN
    if parts["index"] is None:
        value = _variable(name, variables)
    else:
        index = _arithmetic(parts["index"], variables)
        value = _element(name, int(index), variables) if is_known(index) else UNKNOWN
    if not parts["rest"]:
        return value
    if not (operation := _OPERATION.fullmatch(parts["rest"])):
        return UNKNOWN
    operand = _substituted(operation[2].replace('"', ""), variables)
    if "$" in operand:
        operand = UNKNOWN
    if operation[1][-1] in "-=":
        # One that nobody is known to have set most likely has its default. If not, no such file will be found.
        is_unset = name not in variables and not name.isdecimal()
        return operand if is_unset or not value else value
    if operation[1][-1] == "?":
        return value
    return _edited(value, operation[1], operand) if is_known(value + operand) else UNKNOWN


def _edited(value: str, operation: str, operand: str) -> str:
    """`${NAME#prefix}`, `${NAME%suffix}` and `${NAME/old/new}`, each also doubled."""
    if operation.startswith("/"):
        old, new = (*re.split(r"(?<!\\)/", operand, maxsplit=1), "")[:2]
        if not old or re.search(r"[*?\[#%]", old):
            return UNKNOWN
        return value.replace(old.replace("\\", ""), new, -1 if operation == "//" else 1)
    lengths = range(len(value) + 1)
    for length in reversed(lengths) if len(operation) == 2 else lengths:
        if operation.startswith("#") and fnmatchcase(value[:length], operand):
            return value[length:]
        if operation.startswith("%") and fnmatchcase(value[len(value) - length :], operand):
            return value[: len(value) - length]
    return value


def _arithmetic(text: str, variables: Variables) -> str:
    text = re.sub(r"\$\{#\w+\[[@*]\]\}", lambda found: _expansion(found[0], variables), text)
    text = _substituted(text.replace("$((", "(("), variables).strip()
    return evaluate(text, lambda name: _variable(name, variables))


def _output(node: Node, variables: Variables) -> str:
    """What `$(...)` prints, for the few commands that only rearrange their arguments."""
    if [child.type for child in node.named_children] != ["command"]:
        return UNKNOWN
    match words_of(node.named_children[0].named_children, variables):
        case ["pwd", *_]:
            return _variable("PWD", variables)
        case ["hostname", *_]:
            return NODE
        case ["whoami"]:
            return _variable("USER", variables)
        case ["echo", *words]:
            return " ".join(words)
        case ["basename", path, *suffix] if is_known(path):
            return posixpath.basename(path.rstrip("/")).removesuffix("".join(suffix))
        case ["dirname", path] if is_known(path):
            return posixpath.dirname(path.rstrip("/")) or "."
        case ["realpath", path] | ["readlink", "-f", path] if is_known(path):
            return posixpath.join(_variable("PWD", variables), path)
        case ["seq", *ends] if len(ends) in (1, 2) and all(re.fullmatch(r"\d{1,9}", end) for end in ends):
            first = int(ends[0]) if len(ends) == 2 else 1
            return " ".join(map(str, range(first, int(ends[-1]) + 1)[:MOST_WORDS]))
        case ["printf", layout, number] if re.fullmatch(r"[^%\\]*%\d?\d?d[^%\\]*", layout) and number.isdecimal():
            return layout % int(number[:18])
    return UNKNOWN
