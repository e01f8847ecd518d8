"""A run among its peers: a box plot for each figure, the outliers by name, and a scatter of two figures."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from svigil.backend.model.text import counted, listed
from svigil.backend.model.units import format_duration, format_size
from svigil.backend.usage.peers import FEWEST, USUAL, Box, Peers
from svigil.tui.view.amounts import amount, energy_words, flops_words, percent, watts
from svigil.tui.view.figures import Dot, Scale, Scatter, time_words
from svigil.tui.view.spans import Row, Span, rule, wrapped
from svigil.tui.view.table import Column, table

RUN: Span = ("•", "text")
OUTLIER: Span = ("○", "warning")
SELECTED: Span = ("●", "accent bold")


class FigureLook(NamedTuple):
    title: str
    words: Callable[[float], str]


LOOKS = {
    "elapsed": FigureLook("time", time_words),
    "cpu_efficiency": FigureLook("CPU", percent),
    "gpu_use": FigureLook("GPU", percent),
    "memory": FigureLook("memory", format_size),
    "gpu_memory": FigureLook("GPU memory", format_size),
    "gpu_power": FigureLook("GPU power", watts),
    "cpi": FigureLook("CPI", "{:.2f}".format),
    "stalled_share": FigureLook("stalled", percent),
    "flops": FigureLook("CPU flop/s", flops_words),
    "memory_traffic": FigureLook("≈ bandwidth", format_size),
    "queue_wait": FigureLook("wait", time_words),
    "memory_efficiency": FigureLook("of --mem", percent),
    "memory_per_core": FigureLook("memory a core", format_size),
    "time_efficiency": FigureLook("of --time", percent),
    "cpu_hours": FigureLook("CPU-hours", amount),
    "gpu_hours": FigureLook("GPU-hours", amount),
    "billing_hours": FigureLook("billing-hours", amount),
    "gpu_energy": FigureLook("GPU energy", energy_words),
    "cpus": FigureLook("cores", "{:.3g}".format),
    "gpus": FigureLook("GPUs", "{:.3g}".format),
    "nodes": FigureLook("nodes", "{:.3g}".format),
}


def usual_figures(peers: Peers) -> list[str]:
    return [figure for figure in USUAL if figure in peers.boxes]


def telling_figures(peers: Peers) -> list[str]:
    """The usual ones, and the others in which runs differ."""
    return [figure for figure, box in peers.boxes.items() if figure in USUAL or len(set(box.values.values())) > 1]


def first_pair(peers: Peers, selected: Collection[str]) -> list[str]:
    """Two figures worth a scatter: the selected runs have them, and those in which they stand out come first."""

    def merit(figure: str) -> tuple[bool, bool, bool]:
        box = peers.boxes[figure]
        has_them = not selected or any(task in box.values for task in selected)
        return has_them, any(task in selected for task in box.outliers), 2 * len(box.values) > len(peers.runs)

    return sorted(usual_figures(peers), key=merit, reverse=True)[:2]


def heading(peers: Peers, selected: Collection[str], width: int) -> Row:
    facts = f"  {counted(len(peers.runs), 'run')} of this {peers.by} in {format_duration(peers.seconds)}"
    key = [SELECTED, (f" {listed(list(selected), 1)}  ", "muted")] if selected else []
    return rule([(peers.name, ""), (facts, "muted")], width, status=[*key, OUTLIER, (" outlier", "muted")])


def box_rows(
    peers: Peers, figures: Sequence[str], selected: Collection[str], width: int, cursor: str = ""
) -> list[Row]:
    """Each from its least to its most, on a scale of its own."""
    own = list(selected) if len(selected) == 1 else []
    columns = [Column("", numbers=False), Column("runs", rank=1), Column("least"), Column(""), Column("most")]
    columns += [Column("median"), *map(Column, own)]

    def rows(cells: int) -> list[Row]:
        lines: list[list[Row | str]] = []
        for figure in figures:
            box = peers.boxes[figure]
            title, words = LOOKS[figure]
            least: Row = [(words(min(box.values.values())), "muted")]
            most: Row = [(words(max(box.values.values())), "muted")]
            line: list[Row | str] = [[(title, "accent bold" if figure == cursor else "")]]
            line += [[(f"{len(box.values):,}", "muted")], least, _box(box, selected, cells), most, words(box.median)]
            lines.append([*line, *(_own_value(box, task, words) for task in own)])
        return table(columns, lines, width)

    beside = max(len("".join(text for text, _ in row).rstrip()) for row in rows(1))
    titles, *lines = rows(max(9, min(80, width - beside - 1)))
    if cursor in figures:
        lines[figures.index(cursor)][:1] = [("▌", "accent")]  # in place of the margin
    return [titles, *lines]


def outlier_rows(peers: Peers, figures: Sequence[str], width: int) -> list[Row]:
    found = {figure: peers.boxes[figure] for figure in figures if peers.boxes[figure].outliers}
    if not found:
        is_enough = any(len(peers.boxes[figure].values) >= FEWEST for figure in figures)
        return wrapped(
            "No run stands out." if is_enough else f"It takes {FEWEST} runs to tell an outlier.", "muted", width
        )
    indent = max(len(LOOKS[figure].title) for figure in found) + 5
    rows = []
    for figure, box in found.items():
        title, words = LOOKS[figure]
        named = listed([f"{task} {words(box.values[task])}" for task in box.outliers], max(2, width // 22), " · ")
        rows += wrapped(named, "", width, (f" {OUTLIER[0]} {title}".ljust(indent), "warning"))
    return rows


def scatter(peers: Peers, y: str, x: str, selected: Collection[str]) -> Scatter:
    xs = peers.boxes[x]
    ys = peers.boxes[y]
    outliers = {*xs.outliers, *ys.outliers}

    def dot(task: str) -> Dot:
        mark = SELECTED if task in selected else OUTLIER if task in outliers else RUN
        is_named = task in outliers or list(selected) == [task]
        return Dot(xs.values[task], ys.values[task], mark, task if is_named else "")

    tasks = sorted(xs.values.keys() & ys.values.keys(), key=lambda task: (task in selected, task in outliers, task))
    return Scatter(list(map(dot, tasks)), f"{LOOKS[y].title} against {LOOKS[x].title}", LOOKS[x].words, LOOKS[y].words)


def _own_value(box: Box, task: str, words: Callable[[float], str]) -> Row:
    if task not in box.values:
        return [("–", "muted")]
    return [(words(box.values[task]), "warning bold" if task in box.outliers else "accent")]


def _box(box: Box, selected: Collection[str], cells: int) -> Row:
    scale = Scale.over([min(box.values.values()), max(box.values.values())])
    low, lower, median, upper, high = (
        scale.cell(value, cells) for value in (box.low, box.lower_quartile, box.median, box.upper_quartile, box.high)
    )
    row: Row = [("─", "muted") if low <= cell <= high else (" ", "") for cell in range(cells)]
    row[low] = ("├", "muted")
    row[high] = ("┤", "muted")
    row[lower : upper + 1] = [("━", "text")] * (upper - lower + 1)
    row[median] = ("┃", "text bold")
    for tasks, mark in ((box.outliers, OUTLIER), (selected, SELECTED)):
        for task in tasks:
            if task in box.values:
                row[scale.cell(box.values[task], cells)] = mark
    return row
