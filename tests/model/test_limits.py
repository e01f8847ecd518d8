"""The rules of precedence that the strict lab does not have."""

from msgspec.structs import replace

from svigil.backend.model.limits import Shape
from svigil.backend.model.partitions import AccessRule, NodeKind, Partition
from svigil.backend.slurm.resources.limits import QOS_FIELDS, USER_FIELDS, parse

GB = 1 << 30
NODES = (NodeKind(count=4, cpus=8, memory=100 * GB, gpus=4),)


def site(qos=(), user=None, accounts=(), enforced=True, **partition):
    rows = [dict.fromkeys(QOS_FIELDS, "") | row for row in ({"Name": "normal"}, *qos)]
    own = dict.fromkeys(USER_FIELDS, "") | {"Account": "lab"} | (user or {})
    above = [dict(zip(("Account", "ParentName", "GrpTRES"), row, strict=True)) for row in accounts]
    limits = parse(rows, [own], above, enforced=enforced)
    return replace(limits, partitions={"p": Partition(name="p", node_kinds=NODES, **partition)}, default_account="lab")


def said(limits, **shape):
    return [objection.words for objection in limits.objections(Shape(partition="p", **shape))]


def test_a_qos_can_outrank_that_of_the_partition():
    qos = [{"Name": "brief", "MaxWall": "01:00:00"}, {"Name": "over", "MaxWall": "05:00:00", "Flags": "OverPartQOS"}]
    limits = replace(site(qos), partitions={"p": Partition(name="p", qos="brief")})

    assert limits.longest_time(Shape(partition="p")) == (3600, "QOS brief")
    assert limits.longest_time(Shape(partition="p", qos="over")) == (5 * 3600, "QOS over")


def test_limits_that_are_not_enforced_bind_nothing():
    assert not said(site([{"Name": "normal", "MaxWall": "01:00:00"}], enforced=False), time_limit=7200)


def test_a_budget_of_minutes_for_one_job_bounds_its_time():
    limits = site([{"Name": "normal", "MaxTRESMins": "gres/gpu=240"}])

    assert said(limits, gpus=4, time_limit=7200) == ["a limit of 2h is more than QOS normal allows: 1h"]
    assert not said(limits, gpus=2, time_limit=7200) and not said(limits, time_limit=1e6)


def test_the_group_limit_and_the_access_of_a_parent_account_count():
    accounts = [("lab", "school", ""), ("school", "root", "mem=50G"), ("root", "", "")]
    limits = site(accounts=accounts, account_rule=AccessRule(allowed=("school",)))

    assert said(limits, memory=60 * GB) == ["account school allows in all only 50G of memory, not 60G of memory"]
    assert limits.most_memory(Shape(partition="p", nodes=2)) == 25 * GB
    assert not limits.unknown(Shape(partition="p"), grows=True)


def test_hidden_and_relative_limits_are_unknown_to_a_job_that_grows():
    limits = site([{"Name": "normal", "MaxTRES": "cpu=10", "Flags": "Relative"}])

    assert not said(limits, cpus=64) and not limits.unknown(Shape(partition="p"), grows=False)
    assert len(limits.unknown(Shape(partition="p"), grows=True)) == 2


def test_a_minimum_a_gpu_type_and_a_group():
    limits = site([{"Name": "normal", "MinTRES": "gres/gpu=1", "MaxTRESPerNode": "gres/gpu:a100=2,billing=1"}])
    closed = replace(site(group_rule=AccessRule(allowed=("owners",))), groups=frozenset({"users"}))

    assert said(limits) == ["QOS normal wants at least 1 GPU"]
    assert said(limits, gpus=3, gpu_type="a100") == ["QOS normal allows on a node only 2 GPUs, not 3 GPUs"]
    assert not said(limits, gpus=3, gpu_type="v100") and not said(limits, gpus=4, gpu_type="a100", nodes=2)
    assert said(closed) == ["partition p takes only group owners, which you are not in"]


def test_what_a_node_keeps_for_itself_is_not_to_be_had():
    limits = replace(site(), reserved_memory=4 * GB)

    assert limits.most_memory(Shape(partition="p")) == 96 * GB
    assert said(limits, memory=98 * GB) and not said(limits, memory=96 * GB)
    assert site(max_memory=10 * GB).most_memory(Shape(partition="p")) == 10 * GB
