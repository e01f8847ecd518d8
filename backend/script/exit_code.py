"""Works out whose exit code a script ends with, and which lines of its log are the script's own. Pure."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from svigil.backend.model.setup import UTILITIES, Flow, HiddenBy
from svigil.backend.roles.commands import program_of
from svigil.backend.script.statements import Statement, statements, words_as_written
from svigil.backend.script.syntax import SHELLS, line_of, parsed, shebang_of, shell_of, text_of

# These prepare for a program or tidy up after it. The work of a job is never one of them.
_CHORES = re.compile(
    r"source|\.|ml|spack|conda|mamba|micromamba|(?:de)?activate|export|unset|shopt|ulimit|umask|alias|read|mapfile"
    r"|readarray|shift|let|popd|wait|p?kill|killall|scancel|trap|test|break|continue|mkdir|mktemp|cp|mv|rm|rmdir|ln"
    r"|touch|chmod|chgrp|rsync|scp|tar|(?:un)?zip|g(?:un)?zip|sync|cmp|whoami|id|uname|nproc|type|hash|mail|lsblk"
)
_BEFORE_A_PROGRAM = re.compile(r"\w+=.*|time|nohup|exec|env|stdbuf|nice|timeout|-.*|[\d.]+[smhd]?|/usr/bin/time")
# These exit with 0 whatever became of the code that they ran.
_SWALLOWS = re.compile(r"\bwandb agent\b|\bmatlab\b.* -r\b|\bx?stata(?:-\w+)?\b|\bgdb\b|\btmux\b|\bscreen\b")
_EXITS_WITH_AN_ERROR = re.compile(r"\b(?:exit|return)\b(?! +0\b)|\b(?:die|false|fail|abort)\b")
_TAKES_THE_STATUS = re.compile(r"(?!echo|printf).*(?:\$\{?\?|PIPESTATUS)")
_VARIABLE = re.compile(r"\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`|\$\{[^}]*\}|\$[\w?@*#$!]+|%[-\d.]*[a-z]")
_DATE = r"\w{3} .*\d\d:\d\d:\d\d.*"
DEEPEST = 40
MOST_NODES = 5000


class Place(NamedTuple):
    """What becomes of a failure at one place in a script."""

    hidden_by: HiddenBy  # empty if its status is the script's exit code
    stops: bool = True  # `set -e` would end the script for it
    repeats: bool = False


class Program(NamedTuple):
    words: tuple[str, ...]
    lines: range
    hidden_by: HiddenBy
    repeats: bool


@lru_cache(64)
def flow_of(script: str) -> Flow:
    if not script:
        return Flow()
    if not shell_of(script):
        return Flow(is_known=True, programs=1)  # the script is the program
    if not (walk := _walked(script)):
        return Flow(is_known=True)
    hidden = [program for program in walk.programs if program.hidden_by]
    written = [*statements(script)]
    background_steps = [n for n, each in enumerate(written) if each.background and each.program == "srun"]
    later = written[background_steps[-1] :] if background_steps else []
    return Flow(
        is_known=True,
        programs=sum(2 if program.repeats else 1 for program in walk.programs),
        program_lines=frozenset(line for program in walk.programs for line in program.lines),
        program_names=frozenset(_name(program.words) for program in walk.programs),
        preparation_words=frozenset(walk.preparation_words),
        hidden_by=hidden[-1].hidden_by if hidden else "",
        hides_only_steps=all(_name(each.words) == "srun" and each.hidden_by != "wrapper" for each in hidden),
        hidden_files=_files(hidden),
        shown_files=_files(walk.programs) - _files(hidden),
        stopping_lines=frozenset(walk.stopping),
        stops_without_environment=not {"module", "ml", "conda", "mamba", "source", "."}.isdisjoint(
            walk.stopping.values()
        ),
        retries=walk.retries and not any(each.repeats and each.hidden_by == "pipe" for each in hidden),
        empties_log_each_try=walk.retries
        and any(each.repeated and each.output and is_a_program(each.words) for each in written),
        has_background_step=bool(background_steps),
        awaits_its_steps=any(each.argv == ("wait",) and not each.repeated for each in later),
        kills=any(each.program in ("kill", "pkill", "killall", "scancel", "trap", "timeout") for each in written),
        sends_sigkill=any(map(_sends_sigkill, written)),
        moves_its_log=any(map(_moves_a_log, written)),
        own_lines="|".join(dict.fromkeys(line for each in written for line in _printed(each))),
    )


def hidden_last_program(script: str) -> Program | None:
    """Return a script's last program, if later commands hide its failure without a sign that this is meant."""
    walk = _walked(script) if shell_of(script) else None
    if not walk or not walk.programs or walk.retries or "set +e" in script:
        return None
    last = walk.programs[-1]
    is_minded = re.search(r"\|\||^\s*if ", " ".join(script.split("\n")[last.lines[0] - 1 : last.lines[-1]]))
    return last if last.hidden_by == "later" and not (last.repeats or is_minded) else None


