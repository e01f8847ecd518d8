"""The history in a `.wandb` file, with the run's name, config and exit code."""

import math
from contextlib import suppress
from typing import Dict, List, Tuple

from svigil.backend.probe.trackers import wandb_files, wandb_format
from svigil.backend.probe.trackers.points import Block

SAMPLED_ROWS = 100  # of one kind, in one block
_COUNTERS = ("train/global_step", "trainer/global_step", "global_step")


def parse(block: Block) -> None:
    _add_rows(block, _history(block))


def parse_sampled(block: Block) -> None:
    """Decoding is the slow part, and a gauge needs only some rows. Length tells the rare kinds from the common."""
    bodies = _history(block)
    kinds: Dict[Tuple[int, bool], List[int]] = {}
    for number, body in enumerate(bodies):
        kinds.setdefault((int(6 * math.log2(len(body) + 1)), b"NaN" in body), []).append(number)
    chosen = (each[: -2 : 1 + len(each) // SAMPLED_ROWS] + each[-2:] for each in kinds.values())
    _add_rows(block, [bodies[number] for number in sorted(number for each in chosen for number in each)])


def add_row(block: Block, row: Dict[str, float]) -> None:
    """A row's step is the program's own counter, once it has logged one. wandb's `_step` counts the calls that log."""
    counter = next((row[name] for name in _COUNTERS if name in row), None)
    if counter is not None:
        block.step = counter
        block.facts["has_counter"] = True
    elif not block.facts.get("has_counter"):
        block.step = row.get("_step", (block.step or 0) + 1)  # Shared mode counts no steps.
    for name, value in row.items():
        if name == "_step" or not name.startswith("_"):
            block.add(name, block.step or 0, row.get("_timestamp", 0), value)


def _add_rows(block: Block, bodies: List[bytes]) -> None:
    for body in bodies:
        with suppress(*wandb_format.MALFORMED):
            add_row(block, wandb_files.numbers(wandb_format.items(body)))


def _history(block: Block) -> List[bytes]:
    """Return the history's records as they are, and note what the others say."""
    skipped = 0 if block.offset else len(wandb_format.MAGIC)
    if not wandb_format.MAGIC.startswith(block.data[:skipped]):
        raise OSError("It is damaged, or in a format that svigil does not know")
    block.facts["in_blocks"] = block.size % wandb_format.BLOCK == 0  # as a client before 0.32 writes
    bodies = []
    for record, resume in wandb_format.records(block.data[skipped:], block.offset + skipped):
        # Damage at the very end may be a write that NFS has not delivered yet.
        block.damaged |= record is None and resume - block.offset > max(block.used, skipped)
        block.used = resume - block.offset
        try:
            kind, body = wandb_format.content(record or b"")
            if kind == "history":
                bodies.append(body)
            elif kind == "run":
                run = wandb_format.run(body)
                block.facts["name"] = run["name"]
                block.parameters.update(wandb_files.parameters(run["config"]))
            elif kind == "config":
                block.parameters.update(wandb_files.parameters(wandb_format.items(body)))
            elif kind == "exit":
                block.facts["exit_code"] = wandb_format.exit_code(body)
        except wandb_format.MALFORMED:
            block.damaged = True
    end = block.offset + len(block.data)
    if not block.used and end < block.size:  # one huge record, after which reading resumes at the edge of a block
        block.used = end // wandb_format.BLOCK * wandb_format.BLOCK - block.offset
    return bodies
