"""Draw jobs whose fate is known, run them on a lab, and hold each face of svigil against the truth.

    PYTHONPATH=.dev:. python -m tests.zoo [--seed N] [--jobs N] [--files] [--keep] [--quick | --long]

A job is one row from each table in `fates.py`, `programs.py` and `habits.py`, so a fault meets the habits that hide
it. When you mend a wrong verdict, add its kind there as a row.
"""

import argparse
import asyncio
import os
import sys
import tempfile

from tests.cluster.harness import HERE, Lab
from tests.zoo.draw import draw
from tests.zoo.fates import FATES
from tests.zoo.run import run
from tests.zoo.score import described, score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=148)
    parser.add_argument("--files", action="store_true", help="also print each miss's script and the ends of its logs")
    parser.add_argument("--keep", action="store_true", help="leave the lab up, for a look at the misses")
    parser.add_argument("--quick", action="store_true", help="leave out the jobs that take minutes")
    parser.add_argument("--long", action="store_true", help="draw only those: they hang, or look as if they did")
    options = parser.parse_args()
    fates = [name for name, fate in FATES.items() if fate.is_long or not options.long]
    jobs = [job for job in draw(options.seed, options.jobs, fates) if not (options.quick and job.fate.is_long)]
    lab = Lab()
    try:
        lab.reset()
        with tempfile.TemporaryDirectory() as home:  # The monitor runs in this process, and must not touch your files.
            os.environ.update(XDG_CONFIG_HOME=f"{home}/config", XDG_STATE_HOME=f"{home}/state")
            misses = asyncio.run(run(lab, jobs, patience=15))
        print(described(misses, options.files))
    finally:
        if options.keep:
            control = f"LAB_PORT={lab.port} {HERE / 'lab'}"
            print(f"\nLook with `{control} run {lab.program} diagnose JOB`, and end with `{control} down`.")
        else:
            lab.down()
    totals, is_good = score(jobs, misses)
    print(f"\n{totals}")
    sys.exit(not is_good)


if __name__ == "__main__":
    main()
