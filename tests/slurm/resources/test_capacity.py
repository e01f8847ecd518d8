import re
from collections import Counter

import pytest

from svigil.backend.model.partitions import Partition
from svigil.backend.slurm.resources import capacity, partitions
from svigil.tui.view.capacity import capacity_rows
from tests.waiting import until


@pytest.mark.parametrize(
    ("gres", "count"),
    [
        ("(null)", 0),
        ("gpu:8", 8),
        ("gpu:gen:8(S:0-1)", 8),
        ("gpu:a100:4(S:0,2),gpu:1g.5gb:2,shard:32,gpfs:ess:1", 6),
        ("gpu:(null):3(IDX:0,2-3),mps:0", 3),
        ("gpu:gh200:0(IDX:N/A)", 0),
    ],
)
def test_gpus_are_counted_in_each_spelling(gres, count):
    assert partitions.gpus_in(gres) == count


@pytest.mark.parametrize(
    ("state", "cpus", "free", "outage"),
    [
        ("mixed", "8/72/0/80", 3, None),
        ("idle~", "0/80/0/80", 3, None),
        ("planned", "0/80/0/80", 3, None),
        ("allocated", "80/0/0/80", 0, None),
        ("reserved", "0/80/0/80", 0, None),
        ("draining", "8/72/0/80", 0, "draining"),
        ("drained*", "0/0/80/80", 0, "drained"),
        ("idle*", "0/80/0/80", 0, "not responding"),
        ("mixed$", "8/72/0/80", 0, "maint"),
    ],
)
def test_a_gpu_is_free_only_where_a_job_could_start(state, cpus, free, outage):
    row = dict(zip(capacity.NODE_FIELDS, ("n1", "p", state, cpus, "gpu:4", "gpu:1", "Unknown", "none"), strict=True))
    [room] = capacity.rooms({"p": Partition(name="p")}, [row], Counter())
    assert (room.free_gpus, room.gpus) == (free, 4)
    assert [found.state for found in capacity.outages([row])] == ([outage] if outage else [])


async def test_limits_are_read_for_hidden_partitions_too(lab, cluster):
    lab.control("admin", "scontrol", "update", "PartitionName=short", "Hidden=YES")
    try:
        found = await partitions.partitions(cluster.slurm)
    finally:
        lab.control("admin", "scontrol", "update", "PartitionName=short", "Hidden=NO")
    workq, short = found["workq"], found["short"]
    assert (workq.default, workq.max_time, workq.default_time, workq.node_count) == (True, 86400, 4 * 3600, 4)
    assert (workq.cpus_per_node, workq.gpus_per_node, workq.memory_per_node) == (288, 4, 460_000 << 20)
    assert (short.hidden, short.max_time, short.default_time, short.node_count) == (True, 3600, None, 2)
    assert [name for name, partition in found.items() if partition.preemptible] == ["scavenger"]
    assert (found["scavenger"].priority_tier, found["urgent"].priority_tier) == (1, 2)


async def test_capacity_counts_what_is_free_waiting_and_drained(lab, cluster):
    lab.control("admin", "scontrol", "update", "NodeName=node3", "State=DRAIN", "Reason=bad GPU, ticket|4")
    try:
        sweep = lab.submit("-p", "short", "--gpus=3", "-c", "8", "--array=0-4", "--wrap", "sleep 300")
        lab.submit("-p", "short", "--hold", "--wrap", "true")
        until(lambda: "RUNNING" in lab.states(sweep).values())
        found = await capacity.capacity(cluster.slurm)
    finally:
        lab.control("admin", "scontrol", "update", "NodeName=node3", "State=RESUME")
    short, workq, [outage] = found.room("short"), found.room("workq"), found.outages
    assert (short.free_gpus, short.gpus, short.free_cpus, short.cpus, short.pending) == (1, 8, 280, 576, 4)
    assert (workq.free_gpus, workq.idle_nodes, workq.pending) == (9, 2, 0)
    assert (outage.nodes, outage.state, outage.reason) == (("node3",), "drained", "bad GPU, ticket|4")


async def test_a_site_that_hides_its_nodes_still_shows_its_partitions(strict_cluster):
    found = await capacity.capacity(strict_cluster.slurm)

    text = "\n".join("".join(words for words, _ in row) for row in capacity_rows(found, found.taken_at, 120))
    assert (found.nodes_hidden, found.problem) == (True, "")
    assert re.search(r"debug +unknown +unknown +unknown +0 +4h", text)
    assert "This site hides its nodes" in text
