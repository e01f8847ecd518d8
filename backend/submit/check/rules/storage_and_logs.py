"""The rules on where a job reads and writes, and on whether the cluster will accept it."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise

from svigil.backend.model.text import listed
from svigil.backend.slurm.batch.demand import malformed
from svigil.backend.slurm.batch.options import directives, read_options
from svigil.backend.submit.check.check_context import CheckContext
from svigil.backend.submit.check.rules import ERROR, WARNING, Fault

_BULKY = re.compile(
    r"ckpt|checkpoint|cache|(?:save|out(?:put)?|results?|run|model)[-_]?(?:dir|path|root)|^-*(?:out(?:put)?|save)$"
    r"|^(?:HF|TORCH)_HOME$|^WANDB_(?:\w+_)?DIR$|^TMPDIR$",
    re.IGNORECASE,
)
_READS = re.compile(r"load|resume|restore|pretrained|init|from", re.IGNORECASE)
_WANDB_OFF = re.compile(
    r"wandb[-_.]?mode[= ](?:offline|disabled|dryrun)|WANDB_DISABLED=(?:true|1)|\bwandb (?:offline|disabled|off)\b"
    r"|(?:no|disable)[-_]wandb|wandb(?:[-_.](?:log|enabled?))?[= ](?:false|0|off)\b|wandb[-_.]offline",
    re.IGNORECASE,
)
_WANDB_ON = re.compile(
    r"\bWANDB_(?:PROJECT|ENTITY|NAME|RUN_\w+|MODE=online)|(?:^| )wandb (?:agent|sweep|online)|(?<!\S)--[\w.-]*wandb"
    r"|(?:report[-_]to|logger|tracker|log[-_]with)s?[= ]\S*wandb|wandb[\w.]*=[Tt]rue|wandb\.init\("
)


def log_dir(at: CheckContext) -> Iterator[Fault]:
    if not at.survey:
        return
    chdir = at.script.options.get("chdir", "")
    folders = {"chdir": ""} if chdir else {}
    for folder, option in {folder: option for option, folder in (at.log_folders() | folders).items()}.items():
        written = posixpath.join(chdir, folder)
        path = at.resolved(folder)
        line = at.script.line_of(option)
        if re.search(r"\$|^~", written) and line:
            continue  # ignored_directive has it
        if at.features and at.features.makes_log_folders and option != "chdir" and path not in at.survey.unwritable:
            continue
        if re.search(r"%\d*[jJAaN]", folder):
            flat = re.sub(r"(%\d*[jJAaN][^/]*)/", r"\1-", at.script.options[option])
            message = f"Slurm makes no folder for a log, and {folder} cannot exist before the job does."
            yield Fault(ERROR if at.features else WARNING, message, at.script.setting(option, flat), line)
        elif not posixpath.isabs(written) and at.inputs is not None:
            continue  # staging makes it
        elif path in at.survey.missing:
            unsure = at.remote and not posixpath.isabs(written)
            message = f"{path} does not exist, so the job would fail at once and leave no log."
            if unsure:
                message += " `svigil submit` makes it in the job's own folder."
            elif not at.features and option != "chdir":
                unsure = True
                message += " Slurm 23.02 and later make it."
            yield Fault(WARNING if unsure else ERROR, message, f"mkdir -p {shlex.quote(path)}", line)
        elif path in at.survey.unwritable and option != "chdir":
            message = f"You cannot write to {path}, so the job would fail at once and leave no log."
            yield Fault(ERROR, message, at.script.setting(option, f"{at.home}/%x-%j.out"), line)


def log_clash(at: CheckContext) -> Iterator[Fault]:
    for option in ("output", "error"):
        pattern = at.script.options.get(option, "none")
        distinct = re.search(r"%\d*[ajJ]", pattern.replace("%%", "")) and "\\" not in pattern
        meant_to = "$" in pattern and at.script.line_of(option)  # ignored_directive has it
        if at.demand.runs > 1 and pattern not in ("none", "/dev/null") and not distinct and not meant_to:
            stem, suffix = posixpath.splitext(pattern.replace("\\", ""))
            fixed = f"{stem}_%a{suffix}" if "%A" in stem else f"{stem}-%A_%a{suffix}"
            appends = at.script.options.get("open-mode") == "append"
            message = f"All {at.demand.runs:,} tasks would write to {pattern}"
            message += "." if appends else ", and each that starts empties it."
            yield Fault(
                WARNING if appends else ERROR, message, at.script.setting(option, fixed), at.script.line_of(option)
            )


def storage(at: CheckContext) -> Iterator[Fault]:
    if not (at.profile.scratch or at.profile.project):
        return
    homes = "|".join([r"~", r"\$HOME\b", r"\$\{HOME\}", r"/home/[^/]+", *([re.escape(at.home)] if at.home else [])])
    spaces = tuple(at.survey.spaces) if at.survey else ()
    values: dict[str, str] = {}
    for command in at.script.statements:
        pairs = [(name, "=", value) for name, _, value in (word.partition("=") for word in command.words) if value]
        pairs += [(name, " ", value) for name, value in pairwise(command.words) if re.fullmatch(r"-[\w.-]+", name)]
        for name, joint, value in pairs:
            path = re.sub(r"\$\{?(\w+)\}?", lambda found: values.get(found[1], found[0]), value)
            found = re.fullmatch(rf"(?:{homes})(/.*|)", path)
            bulky = _BULKY.search(name) or (found and re.search(r"/(?:checkpoints?|ckpts?|\.?cache)\b", found[1]))
            if found and bulky and not _READS.search(name) and not path.startswith(spaces):
                kept = at.profile.project if "cache" not in f"{name}{path}".lower() else None
                space = at.profile.scratch or kept or at.profile.project
                message = f"{name} points into your home ({value}), whose small quota checkpoints and caches soon fill."
                export = "export " if command.program == "export" else ""
                yield Fault(WARNING, message, f"{export}{name}{joint}{space}{found[1]}", command.line)
            elif name.isidentifier():
                values[name] = path


def wandb_login(at: CheckContext) -> Iterator[Fault]:
    if not at.survey or at.survey.wandb_login:
        return
    script = at.script
    commands = at.script.statements
    lines = [(command.line, " ".join(command.words)) for command in commands] or list(
        enumerate((line.partition("#")[0] for line in script.text.split("\n")), 1)
    )
    lines.append((0, " ".join([*script.arguments, script.options.get("export", "")])))
    everything = "\n".join([f"WANDB_MODE={at.variables.get('WANDB_MODE')}", *(text for _, text in lines)])
    off = _WANDB_OFF.search(everything) and "WANDB_MODE=online" not in everything
    if off or re.search(r"WANDB_API_KEY|WANDB_IDENTITY|NETRC=|wandb login \S", everything):
        return
    said = next((number for number, text in lines if _WANDB_ON.search(text)), None)
    if said is not None or at.survey.wandb_programs:
        sourced = (each.argv[1] for each in commands if each.program in ("source", ".") and each.argv[1:])
        sure = said is not None and all(re.search(r"activate$|conda\.sh$", path) for path in sourced)
        user = "The script" if said is not None else posixpath.basename(at.survey.wandb_programs[0])
        message = f"{user} uses W&B, and the login host has no credentials for it. Log in there, or work offline."
        yield Fault(ERROR if sure else WARNING, message, "wandb login    # or: export WANDB_MODE=offline", said or None)


def missing_input(at: CheckContext) -> Iterator[Fault]:
    chdir = at.script.options.get("chdir", "")
    if at.inputs and posixpath.isabs(chdir) and "SLURM_SUBMIT_DIR" not in at.script.text:
        message = f"--chdir makes the job run in {chdir}, and not in the new folder that --put copies to."
        yield Fault(WARNING, message, 'cd "$SLURM_SUBMIT_DIR"', at.script.line_of("chdir"))
    if at.inputs is None or chdir:
        return
    forgotten: dict[str, int] = {}
    for command in at.script.statements:
        if command.program in ("cd", "pushd") and not any("SLURM_SUBMIT_DIR" in word for word in command.words):
            break
        for path in (posixpath.normpath(word.rpartition("=")[2]) for word in command.argv):
            if not posixpath.isabs(path) and path not in (*at.inputs, at.script.name) and os.path.isfile(path):
                forgotten.setdefault(path, command.line)
    if forgotten:
        message = f"The job runs in a new folder, which will not have {listed([*forgotten])}."
        yield Fault(WARNING, message, f"--put {shlex.join(forgotten)}", min(forgotten.values()))


def rejected(at: CheckContext) -> Iterator[Fault]:
    script = at.script
    wrong = {name: example for name, example in malformed(script.options).items() if "$" not in script.options[name]}
    for name, example in wrong.items():
        message = f"sbatch cannot read {script.options[name]!r} as a value of --{name}."
        yield Fault(ERROR, message, script.setting(name, example), script.line_of(name))
    if wrong:
        return
    for each in directives(script.text):
        stray = [word for word in read_options(each.words)[1][:1] if word.lower() not in ("hetjob", "packjob")]
        if stray and each.text.isascii() and (not at.trial or "Invalid directive" in at.trial.refusal):
            message = f"sbatch takes {stray[0]!r} for a directive. A value with spaces needs quotes; a remark needs #."
            yield Fault(ERROR, message, each.text[: each.text.rfind(stray[0])].rstrip(), each.line)
            return
    if at.trial and at.trial.nodes_away:
        message = f"The job would wait until nodes are back in service: {at.trial.refusal.rstrip('.')}."
        yield Fault(WARNING, message, "Wait, or choose another --partition.", script.line_of("partition"))
    elif at.trial and at.trial.refusal:
        yield Fault(ERROR, f"Slurm refuses it: {at.trial.refusal.rstrip('.')}.", *_remedy(at, at.trial.refusal))


def _remedy(at: CheckContext, refusal: str) -> tuple[str, int | None]:
    node = at.limits.partition
    run = at.demand
    script = at.script
    if (
        node
        and node.memory_per_node
        and "mem" in script.options
        and (run.memory or 0) > run.nodes * node.memory_per_node
    ):
        return script.setting("mem", f"{node.memory_per_node >> 20}M"), script.line_of("mem")
    for option in ("partition", "account", "qos", "reservation", "dependency", "array", "gres", "constraint"):
        if option in refusal.lower() or (option == "constraint" and "feature" in refusal):
            return f"Correct --{option}.", script.line_of(option)
    if node and node.cpus_per_node and re.search("(?i)node|processors|CPU", refusal):
        has = f"{node.cpus_per_node} CPUs, {node.gpus_per_node} GPUs and {node.memory_per_node >> 20}M"
        return f"Ask for no more than {node.name} has: {node.node_count} nodes, each with up to {has}.", None
    return "Correct the option that Slurm names.", None
