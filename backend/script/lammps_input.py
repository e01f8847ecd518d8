"""The runs that a LAMMPS input would make, and the logs that it would open. Pure.

Where the input takes a turn that cannot be followed, the runs up to there are all that is told. They are then too few,
and never too many.
"""

import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple

from svigil.backend.model.setup import UNKNOWN, LammpsCall, PlannedRun
from svigil.backend.script.lammps_formula import value_of
from svigil.backend.script.lammps_variables import LammpsVariables

MOST_COMMANDS = 5000
DEEPEST = 8  # of files that include each other
ANY_STEP = 10**15
_TURNS = re.compile(r"\b(?:run|minimize|jump|quit|include|clear|reset_timestep|read_restart|timestep)\b")


class LammpsInput(NamedTuple):
    runs: tuple[PlannedRun, ...]
    logs: tuple[str, ...]
    files: frozenset[str]  # that it reads, whether their text was given or not
    is_whole: bool  # it tells the last step of every run


def follow_input(call: LammpsCall, texts: Mapping[str, str]) -> LammpsInput:
    """`texts` are the files that are known, by their paths."""
    reader = _Reader(call, texts)
    reader.read(call.path, 0)
    but_minimizations = [run for run in reader.runs if run.steps or run.doubt >= ANY_STEP]
    runs_to_its_end = bool(reader.runs) and reader.commands_left > 0 and not reader.has_timer
    is_whole = runs_to_its_end and all(run.is_sure for run in but_minimizations)
    return LammpsInput(tuple(reader.runs), tuple(dict.fromkeys(reader.logs)), frozenset(reader.files), is_whole)


class _Reader:
    def __init__(self, call: LammpsCall, texts: Mapping[str, str]) -> None:
        self.runs: list[PlannedRun] = []
        self.logs: list[str] = []
        self.files: set[str] = set()
        self.has_timer = False
        self._folder = call.folder
        self._texts = texts
        self._variables = LammpsVariables(call.variables)
        self._step = 0
        self._doubt = 0  # by how many steps it may be further on
        self.commands_left = MOST_COMMANDS
        self._skips_jump = False

    def read(self, path: str, depth: int) -> None:
        self.files.add(path)
        text = re.sub(r'(?s)""".*?"""', lambda block: " ".join(block[0].split()), self._texts.get(path, ""))
        lines = re.sub(r"&[ \t\r]*\n", " ", text.removeprefix("\ufeff")).splitlines()
        labels = {
            words[1]: index for index, line in enumerate(lines) if (words := line.split())[1:] and words[0] == "label"
        }
        index = 0
        while index < len(lines) and self.commands_left > 0:
            words = self._variables.words_of(lines[index])
            self.commands_left -= 1
            index += 1
            match words:
                case ["include", name] if depth < DEEPEST:
                    self.read(self._path(name), depth + 1)
                case ["jump", *_] if self._skips_jump:
                    self._skips_jump = False
                case ["jump", name] if name == "SELF" or self._path(name) == path:
                    index = 0
                case ["jump", name, label] if (name == "SELF" or self._path(name) == path) and label in labels:
                    index = labels[label]
                case ["jump" | "quit" | "temper" | "neb" | "prd" | "tad" | "hyper" | "rerun", *_]:
                    self.commands_left = 0
                case ["if", *rest] if _TURNS.search(" ".join(rest)):
                    self.commands_left = 0
                case _:
                    self._take(words)

    def _take(self, words: list[str]) -> None:
        match words:
            case ["variable", name, style, *rest]:
                self._variables.define(name, style, rest)
            case ["if", *rest]:
                for name in re.findall(r"\bvariable\s+(\w+)", " ".join(rest)):
                    self._variables.define(name, "string", [UNKNOWN])
            case ["next", *names]:
                has_more = [self._variables.advance(name) for name in names]
                self._skips_jump = not all(has_more)
            case ["log", name, *_] if name != "none":
                self.logs.append(self._path(name))
            case ["timestep", size]:
                self._variables.keywords["dt"] = value_of(size, lambda name: None)
            case ["timer" | "fix", *rest] if "timeout" in rest or "tlimit" in rest:
                self.has_timer = True
            case ["clear"]:
                self._step = self._doubt = 0
            case ["reset_timestep", step, *_] if _count(step) is not None:
                self._step, self._doubt = _count(step) or 0, 0
            case ["reset_timestep" | "read_restart" | "read_dump", *_]:
                self._step, self._doubt = 0, ANY_STEP
            case ["minimize", _, _, most, *_]:
                self._run(0, doubt=_count(most) or ANY_STEP)
            case ["run", steps, *_] if _count(steps) is None:
                self._run(0, doubt=ANY_STEP)
            case ["run", last, *options] if "upto" in options:
                self._run_upto(_count(last) or 0)
            case ["run", steps, *_]:
                self._run(_count(steps) or 0)

    def _run(self, steps: int, doubt: int = 0) -> None:
        self._doubt += doubt
        self.runs.append(PlannedRun(self._step, self._step + steps, steps, self._doubt))
        self._step += steps

    def _run_upto(self, last: int) -> None:
        self.runs.append(PlannedRun(self._step, last, max(0, last - self._step - self._doubt), 0))
        self._step, self._doubt = last, 0

    def _path(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self._folder, name))


def _count(word: str) -> int | None:
    return int(word) if re.fullmatch("[0-9]{1,15}", word) else None
