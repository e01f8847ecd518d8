"""The partitions: where there is room, and on what terms."""

from svigil.backend.model.partitions import Capacity, Outage, Room
from svigil.backend.model.text import counted, listed
from svigil.backend.model.units import format_duration, format_size
from svigil.tui.view.amounts import UNKNOWN
from svigil.tui.view.spans import Row, bar, joined, rule, wrapped
from svigil.tui.view.table import Column, table


def capacity_rows(capacity: Capacity, now: float, width: int) -> list[Row]:
    age = format_duration(now - capacity.taken_at)
    status: Row = [(f"stale: {age} old", "bad") if capacity.problem else (f"{age} ago", "muted")]
    columns = [
        Column("", numbers=False, most=max(10, width // 5)),
        *(Column("free GPUs"), Column("free CPUs", rank=1), Column("idle nodes", rank=4), Column("waiting")),
        *(Column("max time"), Column("default time", rank=5), Column("largest node", numbers=False, rank=3)),
        Column("", numbers=False),
    ]
    rows = [rule([("Partitions", "")], width, status=status)]
    rows += table(columns, [_room(room, capacity, 6 if width >= 80 else 0) for room in capacity.rooms], width)
    rows += wrapped(capacity.problem, "bad", width)
    if capacity.nodes_hidden:
        rows += wrapped("This site hides its nodes (PrivateData), so what is free is unknown.", "muted", width)
    if capacity.own_jobs_only:
        rows += wrapped("This site hides other users' jobs, so only yours count as waiting.", "muted", width)
    return [*rows, [], *_outages(capacity.outages, now, width)] if capacity.outages else rows


def _outages(outages: tuple[Outage, ...], now: float, width: int) -> list[Row]:
    columns = [
        *(Column("nodes", numbers=False, most=width // 3), Column("state", numbers=False), Column("for", rank=1)),
        *(Column("in", numbers=False, most=width // 4, rank=2), Column("reason", numbers=False)),
    ]
    rows: list[list[Row | str]] = [
        [
            listed(outage.nodes, 2 if width >= 100 else 1),
            [(outage.state, "warning")],
            format_duration(now - outage.since) if outage.since else "",
            [
                (
                    counted(len(outage.partitions), "partition")
                    if outage.partitions[2:]
                    else listed(outage.partitions),
                    "muted",
                )
            ],
            outage.reason,
        ]
        for outage in outages
    ]
    count = counted(sum(len(outage.nodes) for outage in outages), "node")
    return [rule([("Out of service", ""), (f"  {count}", "muted")], width), *table(columns, rows, width)]


def _room(room: Room, capacity: Capacity, gauge: int) -> list[Row | str]:
    partition = room.partition
    types = "/".join(dict.fromkeys(name for kind in partition.node_kinds for name in kind.gpu_types))
    gpus = f"{partition.gpus_per_node} {types or 'GPU'}" if partition.gpus_per_node else ""
    node = [gpus, f"{partition.cpus_per_node} CPU", format_size(partition.memory_per_node)] if room.nodes else []
    notes = [
        ("" if partition.state == "UP" else partition.state.lower(), "bad"),
        ("default" if partition.default else "", "accent"),
        ("preemptible" if partition.preemptible else "", "warning"),
        ("hidden" if partition.hidden else "", "muted"),
        (f"at most {counted(partition.max_nodes, 'node')}" if partition.max_nodes else "", "muted"),
    ]
    free = [
        _free(room.free_gpus, room.gpus, max(each.gpus for each in capacity.rooms), gauge),
        _free(room.free_cpus, room.cpus, max(each.cpus for each in capacity.rooms), 0),
        _free(room.idle_nodes, room.nodes, max(each.nodes for each in capacity.rooms), 0),
    ]
    if capacity.nodes_hidden:
        free = [[UNKNOWN] for _ in free]
    return [
        [(partition.name, "bold")],
        *free,
        [(f"{room.pending:,}", "" if room.pending else "muted")],
        format_duration(partition.max_time) if partition.max_time else "none",
        [(format_duration(partition.default_time) if partition.default_time else "max", "muted")],
        [(", ".join(filter(None, node)), "muted")],
        joined(notes),
    ]


def _free(free: int, total: int, largest: int, gauge: int) -> Row:
    if not total:
        return [("none", "muted")]
    digits = len(f"{largest:,}")
    counts: Row = [(f"{free:>{digits},}", "" if free else "muted"), (f"/{total:<{digits},}", "muted")]
    return [*bar([(free / total, "good")], gauge), (" ", ""), *counts] if gauge else counts
