import pytest

from svigil.backend.diagnosis.culprit import with_culprit
from svigil.backend.diagnosis.root_cause import diagnose_logs
from svigil.backend.model.jobs import LogFile
from svigil.backend.model.setup import Setup
from tests.logs.samples import lines, read, traceback
from tests.monitor.queues import task

WATCHDOG = (
    "[rank{0}]:[E301 10:00:00.000 ProcessGroupNCCL.cpp:616] [Rank {0}] Watchdog caught collective operation timeout: "
    "WorkNCCL(SeqNum=41, OpType=ALLREDUCE, Timeout(ms)=600000) ran for 600003 milliseconds before timing out."
)
STATUS = (
    "[rank{0}]:[E301 10:00:00.000 ProcessGroupNCCL.cpp:1785] [PG ID {group} PG GUID {group} Rank {0}] "
    "Timeout at NCCL "
    "work: {1}, last enqueued NCCL work: {1}, last completed NCCL work: 40.\n"
)
FORCED = "W0301 10:00:00.000 7 api.py:916] Unable to shutdown process 91 via 15, forcefully exiting via 9\n"
GLOO = (
    "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 15000ms for recv operation to complete"
)


def waited(*ranks):
    return "".join(traceback(GLOO, f"[rank{rank}]: ") for rank in ranks)


def torchrun(code, failed, *others):
    entry = "  rank      : {0} (local_rank: {1})\n  exitcode  : 1 (pid: 9{0})\n"
    report = "".join(entry.format(rank, rank % 4) for rank in (*others, failed))
    first = f"failed (exitcode: {code}) local_rank: {failed % 4} (pid: 9{failed})"
    return f"E0301 10:00:00.000 7 api.py:1002] {first}\n{report}"


def diagnosed(text, size=None, nodes="n[1-2]"):
    logs = [read(text)]
    return with_culprit(diagnose_logs(logs), logs, task("7", nodes=nodes, setup=Setup(ranks=size)))


def culprit_in(text, **options):
    culprit = diagnosed(text, **options).culprit
    return culprit and str(culprit)


@pytest.mark.parametrize(
    ("text", "size", "expected"),
    [
        (traceback("KeyError: 1", "[rank3]: ") + waited(0, 1, 2), None, "rank 3 failed first"),
        (traceback("KeyError: 1", "2: ") + traceback("KeyError: 1", "0: "), None, "rank 2 failed first"),
        (waited(4, 6, 7) + torchrun(-9, 5, 4, 6, 7), None, "rank 5 failed first"),
        (torchrun(-9, 4, 5) + waited(0) + torchrun(1, 0, 1), 8, "rank 4 failed first"),
        (waited(0) + FORCED + torchrun(1, 0, 1) + "  exitcode  : -9 (SIGKILL)\n", 2, "rank 1 never reported"),
        ("srun: error: n2: task 6: Segmentation fault\n", 8, "rank 6 on n2 failed first"),
        (waited(0) + torchrun(1, 0, 1), None, "rank 1 never reported"),
        (waited(0), 2, "rank 1 never reported"),
        (lines(WATCHDOG, (rank for rank in range(64) if rank != 37)), 64, "rank 37 never reported"),
        (
            lines(WATCHDOG, [0]) + "".join(STATUS.format(r, 40 if r == 2 else 41, group=0) for r in range(4)),
            4,
            "rank 2 is behind, at collective 40 of 41",
        ),
        (lines("GLOBAL_RANK: 0, MEMBER: {}/3", (1, 2)) + waited(0), None, "rank 2 never joined"),
        # With these, any name would be a guess.
        (waited(0), None, None),
        (waited(0), 8, None),
        (lines(WATCHDOG, range(8)), 8, None),
        (lines(WATCHDOG, range(2)) + STATUS.format(0, 9, group=1) + STATUS.format(1, 41, group=2), 2, None),
        (traceback("KeyError: 1") + "srun: error: n1: task 0: Exited with exit code 1\n", None, None),
        (traceback("KeyError: 1") + "srun: error: n1: tasks 0-7: Exited with exit code 1\n", 8, None),
    ],
    ids=lambda value: "" if isinstance(value, str) and "\n" in value else None,
)
def test_the_rank_that_the_trouble_began_with(text, size, expected):
    diagnosis = diagnosed(text, size)
    assert (diagnosis.culprit and str(diagnosis.culprit)) == expected
    assert not (expected and "NCCL_DEBUG" in diagnosis.advice)


