"""The rules on how a script is written."""

import codecs
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping

from svigil.backend.model.setup import UTILITIES
from svigil.backend.probe.secrets import WITHHELD, mask
from svigil.backend.script.statements import Statement, outside_quotes
from svigil.backend.slurm.batch.options import directives, read_options, spell_options
from svigil.backend.submit.check.check_context import CheckContext
from svigil.backend.submit.check.invocations import hides_options, invocation_of
from svigil.backend.submit.check.rules import ERROR, WARNING, Fault

_TYPESET = str.maketrans({"–": "--", "—": "--", "−": "-", "\u00a0": " ", "“": '"', "”": '"', "‘": "'", "’": "'"})
_VARIABLE = re.compile(r"\$\{?\w+\}?|\$\(.*\)|^~")
_PATTERNS = {"SLURM_JOB_ID": "%j", "SLURM_JOBID": "%j", "SLURM_ARRAY_JOB_ID": "%A", "SLURM_ARRAY_TASK_ID": "%a"}
_PATTERNS |= {"SLURM_JOB_NAME": "%x", "USER": "%u"}
_SHARING = {"exact", "exclusive", "overlap", "het-group"}
_SERVICE = re.compile(
    r"\bray start|\bvllm[ -]serve|\bdask[ -](?:cuda[ -])?(?:scheduler|worker)|\bipengine|\btensorboard"
    r"|(?:^|[ /._-])(?:serve|server)(?:\.py)?(?: |$)|\bnvidia-smi|\bspark-class"
)
_PATHS = ("output", "error", "input", "chdir")


def line_endings(at: CheckContext) -> Iterator[Fault]:
    script = at.script
    path = shlex.quote(at.script.path)
    if script.is_utf16:
        convert = f"iconv -f UTF-16 -t UTF-8 {path} | tr -d '\\r' > {path}.new && mv {path}.new {path}"
        yield Fault(ERROR, "The file is saved as UTF-16, which sbatch cannot read.", convert)
    elif script.data.startswith(codecs.BOM_UTF8):
        message = "The file begins with a byte order mark (BOM), which hides its #! line."
        yield Fault(ERROR, message, f"perl -pi -e 's/^\\xEF\\xBB\\xBF//' {path}", 1)
    if not script.is_utf16 and (b"\r\n" in script.data or (b"\r" in script.data and b"\n" not in script.data)):
        kind = "CRLF, as on Windows" if b"\r\n" in script.data else "CR"
        message = f"Its lines end in {kind}, which sbatch cannot read."
        yield Fault(ERROR, message, f"perl -pi -e 's/\\r+\\n?/\\n/g' {path}")
    if not script.text.startswith("#!"):
        yield Fault(ERROR, "The very first line must be a shebang, which names the shell.", "#!/bin/bash", 1)


def ignored_directive(at: CheckContext) -> Iterator[Fault]:
    read = {each.line: each for each in directives(at.script.text)}
    first_command = next((command.line for command in at.script.statements), None)
    for number, line in outside_quotes(at.script.text):
        if number in read:
            yield from _misread(at, number, line, read[number].words)
        elif line.startswith("#SBATCH"):
            where = f" on line {first_command}" if first_command and first_command < number else ""
            message = f"sbatch stops reading at the first command{where}, and never sees this. Move it above."
            yield Fault(ERROR, message, line.strip(), number)
        elif found := re.match(r"\s*#sbatch\s+(--?\w\S*(?: \S+)?)\s*(?:#.*)?$", line, re.IGNORECASE):
            message = "sbatch reads only #SBATCH in capitals at the very start of a line, and so not this."
            yield Fault(WARNING, message, f"#SBATCH {found[1]}", number)


def srun_exact(at: CheckContext) -> Iterator[Fault]:
    statements = at.script.statements
    steps = [each for each in statements if each.background and each.program == "srun" and not _serves(each)]
    if not steps:
        return
    options = {step: read_options(step.argv[1:], "srun")[0] for step in steps}
    # The components of a heterogeneous job share nothing, and are parts of one run.
    rivals = {step: own for step, own in options.items() if not own.keys() & {"het-group", "pack-group"}}
    # One step alone is put into the background only so that the script can catch signals.
    if len(rivals) > 1 or any(step.repeated for step in rivals):
        yield from _crowding(at, rivals)
    later = statements[statements.index(steps[-1]) + 1 :]
    if any(each.program == "wait" and ("-n" not in each.words or each.repeated or not steps[1:]) for each in later):
        return
    work = [each for each in later if each.argv and not each.background and not UTILITIES.fullmatch(each.program)]
    work = [each for each in work if each.program not in ("export", "local")]
    # Whatever a step is called, it is a service if the script goes on to a different program, or ends the step itself.
    if work and not steps[-1].repeated and _runs(work[0]) not in map(_runs, steps):
        return
    lingers = any(
        each.program in ("sleep", "tail", "trap") or (each.program == "wait" and each.repeated) for each in statements
    )
    message = "No final `wait` follows the background steps: Slurm kills them when the script ends."
    yield Fault(WARNING if work or lingers else ERROR, message, "wait", steps[-1].line)


