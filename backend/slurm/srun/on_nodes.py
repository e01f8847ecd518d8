"""The one step that samples a running job on all its nodes."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from importlib import resources

import msgspec
from msgspec import Struct

from svigil.backend import probe
from svigil.backend.errors import SlurmError
from svigil.backend.model.jobs import Task
from svigil.backend.model.samples import Metric, NodeSample
from svigil.backend.probe.node.processes import MARK
from svigil.backend.probe.node.sampler import PREFIX
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue.sacct import OWN_STEP_NAME

OLDEST_VERSION = (22, 5)  # before it, --overlap shares CPUs only, and a sampler could hold up the job's next step
# It always ends with 0, or the job's derived exit code would show it. Signals meant for the job reach every step.
# $1 is the login host's Python, which a compute node may lack.
_SHELL = """trap '' HUP INT QUIT USR1 USR2 ALRM XCPU PIPE; trap : TERM
for python in "$1" python3 /usr/libexec/platform-python; do
  if "$python" -I -S -c '' 2>/dev/null; then
    "$python" -I -S -c 'import sys; exec(eval(sys.stdin.buffer.readline()))'; exit 0
  fi
done
echo "$SLURMD_NODENAME: no Python 3 on this node"
"""


class NodeLine(Struct, frozen=True):
    node: str
    cores: int
    sample: NodeSample
    absent: dict[Metric, str]


async def samples(slurm: Slurm, task: Task, every: float) -> AsyncGenerator[list[NodeLine] | str]:
    """Samples as they come, and whatever else the step says. Closing this ends the step, as does the link's end."""
    if (version := (await slurm.site()).version) < OLDEST_VERSION:
        raise SlurmError(
            f"In Slurm {version[0]}.{version[1]:02} a sampler could hold up the job's own steps",
            "Sampling needs 22.05 or later.",
        )
    program = _program(every, (task.memory or 0) / task.node_count)
    async with aclosing(
        slurm.link.items("host.node_step.step", argv=command(task), stdin=program, env={MARK: "1"})
    ) as output:
        async for text in output:
            lines = text.splitlines()
            found = [node_line for line in lines if (node_line := _parse(line))]
            for line in lines:
                if line.strip() and not line.startswith(PREFIX):
                    yield re.sub(r"^srun: (error: )?", "", line)
            if found:
                yield found


def command(task: Task) -> list[str]:
    leader, _, component = task.job_id.partition("+")
    where = [f"--jobid={leader}", f"--het-group={component}"] if component else [f"--jobid={task.raw_id}"]
    return [
        *("srun", "--overlap", *where, f"--job-name={OWN_STEP_NAME}", "--immediate=60"),
        *(f"--nodes={task.node_count}", f"--ntasks={task.node_count}", "--ntasks-per-node=1"),
        *("--mpi=none", "--kill-on-bad-exit=0", "--wait=0", "--chdir=/", "--quiet"),
        *("/bin/sh", "-c", _SHELL, OWN_STEP_NAME),
    ]


def _program(every: float, memory_limit: float) -> str:
    """The sampler's sources as one line, since nothing is installed on the nodes."""
    sources = {
        f"{probe.__name__}.{name}": resources.files(probe).joinpath(name.replace(".", "/") + ".py").read_text("utf-8")
        for name in ("runtime.loader", "node.sampler", "node.processes", "node.hardware")
    }
    lines = (
        "__name__ = 'loader'",
        sources.pop(f"{probe.__name__}.runtime.loader"),
        f"sys.meta_path.insert(0, Sources({sources!a}))",
        f"importlib.import_module('{probe.__name__}.node.sampler').main({float(every)}, {memory_limit})",
    )
    return ascii("\n".join(lines)) + "\n"


def _parse(line: str) -> NodeLine | None:
    try:
        return msgspec.json.decode(line.removeprefix(PREFIX), type=NodeLine) if line.startswith(PREFIX) else None
    except msgspec.DecodeError:
        return None
