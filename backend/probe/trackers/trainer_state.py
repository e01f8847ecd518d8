"""Hugging Face's `trainer_state.json`, which holds the whole history up to its checkpoint."""

import json

from svigil.backend.probe.trackers.points import Block

_SUMMARY = "train_runtime"  # marks the last entry, whose `train_loss` is the mean of the whole run


def parse(block: Block) -> None:
    try:
        state = json.loads(block.data.decode("utf-8-sig"))
        for entry in state["log_history"]:
            for name, value in entry.items() if _SUMMARY not in entry else ():
                if name != "step" and type(value) in (int, float):
                    block.add(name, entry["step"], 0, value)
        block.parameters = {name: state[name] for name in ("max_steps", "train_batch_size") if state.get(name)}
        block.used = len(block.data)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        block.points = {}  # it may be half written, so it is read again