def _walked(script: str) -> "_Walk | None":
    walk = _Walk(script)
    walk.set_options(shebang_of(script)[1:])
    walk.visit(parsed(script), Place(""))
    return None if walk.gave_up or parsed(script).has_error else walk


class _Walk:
    """Visits each statement once, and notes what becomes of the failure of each program."""

    def __init__(self, script: str) -> None:
        self.programs: list[Program] = []
        self.stopping: dict[int, str] = {}  # by line, the other commands whose failure ends the script
        self.preparation_words: set[str] = set()
        self._words_since_program: list[str] = []
        self.errexit = False
        self.retries = False
        self.gave_up = False
        self._pipefail = "PIPESTATUS" in script
        self._functions: dict[str, Node] = {}
        self._depth = 0
        self._visited = 0

    def set_options(self, words: Sequence[str]) -> None:
        for flag, following in zip(words, [*words[1:], ""], strict=False):
            if re.fullmatch(r"[-+][a-zA-Z]+", flag):
                if "e" in flag or ("o" in flag and following == "errexit"):
                    self.errexit = flag[0] == "-"
                if "o" in flag and following == "pipefail":
                    self._pipefail = flag[0] == "-"

    def visit(self, node: Node, place: Place) -> None:
        self._visited += 1
        if self._depth > DEEPEST or self._visited > MOST_NODES:
            self.gave_up = True
            return
        self._depth += 1
        parts = [child for child in node.named_children if child.type != "comment"]
        match node.type:
            case "command":
                self._command(node, place)
            case "redirected_statement":
                self.visit(parts[0], place)
            case "list":
                self._list(node, parts[0], parts[-1], place)
            case "pipeline":
                for stage in parts[:-1]:
                    self.visit(stage, place if self._pipefail else Place("pipe", False, place.repeats))
                self.visit(parts[-1], place)
            case "function_definition":
                self._functions[text_of(parts[0])] = node.child_by_field_name("body") or parts[-1]
            case "for_statement" | "c_style_for_statement" | "while_statement":
                self._loop(node, place)
            case "if_statement" | "elif_clause":
                self._if(node, place)
            case "case_statement":
                for item in parts[1:]:
                    self._block(item.children, place)
            case "program" | "compound_statement" | "subshell" | "do_group" | "else_clause" | "negated_command":
                self._block(node.children, place)
        self._depth -= 1

    def _block(self, children: Sequence[Node], place: Place) -> None:
        """Only the status of the last statement is the block's, unless the script saves one and exits with it."""
        parts = [child for child in children if child.is_named and child.type != "comment"]
        texts = [*map(text_of, parts)]
        last_exit = max((n for n, text in enumerate(texts) if _EXITS_WITH_AN_ERROR.search(text)), default=-1)
        for number, part in enumerate(parts):
            following = texts[number + 1] if texts[number + 1 :] else None
            if part.next_sibling and part.next_sibling.type == "&":
                self.visit(part, Place("background", False, place.repeats))
            elif following is None:
                self.visit(part, place)
            elif following == "exit" or (_TAKES_THE_STATUS.match(following) and last_exit > number):
                self.visit(part, place._replace(hidden_by=""))
            else:
                self.visit(part, place._replace(hidden_by="later"))

    def _list(self, node: Node, first: Node, second: Node, place: Place) -> None:
        if all(child.type != "||" for child in node.children):
            self.visit(first, place._replace(stops=False))
            self.visit(second, place)
            return
        before = len(self.programs)
        self.visit(second, place)
        if len(self.programs) > before:
            self.retries = True
            self.visit(first, place)
        else:
            exits = _EXITS_WITH_AN_ERROR.search(text_of(second))
            self.visit(first, Place("" if exits else "later", False, place.repeats))

    def _loop(self, node: Node, place: Place) -> None:
        before = len(self.programs)
        for condition in node.children_by_field_name("condition"):
            self.visit(condition, Place("later", False, True))
        self.retries |= len(self.programs) > before
        if body := node.child_by_field_name("body"):
            self.visit(body, Place("later", place.stops, True))
            self.retries |= len(self.programs) > before and bool(re.search(r"\bbreak\b|\bexit 0", text_of(body)))

    def _if(self, node: Node, place: Place) -> None:
        then = next((n for n, child in enumerate(node.children) if child.type == "then"), 0)
        exits = _EXITS_WITH_AN_ERROR.search(" ".join(map(text_of, node.children[then:])))
        self._block(node.children[:then], Place("" if exits else "later", False, place.repeats))
        clauses = [child for child in node.children if child.type in ("elif_clause", "else_clause")]
        self._block([child for child in node.children[then:] if child not in clauses], place)
        for clause in clauses:
            self.visit(clause, place)

    def _command(self, node: Node, place: Place) -> None:
        words = words_as_written(node)
        name = _name(words)
        if name == "set":
            self.set_options(words[1:])
        elif name == "trap" and "ERR" in words and _EXITS_WITH_AN_ERROR.search(words[1]):
            self.errexit = True
        elif name in self._functions:
            self.visit(self._functions[name], place)
        elif is_a_program(words) and not (place.hidden_by == "background" and _is_a_dashboard(words)):
            is_shown = (self.errexit and place.stops) or text_of(node).startswith("exec ")
            hidden_by: HiddenBy = "wrapper" if _is_wrapped(words) else "" if is_shown else place.hidden_by
            lines = range(line_of(node), node.end_point[0] + 2)
            self.programs.append(Program(words, lines, hidden_by, place.repeats))
            self.preparation_words.update(self._words_since_program)
            self._words_since_program = []
        else:
            self._words_since_program += map(posixpath.basename, words) if name not in ("echo", "printf") else ()
            if (self.errexit and place.stops) or not place.hidden_by:
                self.stopping[line_of(node)] = name


