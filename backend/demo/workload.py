"""A make-believe training run: what it prints, and when."""

import math
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from svigil.backend.model.units import format_clock

EVALUATE_EVERY = 200
_OUT_OF_MEMORY = """
Traceback (most recent call last):
  File "train.py", line 142, in <module>
    main()
  File "train.py", line 118, in main
    loss.backward()
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 6.25 GiB. GPU 0 has 2.14 GiB free.
"""
_TOO_MANY_FILES = """
Traceback (most recent call last):
  File "etl.py", line 57, in <module>
    shards = [open(path) for path in paths]
OSError: [Errno 24] Too many open files
"""
CRASHES = {"oom": _OUT_OF_MEMORY, "crash": _TOO_MANY_FILES}


class Workload(NamedTuple):
    steps: int = 2000
    rate: float = 1.0
    fate: Literal["finish", "oom", "crash", "nan", "hang"] = "finish"
    fate_at: int = 0
    floor: float = 0.7  # what its loss comes down to
    parameters: tuple[tuple[str, object], ...] = ()

    def output(self, seed: int) -> Iterator[tuple[float, str]]:
        """Text, with the seconds after the start at which it is written. The run ends with the last piece."""
        noise = random.Random(seed)
        clock = 0.0
        warm_up = 8
        settings = "".join(f"{name}={value} " for name, value in self.parameters)
        yield 0, f"\x1b[1mrun {seed}\x1b[0m  {settings}steps={self.steps}\n"
        yield warm_up / 2, "\x1b[32mINFO\x1b[0m loaded 1,281,167 samples, 0 failed\n"
        for step in range(1, self.steps + 1):
            clock += (pace := noise.gauss(1, 0.04) / self.rate)
            fated = self.fate if step >= self.fate_at else "finish"
            loss = math.nan if fated == "nan" else self.floor + 4 / (1 + step / 90) + noise.gauss(0, 0.03)
            yield warm_up + clock, self._bar(step, clock, pace, loss)
            if fated in (*CRASHES, "hang"):
                yield (warm_up + clock + 1, CRASHES[fated]) if fated in CRASHES else (math.inf, "")
                return
            if step % EVALUATE_EVERY == 0:
                clock += 4
                report = f"\x1b[32mINFO\x1b[0m evaluation at {step}: val_loss={loss + 0.08:.4f}"
                yield warm_up + clock, f"\r{report}, saved checkpoints/{step:05}.pt\n"
        yield warm_up + clock, "\ndone\n"

    def track(self, folder: Path, text: str) -> None:
        """Write the evaluations in some of its output as Lightning's CSV logger would."""
        if not self.parameters:
            return
        table = folder / "metrics.csv"
        if not table.exists():
            folder.mkdir(parents=True)
            (folder / "hparams.yaml").write_text("".join(f"{name}: {value}\n" for name, value in self.parameters))
            table.write_text("step,val_loss\n")
        with table.open("a") as file:
            file.writelines(f"{step},{loss}\n" for step, loss in re.findall(r"at (\d+): val_loss=([\w.]+)", text))

    def _bar(self, step: int, clock: float, pace: float, loss: float) -> str:
        filled = "█" * (20 * step // self.steps)
        times = f"{format_clock(clock):0>5}<{format_clock((self.steps - step) * pace):0>5}"
        speed = f"{1 / pace:5.2f}it/s" if pace < 1 else f"{pace:5.2f}s/it"
        return f"\r{100 * step // self.steps:3}%|{filled:20}| {step}/{self.steps} [{times}, {speed}, loss={loss:.4f}]"
