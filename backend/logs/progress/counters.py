"""Lines that print a counter: Megatron, nanoGPT, torchtitan, MMEngine, timm, fairseq, CleanRL and home-made loops."""

import re
from collections.abc import Mapping

from svigil.backend.logs.progress.fields import COUNT, REAL, epoch_in, maybe, number, purpose_of, seconds
from svigil.backend.logs.progress.tick import Purpose, Tick
from svigil.backend.model.units import DAY

FEW_STAGES = 9
_OF = rf"\s{{0,12}}(?:/|of|out of)\s{{0,12}}(?P<total>{COUNT})(?![\d/]|\.\d)"
_NAMES = (
    r"global[ _]?step|num_updates|(?:train(?:ing)?[ _/]?|total[ _]?|env_)?(?:time)?steps?"
    r"|iter(?:ation)?s?(?:\(train\))?|itr|it(?=[ :=])|(?<!micro )(?<!total )(?:mini-?)?batch(?:_idx|es)?"
    r"|updates?|episode|round|trial|generation|frame(?! #)|tick"
)
_NAMED = re.compile(
    rf"(?<![\w/-])(?P<name>{_NAMES})(?: n(?==)| no\.| number)?['\"]?[\s:=#\[(]{{0,14}}['\"]?(?P<done>(?:{COUNT})k?)"
    rf"(?:th|st|nd|rd)?(?![\w%]|\.\d|:\d\d|-\d)(?:\]?{_OF})?"
)
# `[3][ 40/500]` after an epoch, or timm's `Train: 3 [ 40/500 (8%)]`.
_BRACKETED = re.compile(rf"[\[(|, ]\s{{0,12}}(?P<done>{COUNT}){_OF}")
_TIMM = re.compile(r"\btrain: (\d{1,6})()(?= \[)")
_TUTORIAL = re.compile(r"^\[(\d{1,5})()(?=, +\d+\] loss)")  # `[2,  4000] loss: 1.3`
_UNNAMED = re.compile(
    r"^\[(?:\d+, +)?(?P<done>\d{1,9})\](?P<total>)(?= loss|\t\S+(?:'s \w+)?: ?\d)"
)  # and XGBoost's rounds
# Spellings that are a counter only in a line that gives a loss.
_A_LOSS = re.compile(r"loss\W{1,4}\d*\.\d|^\d+ train \d+\.\d+$")
_ODD_EPOCH = re.compile(
    r"(?:(?<![\w/.=-])(?:epochs|epoch ?[_-]|e(?=:))[ :=]{0,4}|^(?=\d+(?:th)? epoch))(\d{1,7})()(?=[ ,:|\]t\t])"
)
_ODD_STEP = re.compile(
    r"(?:^(?=\d+ (?:steps?|iter\w*|train)\b)|\b(?:train|cur(?:rent)?|n|num)_(?:step|iter)s?[ :=]{1,4}|\] ?\[(?=\d+\] ))"
    r"(?P<done>\d{1,12})(?P<total>)(?![\w.])"
)
_BARE_EPOCH = re.compile(r"(?:^|\s)\[(\d{1,5})/(\d{1,5})\](?=\s?\[\s*\d+/)")
_COUNTED = re.compile(rf"(?:^|[\s\[(])(?P<done>{COUNT}){_OF}[\])]?(?: (?P<name>[a-z]{{3,12}}))?")
_PERCENT = re.compile(r"(?:progress|completed?)\W{1,4}([\d.]{1,7}) ?%|(?<![\d.])([\d.]{1,7}) ?% (?:complete|done)")
_MAY_COUNT = re.compile(r"^\W*(?!rank|gpu|node|proc|thread)(?:[a-z]+:? )?\W*\d+ ?(?:/|of|out of) ?\d|\beta\b|━")
_SCORE = re.compile(r"(?:acc|correct)[^|,]{0,24}$")  # before `981/1000`
_WORKING = re.compile(r"process|progress|complete|finished|done|running|simulat|loss")
# Lines that mention a step without being at it, and settings that look like counters.
_MENTION = re.compile(
    r"sav(?:e|ing)|checkpoint|ckpt|resum|restor|delet|load(?!er)|best(?! is trial)"
    r"|warm|every|\bper (?:epoch|device)|early.?stop"
    r"|namespace\(|^\++ |\s--[a-z]|error:|warning|exceed|overflow|\bstarts? at|cancelled|total time|\bconfig"
    r"|/micro_step"
)
_ASIDE = re.compile(r"^\W*(?:eval|valid|test)(?!\w* (?:loss|acc))|has been")  # after an epoch's number
_SPEEDS = [
    (word, re.compile(pattern), scale)
    for word, pattern, scale in (
        ("(ms)", rf"elapsed time per iteration \(ms\): ({REAL})", 1e-3),
        ("(s)", rf"elapsed time per iteration \(s\): ({REAL})", 1),
        ("ms", rf"\b(?:dt|time|iter time|step_time|ms/batch)[:= ] *({REAL}) ?ms", 1e-3),
        ("ms/batch", rf"ms/batch +({REAL})", 1e-3),
        ("time", rf"(?:  |\t|, )time:? +({REAL})(?:s,|,? +data|\s+\()", 1),
        ("s/", rf"({REAL}) ?s(?:ec)?/(?:it|step|batch)", 1),
    )
]
_RATE = re.compile(rf"({REAL}) ?(?:it|iters?|steps?)/s|\b(?:ups|sps)['\"]?[:=] ?['\"]?({REAL})")
_ELAPSED = re.compile(
    rf"(?:train_time|time elapsed|elapsed(?: time)?|(?<!_)wall)['\"]? ?[:=] ?['\"]?({REAL})(?![\d:.]) ?\[?(ms|[mh])?"
)