def secret(at: CheckContext) -> Iterator[Fault]:
    for number, line in enumerate(mask(at.script.text).split("\n"), 1):
        if WITHHELD in line:
            message = (
                "This looks like a key or password. Slurm keeps a copy of the script; svigil keeps it without the key."
                " Read the key from a file that only you can read."
            )
            name = next(iter(re.findall(rf"""\b([A-Z][A-Z\d_]*)=["']?{WITHHELD}""", line)), "KEY")
            yield Fault(WARNING, message, f"export {name}=$(cat ~/.{name.lower()})", number)


def _crowding(at: CheckContext, steps: dict[Statement, dict[str, str]]) -> Iterator[Fault]:
    if greedy := [step for step, own in steps.items() if not own.keys() & _SHARING]:
        sized = steps[greedy[0]].keys() & {"cpus-per-task", "nodes", "nodelist"}  # which may be enough to part them
        lines = {step.line for step in greedy}
        started = [
            each for each in at.commands if each.line in lines and each.program == "srun" and not each.conditional
        ]
        unsure = sized or at.demand.nodes > 1 or len(started) < 2 or hides_options(greedy[0].argv)
        message = f"{_these(greedy)} no --exact, so the runs may take turns rather than go side by side."
        yield Fault(WARNING if unsure else ERROR, message, _with(greedy[0], "exact"), greedy[0].line)

    whole = at.script.options.get("gpus-per-node")
    shares = {step: own.get("gpus") or own.get("gpus-per-task") or whole for step, own in steps.items()}
    heirs = [s for s in steps if whole and shares[s] != whole and not steps[s].keys() & {"gpus-per-node", "gres"}]
    if heirs:
        message = f"{_these(heirs)} the job's --gpus-per-node={whole} by inheritance, so only one run fits on a node."
        yield Fault(WARNING, message, _with(heirs[0], "gpus-per-node", shares[heirs[0]] or ""), heirs[0].line)

    logs = {step: own.get("output") or step.output or "" for step, own in steps.items()}
    uses = Counter(logs.values())
    if mixed := [s for s, log in logs.items() if not _varies(log) and (not log or s.repeated or uses[log] > 1)]:
        message = f"{_these(mixed)} no log of its own, so the runs' output is mixed."
        yield Fault(WARNING, message, _with(mixed[0], "output", "slurm-%j.%s.out"), mixed[0].line)


def _serves(step: Statement) -> bool:
    return bool(_SERVICE.search(" ".join(read_options(step.argv[1:], "srun")[1])))


def _runs(statement: Statement) -> str:
    run = invocation_of(statement.argv)
    return run.source or run.program


def _misread(at: CheckContext, number: int, line: str, words: list[str]) -> Iterator[Fault]:
    if re.search(r"(?:^#SBATCH\s*|\s)[–—−]|\u00a0|[= ][“‘]", line.partition(" #")[0]):
        message = "This has a word processor's dash, quote or space, which sbatch does not take for one."
        yield Fault(ERROR, message, re.sub(r"---+|--(?=\w\b)", _dashes, line.translate(_TYPESET)), number)
        return
    for name, value in read_options(words)[0].items():
        found = _VARIABLE.search(value)
        if found and at.script.line_of(name) == number and (found[0] != "~" or name in _PATHS):
            known = {"HOME": at.home, "~": at.home} | (_PATTERNS if name in ("output", "error") else {})
            filled = _filled(value, known)
            [word] = spell_options({name: filled})
            fix = f'-- "{word}"' if _VARIABLE.search(filled) else f"#SBATCH {word}"
            message = f"No shell reads a directive, so Slurm takes {found[0]} literally."
            advice = " Give the option on the command line." if fix.startswith("--") else ""
            yield Fault(WARNING if name in ("comment", "job-name") else ERROR, message + advice, fix, number)


def _filled(value: str, known: Mapping[str, str | None]) -> str:
    return _VARIABLE.sub(lambda found: known.get(found[0].strip("${}")) or found[0], value)


def _dashes(found: re.Match[str]) -> str:
    return "-" if found[0] == "--" else "--"


def _these(steps: list[Statement]) -> str:
    return f"Each of {len(steps):,} background steps has" if steps[1:] else "This background step has"


def _varies(log: str) -> bool:
    return bool(re.search(r"[$`]|%\d*[sJ]|^/dev/null$|^none$", log))


def _with(step: Statement, option: str, value: str = "") -> str:
    options, command = read_options(step.argv[1:], "srun")
    words = [*spell_options(options | {option: value}), *command]
    quoted = (f'"{word}"' if re.search(r"[\s;&|()<>]", word) else word for word in words)
    return " ".join(["srun", *quoted, *([">", step.output] if step.output else []), "&"])
