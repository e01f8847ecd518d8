"""The monitor that watched the jobs all along: its verdicts, notifications, header, filter and footer."""

import json
from contextlib import suppress

from tests.tui.driver import User
from tests.waiting import eventually
from tests.zoo.faces.counts import number_before
from tests.zoo.zoo import Miss, Zoo, task_of

TROUBLES = ("failed", "doubtful")


async def check(zoo: Zoo, user: User, patience: float) -> list[Miss]:
    def lagging() -> list[Miss]:
        return [*_verdicts(zoo, user), *_notifications(zoo)]

    with suppress(AssertionError):
        await eventually(lambda: not lagging() and not [*_header(zoo, user)], patience, every=0.5)
    misses = lagging()
    # The rest would only repeat each verdict on which the monitor differs.
    differing = {miss.job for miss in misses if miss.face == "monitor"}
    misses += [] if differing else _header(zoo, user)
    later = [*await _footer(zoo, user), *await _filter(zoo, user)]
    return misses + [miss for miss in later if miss.job not in differing]


def _verdicts(zoo: Zoo, user: User):
    snapshot = user.board.session.snapshot
    seen = {task.id: snapshot.verdict(task).outcome for job in snapshot.jobs for task in job.tasks}
    for job in zoo.jobs:
        for task in job.tasks:
            if seen.get(task) != zoo.outcome(task):
                yield Miss(job, "monitor", f"{task} is {seen.get(task)}, and in the list {zoo.outcome(task)}")


def _notifications(zoo: Zoo):
    events = [json.loads(line) for line in zoo.events.read_text().split("\n")[:-1]]
    yield from _stalls(zoo, [event for event in events if event["cause"] == "stalled"])
    failures = (event for event in events if event["kind"] == "failed")
    titles = {task_of(task["id"]): event["title"] for event in failures for task in event["tasks"]}
    for job in zoo.jobs:
        # A first run that failed is announced or not, according to how soon the second followed.
        for task in job.siblings if job.has_sequel or job.fate.healed_by else job.tasks:
            if (task in titles) != (zoo.outcome(task) == "failed"):
                said = f"announced as failed: {titles[task]}" if task in titles else "not announced"
                yield Miss(job, "notification", f"{task} is {zoo.outcome(task)}, and was {said}")


def _stalls(zoo: Zoo, events: list[dict]):
    """A hang is announced before it is two minutes old, and no other silence ever is."""
    titles = {task_of(task["id"]): event["title"] for event in reversed(events) for task in event["tasks"]}
    for job in zoo.jobs:
        title = titles.get(job.task, "")
        if not title.startswith("Silent for 1m") if job.fate.hangs else title:
            yield Miss(job, "stall", title or "not announced")


def _header(zoo: Zoo, user: User):
    header = user.screen.splitlines()[0]
    lines = len(zoo.ask("jobs")["needs_you"])
    if number_before("needs? you", header) != lines:
        yield Miss(None, "header", f"{' '.join(header.split())}, and `jobs` has {lines} lines in Needs you")


async def _footer(zoo: Zoo, user: User) -> list[Miss]:
    footers = {}
    await user.press("home")
    for _ in user.board.selection.jobs:
        row = user.board.selection.job.id
        # On an array's row, `r` takes only what has failed. A doubtful task has the key in its own cell.
        if zoo.listed.get(f"{row}_1", {}).get("outcome") == "doubtful":
            await user.press("enter", "home", "right")
            footers[row] = user.screen.splitlines()[-1]
            await user.press("escape")
        else:
            footers[row] = user.screen.splitlines()[-1]
        await user.press("down")
    misses = []
    for job in zoo.jobs:
        verbs = [(zoo.listed[task]["remedy"] or {}).get("verb") for task in job.tasks]
        if (" r " in f" {footers[job.id]}") != ("requeue" in verbs):
            misses.append(Miss(job, "footer", f"{footers[job.id]!r}, and the remedies are {verbs}"))
    return misses


async def _filter(zoo: Zoo, user: User) -> list[Miss]:
    misses = []
    for word in TROUBLES:
        await user.press("f")
        await user.sees("Filter")
        await user.press(*word, "enter")
        await user.until(lambda word=word: user.app.screen is user.board and user.board.selection.filter == word)
        shown = {job.id for job in user.board.selection.jobs}
        for job in zoo.jobs:
            if (job.id in shown) != (word in map(zoo.outcome, job.tasks)):
                misses.append(Miss(job, "filter", f"`{word}` {'shows' if job.id in shown else 'hides'} it"))
        await user.press("escape")
    return misses