# OpenMMLab's ETA is for the whole run, where others give one for the epoch.
_WHOLE_ETA = re.compile(r"eta: (?:(\d{1,4}) days?, )?(\d{1,2}:\d\d:\d\d),? +time: [\d.]+,? +data_time")


def counter(line: str, lowered: str) -> Tick | None:
    epoch = epoch_in(lowered) or _TIMM.search(lowered) or _BARE_EPOCH.search(lowered) or _TUTORIAL.match(lowered)
    named = [*_NAMED.finditer(lowered)]
    found = (
        next((each for each in named if each["total"]), None)
        or (epoch and _BRACKETED.search(lowered, epoch.end(), epoch.end() + 40))
        or _UNNAMED.match(lowered)
        or max(named, key=lambda each: each["name"].startswith(("global", "num_", "total")), default=None)
    )
    if not epoch and _A_LOSS.search(lowered):
        epoch = _ODD_EPOCH.search(lowered)
        found = found or _ODD_STEP.search(lowered)
    if not found and not epoch and ("/" in lowered or " of " in lowered):
        found = _COUNTED.search(lowered) if _WORKING.search(lowered) or _MAY_COUNT.search(lowered) else None
    if found and found.re in (_BRACKETED, _COUNTED) and _SCORE.search(lowered, 0, found.start()):
        found = None
    if not (first := min((each.start() for each in (found, epoch) if each), default=-1)) >= 0:
        return _percent(lowered) if "%" in lowered else None
    label = lowered[:first]
    mention = _MENTION.search(lowered)
    if mention and (
        mention.start() < first or not ("loss" in lowered or (found["total"] if found else epoch and epoch[2]))
    ):
        return None
    purpose = purpose_of(label.rpartition(" - ")[2][-40:], lowered)
    if found:
        tick = _counted(found, purpose, lowered, has_epoch=bool(epoch))
    elif epoch and purpose > Purpose.EVALUATION and not _ASIDE.search(lowered[epoch.end() :]):
        tick = Tick(
            loop="epoch", purpose=Purpose.EPOCHS, done=float(epoch[1]), total=maybe(epoch[2]) or None, unit="epoch"
        )
    else:
        return None
    # In `step 20/5000, epoch 0`, the step runs on through the epochs.
    if tick and epoch and not (found and found["total"] and found.start() < epoch.start() and not epoch[2]):
        tick.epoch = float(epoch[1])
        tick.epochs = maybe(epoch[2])
        tick.first_epoch = 0 if epoch.re is _TIMM or "max mem:" in lowered else 1
    return tick and _timed(tick, lowered)