def labelled(label, text):
    return "".join(f"{label}: {line}\n" for line in text.splitlines())


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("1: [rank13]: ", "rank 13 on n2"),
        (" 0: [rank13]: ", "rank 13 on n1"),
        ("1: [default5]:[rank13]: ", "rank 13 on n2"),
        ("[rank5]:[rank13]: ", "rank 13"),
        ("n2: [rank13]: ", "rank 13 on n2"),
        ("[1,1]<stderr>:[rank13]: ", "rank 13"),
        ("[1,13]<stderr>: ", "rank 13"),
        ("[prterun-n1-4711@1,13]<stderr>: ", "rank 13"),
        ("[13] ", "rank 13"),
        ("[1] [rank13]: ", "rank 13"),
        ("(Worker[rank=13] pid=4711, ip=10.0.0.2) [rank13]: ", "rank 13"),
        # With several tasks on a node, a label tells no node.
        ("13: [rank13]: ", "rank 13"),
        ("1: [rank1]: ", "rank 1"),
        ("3: [rank13]: ", "rank 13"),
    ],
)
def test_a_rank_has_the_number_that_the_innermost_launcher_gave_it(prefix, expected):
    diagnosis = diagnosed(traceback("KeyError: 1", prefix))
    assert str(diagnosis.culprit) == f"{expected} failed first"
    assert diagnosis.finding.frame == "/work/train.py:88 in <module>"


def test_sruns_word_on_a_tasks_node_outranks_the_order_of_the_nodes():
    text = traceback("KeyError: 1", "1: [rank13]: ") + "srun: error: n4: task 1: Exited with exit code 1\n"
    assert culprit_in(text, nodes="n[1-4]") == "rank 13 on n4 failed first"


@pytest.mark.parametrize("prefix", ["1: ", "1: [default1]:"])
def test_sruns_label_is_no_rank_under_torchrun(prefix):
    text = traceback("KeyError: 1", prefix) + labelled(1, torchrun(1, 13, 12))
    assert culprit_in(text) == "rank 13 failed first"


def logged(rank, message):
    return f"[rank{rank}]:[E301 10:00:00.000 ProcessGroupNCCL.cpp:1785] {message}\n"


# As PyTorch 2.3, 2.4, 2.5 and its later releases word them: a group, a timeout, and the signal from another rank.
RELEASES = {
    "2.3": (
        "[PG {0} Rank {1}]",
        "Timeout at NCCL work: {0}, last enqueued NCCL work: {0}, last completed NCCL work: 1.",
        "Received a global timeout from another rank and will start to dump the debug info.",
    ),
    "2.4": (
        "[PG {0} (mesh_tp) Rank {1}]",
        "Exception (either an error or timeout) detected by watchdog at work: {0}, "
        "last enqueued NCCL work: {0}, last completed NCCL work: 1.",
        "Received a global dump signal from rank 0, and will start to dump the debug info.",
    ),
    "2.5": (
        "[PG ID {0} PG GUID {0} Rank {1}]",
        "Timeout at NCCL work: {0}, last enqueued NCCL work: {0}, last completed NCCL work: 1.",
        "Received a dump signal due to a collective timeout from  rank 0 and we will try our best "
        "to dump the debug info.",
    ),
    "later": (
        "[PG ID 1 PG GUID {0}(mesh_tp) Rank {1}]",
        " failure detected by watchdog at work sequence id: {0} "
        "PG status: last enqueued work: {0}, last completed work: 1",
        "Received a dump signal due to a collective timeout from  rank 0 and we will try our best "
        "to dump the debug info.",
    ),
}


def timed_out(members, silent=(), group=1, count=41, release="later"):
    """`members` are the group's global ranks, in its order."""
    name, status, _ = RELEASES[release]
    return "".join(
        logged(rank, f"[Rank {number}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={count})")
        + logged(rank, f"{name.format(group, number)} {status.format(count)}")
        for number, rank in enumerate(members)
        if rank not in silent
    )


