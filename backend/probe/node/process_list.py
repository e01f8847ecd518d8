"""A row for each of a job's processes on one node, with its rank."""

from contextlib import suppress
from typing import Any, Dict, List

from svigil.backend.probe.node import ranks
from svigil.backend.probe.node.processes import Process, words

MOST_ROWS = 128


class ProcessList:
    def __init__(self) -> None:
        self._before: Dict[str, Process] = {}
        self._members: Dict[str, ranks.Member] = {}
        self._ranks: Dict[str, ranks.Rank] = {}

    def rows(self, processes: Dict[str, Process], seconds: float) -> List[Dict[str, Any]]:
        """The busiest first, over the `seconds` since the last call."""
        self._learn_ranks(processes)
        rows: List[Dict[str, Any]] = []
        for pid, member in self._members.items():
            process = processes[pid]
            before = self._before.get(pid)
            used = process.own_time - (before.own_time if before and before.born == process.born else 0)
            rows.append(
                {
                    "pid": int(pid),
                    "rank": self._ranks[pid].number if pid in self._ranks else None,
                    "command": [word[:100] for word in member.command[:8]],
                    "cpu": round(used / seconds, 2),
                    "memory": process.memory,
                    "threads": process.threads,
                }
            )
        self._before = processes
        return sorted(rows, key=lambda row: (-row["cpu"], -row["memory"]))[:MOST_ROWS]

    def _learn_ranks(self, processes: Dict[str, Process]) -> None:
        """An environment is read again only when its process has begun another program."""
        members = {}
        for pid, process in processes.items():
            with suppress(OSError):  # it has just ended
                known = self._members.get(pid)
                if known and known.command == words(pid, "cmdline"):
                    members[pid] = known
                else:
                    members[pid] = ranks.member_of(pid, process.parent, process.own_time)
        members = {pid: member for pid, member in members.items() if member.command}  # a zombie has none
        if members != self._members:
            self._members = members
            self._ranks = ranks.ranks_of(members)
