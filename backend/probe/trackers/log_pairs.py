"""The `name=value` pairs of a log. Those before its first step are parameters, unless they are named like a metric."""

import re
from typing import Iterable, List

from svigil.backend.probe.trackers.points import Block

METRIC = re.compile(
    r"(?i)loss|acc|err(?:or)?(?![a-z])|f1|auc|bleu|rouge|ppl|perplexity|reward|return|score|iou|dice|psnr|ssim|precision"
    r"|recall|top[-_@]?[15]|(?<![a-z])(?:[wc]er|r?mse|mae|map|fid|nll|bp[bc]|r2)(?![a-z])"
    r"|^(?:train|val|valid|eval|test)[_/]total$"
)
LONGEST_LINE = 1000
_NUMBER = r"([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf))(?![\w/:]|\.\d)"
_PHASE = r"(?:(?:train|val|valid|validation|eval|test|dev)[ ])?"
_PAIR = re.compile(r"(?i)(?<![\w/.@-])(" + _PHASE + r"""[a-z][\w/.@-]*)['"]?( ?[=:] ?| )(?:tensor\(|['"])?""" + _NUMBER)
_COUNT = r"""(?<![a-z])(?<!max_)(?:global_step|step|iter|iteration|update)['"]?[ =:#\[]{1,3}(\d[\d,]*)"""
_STEP = re.compile("(?i)" + _COUNT + r"|\| *(\d+)/\d+ \[")  # or a bar's
_EPOCH = re.compile(r"""(?i)(?<![a-z_])epoch['"]?[ =:#\[]{1,3}(\d+(?:\.\d+)?)""")
_COUNTER = re.compile(r"^_step$|(?:^|[/.])(?:global_step|step|iter|iteration|epoch|num_updates|total_timesteps)$")
_STYLE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_NO_METRIC = re.compile(
    r"(?i)(?:global_)?step|iter(?:ation)?|epoch|update|.*(?:weight|scale|every|steps|coef|accum\w*)"
)


def metrics_first(names: Iterable[str]) -> List[str]:
    """Return the names, beginning with the counters and those that sound like a result."""
    return sorted(names, key=lambda name: (not _COUNTER.search(name), not METRIC.search(name)))


def parse(block: Block) -> None:
    """`block.step` is negative while only epochs have been seen."""
    for line in block.lines():
        line = _STYLE.sub("", line[:LONGEST_LINE])
        step = _STEP.search(line)
        epoch = _EPOCH.search(line)
        if epoch and ((block.step or 0) <= 0 or (step and step.group(2))):  # a bar starts afresh with each epoch
            block.step = -float(epoch.group(1))
        elif step:
            block.step = float((step.group(1) or step.group(2)).replace(",", ""))
        for name, joint, number in _PAIR.findall(line):
            name = name.replace(" ", "_")
            if METRIC.search(name) and not _NO_METRIC.fullmatch(name) and not name.endswith(("Error", "ERROR")):
                block.add(name, abs(block.step or 0), 0, float(number))
            elif block.step is None and joint == "=":
                block.parameters[name] = float(number)
