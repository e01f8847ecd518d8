"""Small logs, written for these tests in the formats of the real programs."""

import tempfile
from pathlib import Path

from svigil.backend.config.logs import LogSettings
from svigil.backend.logs.local import read_file


def read(text, **settings):
    """The Log of a file with that text."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job.out")
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_file(path, LogSettings(**settings))[0]


def traceback(last, prefix=""):
    lines = [
        "Traceback (most recent call last):",
        '  File "/work/train.py", line 88, in <module>',
        '    raise RuntimeError("CUDA out of memory") if full else main()',
        last,
    ]
    return "".join(f"{prefix}{line}\n" for line in lines)


def bar(done, total, label="", seconds=None, postfix=""):
    """One state of a tqdm bar that makes one step a second."""
    seconds = done if seconds is None else seconds
    clock = f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}".removeprefix("0:")
    head = f"{label}: " if label else ""
    return (
        f"\r{head}{100 * done // total:3}%|██▏  | {done}/{total} [{clock}<01:00,  1.00it/s{postfix and ', '}{postfix}]"
    )


def bars(first, last, total, label="", postfix=""):
    return "".join(bar(done, total, label, postfix=postfix) for done in range(first, last + 1))


def lines(template, numbers):
    return "".join(template.format(number) + "\n" for number in numbers)


def notice(reason="", what="JOB 7"):
    return f"slurmstepd: error: *** {what} ON node1 CANCELLED AT 2025-03-01T10:00:00{reason and ' '}{reason} ***\n"


OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
