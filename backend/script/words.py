"""Expands a shell's words as far as that can be done without running anything. The rest is UNKNOWN."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from tree_sitter import Node

from svigil.backend.model.setup import NODE, UNKNOWN, is_known
from svigil.backend.script.arithmetic import evaluate
from svigil.backend.script.fields import BLANKS, fields_of
from svigil.backend.script.filters.programs import filtered
from svigil.backend.script.filters.text import unescaped
from svigil.backend.script.syntax import parsed, redirects_of, text_of
from svigil.backend.script.tables import Tables

Variables = dict[str, tuple[str, ...]]
"""A plain variable is an array of one. `@` holds the arguments, and `PWD` the current folder."""

LONGEST_VALUE = 4096
MOST_WORDS = 256
MOST_ELEMENTS = 100_000  # of an array, which may hold a whole table
_EXPANSION = re.compile(
    r"\$\{(?P<length>#)?(?P<name>\w+|[@*])(?:\[(?P<index>(?:\[[@*]\]|[^\]])*)\])?(?P<rest>.*)\}", re.DOTALL
)
_OPERATION = re.compile(r"(:?[-=?]|##?|%%?|//?)(.*)", re.DOTALL)


def words_of(nodes: Iterable[Node], variables: Variables, tables: Tables, most: int = MOST_WORDS) -> list[str]:
    """The words of a command line or a list, of which one node may give several."""
    words: list[str] = []
    end = -1
    for node in nodes:
        text = text_of(node)
        is_joined, end = node.start_byte == end, node.end_byte
        if is_joined and words and text.startswith("\\"):  # the parser cuts `${n}\p` in two
            words[-1] += value_of(node, variables, tables)
        elif whole := re.fullmatch(r'"?\$(?:([@*])|\{([@*])\}|\{(\w+)\[[@*]\]\})"?', text):
            words += variables.get(whole[3] or "@", (UNKNOWN,))
        elif counted := re.fullmatch(r"\{(\d{1,9})\.\.(\d{1,9})\}", text):
            words += map(str, range(int(counted[1]), int(counted[2]) + 1)[:most])
        elif node.type == "command_substitution":
            words += fields_of(_output(node, variables, tables), separators_in(variables))
        elif node.type in ("simple_expansion", "expansion"):
            words += fields_of(value_of(node, variables, tables), separators_in(variables))
        elif node.type != "comment":
            words.append(value_of(node, variables, tables))
    return words[:most]


def separators_in(variables: Variables) -> str:
    return "".join(variables.get("IFS", (BLANKS,)))


def value_of(node: Node, variables: Variables, tables: Tables) -> str:
    text = text_of(node)
    match node.type:
        case "word" | "number" | "extglob_pattern":
            if text == "~" or text.startswith("~/"):
                text = _variable("HOME", variables) + text[1:]
            value = re.sub(r"\\(.)", r"\1", text)
        case "raw_string":
            value = text[1:-1]
        case "ansi_c_string":
            value = _with_escapes(text[2:-1])
        case "string":
            value = _quoted(node, variables, tables)
        case "concatenation" | "command_name":
            value = "".join(value_of(part, variables, tables) for part in node.children)
        case "simple_expansion":
            value = _variable(text.strip()[1:], variables)
        case "expansion":
            value = _expansion(text.strip(), variables)
        case "arithmetic_expansion":
            value = _arithmetic(text.strip()[3:-2], variables)
        case "command_substitution":
            value = _output(node, variables, tables)
        case _:
            value = UNKNOWN
    return value if len(value) <= LONGEST_VALUE else UNKNOWN


def _quoted(node: Node, variables: Variables, tables: Tables) -> str:
    source = node.text or b""
    parts = []
    done = 1
    for child in node.named_children:
        if child.type != "string_content":
            blanks = len(child.text or b"") - len((child.text or b"").lstrip())  # the parser counts these in
            parts += [
                _unescaped(source[done : child.start_byte - node.start_byte + blanks]),
                value_of(child, variables, tables),
            ]
            done = child.end_byte - node.start_byte
    return "".join([*parts, _unescaped(source[done:-1])])


def _unescaped(quoted: bytes) -> str:
    return re.sub(r'\\([$`"\\])|\\\n', r"\1", quoted.decode("utf-8", "surrogateescape"))


def _with_escapes(text: str) -> str:
    try:
        return unescaped(text)
    except ValueError:
        return UNKNOWN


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
        values = (UNKNOWN,) if parts["rest"].strip(":-") else variables.get(name, (UNKNOWN,))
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
    operand = re.sub(r"\$'([^']*)'", lambda found: _with_escapes(found[1]), operation[2])
    operand = _substituted(re.sub(r'(?<!\\)"', "", operand), variables).replace('\\"', '"')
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


def _output(node: Node, variables: Variables, tables: Tables) -> str:
    """What `$(...)` prints."""
    text = text_of(node).strip()
    if text.startswith("`") and "\\" in text:  # backticks take one level of backslashes away, which the parser leaves
        is_quoted = node.parent and node.parent.type == "string"
        node = parsed(re.sub(r'\\([$`\\"])' if is_quoted else r"\\([$`\\])", r"\1", text[1:-1]))
    commands = [child for child in node.named_children if child.type != "comment"]
    return printed_by(commands, variables, tables).rstrip("\n") if len(commands) == 1 else UNKNOWN


def printed_by(stages: Sequence[Node], variables: Variables, tables: Tables) -> str:
    """Return what the stages of a pipeline print, if each only rearranges its arguments or a table."""
    source = " | ".join(map(text_of, stages))
    reads = tables.reads
    text = UNKNOWN
    with tables.looking_up(tables.depends_on_the_task(source)):
        for stage in stages:
            text = _printed(stage, text, [], variables, tables)
    tables.note_output(source, text, reads)
    return text


def input_of(redirects: Sequence[Node], variables: Variables, tables: Tables) -> str | None:
    """Return what `<`, `<<<` or `<<` gives to a command, or None if it has none of them."""
    reading = [each for each in redirects if re.match(r"0?<", text_of(each))]
    if not reading:
        return None
    source = reading[-1].named_children[-1]
    if reading[-1].type == "herestring_redirect":
        return value_of(source, variables, tables) + "\n"
    if reading[-1].type == "heredoc_redirect":
        return _here_document(reading[-1], variables, tables)
    if source.type == "process_substitution":
        return printed_by(source.named_children, variables, tables) if source.named_child_count == 1 else UNKNOWN
    with tables.looking_up(tables.depends_on_the_task(text_of(source))):
        return _file(value_of(source, variables, tables), variables, tables)


def _here_document(redirect: Node, variables: Variables, tables: Tables) -> str:
    """Only one that holds a single expansion is followed, which is how `sh` does without `<<<`."""
    for body in (child for child in redirect.named_children if child.type == "heredoc_body"):
        if body.named_children and text_of(body.named_children[0]) == text_of(body).rstrip("\n"):
            return value_of(body.named_children[0], variables, tables) + "\n"
    return UNKNOWN


def _printed(node: Node, stdin: str, redirects: Sequence[Node], variables: Variables, tables: Tables) -> str:
    redirects = [*redirects_of(node), *redirects]
    parts = [child for child in node.named_children if child.type != "comment"]
    match node.type:
        case "file_redirect":  # as in `$(<file)`
            return input_of([node], variables, tables) or UNKNOWN
        case "redirected_statement" if body := node.child_by_field_name("body"):
            return _printed(body, stdin, redirects, variables, tables)
        case "pipeline":
            for stage in parts:
                stdin = _printed(stage, stdin, redirects if stage == parts[-1] else [], variables, tables)
            return stdin
        case "command" if all(re.match(r"0?<|2>", text_of(each)) for each in redirects):
            words = [part for part in parts if part not in redirects]
            given = input_of(redirects, variables, tables)
            return _of_command(words_of(words, variables, tables), stdin if given is None else given, variables, tables)
    return UNKNOWN


def _file(path: str, variables: Variables, tables: Tables) -> str:
    return tables.read(posixpath.normpath(posixpath.join(_variable("PWD", variables), path))) if path else UNKNOWN


def _of_command(argv: list[str], stdin: str, variables: Variables, tables: Tables) -> str:
    match argv:
        case []:
            return UNKNOWN
        case ["pwd", *_]:
            line = _variable("PWD", variables)
        case ["hostname", *_]:
            line = NODE
        case ["whoami"]:
            line = _variable("USER", variables)
        case ["echo", "-n", *words]:
            return " ".join(words)
        case ["echo", "-e", *words]:
            line = _with_escapes(" ".join(words))
        case ["echo", *words]:
            line = " ".join(words)
        case ["basename", path, *suffix] if is_known(path):
            line = posixpath.basename(path.rstrip("/")).removesuffix("".join(suffix))
        case ["dirname", path] if is_known(path):
            line = posixpath.dirname(path.rstrip("/")) or "."
        case ["realpath", path] | ["readlink", "-f", path] if is_known(path):
            line = posixpath.join(_variable("PWD", variables), path)
        case ["seq", *ends] if len(ends) in (1, 2) and all(re.fullmatch(r"\d{1,9}", end) for end in ends):
            first = int(ends[0]) if len(ends) == 2 else 1
            numbers = range(first, int(ends[-1]) + 1)
            line = "\n".join([*map(str, numbers[:MOST_WORDS]), *UNKNOWN * (len(numbers) > MOST_WORDS)])
        case ["expr", left, "+" | "-" | "*" | "/" | "%" as sign, right] if (left + right).isdecimal():
            line = evaluate(f"10#{left} {sign} 10#{right}", lambda _: UNKNOWN)
        case ["printf", layout, number] if re.fullmatch(r"[^%\\]*%\d?\d?d[^%\\]*", layout) and number.isdecimal():
            return layout % int(number[:18])
        case ["printf", "%s" | "%s\\n" as layout, word]:
            return word + _with_escapes(layout[2:])
        case _:
            return filtered(argv, stdin, lambda path: _file(path, variables, tables))
    return line if line == UNKNOWN else f"{line}\n"
