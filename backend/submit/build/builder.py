"""Writes a batch script from what the user asks for. It does no I/O, since the cluster's limits are passed in."""

import math
import shlex
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, field, structs

from svigil.backend.errors import InputError
from svigil.backend.model.text import counted
from svigil.backend.slurm.batch.demand import Demand, spell_limit, spell_memory
from svigil.backend.slurm.batch.options import spell_directive
from svigil.backend.submit.build.job_shape import JobShapes, Packing

Arrangement = Literal["auto", "array", "steps"]


class Wish(Struct, frozen=True, kw_only=True):
    """The name and the resources that the user wants for one run."""

    name: str
    processes: int | None = None
    threads: int | None = None
    memory: int | None = None  # of all its processes
    gpus: int = 0
    runtime: float | None = None  # expected
    limit: float | None = None
    logs: str | None = None
    options: dict[str, str] = field(default_factory=dict)  # further directives

    def demand(self, limits: JobShapes, runs: int = 1) -> Demand:
        told = (self.processes or 1) * (self.threads or 1)
        cpus = told if self.processes or self.threads else self.gpus * (limits.cpus_per_gpu or 1) or 1
        limit = self.limit or (self.runtime and limits.limit_for(self.runtime))
        return Demand(time_limit=limit, runs=runs, cpus=cpus, gpus=self.gpus, memory=self.memory)


class Built(NamedTuple):
    text: str
    why: str = ""


def single(wish: Wish, limits: JobShapes, command: str) -> Built:
    return Built(_script(wish, _directives(wish, wish.demand(limits), "%j"), command))


def sweep(
    wish: Wish, limits: JobShapes, commands: Sequence[str], shape: Arrangement = "auto", at_once: int | None = None
) -> Built:
    run = wish.demand(limits, len(commands))
    steps_suit, why = limits.prefers_steps(run, wish.runtime or wish.limit)
    if shape == "array" or (shape == "auto" and not steps_suit):
        throttle = min(run.runs, at_once or limits.throttle(run))
        why = "you asked for one" if shape == "array" else why
        return Built(_array(wish, run, commands, throttle), f"An array, {throttle} at a time: {why}.")
    if not (packing := limits.packing(structs.replace(run, runs=min(run.runs, at_once or run.runs)))):
        raise InputError("These runs cannot be packed on whole nodes within your limits", "Use --shape array.")
    slots = min(packing.at_once, at_once or packing.at_once)
    packing = packing._replace(waves=math.ceil(run.runs / slots))
    why = "you asked for them" if shape == "steps" else f"as an array, {why}"
    said = f"Steps on {counted(packing.nodes, 'whole node')}, {slots} at a time in {counted(packing.waves, 'wave')}"
    return Built(_steps(wish, limits, run, commands, packing, slots), f"{said}: {why}.")


def pair(wish: Wish, limits: JobShapes, sides: tuple[str, str], builds: Sequence[str], command: str | None) -> Built:
    """Build a job that runs two sides for comparison.

    With a command, the sides are folders or git revisions to run it in. Without one, the sides are the commands.
    """
    both = structs.replace(wish, runtime=wish.runtime and 2 * wish.runtime)
    run = both.demand(limits)
    if command:
        build = [*builds] or ['if [ -f Makefile ]; then make -j "${SLURM_CPUS_PER_TASK:-1}"; fi']
        parts = [
            _PLACE,
            f"a=$(place {shlex.quote(sides[0])} a) && b=$(place {shlex.quote(sides[1])} b) || exit",
            "\n".join(
                f'(cd "${side}" && eval {shlex.quote(line)}) || exit'
                for side, line in (("a", build[0]), ("b", build[-1]))
            ),
        ]
        runs = [f'measure {label} "${label.lower()}" {shlex.quote(command)}' for label in "AB"]
    else:
        parts = ["\n".join(f"(eval {shlex.quote(line)}) || exit" for line in builds)] if builds else []
        runs = [f"measure {label} . {shlex.quote(side)}" for label, side in zip("AB", sides, strict=True)]
    body = "\n\n".join([*parts, _MEASURE, "\n".join([*runs, 'exit "$failed"'])])
    listed = wish.options.get("partition", "")
    why = "Both are built, and then run back to back on one node." if parts else "Both run back to back on one node."
    if "," in listed:
        why += f" Any of {listed.replace(',', ', ')} may start it, so that it can backfill."
    return Built(_script(wish, {"nodes": "1", **_directives(wish, run, "%j")}, body), why)


