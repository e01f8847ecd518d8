"""The commands of a shell script, as far as they can be told without running it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<blank>(?:[ \t]|\\\n)+|\#.*)
    |(?P<sum>\(\([^()\n]*+\)\))
    |<<-?(?!<)[ \t]*['"\\]?(?P<heredoc>[A-Za-z_][\w-]*)['"]?
    |(?P<redirect>\d*(?:&>>?|>&|<&|>>|<<<|[<>]))
    |(?P<end>&&|\|\||\|&|;;|[\n;&|()])
    |(?P<word>(?:\\.|'[^']*+'|"(?:\\[\s\S]|[^"\\])*+"|`[^`]*+`
        |\$\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)|\$\{[^}\n$]*+\}
        |[^\s;&|()<>\\])++)""",
    re.VERBOSE,
)
_OPENERS = {"do": "done", "{": "}", "(": ")"}
_PREFIXES = frozenset(("if", "then", "else", "elif", "while", "until", "!", "time", "exec", "nohup", "function"))


class Command(NamedTuple):
    line: int
    words: tuple[str, ...]  # without their quotes; variables are left as they are
    background: bool = False
    repeated: bool = False  # in a loop or a function
    output: str | None = None  # the file that the shell sends it to

    @property
    def argv(self) -> tuple[str, ...]:
        """Without the assignments before it."""
        first = next((i for i, word in enumerate(self.words) if not re.match(r"\w+=", word)), len(self.words))
        return self.words[first:]

    @property
    def program(self) -> str:
        return self.argv[0].rpartition("/")[2] if self.argv else ""


def commands(script: str) -> Iterator[Command]:
    found: list[Command] = []
    words: list[str] = []
    blocks: list[tuple[str, int, bool]] = []  # what closes each, its first command, and whether it repeats
    first = 0  # of the commands that a `&` or a redirection here would apply to
    line = 0
    output = None
    redirect = ""
    before = ""
    for kind, text, number in _tokens(script):
        if kind == "redirect":
            redirect = text
        elif redirect and kind == "word":
            output = _unquoted(text) if re.fullmatch(r"(1?|&)>>?", redirect) else output
            redirect = ""
        elif kind == "word" and (words or text not in (*_OPENERS, *_OPENERS.values())):
            if words or text not in _PREFIXES:
                line = line if words else number
                words.append(_unquoted(text))
        else:
            if words:
                found.append(Command(line, tuple(words), repeated=bool(blocks and blocks[-1][2])))
            if text in _OPENERS:
                repeats = text == "do" or (text == "{" and before == ")") or bool(blocks and blocks[-1][2])
                blocks.append((_OPENERS[text], len(found), repeats))
                first = len(found)
            elif blocks and text == blocks[-1][0]:
                first = blocks.pop()[1]
            elif kind == "end":
                if (words[:1] == ["tee"] and len(words) > 1) or output or text == "&":
                    output = output or (words[-1] if words[:1] == ["tee"] else None)
                    found[first:] = [
                        each._replace(background=each.background or text == "&", output=each.output or output)
                        for each in found[first:]
                    ]
                first = first if text in ("&&", "||", "|", "|&") else len(found)
            words = []
            output = None
        before = text if text != "\n" else before
    return iter(found)


def outside_heredocs(script: str) -> Iterator[tuple[int, str]]:
    """The lines that are not the text of a here-document or a string, with their numbers."""
    lines = script.split("\n")
    starts = {1} | {number + 1 for kind, text, number in _tokens(script) if text == "\n"}
    return ((number, lines[number - 1]) for number in sorted(starts) if number <= len(lines))


def _tokens(script: str) -> Iterator[tuple[str, str, int]]:
    script = f"{script}\n"
    position = 0
    line = 1
    markers: list[str] = []
    while found := _TOKEN.search(script, position):
        kind = found.lastgroup or ""
        text = found[0]
        end = found.end()
        if kind == "heredoc":
            markers.append(found["heredoc"])
        while text == "\n" and markers:
            closing = re.compile(rf"(?m)^\t*{markers.pop(0)}\n").search(script, end)
            end = closing.end() if closing else len(script)
        passed = script.count("\n", position, end)
        if kind not in ("blank", "sum", "heredoc"):
            yield kind, text, line + passed - 1 if text == "\n" else line
        position = end
        line = line + passed


def _unquoted(word: str) -> str:
    return re.sub(r"""\\(.)|'([^']*)'|"((?:\\.|[^"\\])*)\"""", lambda part: part[1] or part[2] or part[3] or "", word)