def _counted(found: re.Match[str], purpose: Purpose, lowered: str, has_epoch: bool) -> Tick | None:
    done = number(found["done"])
    total = maybe(found["total"]) or None
    name = found.groupdict().get("name") or "step"
    if total and done > total:
        return None
    if found.re is _COUNTED and "loss" not in lowered:
        # A bare `3/40`, or one of a script's few stages, is the main loop only if there is no other.
        most = Purpose.PLAIN if _WORKING.search(lowered) and (total or 0) > FEW_STAGES else Purpose.EVALUATION
        return Tick(loop="count", purpose=min(purpose, most), done=done, total=total, unit="item")
    if name == "step" and total and total <= FEW_STAGES and re.match(r"\W* [a-z]+ing\b", lowered[found.end() :]):
        return Tick(loop="count", purpose=min(purpose, Purpose.EVALUATION), done=done, total=total)
    if found.re is _ODD_STEP:
        purpose = min(purpose, Purpose.PLAIN)
    name = "step" if found.re is _COUNTED else name
    if name.endswith(("steps", "iters", "ions", "batches")) and not (
        total or has_epoch or "loss" in lowered or "rew" in lowered
    ):
        return None  # a setting
    if purpose is Purpose.PLAIN and (has_epoch or "episodic_return" in lowered or "reward" in lowered):
        purpose = Purpose.TRAINING
    unit = name if name in ("episode", "round", "trial", "generation", "frame", "tick") else "step"
    return Tick(loop=f"{name[:2]} {purpose > Purpose.EVALUATION}", purpose=purpose, done=done, total=total, unit=unit)


def _percent(lowered: str) -> Tick | None:
    found = _PERCENT.search(lowered)
    if not found or (done := maybe(found[1] or found[2])) is None or done > 100:
        return None
    return Tick(
        loop="count", purpose=min(purpose_of(lowered, ""), Purpose.EVALUATION), done=done, total=100, unit="percent"
    )


def _timed(tick: Tick, lowered: str) -> Tick:
    if tick.purpose is not Purpose.EPOCHS:
        for word, pattern, scale in _SPEEDS:
            if word in lowered and (found := pattern.search(lowered)) and float(found[1]):
                tick.step_time = float(found[1]) * scale
                tick.rate = 1 / tick.step_time
                break
        if ("/s" in lowered or "ps" in lowered) and (found := _RATE.search(lowered)):
            tick.rate = float(found[1] or found[2]) or None
    if ("_time" in lowered or "elapsed" in lowered or "wall" in lowered) and (found := _ELAPSED.search(lowered)):
        tick.elapsed = float(found[1]) * {"ms": 1e-3, "m": 60, "h": 3600, None: 1}[found[2]]
    if "data_time" in lowered and (found := _WHOLE_ETA.search(lowered)):
        tick.remaining = int(found[1] or 0) * DAY + seconds(found[2])
    return tick


def users(groups: Mapping[str, str | None]) -> Tick | None:
    """From the named groups of the user's own pattern."""
    done, total, epoch, epochs = (maybe(groups.get(name)) for name in ("done", "total", "epoch", "epochs"))
    if done is None:
        return None
    return Tick(loop="user", purpose=Purpose.USERS, done=done, total=total or None, epoch=epoch, epochs=epochs or None)
