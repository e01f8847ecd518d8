"""Reads a filter's command line, and gives what the filter would print."""

import posixpath
import re
import shlex
import string
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from getopt import GetoptError, getopt, gnu_getopt

from svigil.backend.model.setup import UNKNOWN, is_known
from svigil.backend.script.filters.awk import awk
from svigil.backend.script.filters.sed import sed
from svigil.backend.script.filters.text import joined, lines_of, regex, unescaped

Options = tuple[tuple[str, str], ...]

# The options of each program that are understood, as getopt takes them, and the short names of the long ones.
_OPTIONS = {
    "cat": "",
    "head": "n:",
    "tail": "n:",
    "cut": "d:f:s",
    "tr": "ds",
    "grep": "e:m:vEFwxc",
    "wc": "l",
    "rev": "",
    "xargs": "",
    "dos2unix": "",
    "sed": "e:nEr",
    "awk": "F:v:",
}
_LONG = {"lines=": "-n", "delimiter=": "-d", "fields=": "-f", "quiet": "-n", "expression=": "-e"}
_SETS = {"[:space:]": " \t\n\r\f\v", "[:blank:]": " \t"}
_SETS |= {"[:upper:]": string.ascii_uppercase, "[:lower:]": string.ascii_lowercase}


def filtered(argv: Sequence[str], stdin: str, read: Callable[[str], str]) -> str:
    """Return what the command prints, or UNKNOWN. `read` gives the text of a file."""
    name = re.sub(r"^[gmn](?=awk$)", "", posixpath.basename(argv[0]))
    if name not in _OPTIONS:
        return UNKNOWN
    words = [re.sub(r"^-(?=\d+$)", "-n", word) for word in argv[1:]] if name in ("head", "tail") else list(argv[1:])
    try:
        pairs, operands = gnu_getopt(words, _OPTIONS[name], list(_LONG))
    except GetoptError:
        return UNKNOWN
    options = tuple((_LONG.get(each[2:]) or _LONG.get(f"{each[2:]}=") or each, value) for each, value in pairs)
    has_program = name in ("sed", "awk", "grep") and "-e" not in dict(options)
    # These name no file to read. `wc` would print a file's name too, and `dos2unix` would change it.
    own = len(operands) if name in ("tr", "xargs", "wc", "dos2unix") else int(has_program)
    texts = [stdin if path == "-" else read(path) for path in operands[own:] or ["-"]]
    if len(texts) > 1 or not is_known(texts[0]) or not is_known("".join(words)):
        return UNKNOWN
    return _printed(name, options, tuple(operands[:own]), texts[0])


def run_by_xargs(argv: list[str], line: str) -> list[str]:
    """Return the command that xargs makes of one line, or `argv` where that is not sure."""
    with suppress(GetoptError, ValueError):
        _, command = getopt(argv[1:], "rtL:")
        if command:
            return [*command, *_quoted_words(line)]
    return argv


@lru_cache(32)
def _printed(name: str, options: Options, operands: tuple[str, ...], text: str) -> str:
    """The tasks of an array begin their pipelines alike, so the answer is kept."""
    try:
        return _run(name, options, operands, text)
    except (ValueError, ArithmeticError, RecursionError):
        return UNKNOWN


def _run(name: str, options: Options, operands: tuple[str, ...], text: str) -> str:
    given = dict(options)
    programs = [value for option, value in options if option == "-e"] or operands
    match name, operands:
        case "cat", ():
            return text
        case "head", ():
            return _head(given.get("-n", "10"), text)
        case "tail", ():
            return _tail(given.get("-n", "10"), text)
        case "cut", () if "-f" in given:
            return _cut(given["-f"], given.get("-d", "\t"), "-s" in given, text)
        case "tr", _:
            return _tr([_characters(each) for each in operands], "-d" in given, "-s" in given, text)
        case "grep", _ if len(programs) == 1:
            return _grep(programs[0], given, text)
        case "wc", () if "-l" in given:
            return joined([str(text.count("\n"))])
        case "rev", () if text.isascii() and text.endswith("\n"):
            return joined(line[::-1] for line in lines_of(text))
        case "xargs", () | ("echo",):
            return joined([" ".join(_quoted_words(text))])
        case "dos2unix", ():
            return text.removeprefix("\ufeff").replace("\r\n", "\n")
        case "sed", _ if programs:
            is_extended = "-E" in given or "-r" in given
            return sed("\n".join(programs), text, is_quiet="-n" in given, is_extended=is_extended)
        case "awk", (program,):
            return awk(program, text, [f"FS={value}" if option == "-F" else value for option, value in options])
    raise ValueError(name)


