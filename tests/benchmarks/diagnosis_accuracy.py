"""Scores diagnosis on a folder of whole logs: `python -m tests.benchmarks.diagnosis_accuracy FOLDER`.

Its `labels.jsonl` has a line for each: {"file", "cause": null if healthy, "evidence": [the root's words], "done"}.
"""

import json
import math
import sys
from collections import defaultdict
from pathlib import Path

from svigil.backend.config.logs import LogSettings
from svigil.backend.diagnosis.root_cause import diagnose_logs
from svigil.backend.logs.local import read_file


def checks(label, log):
    diagnosis = diagnose_logs([log])
    if label["cause"]:
        yield "causes", diagnosis and diagnosis.cause == label["cause"]
        yield "root lines", diagnosis and any(words in diagnosis.evidence for words in label["evidence"])
        yield "with a kind", diagnosis and diagnosis.kind
    else:
        yield "healthy, not accused", not diagnosis
    if label["done"] is not None:
        trace = log.progress.trace
        yield "counters", trace and math.isclose(trace.latest.done, label["done"], rel_tol=0.01)


def main(folder):
    tally = defaultdict(list)
    for label in map(json.loads, (folder / "labels.jsonl").read_text().splitlines()):
        for name, right in checks(label, read_file(folder / label["file"], LogSettings())[0]):
            tally[name].append(bool(right))
            if not right:
                print(f"{label['file']}: missed among {name}")
    print("; ".join(f"{name}: {sum(marks)} of {len(marks)}" for name, marks in tally.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