_PLACE = """\
# A folder as it is, or a git revision in a checkout of its own.
place() {
  if [ -d "$1" ]; then echo "$1"; return; fi
  local commit folder=pair-$SLURM_JOB_ID/$2
  commit=$(git rev-parse --verify "$1^{commit}") &&
    git clone --quiet --shared --no-checkout "$(git rev-parse --show-toplevel)" "$folder" &&
    git -C "$folder" checkout --quiet --detach "$commit" &&
    echo "$2 is $commit" >&2 && echo "$folder/$(git rev-parse --show-prefix)"
}"""
_MEASURE = """\
failed=0
measure() {
  echo "== $1 on $(hostname): $3"
  TIMEFORMAT="== $1 took %R s"
  time (cd "$2" && eval "$3") || failed=1
}"""


def _array(wish: Wish, run: Demand, commands: Sequence[str], throttle: int) -> str:
    directives = _directives(wish, run, "%A_%a") | {"array": f"0-{run.runs - 1}%{throttle}"}
    return _script(wish, directives, f'{_list(commands)}\n\neval "${{commands[SLURM_ARRAY_TASK_ID]}}"')


def _steps(wish: Wish, limits: JobShapes, run: Demand, commands: Sequence[str], packing: Packing, slots: int) -> str:
    if wish.limit:
        seconds: float | None = packing.waves * wish.limit
    else:
        seconds = wish.runtime and limits.limit_for(packing.waves * wish.runtime)
    directives = {"job-name": wish.name, "nodes": str(packing.nodes)}
    directives |= {"gpus-per-node": str(limits.gpus_per_node)} if run.gpus else {}
    directives |= {"exclusive": "", "mem": "0"} | ({"time": spell_limit(seconds)} if seconds else {})
    directives |= _log(wish, "%j")
    logs = shlex.quote(wish.logs or "logs")
    share = f"--cpus-per-task={run.cpus}"
    if run.gpus:
        share += f" --gpus-per-node={run.gpus}"
    # A step inherits the job's --gpus-per-node, whatever --gpus says, and all its memory. With 0 it shares that.
    memory = spell_memory(run.memory) if run.memory else "0"
    body = f"""\
{_list(commands)}

mkdir -p {logs}
steps=()
for i in "${{!commands[@]}}"; do
  while (( $(jobs -pr | wc -l) >= {slots} )); do sleep 1; done
  srun --exact --nodes=1 --ntasks=1 {share} --mem={memory} --unbuffered \\
    --job-name="run$i" --output={logs}/{wish.name}-%j-run"$i".out bash -c "${{commands[i]}}" &
  steps+=($!)
done

failed=0
for step in "${{steps[@]}}"; do wait "$step" || failed=1; done
wait
exit "$failed\""""
    return _script(wish, directives, body)


def _directives(wish: Wish, run: Demand, number: str) -> dict[str, str]:
    """Return the `#SBATCH` options that differ from Slurm's defaults.

    The processes that one command starts count as one task to Slurm.
    """
    values = {
        "job-name": wish.name,
        "nodes": run.gpus > 1 and "1",  # or Slurm may spread them
        "gpus": run.gpus and str(run.gpus),
        "cpus-per-task": run.cpus > 1 and str(run.cpus),
        "mem": run.memory and spell_memory(run.memory),
        "time": run.time_limit and spell_limit(run.time_limit),
    }
    return {name: value for name, value in values.items() if isinstance(value, str)} | _log(wish, number)


def _log(wish: Wish, number: str) -> dict[str, str]:
    return {"output": f"{wish.logs}/%x-{number}.out"} if wish.logs else {}


def _list(commands: Sequence[str]) -> str:
    return "\n".join(["commands=(", *(f"  {shlex.quote(command)}" for command in commands), ")"])


def _script(wish: Wish, directives: dict[str, str], body: str) -> str:
    exports = [f"export OMP_NUM_THREADS={wish.threads or 1}"] if wish.threads or wish.processes else []
    if "python" in body or ".py" in body:
        exports.append("export PYTHONUNBUFFERED=1")
    head = ["#!/bin/bash", *map(spell_directive, (directives | wish.options).items())]
    return "\n\n".join(["\n".join(head), *exports, body]) + "\n"