def _quoted_words(text: str) -> list[str]:
    """Split the text as xargs does, which takes a carriage return for a blank only before a word."""
    lexer = shlex.shlex(re.sub(r"(?<![^ \t\n])\r+", "", text), posix=True)
    lexer.whitespace = " \t\n"
    lexer.whitespace_split = True
    lexer.commenters = lexer.escapedquotes = ""
    return list(lexer)


def _head(count: str, text: str) -> str:
    if count == "-0":
        return text
    return text[: len(joined(lines_of(text)[: int(count)]))]


def _tail(count: str, text: str) -> str:
    if count == "1":  # what `head` gave is different for each task, and not worth splitting
        return text[text.rfind("\n", 0, -1) + 1 :]
    lines = lines_of(text)
    skipped = int(count) - 1 if count.startswith("+") else len(lines) - abs(int(count))
    return text[len(joined(lines[: max(0, skipped)])) :]


def _cut(fields: str, separator: str, only_separated: bool, text: str) -> str:
    spans = []
    for span in fields.split(","):
        first, dash, last = span.partition("-")
        spans.append(range(int(first or 1), int(last or (10**9 if dash and first else first)) + 1))
    if len(separator) != 1 or not all(span and span.start for span in spans):
        raise ValueError(fields)

    def cut(line: str) -> str:
        cells = enumerate(line.split(separator), 1)
        return separator.join(cell for number, cell in cells if any(number in span for span in spans))

    lines = (line for line in lines_of(text) if separator in line or not only_separated)
    return joined(cut(line) if separator in line else line for line in lines)


def _characters(spelled: str) -> str:
    if spelled in _SETS:
        return _SETS[spelled]
    if re.search(r"\[[:=]|\[.\*", spelled):
        raise ValueError(spelled)
    ranges = re.compile(r"(.)-(.)")
    return ranges.sub(lambda ends: "".join(map(chr, range(ord(ends[1]), ord(ends[2]) + 1))), unescaped(spelled))


def _tr(sets: Sequence[str], deletes: bool, squeezes: bool, text: str) -> str:
    match sets:
        case [old] if deletes and not squeezes:
            return text.translate(dict.fromkeys(map(ord, old)))
        case [old, new] if new and not deletes:
            text = text.translate(str.maketrans(old, new.ljust(len(old), new[-1])[: len(old)]))
        case [old] if old and squeezes and not deletes:
            pass
        case _:
            raise ValueError(sets)
    return re.sub(rf"([{re.escape(sets[-1])}])\1+", r"\1", text) if squeezes else text


def _grep(source: str, given: dict[str, str], text: str) -> str:
    if "-F" not in given and re.search(r"\\[tr]", source):  # unlike sed and awk, grep reads these as letters
        raise ValueError(source)
    pattern = re.escape(source) if "-F" in given or not source else regex(source, "-E" in given).pattern
    whole = f"^(?:{pattern})$" if "-x" in given else rf"(?<!\w)(?:{pattern})(?!\w)" if "-w" in given else pattern
    matches = re.compile(whole, re.ASCII).search
    lines = [line for line in lines_of(text) if (matches(line) is None) == ("-v" in given)]
    lines = lines[: int(given["-m"])] if "-m" in given else lines
    return joined([str(len(lines))] if "-c" in given else lines)
