"""Every row of a `.wandb` file's history. `wandb_files` reads only some, which is enough for a gauge."""

from svigil.backend.probe.trackers import wandb_files, wandb_format
from svigil.backend.probe.trackers.points import Block

_COUNTERS = ("train/global_step", "trainer/global_step", "global_step", "_step")


def parse(block: Block) -> None:
    skipped = 0 if block.offset else len(wandb_format.MAGIC)
    for record, resume in wandb_format.records(block.data[skipped:], block.offset + skipped):
        block.used = resume - block.offset
        block.damaged = block.damaged or record is None
        try:
            kind, body = wandb_format.content(record or b"")
            if kind == "history":
                row = wandb_files.numbers(wandb_format.items(body))
                block.step = next((row[name] for name in _COUNTERS if name in row), (block.step or 0) + 1)
                for name, value in row.items():
                    if not name.startswith("_") and name not in _COUNTERS:
                        block.add(name, block.step, row.get("_timestamp", 0), value)
            elif kind == "run":
                block.parameters.update(wandb_files.parameters(wandb_format.run(body)["config"]))
            elif kind == "config":
                block.parameters.update(wandb_files.parameters(wandb_format.items(body)))
        except wandb_format.MALFORMED:
            block.damaged = True