def dumped(ranks, count=6, release="later"):
    name, _, signal = RELEASES[release]
    counts = f"Last enqueued NCCL work: {count}, last completed NCCL work: {count}."
    end = "Terminating the process after attempting to dump debug info, due to collective timeout or exception."
    return "".join(
        logged(rank, f"{name.format(0, rank)} {text}") for rank in ranks for text in (f"{signal} {counts}", end)
    )


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("silent", [0, 5, 7])
def test_the_dump_signal_does_not_hide_the_rank_that_never_reported(release, silent):
    diagnosis = diagnosed(timed_out(range(8), [silent], release=release) + dumped(range(8), release=release))
    assert str(diagnosis.culprit) == f"rank {silent} never reported"
    assert "rerun" not in diagnosis.advice and not diagnosis.rerun_helps and diagnosis.fix != "rerun"


WATCHDOG_CASES = {
    "a small group": (timed_out([4, 5, 6, 7], [6]) + dumped(range(16)), "rank 6 never reported"),
    "a group across nodes": (timed_out([1, 9, 17, 25], [1]) + dumped(range(32)), "rank 1 never reported"),
    "one group that holds up another": (
        timed_out([2, 6, 10, 14], [6], group=9) + timed_out([4, 5, 6, 7], [5]) + dumped(range(16)),
        "rank 5 never reported",
    ),
    "behind in the default group": (
        timed_out(range(4), [2], group=0) + dumped([0, 1, 3], 41) + dumped([2], 40),
        "rank 2 is behind, at collective 40 of 41",
    ),
    "behind in another group": (
        timed_out([4, 5, 6, 7], [7]) + timed_out([4, 5, 6, 7], [4, 5, 6], count=39),
        "rank 7 is behind, at collective 39 of 41",
    ),
    "not yet started": (timed_out(range(4), [2], group=0) + dumped([2], -1), "rank 2 began no collective"),
    "ahead in the default group": (
        timed_out(range(8), [3]) + dumped([3], 7) + dumped([0, 1, 2, 4, 5, 6, 7]),
        "rank 3 never reported",
    ),
    "under srun's labels": (
        "".join(
            labelled(node, timed_out(range(64), {37, *range(32 - 32 * node, 64 - 32 * node)}))
            + labelled(node, dumped(range(32 * node, 32 * node + 32)))
            for node in (0, 1)
        ),
        "rank 37 on n2 never reported",
    ),
    # With these, any name would be a guess.
    "all wait": (timed_out(range(8)) + dumped(range(8)), None),
    "only the signal": (dumped(range(7)) + dumped([7], 5), None),
    "a whole group waits": (timed_out([0, 1]) + dumped([0, 1], 5) + dumped(range(2, 8)), None),
    "a group of unknown size": (timed_out([4, 5, 6, 7], [7]) + dumped(range(16)), None),
    "an uneven group": (timed_out([0, 1, 3, 7, 8], [3]) + dumped(range(16)), None),
    "groups at their own pace": (timed_out([0, 1, 2, 3], group=1) + timed_out([4, 5], group=2, count=9), None),
    "two groups of one name": (timed_out([0, 1, 2], release="2.3") + timed_out([3], count=9, release="2.3"), None),
    "a watchdog that is stuck": (
        logged(1, "[PG 0 Rank 1] ProcessGroupNCCL's watchdog got stuck for 600 seconds"),
        None,
    ),
}


@pytest.mark.parametrize(("text", "expected"), WATCHDOG_CASES.values(), ids=WATCHDOG_CASES)
def test_each_process_group_is_read_by_itself(text, expected):
    assert culprit_in(text) == expected


def test_a_rank_with_a_log_of_its_own_is_not_cleared_by_the_dump_signal():
    logs = [
        read(timed_out(range(4), {2, *(other for other in range(4) if other != rank)}) + dumped([rank]))
        for rank in range(4)
    ]
    files = tuple(LogFile(log.path, rank=rank) for rank, log in enumerate(logs))
    diagnosis = with_culprit(diagnose_logs(logs), logs, task("7", nodes="n1", logs=files))
    assert str(diagnosis.culprit) == "rank 2 on n1 never reported"
