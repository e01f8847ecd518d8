"""Each node's state and room, and the user's jobs on it."""

from svigil.backend.model.ids import folded
from svigil.backend.model.nodes import Node, Nodes
from svigil.backend.model.text import counted, listed
from svigil.backend.model.units import format_size
from svigil.tui.view.spans import Row, joined, wrapped
from svigil.tui.view.table import Column, table

_COLUMNS = (
    Column("", numbers=False),
    Column("node", numbers=False, most=24),
    Column("state", numbers=False),
    Column("free GPUs"),
    Column("free CPUs", rank=1),
    Column("free memory", rank=2),
    Column("partitions", numbers=False, most=24, rank=3),
    Column("your jobs, or reason", numbers=False, least=24),
)


def node_rows(found: Nodes, remedy: str, width: int) -> list[Row]:
    """`remedy` says how to rerun what has failed on the suspects."""
    rows = []
    for node in (node for node in found.nodes if node.is_suspect):
        words = (
            f"{len(node.faults):,} of your {counted(node.runs, 'run')} on {node.name} failed for the cluster's reasons"
        )
        rows += wrapped(f"{words}, which is more than chance allows.", "warning", width, (" ! ", "warning bold"))
    if found.exclude:
        advice = f"Submit with --exclude={found.exclude}" + (f", and {remedy}" if found.rerun else "")
        rows += [*wrapped(advice, "", width, ("   ", "")), []]
    return [*rows, *wrapped(found.problem or "", "bad", width), *table(_COLUMNS, list(map(_cells, found.nodes)), width)]


def _cells(node: Node) -> list[Row | str]:
    def share(free: str, whole: str, is_any: object) -> Row:
        return [(free, "" if is_any else "muted"), (f"/{whole}", "muted")]

    is_usual = node.state in ("idle", "mixed", "allocated", "completing", "planned")
    return [
        [("!" if node.is_suspect else "●" if node.jobs else "", "warning bold" if node.is_suspect else "accent")],
        node.name,
        [(node.state, "muted" if is_usual else "warning")],
        share(str(node.free_gpus), str(node.gpus), node.free_gpus) if node.gpus else "",
        share(str(node.free_cpus), str(node.cpus), node.free_cpus),
        share(format_size(node.free_memory) if node.free_memory else "0", format_size(node.memory), node.free_memory),
        [(",".join(node.partitions), "muted")],
        joined([(listed(folded(node.jobs), 6, " "), ""), (node.reason or "", "warning")]),
    ]
