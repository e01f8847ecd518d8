"""Runs a function of the probe on all the nodes of a running job, in one overlapping step."""

import json
import re
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, suppress
from typing import ParamSpec, TypeVar

from svigil.backend.errors import SlurmError
from svigil.backend.link import bundle
from svigil.backend.link.link import by_name
from svigil.backend.model.jobs import Task
from svigil.backend.probe.host import node_step
from svigil.backend.probe.node import runner
from svigil.backend.probe.node.processes import CLUSTER, MARK
from svigil.backend.slurm.client import Site, Slurm
from svigil.backend.slurm.queue.sacct import OWN_STEP_NAME
from svigil.backend.slurm.srun.gpus import gpus_on_every_node

P = ParamSpec("P")
T = TypeVar("T")

# It always ends with 0, or the job's derived exit code would show it. Signals meant for the job reach every step.
# $1 is the login host's Python, which a compute node may lack.
_SHELL = f"""trap '' HUP INT QUIT USR1 USR2 ALRM XCPU PIPE; trap : TERM
for python in "$1" python3 /usr/libexec/platform-python; do
  if "$python" -I -S -c '' 2>/dev/null; then
    "$python" -I -S -c '{bundle.BOOT}'; exit 0
  fi
done
echo "$SLURMD_NODENAME: no Python 3 on this node"
"""
_RESULT = re.compile(rf"{runner.PREFIX} (\S+) (\S) (.*)")


async def on_nodes(
    slurm: Slurm, task: Task, function: Callable[P, Iterator[T]], /, *ordered: P.args, **named: P.kwargs
) -> AsyncGenerator[list[tuple[str, T]] | str]:
    """What a generator in `probe/node/` yields, with the node's name, some at a time; and whatever else the step says.

    Closing this closes the function's standard input, as does the link's end. One that runs for long must then return.
    """
    site = await slurm.site()
    features = site.features
    if not features.has_full_overlap:
        raise SlurmError(
            f"In Slurm {features.release} a step of svigil's could hold up the job's own steps",
            "Looking inside a job needs 22.05 or later.",
        )
    program = bundle.program(runner.__name__, bundle.needed_by(runner.__name__, function.__module__))
    call = json.dumps([function.__module__, function.__name__, by_name(function, ordered, named)])
    pieces: dict[str, str] = defaultdict(str)
    argv = command(task, site, await gpus_on_every_node(slurm, task))
    async with aclosing(
        slurm.link.stream(node_step.step)(argv, f"{program}{call}\n", {MARK: "1", CLUSTER: site.name})
    ) as output:
        async for text in output:
            results = []
            for line in text.splitlines():
                if found := _RESULT.fullmatch(line):
                    node, mark, piece = found.groups()
                    pieces[node] += piece
                    if mark == runner.LAST:
                        with suppress(ValueError):  # srun has lost a piece
                            results.append((node, json.loads(pieces.pop(node))))
                elif line.strip():
                    yield re.sub(r"^srun: (error: )?", "", line)
            if results:
                yield results


def command(task: Task, site: Site, gpus_per_node: int) -> list[str]:
    where = [f"--jobid={task.raw_id}"]
    if task.component is not None:
        where = [f"--jobid={task.leader_id}", f"--het-group={task.component}"]
    # A step that inherits --gpus-per-task or --gpus gets only some of a node's GPUs, or is refused.
    gpus = [f"--gres=gpu:{gpus_per_node}"] if gpus_per_node else []
    # Slingshot has few VNIs, and this step sends nothing between its nodes.
    network = ["--network=no_vni"] if site.has_slingshot and site.features.has_no_vni else []
    return [
        *("srun", "--overlap", *where, f"--job-name={OWN_STEP_NAME}", "--immediate=60"),
        *(f"--nodes={task.node_count}", f"--ntasks={task.node_count}", "--ntasks-per-node=1"),
        *gpus,
        *network,
        *("--mpi=none", "--kill-on-bad-exit=0", "--wait=0", "--chdir=/", "--quiet"),
        *("/bin/sh", "-c", _SHELL, OWN_STEP_NAME),
    ]
