"""The rules that compare the ranks that a program starts with the GPUs, nodes and tasks that the job asks for."""

import re
from collections.abc import Iterator

from svigil.backend.model.text import counted
from svigil.backend.script.commands import Command
from svigil.backend.submit.check.check_context import CheckContext
from svigil.backend.submit.check.invocations import Invocation, invocation_of
from svigil.backend.submit.check.rules import ERROR, WARNING, Fault

_SHARES_GPUS = re.compile(r"(?i)gloo|cuda.mps|\bcpu\b")


def ranks(at: CheckContext) -> Iterator[Fault]:
    if len(at.script.components) > 1:
        return
    faults: list[Fault] = []
    for command in at.commands:
        run = invocation_of(command.argv)
        if command.conditional:
            continue
        if command.program in ("mpirun", "mpiexec"):
            faults += _mpirun(at, command)
        if run.program in ("torchrun", "accelerate"):
            faults += _launcher(at, command, run)
        elif run.source:
            faults += _lightning(at, command, run)
    yield from dict.fromkeys(faults)


def _mpirun(at: CheckContext, command: Command) -> Iterator[Fault]:
    """Under Slurm, mpirun has a slot for each of the job's tasks."""
    options = at.script.options
    # Its own options come before the program's, and each has up to two values.
    asked = re.match(r"(?:-\S+ (?:[^-./]\S* ){0,2}?){0,20}?--?(?:np|n)[ =](\d{1,6})\b", " ".join(command.argv[1:]))
    tasks = _number(options.get("ntasks", "")) or at.demand.nodes * _number(options.get("ntasks-per-node", ""))
    is_meant = re.search(r"(?i)oversubscribe|hostfile|machinefile|-hosts? ", at.script.text)
    if asked and 0 < tasks < int(asked[1]) and not is_meant:
        message = f"{command.program} starts {asked[1]} ranks, and the job has {counted(tasks, 'task')}."
        why = "Open MPI will refuse that, and others may crowd the ranks onto too few cores."
        yield Fault(WARNING, f"{message} {why}", at.script.setting("ntasks", asked[1]), command.line)


def _launcher(at: CheckContext, command: Command, run: Invocation) -> Iterator[Fault]:
    own = command._replace(argv=tuple(run.argv[: run.argv.index(run.source)] if run.source else run.argv))
    nodes = _number(own.option("--(?:nnodes|num[-_]machines)").partition(":")[0])
    per_node = _number(own.option("--nproc[-_]per[-_]node"))
    if run.program == "accelerate" and (nodes or at.demand.nodes == 1):
        per_node = _number(own.option("--num[-_]processes")) // (nodes or 1)
    options = at.script.options
    gpus = _gpus_per_node(at)
    starts = f"{run.program} starts {counted(per_node, 'rank')} on a node"
    if 0 < gpus < per_node:
        message = f"{starts}, where the job has {counted(gpus, 'GPU')}."
        option = next((name for name in ("gres", "gpus") if name in options), "gpus-per-node")
        value = re.sub(r"\d+$", "", options.get(option, "")) + str(
            per_node * (at.demand.nodes if option == "gpus" else 1)
        )
        meant = any(_SHARES_GPUS.search(word) for each in at.script.statements for word in each.words)
        yield Fault(WARNING if meant else ERROR, message, at.script.setting(option, value), command.line)
    elif run.srun is not None and not run.srun.keys() & {"ntasks", "ntasks-per-node"}:
        tasks = _number(options.get("ntasks-per-node", ""))
        if 0 < gpus < tasks * per_node:
            message = f"srun starts {tasks} copies of {run.program} on a node, each with {counted(per_node, 'rank')}."
            yield Fault(WARNING, message, at.script.setting("ntasks-per-node", "1"), command.line)
    if nodes < 2:
        return
    waits = f"{run.program} waits for {nodes} nodes"
    if nodes > at.demand.nodes and _number(options.get("nodes", "1")):
        # Other jobs may be meant to join it.
        yield Fault(
            WARNING,
            f"{waits}, and the job has {at.demand.nodes}.",
            at.script.setting("nodes", str(nodes)),
            command.line,
        )
    elif not run.is_spread and not command.nested and not _has_peers(at, command):
        message = f"{waits}, but without srun it starts only on the first."
        yield Fault(ERROR, message, f"srun --ntasks-per-node=1 {run.argv[0]} ...", command.line)


def _lightning(at: CheckContext, command: Command, run: Invocation) -> Iterator[Fault]:
    program = at.program_of(command)
    told = command.option(r"(?:--|\+*)trainer\.devices")
    if program.lightning and not told:
        told = command.option("--devices") or str(program.devices or "")
    devices = _number(told)
    tasks = _number((at.script.options | (run.srun or {})).get("ntasks-per-node", ""))
    # Under these names Lightning starts its ranks itself.
    if devices > 1 and tasks and tasks != devices and at.job_name not in ("bash", "interactive"):
        if any(
            re.search("SLURM_(?:NTASKS|JOB_NAME)", line)
            for line in re.findall(r".*(?:unset|export) .*", at.script.text)
        ):
            return
        message = f"Lightning needs a task for each of its {devices} devices, and a node has {counted(tasks, 'task')}."
        fix = at.script.setting("ntasks-per-node", str(devices))
        if not run.is_spread:
            fix += f"\nsrun {run.argv[0]} ..."
        yield Fault(ERROR if program.lightning else WARNING, message, fix, command.line)


def _gpus_per_node(at: CheckContext) -> int:
    """Return the most GPUs that the job's smallest node can have, or 0 if that is not known."""
    run = at.demand
    if run.exclusive and not at.limits.partition:
        return 0
    return run.gpus // run.nodes


def _has_peers(at: CheckContext, command: Command) -> bool:
    """Return whether something other than this command may start the ranks on the other nodes."""
    if re.search(r"deepspeed|hostfile|config_file", " ".join(command.argv[:-1])) and "accelerate" in command.argv:
        return True
    others = (other for other in at.commands if other.line != command.line or other.argv != command.argv)
    return any(
        other.program in ("ssh", "pdsh", "clush")
        or (other.program == "srun" and (other.background or command.background or "$0" in at.script.text))
        for other in others
    )


def _number(text: str) -> int:
    return int(text) if re.fullmatch("[0-9]{1,6}", text) else 0