def _name(words: Sequence[str]) -> str:
    return posixpath.basename(next((word for word in words if not _BEFORE_A_PROGRAM.fullmatch(word)), ""))


def is_a_program(words: Sequence[str]) -> bool:
    """Whether the command may do a job's work, and is no utility or chore."""
    name = _name(words)
    if (text := _inline_script(words)) is not None:
        return flow_of(f"#!/bin/sh\n{text}").programs > 0
    if name == "srun":
        return not UTILITIES.fullmatch(_name(words[words.index("srun") + 1 :]) if "srun" in words else "")
    if name in ("conda", "mamba", "micromamba"):
        return "run" in words
    if name == "eval":
        return not re.search(r"\b(?:hook|init|shell)\b", " ".join(words))
    only_asks = words[-1:] in (("--version",), ("-V",), ("-version",)) or "-m pip " in " ".join(words)
    return bool(name) and not (UTILITIES.fullmatch(name) or _CHORES.fullmatch(name) or only_asks)


def _is_a_dashboard(words: Sequence[str]) -> bool:
    """One that runs beside the program does none of the job's work, so the program is still its only one."""
    program = program_of(words)
    return bool(program and program.is_dashboard)


def is_a_shell_of_utilities(words: Sequence[str]) -> bool:
    """Whether the command gives a shell a text in which no program runs, such as a loop around `nvidia-smi`."""
    return _inline_script(words) is not None and not is_a_program(words)


def _is_wrapped(words: Sequence[str]) -> bool:
    """Whether the command runs the real program through something that may hide its failure."""
    if (text := _inline_script(words)) is not None:
        return not flow_of(f"#!/bin/sh\n{text}").proves_success
    is_a_script = any(word.endswith((".sh", ".bash")) or posixpath.basename(word) in SHELLS for word in words)
    return is_a_script or bool(_SWALLOWS.search(" ".join(words)))


def _inline_script(words: Sequence[str]) -> str | None:
    """Return the text that the command gives to a shell with `-c`."""
    for shell, option, text in zip(words, words[1:], words[2:], strict=False):
        if posixpath.basename(shell) in SHELLS and re.fullmatch(r"-[a-z]*c", option):
            return text
    return None


def _files(programs: Sequence[Program]) -> frozenset[str]:
    return frozenset(posixpath.basename(word) for each in programs for word in each.words if word.endswith(".py"))


def _sends_sigkill(statement: Statement) -> bool:
    return bool(
        re.search(r"\bscancel\b|\b(?:p?kill|killall|timeout)\b.*(?: -9\b|KILL| -k\b|--kill)", " ".join(statement.words))
    )


def _moves_a_log(statement: Statement) -> bool:
    names_a_log = any(re.search(r"\.(?:out|err|log)\b|slurm-", word) for word in statement.argv[1:])
    return statement.program in ("mv", "rm", "gzip") and names_a_log


def _printed(statement: Statement) -> Iterator[str]:
    """Yield a pattern for each line that a statement prints. A line with no fixed text could be anyone's."""
    words = [word for word in statement.argv[1:] if not re.fullmatch(r"-[neE]+|--", word)]
    if statement.program == "date":
        yield _DATE
    texts = {"echo": [" ".join(words)], "printf": words}.get(statement.program, [])
    for line in (line for text in texts for line in re.split(r"\\n|\n", text)):
        fixed = [part.strip() for part in _VARIABLE.split(line)]
        if len("".join(fixed)) > 2:
            # Atomic groups, so that a line is never searched more than once for each part.
            middle = "".join(f"(?>.*?{re.escape(part)})" for part in fixed[1:])
            yield re.escape(fixed[0]) + middle + (".*" if fixed[1:] else "")
