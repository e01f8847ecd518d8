"""An error that spans several lines, as the one line that a person would quote."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from svigil.backend.logs.catalog import BORDER, Block, Severity
from svigil.backend.logs.rules import compiled, rule_for, without_launcher
from svigil.backend.probe.logs.loglines import STEPD, Line

MOST_LINES = 3  # of a message
_WORDS = r"[A-Za-z]{2}"
_BOXED = rf"\s*{BORDER}.*{BORDER}$"
_RULED = r"\s*[-=*#%~+_/\u2500-\u257f ]{8,}$"
_DRAWING = rf"^\s*{BORDER}+(?:\s*(?:\[ABORT\]|\\___/|/   \\|O?/?\s?\||/ \\|___))*|{BORDER}+$"
_DECORATION = r"I REFUSE TO CONTINUE|^[A-Z#! ]*(?:\b[A-Z] +[A-Z]\b|([A-Z])\1{3}|###)[A-Z#! ]*$|^\S+\.F(?:90)?:\d+$"
_WARNING_BOX = r"W {1,4}W +A|WW +WW|\b(?:WARNING|ADVICE|NOTE)\b"
# What follows a message, and is no part of it.
_AFTERWORD = (
    r"\s*(?:For more information|From |in file |File \"|Calls: |In addition: |Execution halted|Error in \S+ \(line"
    r"|Backtrace:|Timing stopped"
    rf"|Traceback|Stacktrace|at |srun: |{STEPD}|\S+: line \d+: +\d+ |Aborted|\[\S+\] (?:\*\*\*|Signal)|stopping \.)"
)
_RLANG = r"[!ix\u2139\u2716] |Caused by error"
_GIVES_UP = r"(?i)\b(?:exiting|aborting|stopping|nan|failed|failure|error|invalid|cannot|could not|unable)\b"


class Quote(NamedTuple):
    text: str
    end: int  # about where the block ends
    leads_to: str = ""


def quote(block: Block, line: Line, above: Sequence[Line], below: Sequence[Line]) -> Quote | None:
    """None if the lines around it add nothing."""
    line = (line[0], without_launcher(line[1]))
    above = [(offset, without_launcher(text)) for offset, text in above]
    below = [(offset, without_launcher(text)) for offset, text in below]
    match block:
        case Block.BELOW:
            return _below(line, below)
        case Block.ABOVE:
            return _above(line, above)
        case Block.ABORT:
            reasons = [text for _, text in above[-MOST_LINES:] if compiled(_GIVES_UP).search(text)]
            return Quote(reasons[0].strip(), _end(line)) if reasons and not rule_for(reasons[0]) else None
        case Block.BOX:
            return _box(line, above, below)
        case Block.PROCESS:
            return _process(line, below)
        case Block.RULE:
            return _rule(line, below)


def is_warning_box(line: Line, above: Sequence[Line]) -> bool:
    return any(compiled(_WARNING_BOX).search(text) for _, text in [*_boxed(above[::-1]), line])


def _below(header: Line, below: Sequence[Line]) -> Quote | None:
    """The lines up to the first blank one. Blank lines are not sent, but show in the offsets."""
    if reason := _reason_of_r(header, below):
        return Quote(_joined([header, reason]), _end(reason))
    message: list[Line] = []
    for line in below[: MOST_LINES + 1]:
        is_apart = message and line[0] > _end(message[-1]) + 1 and line[0] - _end(message[-1]) < 4
        if is_apart or compiled(_AFTERWORD).match(line[1]) or (message and compiled(_RULED).match(line[1])):
            break
        if compiled(_WORDS).search(line[1]):
            message.append(line)
    if not message:
        return None
    return Quote(_joined([header, *message[:MOST_LINES]]), _end(message[-1]))


def _reason_of_r(header: Line, below: Sequence[Line]) -> Line | None:
    """Return the innermost message of an rlang error. Each of its messages begins with "!", below lines of context."""
    if not header[1].startswith("Error"):
        return None
    body = takewhile(lambda line: compiled(_RLANG).match(line[1]), below)
    return next((line for line in reversed([*body]) if line[1].startswith("! ")), None)


def _above(footer: Line, above: Sequence[Line]) -> Quote | None:
    worded = [text for _, text in above[-2 * MOST_LINES :] if compiled(_WORDS).search(text)]
    if not worded:
        return None
    if "(line " in footer[1] and (message := _message_of_matlab(worded)):
        return Quote(message, _end(footer))
    told = next((text for text in reversed(worded) if re.search(r"ERROR|\berror\b|^ ?Bad ", text)), worded[-1])
    return Quote(told.strip(), _end(footer))


def _message_of_matlab(lines: Sequence[str]) -> str:
    """Return the message that ends these lines, if MATLAB has opened it with a brace or wrapped it."""
    for count in range(1, min(MOST_LINES, len(lines)) + 1):
        first = lines[-count]
        is_wrapped = count > 1 and first[0].isupper() and len(first) > 60 and not first.endswith(".")
        if re.match(r"(?:>> )*\{[A-Z]", first) or (is_wrapped and lines[1 - count][0].islower()):
            return " ".join(" ".join(lines[-count:]).split())
    return ""


def _box(line: Line, above: Sequence[Line], below: Sequence[Line]) -> Quote | None:
    rows = [*reversed(_boxed(above[::-1])), line, *_boxed(below)]
    texts = [compiled(_DRAWING).sub("", text).strip(" \u2500\u256d\u256e") for _, text in rows]
    said = [text for text in texts if compiled(_WORDS).search(text) and not compiled(_DECORATION).search(text)]
    first = next((index for index, text in enumerate(said) if re.search("(?i)error|fatal", text)), 0)
    if len(said) == 1 and len(said[0].split()) <= 2:  # a banner, with its message below
        return _below((line[0], said[0].rstrip(":") + ":"), below)
    said = said[first:] if re.search("(?i)error|fatal", line[1]) else said
    return Quote(" ".join(" ".join(said[:MOST_LINES]).split()), _end(rows[-1])) if said else None


def _boxed(lines: Sequence[Line]) -> list[Line]:
    """Those that lie within the same box, nearest first."""
    return [*takewhile(lambda line: compiled(_BOXED).match(line[1]) and not _is_edge(line[1]), lines)]


def _is_edge(text: str) -> bool:
    return bool(re.fullmatch(r"\s*\S?([-=*#])\1{8,}\S?", text))


def _process(header: Line, below: Sequence[Line]) -> Quote | None:
    """What the command wrote to stderr, or else Nextflow's own reason."""
    sections: dict[str, list[str]] = {}
    body: list[str] = []
    end = _end(header)
    for line in takewhile(lambda line: "Work dir:" not in line[1] and "Error executing" not in line[1], below):
        end = _end(line)
        if line[1].startswith(" "):
            body.append(line[1].strip())
        else:
            body = sections.setdefault(line[1], [])
    written = [text for text in sections.get("Command error:", ()) if not re.match(r"INFO|WARN|at ", text)]
    errors = [text for text in written if (rule := rule_for(text)) and rule.severity is not Severity.ECHO]
    is_whole = any("Work dir:" in text for _, text in below)  # else the last line that was sent is not its last
    told = errors[:1] or (written[-1:] if is_whole else []) or sections.get("Caused by:", [])[:1]
    return Quote(f"{header[1].rpartition('> ')[2].strip(chr(39))}: {told[0]}", end) if told else _below(header, below)


def _rule(header: Line, below: Sequence[Line]) -> Quote:
    fields = [*takewhile(lambda line: line[1].startswith("    "), below)]
    logs = [found[1] for _, text in fields if (found := re.match(r" +log: (.+?)(?:, | \(check|$)", text))]
    return Quote(header[1].strip(), _end([header, *fields][-1]), logs[0] if logs else "")


def _joined(lines: Sequence[Line]) -> str:
    return " ".join(word for _, text in lines for word in text.split())


def _end(line: Line) -> int:
    return line[0] + len(line[1].encode())
