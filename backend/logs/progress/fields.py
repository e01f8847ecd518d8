"""The things that progress lines of many formats have in common: numbers, times, epochs and metrics."""

import math
import re
from functools import lru_cache

from svigil.backend.logs.progress.tick import Purpose

COUNT = r"\d{1,3}(?:,\d{3}){1,4}(?!\d)|\d{1,15}"
REAL = r"\d{1,15}(?:\.\d{1,20})?(?:[eE][-+]?\d{1,2})?"
MOST_METRICS = 12

_SCALE = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_EPOCH = re.compile(
    r"(?<![a-z_/-])(?:epoch|ep(?=[ :=]))(?:\(train\))?['\"]?[ :=#\[(]{0,8}(\d{1,7}(?:\.\d+)?)(?![\d%]|\.\d|:\d\d)"
    r"(?:\]? {0,4}(?:/|of|out of|\|(?= \d+\])) {0,4}(\d{1,7})\b)?"
)
_VALUE = r"['\"]?(?:tensor\(|\[)?([-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf))(?![\w/:]|[.,-]\d)"
_METRIC = re.compile(
    rf"(?<![\w/@.-])([a-z][\w/@.-]{{0,39}}+)['\"]?(?: ?[:=] {{0,8}}| {{1,32}}\| {{1,8}}| {{1,8}}){_VALUE}"
)
_WORTH = re.compile(
    r"loss|acc|ppl|perplex|(?:^|_)lr$|^rate$|learning_rate|norm|rew|return|mfu|tok\w*/s|^[tws]ps$|fps|bleu|wer$|f1"
    r"|auc|iou|dice|psnr|ssim|^map|mse|mae|top\d|entropy|_kl|^kl|err(?!no)|score|precision|recall|residual|energy|temp"
)
_CHORE = re.compile(
    r"load|fetch|resolving|saving|writing|sanity|checksum|shard|scanning|copying|unzip|captur\w+ cuda|warm|compil"
    r"|finding best|\.(?:safetensors|bin|json|pt|pth|tar|gz|zip)\b"
)
_PREPARATION = re.compile(
    r"extract|^map\b|filter|tokeniz|generating \w+ split|cach(?:e|ing)|casting|creating|grouping|parsing|prepar"
    r"|preprocess|indexing|applying|truncating|packing|converting"
)
_EVALUATION = re.compile(r"(?<![a-z])(?:val|valid|validat\w+|eval|evaluat\w+|test|testing|predicting)(?![a-z_])|map50")


def number(text: str) -> float:
    """`1,200`, `0.5` or `12.1k`."""
    text = text.replace(",", "")
    return round(float(text[:-1]) * _SCALE[text[-1]], 6) if text[-1:] in _SCALE else float(text)


def maybe(text: str | None) -> float | None:
    try:
        return value if text and math.isfinite(value := number(text)) else None
    except ValueError:
        return None


def seconds(clock: str) -> float:
    """`04:12` or `1:04:12`."""
    return sum(int(part) * 60**power for power, part in enumerate(reversed(clock.split(":"))))


def epoch_in(lowered: str) -> re.Match[str] | None:
    """The groups are the epoch and, perhaps, the number of epochs."""
    return _EPOCH.search(lowered) if "ep" in lowered else None


def metrics_in(lowered: str) -> dict[str, float]:
    """Values such as `loss=0.3`, `'lr': 1e-4` and `| grad_norm 0.8`."""
    found: dict[str, float] = {}
    for name, value in _METRIC.findall(_joined(lowered)):
        if len(found) < MOST_METRICS and (kept := _if_worth_keeping(name)):
            found.setdefault(kept, float(value))
    return found


@lru_cache(1024)
def _if_worth_keeping(name: str) -> str | None:
    """Always the same string, which thousands of samples then share."""
    return name if _WORTH.search(name) else None


def _joined(lowered: str) -> str:
    """Names of two words as one: `val loss` is not `loss`."""
    lowered = lowered.replace("learning rate", "lr").replace("grad norm", "grad_norm").replace("loss scale", "scale")
    return re.sub(r"\b(train|val|valid|test|eval)(?:ing|ation|idation)? (?=loss|acc|err)", r"\1_", lowered)


def purpose_of(label: str, lowered: str) -> Purpose:
    """From the words before a counter, and from what else its line reports."""
    label = re.sub(r"(?:data.?)?loader", "", label)
    trains = re.match(r".*train(?! split| data)", label)
    purpose = label.lstrip()[:16] if trains else label  # "Loading train images" is no training
    if _CHORE.search(purpose) or (trains and "scanning" in label):
        return Purpose.CHORE
    if _PREPARATION.search(purpose):
        return Purpose.PREPARATION
    if _EVALUATION.search(label, trains.end() if trains else 0):  # a logger may be named for the training script
        return Purpose.EVALUATION
    return Purpose.TRAINING if trains or "epoch" in label or "loss" in lowered else Purpose.PLAIN
