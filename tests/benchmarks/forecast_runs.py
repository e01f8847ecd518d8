"""The forecast on finished runs: `python -m tests.benchmarks.forecast_runs FOLDER`.

Beside each NAME.log lies NAME.json: `{"seconds": in all, "cuts": [{"share", "bytes", "fraction", "seconds"}]}`.
A cut is the first line at or past that share of the run. svigil is shown the log up to there, as if for the first time.
"""

import json
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from svigil.backend.config.logs import LogSettings
from svigil.backend.forecast.forecast import assess
from svigil.backend.logs.local import read_file
from tests.forecast.synthetic import START, task


def forecast_at(text, seconds):
    now = START + seconds
    with tempfile.NamedTemporaryFile() as file:
        file.write(text)
        file.flush()
        os.utime(file.name, (now, now))
        log, _ = read_file(Path(file.name), LogSettings())
    return assess(task(limit=None), log.progress.trace, None, now=now, moved_at=now, longest_pause=log.longest_pause)[0]


def main(folder):
    scores = defaultdict(list)
    for path in sorted(folder.glob("*.json")):
        run = json.loads(path.read_text())
        truth = run["seconds"]
        cells = []
        for cut in run["cuts"]:
            forecast = forecast_at(path.with_suffix(".log").read_bytes()[: cut["bytes"]], cut["seconds"])
            runtime = (forecast and forecast.runtime) or 0  # none counts as wholly wrong
            soonest, latest = (runtime and forecast.range) or (0, 0)
            ours, plain = runtime / truth - 1, cut["seconds"] / cut["fraction"] / truth - 1
            scores[cut["share"]].append((abs(ours), abs(plain), soonest <= truth <= latest, (latest - soonest) / truth))
            cells.append(f"{ours:+7.1%} {plain:+7.1%} [{soonest / truth:.2f} {latest / truth:.2f}]")
        print(f"{path.stem[-24:]:24} {truth:7.0f}s", *cells)
    for share, rows in scores.items():
        ours, plain, holds, widths = zip(*rows, strict=True)
        print(
            f"At {share:.0%}: median error {median(ours):.1%}, the plain average's {median(plain):.1%}."
            f" The range holds {sum(holds)} of {len(rows)}, {median(widths):.0%} wide. No forecast: {widths.count(0)}."
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
