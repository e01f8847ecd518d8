"""How a task's script has to change for its program to go on from a checkpoint. Pure."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from svigil.backend.model.checkpoints import PLACE, Checkpoint
from svigil.backend.model.setup import is_known
from svigil.backend.programs.calls import Call, calls_of, main_call
from svigil.backend.programs.checkpoint_lines import without_checkpoints
from svigil.backend.programs.declared import Option
from svigil.backend.programs.edits import CHECKPOINT, with_value, with_words
from svigil.backend.programs.sources import Sources, declared_by
from svigil.backend.script.words import Variables

_OFF = ("", "null", "none", "false", "no", "0", "never")
_ASKS_TO_RESUME = r"--(?:auto[-_])?resume[\w-]*|-cpi"


class Route(NamedTuple):
    call: Call | None = None
    words: tuple[str, ...] = ()  # the program's arguments when it resumes, with PLACE for the checkpoint
    script: str = ""  # that gives it those; empty if svigil cannot write one
    is_unasked: bool = False  # the script or the program resumes as it is
    is_known: bool = False  # the program has an option to resume with, so without that it does not
    starts_from: str = ""  # a checkpoint that its command line names, and that is not the latest

    @property
    def takes_path(self) -> bool:
        return PLACE in "".join(self.words)


class Routes:
    """The routes for the tasks of one script. A thousand tasks mostly share a command, which is rewritten once."""

    def __init__(self, script: str, sources: Sources, given: Sequence[str] = ()) -> None:
        """`given` are the user's own words for resuming."""
        self._script = without_checkpoints(script)
        self._code = re.sub(r"(?m)(?:^|\s)#.*", "", self._script)
        self._sources = sources
        self._given = tuple(given)
        self._scripts: dict[tuple[int, str, int | None], str] = {}

    def of(self, variables: Variables, latest: Checkpoint | None) -> Route:
        calls = calls_of(self._script, variables | {CHECKPOINT: (PLACE,)})
        call = main_call(calls) or main_call([each for each in calls if declared_by(each, self._sources).resumes_by])
        if not call:
            by_itself = any(declared_by(each, self._sources).resumes_unasked for each in calls)
            return Route(is_unasked=by_itself or self._mentions(_ASKS_TO_RESUME, ()))
        if PLACE in "".join(call.words):  # it is a resumed job already, and only its checkpoint changes
            return Route(call, call.words, self._script, is_known=True, starts_from=PLACE)
        others = [each for each in calls if each.program != call.program]
        _, option, is_unasked = declared_by(call, self._sources)
        if not (added := self._given or _words_for(option)):
            return Route(call, is_unasked=is_unasked or self._mentions(_ASKS_TO_RESUME, others))
        name, _, joined = added[0].partition("=")
        wanted = joined or "".join(added[1:2])
        place, value = _given_value(call.words, name)
        if value is None:
            # The script may pass it on a condition of its own, as in `[ -f last.pt ] && RESUME=--resume`.
            if not self._given and self._mentions(re.escape(name), others):
                return Route(call, is_unasked=True)
            script = self._written(variables, call, None, added)
            return Route(call, (*call.words, *added), script, is_unasked and not self._given, is_known=True)
        if place is None or not wanted or (not self._given and _leads_to(value, call, latest)):
            return Route(call, is_unasked=True)
        word = f"{name}={wanted}" if call.words[place].startswith(f"{name}=") else wanted
        words = (*call.words[:place], word, *call.words[place + 1 :])
        script = self._written(variables, call, place, (wanted,))
        return Route(call, words, script, is_known=True, starts_from="" if value.lower() in _OFF else value)

    def _mentions(self, option: str, others: Sequence[Call]) -> bool:
        """Return whether the script spells the option other than for these calls, such as that of an evaluation."""
        pattern = re.compile(rf"(?<![\w.-])(?:{option})(?![\w-])")
        theirs = {each.command.line for each in others if any(map(pattern.match, each.words))}
        return len(pattern.findall(self._code)) > len(theirs)

    def _written(self, variables: Variables, call: Call, place: int | None, words: Sequence[str]) -> str:
        if (key := (call.command.line, call.program, place)) not in self._scripts:
            if place is None:
                self._scripts[key] = with_words(self._script, variables, call, words) or ""
            else:
                self._scripts[key] = with_value(self._script, variables, call, place, words[0]) or ""
        return self._scripts[key]


def _words_for(option: Option | None) -> tuple[str, ...]:
    if not option:
        return ()
    is_of_hydra = option.spelling.endswith("=")
    if option.kind == "truth":
        return option.words("true" if is_of_hydra else "True")
    # Hydra's grammar needs quotes around a path with `=` in it, such as Lightning's.
    return option.words(f"'{PLACE}'" if is_of_hydra else PLACE)


def _given_value(words: Sequence[str], name: str) -> tuple[int | None, str | None]:
    """Return the place and the value that an option has. A bare one has no place, and one that is absent no value."""
    for place, (word, following) in enumerate(zip(words, (*words[1:], "-"), strict=False)):
        if word.startswith(f"{name}="):
            return place, word.partition("=")[2]
        if word == name:
            return (None, "") if following.startswith("-") else (place + 1, following)
    return None, None


def _leads_to(value: str, call: Call, latest: Checkpoint | None) -> bool:
    """Return whether the option's value, as the script gives it, finds the task's latest checkpoint."""
    if value.lower() in _OFF:
        return False
    if not latest or not is_known(value) or re.fullmatch(r"(?i)auto|last|latest|true|yes|1|allow|must|hpc", value):
        return True
    return f"{latest.path}/".startswith(posixpath.normpath(posixpath.join(call.command.folder, value)) + "/")
