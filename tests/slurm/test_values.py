"""Spellings of other Slurm versions and sites, which the lab cannot produce."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.model.jobs import Phase, Task
from svigil.backend.slurm import values
from svigil.backend.slurm.features import Features
from svigil.backend.slurm.queue import sacct, squeue
from svigil.backend.slurm.queue.log_paths import Naming, Patterns, with_logs
from svigil.backend.slurm.reasons import never_starts, why_waiting


def output(fields, *records):
    return "".join("".join(record.get(f, "") + values.SEPARATOR for f in fields) + "\n" for record in records)


def queued(**fields):
    [task] = squeue.parse(output(squeue.FIELDS, {"JobArrayID": "7", "JobID": "7", "State": "PENDING", **fields}), 2000)
    return task


@given(st.lists(st.text(), max_size=5), st.sampled_from(["", "Welcome!\nCLUSTER: x\n"]))
def test_any_name_leaves_the_records_apart(names, banner):
    text = banner + output(squeue.FIELDS, *({"JobArrayID": str(n + 1), "Name": name} for n, name in enumerate(names)))
    assert [(task.id, task.name) for task in squeue.parse(text, 0)] == [(str(n + 1), x) for n, x in enumerate(names)]


@given(st.dictionaries(st.sampled_from([*sacct.FIELDS[1:], *squeue.FIELDS[1:]]), st.text()))
def test_no_value_makes_a_parser_crash(junk):
    record = {**junk, "JobID": "7", "JobArrayID": "7"}
    assert len(sacct.parse(output(sacct.FIELDS, record), sacct.FIELDS)) == 1
    assert len(squeue.parse(output(squeue.FIELDS, record), 0)) == 1


def test_records_stay_whole_in_a_long_output():
    text = output(["a", "b"], *({"a": str(n), "b": "x\n" * (n % 50)} for n in range(20_000)))
    assert [row["a"] for row in values.rows(text, ["a", "b"])] == [str(n) for n in range(20_000)]


@pytest.mark.parametrize(
    ("spelled", "count", "first", "throttle"),
    [
        ("123456_[9201-10000%500]", 800, 9201, 500),
        ("5_[0-90:10]", 10, 0, None),
        ("5_[1,3,7-9%2]", 5, 1, 2),
        ("5_[4%2]", 1, 4, 2),
    ],
)
def test_a_pending_range_keeps_its_throttle(spelled, count, first, throttle):
    task = queued(JobArrayID=spelled)
    assert (task.count, task.index, task.throttle) == (count, first, throttle)


@pytest.mark.parametrize(
    ("fields", "gpus"),
    [
        ({"tres-alloc": "cpu=4,gres/gpu=2,gres/gpu:a100=2"}, 2),
        ({"tres-alloc": "cpu=4,gres/gpu:a100=2,gres/gpu:h100=1,gres/gpumem=9"}, 3),
        ({"tres-per-node": "gpu:2", "NumNodes": "3"}, 6),
        ({"tres-per-node": "gres:gpu:a100:4(S:0-1)"}, 4),
        ({"tres-per-node": "gres/gpu"}, 1),
        ({"tres-per-node": "gres/gpu:2080ti:2,gres/tmp:10G"}, 2),
        ({"tres-per-job": "gres/gpu=8"}, 8),
        ({"tres-per-task": "cpu=2,gres/gpu=1", "NumTasks": "5"}, 5),
        ({"tres-per-node": "gres/gpumem:10"}, 0),
    ],
)
def test_gpus_are_counted_in_every_spelling(fields, gpus):
    assert queued(**fields).gpus == gpus


@pytest.mark.parametrize(
    ("spelled", "status"), [("256", (1, None)), ("9", (0, 9)), ("1:0", (1, None)), ("0:11", (0, 11))]
)
def test_an_exit_status_is_read_in_both_forms(spelled, status):
    assert values.exit_status(spelled) == status


def test_time_spent_suspended_does_not_count_against_the_limit():
    task = queued(State="RUNNING", NodeList="n1", StartTime="1000", TimeUsed="5:00")
    assert task.elapsed(2010) == 310


def test_a_node_list_is_spelled_out():
    assert values.hosts("gpu[08-10,12],r[1-2]n[1-2],login") == [
        *("gpu08", "gpu09", "gpu10", "gpu12", "r1n1", "r1n2", "r2n1", "r2n2", "login")
    ]


@pytest.mark.parametrize(
    ("version", "pattern", "path"),
    [
        ((22, 5), "%b-%r-%q", "/w/%b-%r-%q"),
        ((25, 11), "%b-%r-%N", "/w/3-2-n1"),
        ((25, 11), "slurm-%A_%a.out", "/w/slurm-7_13.out"),
        ((22, 5), "/x/%99j", "/x/0000000021"),
    ],
)
def test_a_pattern_follows_the_version(version, pattern, path):
    task = Task(
        id="7_13", job_id="7", raw_id="21", spans=(range(13, 14),), restarts=2, started=1, nodes="n[1-2]", work_dir="/w"
    )
    assert with_logs(task, Patterns(pattern, "", "x"), Naming("u", Features(version), {})).stdout == path


@pytest.mark.parametrize(
    ("reason", "dependency", "words"),
    [
        ("QOSMaxGRESPerUser", "", "you are at your GPU limit"),
        ("AssocGrpCPUMinutesLimit", "", "the CPU budget of your account is used up or reserved"),
        ("AssocGrpJobsLimit", "", "your account is at its running job limit"),
        ("QOSMaxWallDurationPerJobLimit", "", "never starts: it is over the time limit of its QOS for one job"),
        ("ReqNodeNotAvail, Reserved for maintenance", "", "its nodes are reserved for maintenance"),
        ("JobArrayTaskLimit,JobHeldUser", "", "held back by the array's throttle; held by you"),
        ("Dependency", "afterok:5_*(unfulfilled),afterany:6(unfulfilled)", "waiting for 5, 6"),
        ("DependencyNeverSatisfied", "afterok:812_3(failed)", "never starts: 812_3 did not succeed"),
        (
            "Job's QOS not permitted to use this partition (gpu allows long not normal)",
            "",
            "never starts: its QOS is not allowed in this partition",
        ),
        (
            "uid_1000_not_in_group_permitted_to_use_this_partition_(gpu)._groups_allowed:_lab",
            "",
            "never starts: you are in no group that may use this partition",
        ),
        ("SomethingNew", "", "SomethingNew"),
    ],
)
def test_a_pending_reason_is_put_in_plain_words(reason, dependency, words):
    task = Task(id="7", job_id="7", phase=Phase.PENDING, reason=reason, dependency=dependency)
    assert why_waiting(task) == words
    assert bool(never_starts(task)) == words.startswith("never")
