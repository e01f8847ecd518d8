"""The top of the screen: where, how much, and how fresh."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from svigil.backend.model.findings import Concern
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.units import HOUR, format_duration
from svigil.backend.model.verdict import Outcome
from svigil.tui.view.looks import OUTCOMES, look_of_concern
from svigil.tui.view.spans import DOT, Row, bar, fit, joined, on, spread, width_of

TITLE = " svigil "
_COUNTED = (Outcome.RUNNING, Outcome.PENDING, Outcome.UNCHECKED)
Notice = tuple[str, str]  # a sentence and its style


def header_rows(clusters: Sequence[tuple[Snapshot, Row]], width: int) -> list[Row]:
    """A row for each cluster and its flags, since each has its own GPUs and its own age."""
    longest = max(len(snapshot.cluster) for snapshot, _ in clusters)
    rows: list[Row] = []
    for snapshot, flags in clusters:
        lead = (" " * len(TITLE) if rows else TITLE, "accent bold")
        rows.append(_header_row(snapshot, [lead, (f" {snapshot.cluster:{longest}}", "bold"), *flags], width))
    return rows


def _header_row(snapshot: Snapshot, name: Row, width: int) -> Row:
    """The fullest wording that fits."""
    queue = snapshot.queue
    if queue.polled_at is None:
        return on(spread(name, [("no data " if queue.outage else "connecting… ", "muted")], width), "surface")
    age = format_duration(snapshot.taken_at - queue.polled_at)
    style = "bad bold" if queue.outage else "muted"
    tally = snapshot.total
    for brevity in range(5):
        if queue.outage:
            freshness = f"stale: {age} old "
        elif brevity < 2:
            freshness = f"queue {age} ago "
        else:
            freshness = f"{age} ago "
        gap = (" " * (4, 2, 2, 1, 1)[brevity], "")
        title = name[1:] if brevity > 2 else name
        left = [*title, gap, *_gpus(snapshot, brevity), gap, *_counts(tally, snapshot.concerns, brevity), (" ", "")]
        if width_of(left) + len(freshness) <= width:
            break
    return on(spread(left, [(freshness, style)], width), "surface")


def notices_of(snapshot: Snapshot, expires_at: float | None, renew: str | None, *, is_alone: bool) -> list[Notice]:
    """What is down, and what svigil is doing without. An empty list of jobs tells of a lone cluster's outage."""
    queue = snapshot.queue
    notices = [(str(queue.outage), "bad")] if queue.outage and (queue.jobs or not is_alone) else []
    if queue.accounting_outage and not queue.outage:
        notices.append((str(queue.accounting_outage), "warning"))
    if expires_at and 0 < (left := expires_at - snapshot.taken_at) < HOUR:
        advice = f" Run `{renew}`." if renew else ""
        notices.append((f"Your ssh certificate expires in {format_duration(left)}.{advice}", "warning"))
    return notices + [(notice, "warning") for notice in snapshot.notices]


def colleagues_notices(snapshot: Snapshot) -> list[Notice]:
    queue = snapshot.queue
    age = f"are {format_duration(snapshot.taken_at - queue.polled_at)} old" if queue.polled_at else "are unknown"
    outages = [f"Colleagues' jobs {age}. {queue.outage}"] if queue.outage else []
    return [(notice, "warning") for notice in (*outages, *snapshot.notices)]


def notice_rows(notices: Sequence[Notice], width: int) -> list[Row]:
    return [
        fit([(f" {' ' if number else '!'} {line}", style)], width)
        for text, style in notices
        for number, line in enumerate(textwrap.wrap(text, max(20, width - 4), max_lines=3, placeholder="…"))
    ]


def _gpus(snapshot: Snapshot, brevity: int) -> Row:
    used = snapshot.queue.gpus_in_use
    cap = snapshot.gpu_cap
    if brevity > 3:
        return []
    if not cap:
        return [("GPUs ", "muted"), (str(used), "")]
    style = "bad" if used > cap else "accent"
    gauge = [*bar([(used / cap, style)], 12 if brevity == 0 else 8), (" ", "")] if brevity < 2 else []
    return [("GPUs ", "muted"), *gauge, (f"{used}/{cap}", "bad" if used > cap else "")]


def _counts(tally: Counter[Outcome], concerns: Sequence[Concern], brevity: int) -> Row:
    """A failure counts only while it has a line in "Needs you", and so no longer once it is mended or dismissed."""
    short = {Outcome.RUNNING: "run", Outcome.PENDING: "wait"} if brevity > 1 else {}
    counts: Row = [(f"{tally[each]:,} {short.get(each, OUTCOMES[each].word)}", "") for each in _COUNTED if tally[each]]
    if concerns:
        verb = "need" if concerns[1:] else "needs"
        counts.append((f"{len(concerns):,} {verb} you", look_of_concern(concerns[0].kind).style))
    return joined(counts, " " if brevity > 2 else DOT)
