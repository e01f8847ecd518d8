"""Tells the lines that a program wrote from those of its script, its launcher, Slurm and the site. Pure."""

import re
from collections import Counter
from collections.abc import Sequence

from svigil.backend.logs.log import Log
from svigil.backend.logs.marks import Mark
from svigil.backend.logs.rules import compiled, without_launcher
from svigil.backend.model.findings import Finding
from svigil.backend.model.setup import NO_SETUP, Flow
from svigil.backend.model.text import plain
from svigil.backend.probe.logs.loglines import STEPD, Line

MOST_QUOTED = 3
OF_SLURM_OR_A_LAUNCHER = rf"^srun: |{STEPD}|\*\*\* (?:JOB|STEP) |^submitit |\]\[submitit\]\[|^wandb: "
_OF_OTHERS = rf"{OF_SLURM_OR_A_LAUNCHER}|^\++ |^(?:real|user|sys)\s+\d"  # also `set -x` and `time`
# Sites append a summary of the job to its log, and scripts often do the same.
_EPILOGUE = (
    r"(?i)^\W*(?:(?:begin |slurm |job )+epilog|job (?:id\b|stat(?:istic)?s|summary|information|efficiency|usage)"
    r"|resources? (?:usage|used)|slurm job (?:report|summary|stat)|job accounting|jobid\b)"
)
# Under a preamble, the script runs from a temporary file.
_SHELL_LINE = r"(?:slurm_script|/tmp\.\w{10}): (?:line )?(\d+): (?:[^:]*/)?([^:]*)"
_PREPARATION = (
    r"\b[Cc]onda\b|CondaError|EnvironmentNameNotFound|CommandNotFoundError|Lmod|modulefile|module\(s\)"
    r"|\b(?:module|ml|source|activate): "
)
GIVES_UP = (
    r"(?i)\b(?:giv(?:e|ing) up|exiting|abort\w*|fail\w*|error|fatal|invalid|cannot|can't|could not|unable|not found"
    r"|no such|missing|denied|unknown|usage:)"
)


def program_lines(log: Log, flow: Flow) -> list[Line]:
    """Return those of a log's last lines that its program wrote."""
    return [
        line
        for line in _of_the_job(log)
        if not is_the_scripts(line[1], flow) and not was_outlived_by_the_script(line[1], flow)
    ]


def notice_in(log: Log) -> Finding | None:
    """Return Slurm's first word that it has ended the job or a step."""
    findings = (each for each in log.marks.findings if "CANCELLED AT" in each.line)
    # A step that the script cancelled earlier has a notice too, and then the loop went on.
    moved_offset = log.progress.main.worked_at if log.progress.main else 0
    return next((each for each in findings if each.offset >= moved_offset or "*** JOB " in each.line), None)


def last_own_line(log: Log, flow: Flow = NO_SETUP.flow) -> str:
    """Return the program's last line, and not Slurm's, a launcher's, or one that answers Slurm's notice.

    With the `flow` of its script, the lines of that are passed over too.
    """
    return _last_own(log, flow)[1]


def last_own_offset(log: Log, flow: Flow = NO_SETUP.flow) -> int:
    return _last_own(log, flow)[0]


def _last_own(log: Log, flow: Flow) -> Line:
    notice = notice_in(log)
    others = compiled(OF_SLURM_OR_A_LAUNCHER)
    for offset, text in reversed(log.tail):
        if (notice and offset > notice.offset) or is_the_scripts(text, flow):
            continue
        other = others.search(text)
        # A bar has no line end, so whatever comes next is joined to it.
        if joined := other and re.match(r"(.*\d+/\d+ \[.*?\])(?=slurm|srun|\[\d{4})", text):
            return offset, joined[1]
        if not other:
            return offset, text
    loop = log.progress.main
    if notice and log.tail and log.tail[0][0] > notice.offset:  # more has followed the notice than the tail holds
        return (loop.moved_offset, " ") if loop and notice.offset - loop.moved_offset < 500 else (notice.offset, " ")
    return 0, ""


def is_the_scripts(line: str, flow: Flow) -> bool:
    """Whether the script's own `echo` or `printf` prints such a line."""
    return bool(flow.own_lines and compiled(flow.own_lines).fullmatch(line.strip()))


