"""A run's GPUs, nodes, processes and CPU counts, one by one."""

import os
import shlex
from collections.abc import Callable, Sequence

from svigil.backend.model.samples import GpuUse, ProcessUse
from svigil.backend.model.units import format_size
from svigil.backend.model.usage import NodeUse, share
from svigil.tui.view.amounts import UNKNOWN, energy_words, known, percent, watts
from svigil.tui.view.spans import Row, bar
from svigil.tui.view.table import Column, more, table

Cell = Callable[[GpuUse], Row | str | None]  # None: the GPU does not give it


def gpu_rows(gpus: Sequence[GpuUse], most: int, width: int) -> list[Row]:
    """Of more than `most`, the least busy. A column that no GPU fills is left out."""
    shown = gpus if len(gpus) <= most else sorted(gpus, key=lambda gpu: gpu.use or 0)[:most]
    cells: dict[Column, Cell] = {
        Column("GPU", numbers=False): lambda gpu: f"{gpu.node}:{gpu.index}",
        Column("", numbers=False, rank=5): lambda gpu: None if gpu.use is None else bar([(gpu.use, "accent")], 10),
        Column("use"): lambda gpu: known(gpu.use, percent),
        Column("memory", rank=1): lambda gpu: _of(gpu.memory, gpu.memory_limit, format_size),
        Column("power"): lambda gpu: _of(gpu.power, gpu.power_limit, watts),
        Column("energy", rank=4): lambda gpu: None if gpu.energy is None else energy_words(gpu.energy),
        Column("MHz", rank=3): lambda gpu: _of(gpu.clock, gpu.top_clock, "{:.0f}".format),
        Column("°C", rank=2): lambda gpu: None if gpu.temperature is None else f"{gpu.temperature:.0f}",
        Column("ECC", rank=1): _errors,
        Column("slowed by", numbers=False): _slowdowns,
    }
    filled = {column: cell for column, cell in cells.items() if any(cell(gpu) is not None for gpu in shown)}
    rows = [[_filled(cell(gpu)) for cell in filled.values()] for gpu in shown]
    return table(list(filled), rows, width) + more(len(gpus) - len(shown)) if gpus else []


def node_rows(nodes: Sequence[NodeUse], elapsed: float, most: int, width: int) -> list[Row]:
    """The least busy first."""
    busy = {node: share(node.cpu_time, (node.cores or 0) * elapsed) for node in nodes}
    rows: list[list[Row | str]] = [
        [node.node, known(busy[node], percent), _filled(_of(node.memory, node.memory_limit, format_size))]
        for node in sorted(nodes, key=lambda node: busy[node] or 0)[:most]
    ]
    return table([Column("node", numbers=False), Column("CPU"), Column("memory")], rows, width) + more(
        len(nodes) - most
    )


def process_rows(processes: Sequence[ProcessUse], most: int, width: int) -> list[Row]:
    """Of more than `most`, the busiest."""
    busiest = set(sorted(processes, key=lambda each: -each.cpu)[:most])
    columns = [Column("rank"), Column("node", numbers=False), Column("pid", rank=2), Column("CPU"), Column("memory")]
    columns += [Column("threads", rank=1), Column("command", numbers=False)]
    rows: list[list[Row | str]] = [
        [
            [("–", "muted")] if each.rank is None else str(each.rank),
            each.node,
            [(str(each.pid), "muted")],
            percent(each.cpu),
            format_size(each.memory),
            str(each.threads),
            shlex.join([*map(os.path.basename, each.command[:1]), *each.command[1:]]),
        ]
        for each in processes
        if each in busiest
    ]
    return table(columns, rows, width) + more(len(processes) - most) if processes else []


def _filled(cell: Row | str | None) -> Row | str:
    return [UNKNOWN] if cell is None else cell


def _of(part: float | None, whole: float | None, spell: Callable[[float], str]) -> Row | None:
    if part is None:
        return None
    return [(spell(part), ""), (f"/{spell(whole)}" if whole else "", "muted")]


def _errors(gpu: GpuUse) -> Row | None:
    if gpu.uncorrected:
        return [(f"✗ {gpu.uncorrected:,.0f}", "bad")]
    if gpu.corrected:
        return [(f"{gpu.corrected:,.0f} corrected", "muted")]
    return None if gpu.uncorrected is None else [("none", "muted")]


def _slowdowns(gpu: GpuUse) -> Row | None:
    if gpu.hot is None:
        return None
    causes = {"heat": gpu.hot, "hardware": gpu.braked, "power cap": gpu.capped}
    words = ", ".join(f"{cause} {percent(part)}" for cause, part in causes.items() if part)
    return [(words or "nothing", "warning" if gpu.hot or gpu.braked else "muted")]
