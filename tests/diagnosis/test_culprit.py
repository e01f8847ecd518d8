import pytest

from svigil.backend.diagnosis.culprit import with_culprit
from svigil.backend.diagnosis.root_cause import diagnose_logs
from svigil.backend.model.setup import Setup
from tests.logs.samples import lines, read, traceback
from tests.monitor.queues import task

WATCHDOG = (
    "[rank{0}]:[E301 10:00:00.000 ProcessGroupNCCL.cpp:616] [Rank {0}] Watchdog caught collective operation timeout: "
    "WorkNCCL(SeqNum=41, OpType=ALLREDUCE, Timeout(ms)=600000) ran for 600003 milliseconds before timing out."
)
STATUS = (
    "[rank{0}]:[E301 10:00:00.000 ProcessGroupNCCL.cpp:1785] [PG ID {group} PG GUID 0(default_pg) Rank {0}] "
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
    logs = [read(text)]
    diagnosis = with_culprit(diagnose_logs(logs), logs, task("7", nodes="n[1-2]", setup=Setup(ranks=size)))
    assert (diagnosis.culprit and str(diagnosis.culprit)) == expected
    assert not (expected and "NCCL_DEBUG" in diagnosis.advice)