def last_words(logs: Sequence[Log], flow: Flow) -> tuple[Finding, ...]:
    """Return the last lines that say something: the program's if it wrote any, and else the script's."""
    candidates = []
    for log in logs:
        own = program_lines(log, flow)
        remarks = _without_routine(own, log)
        if lines := remarks or own[-1:] or _of_the_job(log):
            candidates.append((bool(remarks), bool(own), log, lines))
    if not candidates:
        return ()
    *_, log, lines = max(candidates, key=lambda each: (*each[:2], each[2].changed_at or 0))
    return _findings(lines, log)


def remarks_before(report: Finding, logs: Sequence[Log], flow: Flow) -> tuple[Finding, ...]:
    """Return the program's last lines before a launcher's report, unless they only tell its progress."""
    for log in sorted(logs, key=lambda log: (log.path != report.path, -(log.changed_at or 0))):
        lines = _without_routine(
            program_lines(log, flow), log, before=report.offset if log.path == report.path else None
        )
        if lines:
            return _findings(lines, log)
    return ()


def _findings(lines: Sequence[Line], log: Log) -> tuple[Finding, ...]:
    return tuple(Finding(None, plain(text.strip()), log.path, offset) for offset, text in lines[-MOST_QUOTED:])


def is_about_preparation(mark: Mark, flow: Flow) -> bool:
    """Whether it is a complaint about setting up, such as a `module` or a `source` that fails before the program."""
    return not mark.raised and _complains_of_preparation(mark.finding.line, flow)


def is_about_a_program(mark: Mark, flow: Flow) -> bool:
    """Whether it is the shell's word on a command of the script that runs a program."""
    said = compiled(_SHELL_LINE).search(mark.finding.line)
    if not said or _complains_of_preparation(mark.finding.line, flow):
        return False
    return said[2] in flow.program_names or int(said[1]) in flow.program_lines


def _complains_of_preparation(line: str, flow: Flow) -> bool:
    said = compiled(_SHELL_LINE).search(line)
    if not (said and flow.program_lines):
        return bool(compiled(_PREPARATION).search(re.sub(r"\S*/\S*/", "", line)))
    # The name says more than the line's number, since svigil puts some lines before the script of a rerun.
    if said[2] in flow.program_names or re.match(r": +\d+ ", line[said.end(1) :]):
        return False
    number = int(said[1])
    return said[2] in flow.preparation_words or (number not in flow.program_lines and number < max(flow.program_lines))


def was_outlived_by_the_script(line: str, flow: Flow) -> bool:
    """Whether it is a complaint about setting up, at a place where the script goes on to its program all the same."""
    if not flow.programs or not _complains_of_preparation(line, flow):
        return False
    said = compiled(_SHELL_LINE).search(line)
    return int(said[1]) not in flow.stopping_lines if said else not flow.stops_without_environment


def _of_the_job(log: Log) -> list[Line]:
    """The last lines that hold words, without Slurm's, a launcher's and a closing summary."""
    lines = [
        line
        for line in log.tail
        if re.search(r"[^\W\d_]", line[1]) and not compiled(_OF_OTHERS).search(without_launcher(line[1]))
    ]
    is_whole = bool(log.tail) and log.tail[0][0] == 0
    begins = (number for number, (_, text) in enumerate(lines) if compiled(_EPILOGUE).match(text))
    # The same words at the top of a short log are a prologue.
    return lines[: next((number for number in begins if number > 3 or not is_whole), None)]


def _without_routine(lines: Sequence[Line], log: Log, before: int | None = None) -> list[Line]:
    """Without the lines of progress, and whatever came before the last few of them."""
    shapes = [re.sub(r"[^A-Za-z]|nan", "", without_launcher(text).rpartition("it/s]")[2]) for _, text in lines]
    counts = Counter(shapes)
    routine = [number for number, shape in enumerate(shapes) if counts[shape] > 2 or len(shape) < 3]
    # srun passes stdout and stderr on separately, so a program's last words can land among its steps.
    loop = log.progress.main
    remarks = [
        line
        for number, line in enumerate(lines)
        if number not in routine and not (loop and line[0] in (loop.moved_offset, loop.first_offset))
    ]
    # srun's report can also overtake the line before it, which then is the last of all.
    is_overtaken = before is not None and sum(offset > before for offset, _ in lines) == 1
    end = log.size if before is None or is_overtaken else before
    start = max((lines[number][0] for number in routine if lines[number][0] < end), default=-1)
    after_routine = [line for line in remarks if start < line[0] < end]
    return after_routine or [line for line in remarks if compiled(GIVES_UP).search(line[1])]
