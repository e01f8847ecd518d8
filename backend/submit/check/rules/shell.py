"""The rules on what the shell will make of a script."""

import re
from collections.abc import Iterator

from svigil.backend.model.setup import UTILITIES
from svigil.backend.script.exit_code import hidden_last_program
from svigil.backend.script.setup import buffers, unguarded_tee
from svigil.backend.script.syntax import shebang_of
from svigil.backend.submit.check.check_context import TASK_INDEX, CheckContext
from svigil.backend.submit.check.invocations import invocation_of
from svigil.backend.submit.check.rules import ERROR, WARNING, Fault

_INDEX = re.compile(r"(?<![\w\\])SLURM_ARRAY_TASK_ID\b")
_MINDS_NO_INDEX = re.compile(
    r"(?m)^[^#\n]*(?:SLURM_ARRAY_\w+(?::?[-+?]|=)|(?:\[|test|case) [^\n]*SLURM_ARRAY_"
    r"|-[zn] \"?\$|sbatch .*(?:-a|--array))"
)
_MAY_SET_UP_CONDA = ("source", ".", "eval", "module", "ml", "spack")


def syntax(at: CheckContext) -> Iterator[Fault]:
    if not at.preflight or not (said := at.preflight.syntax):
        return
    parts = re.match(r"(?:\S+?: ?(?:line )?(\d+): )?(?:warning: )?(.*)", said.message)
    assert parts
    added = at.script.runnable.count("\n") - at.script.text.count("\n")
    line = min(max(1, int(parts[1]) - added), len(at.script.text.splitlines())) if parts[1] else None
    message = f"{at.script.shell} {'cannot parse it' if said.fails else 'warns'}: {parts[2].rstrip('.')}."
    fix = "Correct that line, or close the quote, bracket or block that is open there."
    yield Fault(ERROR if said.fails else WARNING, message, fix, line)


def conda_init(at: CheckContext) -> Iterator[Fault]:
    """Find a `conda activate` that will fail, because a job does not inherit the login's shell functions."""
    is_login = any(re.fullmatch(r"-\w*[li]\w*|--login", word) for word in shebang_of(at.script.runnable)[1:])
    start_up = at.environment.get("BASH_ENV", "")
    if not at.preflight or is_login or at.profile.staging.preamble or not re.search(r"(?i)^$|lmod|modules", start_up):
        return
    bashrc = False
    for each in at.script.statements:
        if each.program in ("source", ".") and each.argv[-1].endswith("/.bashrc") and at.preflight.bashrc_returns_early:
            bashrc = True
        elif each.program in _MAY_SET_UP_CONDA or f"BASH_FUNC_{each.program}%%" in at.environment:
            return
        elif each.program in ("conda", "mamba", "micromamba") and each.argv[1:2] == ("activate",):
            runs = [
                command for command in at.commands if command.line == each.line and command.argv[1:2] == ("activate",)
            ]
            if not runs or runs[0].conditional or _is_redefined(at, each.program):
                return
            why = "~/.bashrc returns before conda's lines" if bashrc else "nothing sets it up"
            message = f"`{each.program} activate` fails in a batch shell, where {why}."
            is_active = at.environment.get("CONDA_DEFAULT_ENV") == runs[0].argv[-1]  # the job inherits its PATH
            hook = "conda shell.bash hook" if each.program == "conda" else f"{each.program} shell hook --shell bash"
            yield Fault(WARNING if is_active or bashrc else ERROR, message, f'eval "$({hook})"', each.line)
            return


def array_index(at: CheckContext) -> Iterator[Fault]:
    script = at.script
    if "array" in script.options or "SLURM_ARRAY_TASK_ID" in script.options.get("export", ""):
        return
    uses = [
        each.line
        for each in script.statements
        if each.program not in ("echo", "printf", "sbatch") and any(map(_INDEX.search, each.words))
    ]
    if not uses or _MINDS_NO_INDEX.search(script.text):
        return
    # Within a name, such as a log's, an empty index does no harm.
    passed = [
        command.line
        for command in at.commands
        if not command.conditional
        and not UTILITIES.fullmatch(command.program)
        and any(word.rpartition("=")[2] == TASK_INDEX for word in command.argv)
    ]
    message = "$SLURM_ARRAY_TASK_ID will be empty, since the job is no array."
    yield Fault(ERROR if passed else WARNING, message, script.setting("array", "0-9"), (passed or uses)[0])


def pipefail(at: CheckContext) -> Iterator[Fault]:
    if line := unguarded_tee(at.script.runnable):
        message = "A pipe into tee ends with tee's status, so a crash here would count as success."
        fix = "set -o pipefail" if at.script.shell != "sh" else "#!/bin/bash\nset -o pipefail"
        yield Fault(WARNING, message, fix, line)


def hidden_failure(at: CheckContext) -> Iterator[Fault]:
    if program := hidden_last_program(at.script.text):
        message = "The script goes on if this fails, so Slurm will call the job completed, and start what waits for it."
        yield Fault(WARNING, message, f"{program.words[0]} ... || exit", program.lines[0])


def buffered_python(at: CheckContext) -> Iterator[Fault]:
    if "PYTHONUNBUFFERED" in at.profile.staging.preamble + at.script.options.get("export", ""):
        return
    for command in at.commands:
        run = invocation_of(command.argv)
        is_python = (run.source or run.program).endswith(".py") and run.program not in ("torchrun", "deepspeed")
        if is_python and buffers(command) and not at.program_of(command).flushes:
            message = "Python holds back what it prints to a log: progress shows late, and a kill loses the last lines."
            yield Fault(WARNING, message, "export PYTHONUNBUFFERED=1", command.line)
            return


def _is_redefined(at: CheckContext, program: str) -> bool:
    return bool(re.search(rf"(?m)^\s*(?:alias {program}=|function {program}\b|{program} ?\(\))", at.script.text))
