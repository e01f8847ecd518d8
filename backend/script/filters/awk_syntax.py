"""Parses the part of awk that picks lines and columns. It has no loops, arrays or counters."""

import re
from typing import Any

from svigil.backend.script.filters.text import regex, unescaped

Tree = tuple[Any, ...]
"""An operator or a keyword, and then its operands."""

COMPARISONS = ("==", "!=", "<=", ">=", "<", ">")
_LEVELS = (("||",), ("&&",), ("~", "!~"), COMPARISONS, ("join",), ("+", "-"), ("*", "/", "%"))
_TOKEN = re.compile(r'[ \t]*(\d+\.?\d*(?:e[-+]?\d+)?|\w+|"(?:\\.|[^"\\])*"|[-=!<>+*/%]=|!~|&&|\|\||\+\+|--|[\s\S]|$)')
_REGEX = re.compile(r"[ \t]*/((?:\\.|[^/\\])+)/")
_OTHER_NAMES = re.compile(
    r"END|RS|RT|FILENAME|ENVIRON|ARG[CV]|OFMT|CONVFMT|FPAT|FIELDWIDTHS|IGNORECASE|SUBSEP"
    r"|length|getline|in|for|while|do|else|if|delete|function|nextfile|print|printf|exit|next"
)


def rules_of(program: str) -> list[tuple[Tree | None, Tree]]:
    """Return the condition and the action of each rule."""
    parser = _Parser(program)
    rules: list[tuple[Tree | None, Tree]] = []
    while parser.skip_ends():
        condition = ("BEGIN",) if parser.take("BEGIN") else None if parser.next == "{" else parser.expression()
        if parser.next not in ("{", ";", "\n", ""):
            raise ValueError(program)
        rules.append((condition, parser.statement() if parser.next == "{" else ("print",)))
    return rules


def plain_name(name: str) -> str:
    """Return the name of a variable, unless it is a word that changes how awk works."""
    if not name.isidentifier() or _OTHER_NAMES.fullmatch(name):
        raise ValueError(name)
    return name


class _Parser:
    def __init__(self, program: str) -> None:
        self._program = program
        self._place = 0
        self._end = 0
        self._is_printing = False  # and so `>` names a file
        self.next = ""
        self._advance()

    def take(self, *tokens: str) -> str:
        return self._advance() if self.next in tokens else ""

    def skip_ends(self) -> str:
        while self.take(";", "\n"):
            pass
        return self.next

    def statement(self) -> Tree:
        if self.take("{"):
            statements = []
            while self.skip_ends() != "}":
                statements.append(self.statement())
            self._advance()
            return ("block", *statements)
        if self.take("if"):
            return ("if", self._operand(), self.statement())
        simple = self._simple_statement()
        if self.next not in (";", "\n", "}"):
            raise ValueError(self.next)
        return simple

    def expression(self, level: int = 0) -> Tree:
        if level == len(_LEVELS):
            return self._operand()
        left = self.expression(level + 1)
        while sign := self._operator(_LEVELS[level]):
            left = (sign, left, self.expression(level + 1))
        return left

    def _simple_statement(self) -> Tree:
        if verb := self.take("next", "exit"):
            return (verb,)
        if verb := self.take("print", "printf"):
            self._is_printing = True
            items = [] if self.next in (";", "\n", "}") else self._list()
            self._is_printing = False
            return (verb, *(items[0][1:] if len(items) == 1 and items[0][0] == "list" else items))
        if verb := self.take("sub", "gsub"):
            return (verb, *self._operand()[1:])
        name = plain_name(self._advance())
        self._expect("=")
        return ("=", name, self.expression())

    def _list(self) -> list[Tree]:
        items = [self.expression()]
        while self.take(","):
            items.append(self.expression())
        return items

    def _operator(self, signs: tuple[str, ...]) -> str:
        if signs == ("join",):
            return "join" if re.match(r'[\w"$(]', self.next) else ""
        return "" if self._is_printing and self.next == ">" else self.take(*signs)

    def _operand(self) -> Tree:
        if found := _REGEX.match(self._program, self._place):
            self._end = found.end()
            self._advance()
            return ("regex", regex(found[1], True))
        token = self._advance()
        if token in ("$", "!"):
            return (token, self._operand())
        if token == "(":
            items = self._list()
            self._expect(")")
            return ("list", *items) if items[1:] else items[0]
        if token[:1].isdecimal():
            return ("constant", float(token))
        if token[:1] == '"' and token[1:]:
            return ("constant", '"'.join(map(unescaped, token[1:-1].split('\\"'))))
        if self._program[self._place : self._place + 1] == "(":  # a function
            raise ValueError(token)
        return ("name", "NR" if token == "FNR" else plain_name(token))

    def _expect(self, token: str) -> None:
        if not self.take(token):
            raise ValueError(self.next)

    def _advance(self) -> str:
        taken = self.next
        self._place = self._end
        if found := _TOKEN.match(self._program, self._place):
            self.next = found[1]
            self._end = found.end()
        return taken
