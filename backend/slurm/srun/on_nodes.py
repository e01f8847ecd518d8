"""Runs a function of the probe on all the nodes of a running job, in an overlapping step."""

import asyncio
import json
import re
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing, suppress
from typing import ParamSpec, TypeVar

from svigil.backend.errors import InputError, SlurmError
from svigil.backend.link import bundle
from svigil.backend.link.link import by_name
from svigil.backend.model.jobs import Task
from svigil.backend.probe.host import node_step
from svigil.backend.probe.node import runner
from svigil.backend.probe.node.processes import CLUSTER, MARK
from svigil.backend.slurm.client import Site, Slurm
from svigil.backend.slurm.queue.sacct import OWN_STEP_NAME
from svigil.backend.slurm.srun.gpus import nodes_by_gpus
from svigil.backend.slurm.values import hosts

P = ParamSpec("P")
T = TypeVar("T")

# It always ends with 0, or the job's derived exit code would show it. Signals meant for the job reach every step.
# $1 is the login host's Python, which a compute node may lack.
PYTHON_SCRIPT = f"""trap '' HUP INT QUIT USR1 USR2 ALRM XCPU PIPE; trap : TERM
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
    require_overlap(site, "Looking inside a job")
    program = bundle.program(runner.__name__, bundle.needed_by(runner.__name__, function.__module__))
    call = json.dumps([function.__module__, function.__name__, by_name(function, ordered, named)])
    pieces: dict[str, str] = defaultdict(str)
    env = {MARK: "1", CLUSTER: site.name}
    steps = [slurm.link.stream(node_step.step)(argv, f"{program}{call}\n", env) for argv in await commands(slurm, task)]
    async with aclosing(_interleaved(steps)) as output:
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
                    yield without_prefix(line)
            if results:
                yield results


def without_prefix(line: str) -> str:
    """Return a line of a step's output without the words with which srun begins its own."""
    return re.sub(r"^srun: (error: )?", "", line)


def require_overlap(site: Site, what: str) -> None:
    if not site.features.has_full_overlap:
        raise SlurmError(
            f"In Slurm {site.features.release} a step of svigil's could hold up the job's own steps",
            f"{what} needs 22.05 or later.",
        )


async def _interleaved(streams: Sequence[AsyncGenerator[str]]) -> AsyncGenerator[str]:
    waiting = {asyncio.ensure_future(anext(stream, None)): stream for stream in streams}
    try:
        while waiting:
            done, _ = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
            for future in done:
                stream = waiting.pop(future)
                if (text := future.result()) is not None:
                    waiting[asyncio.ensure_future(anext(stream, None))] = stream
                    yield text
    finally:
        for future in waiting:
            future.cancel()
        await asyncio.gather(*waiting, return_exceptions=True)
        for stream in streams:
            await stream.aclose()


async def commands(slurm: Slurm, task: Task) -> list[list[str]]:
    """One, unless the job's nodes have different numbers of GPUs."""
    site = await slurm.site()
    groups = await nodes_by_gpus(slurm, task)
    return [command(task, site, gpus, nodes if len(groups) > 1 else ()) for gpus, nodes in groups.items()]


def command(task: Task, site: Site, gpus_per_node: int, only: Sequence[str] = ()) -> list[str]:
    options = step_options(task, site, gpus_per_node, only)
    return ["srun", *options, f"--job-name={OWN_STEP_NAME}", "/bin/sh", "-c", PYTHON_SCRIPT, OWN_STEP_NAME]


async def options_for_node(slurm: Slurm, task: Task, node: str, what: str) -> list[str]:
    """For one task on one node, which has to be the job's own. `what` names the step's purpose in an error."""
    if node not in hosts(task.nodes):
        raise InputError(f"{task.id} does not run on {node}")
    site = await slurm.site()
    require_overlap(site, what)
    by_gpus = await nodes_by_gpus(slurm, task)
    gpus = next((count for count, nodes in by_gpus.items() if node in nodes), None)
    if gpus is None:
        raise SlurmError(f"{task.id} no longer runs on {node}")
    return [*step_options(task, site, gpus, [node] if task.node_count > 1 else ()), f"--nodelist={node}"]


def step_options(task: Task, site: Site, gpus_per_node: int, only: Sequence[str] = ()) -> list[str]:
    """For one task on each of the job's nodes, or on `only` some."""
    count = len(only) or task.node_count
    where = [f"--jobid={task.raw_id}"]
    if task.component is not None:
        where = [f"--jobid={task.leader_id}", f"--het-group={task.component}"]
    # A step that inherits --gpus-per-task or --gpus gets only some of a node's GPUs, or is refused.
    gpus = [f"--gres=gpu:{gpus_per_node}"] if gpus_per_node else ["--gres=none"] if only else []
    # With --nodelist, 22.05 still holds the request against the GPUs of the other nodes.
    others = [f"--exclude={','.join(sorted({*hosts(task.nodes)} - {*only}))}"] if only else []
    # Slingshot has few VNIs, and this step sends nothing between its nodes.
    network = ["--network=no_vni"] if site.has_slingshot and site.features.has_no_vni else []
    return [
        *("--overlap", *where, "--immediate=60"),
        *(f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1"),
        *others,
        *gpus,
        *network,
        *("--mpi=none", "--kill-on-bad-exit=0", "--wait=0", "--chdir=/", "--quiet"),
    ]
