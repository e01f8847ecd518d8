"""What native stacks say of the ranks. tests/mpi has many more real jobs."""

import msgspec
import pytest

from svigil.backend.inspection.look import Inspection
from svigil.backend.inspection.native import with_native_stack
from svigil.backend.inspection.processes import Process
from svigil.backend.inspection.ranks import groups_of
from svigil.backend.probe.node.stacks import NativeFrame
from tests.cluster.terminal import Terminal
from tests.mpi.jobs import assert_runs_on, line_of, started

MPI = "/sw/mpi/lib/libmpi.so.40"
PROGRAM = "/home/ann/dead"


def rank(*inner, line=5, stays=True, binary=MPI, **facts):
    """A spinning process whose `main` has called the last of `inner`."""
    frames = [NativeFrame(function, f"{binary}+0x10", 0, binary, stays) for function in inner]
    frames += [
        NativeFrame("main", "/home/ann/dead.c", line, PROGRAM, stays),
        NativeFrame("_start", "", 0, PROGRAM, True),
    ]
    facts = {"states": "RR", "cpu": 1, "has_mpi": True, "spins_to_wait": True, "leads": True, "node": "n1"} | facts
    return with_native_stack(Process(pid=1, **facts), frames)


def look(*processes, is_whole=True):
    numbered = tuple(msgspec.structs.replace(process, rank=number) for number, process in enumerate(processes))
    return Inspection(tuple(groups_of(numbered, is_whole=is_whole)), numbered)


RECEIVES = rank("poll", "PMPI_Recv")
REDUCES = rank("", "PMPI_Allreduce", line=7)
ENDS = rank("ompi_mpi_finalize", line=9)
WORKS = rank(line=3)
UNREAD = with_native_stack(WORKS, [])


@pytest.mark.parametrize(
    ("inner", "binary", "call"),
    [
        (["PMPI_Recv", "pmpi_recv__"], MPI, "MPI_Recv"),
        (["ompi_comm_split_f", "mpi_comm_split_f08_"], MPI, "MPI_Comm_split"),
        (["PMPI_Barrier", "", "PMPI_File_open"], MPI, "MPI_File_open"),
        (["MPIR_Wait", "PMPI_Waitall", "mpi_exchange"], PROGRAM, "MPI_Waitall"),
        (["opal_progress", "ompi_request_default_wait"], MPI, "MPI"),
        (["", "ncclGroupEnd"], "/sw/libnccl.so.2", "ncclGroupEnd"),
        (["cuStreamSynchronize", "cudaStreamSynchronize"], "/sw/libcudart.so", "cudaStreamSynchronize"),
        (["mpi_exchange"], PROGRAM, ""),
    ],
)
def test_the_call_is_the_one_that_the_program_made(inner, binary, call):
    assert rank(*inner, binary=binary).call == call


@pytest.mark.parametrize(
    ("ranks", "suspects", "summary"),
    [
        ([REDUCES, RECEIVES, REDUCES], [1], "rank 1 on n1 waits in MPI_Recv at dead.c:5, the other 2 in MPI_Allreduce"),
        ([RECEIVES, RECEIVES, ENDS], [0, 1], "ranks 0,1 on n1 wait in MPI_Recv at dead.c:5, the other in MPI_Finalize"),
        ([REDUCES, ENDS], [1], "rank 1 on n1 waits in MPI_Finalize at dead.c:9"),
        ([*[RECEIVES] * 7, REDUCES], [7], "rank 7 on n1 waits in MPI_Allreduce at dead.c:7"),
        ([REDUCES, REDUCES, rank("PMPI_Allreduce", line=2)], [2], "waits in MPI_Allreduce at dead.c:2"),
        ([RECEIVES, RECEIVES], [], "all 2 ranks are waiting in MPI_Recv at dead.c:5"),
        ([RECEIVES, rank("PMPI_Recv", line=6)], [], "every rank waits in MPI_Recv"),
        ([REDUCES, WORKS, REDUCES], [], "the others wait in MPI_Allreduce while rank 1 is computing"),
        ([REDUCES, RECEIVES, REDUCES, WORKS], [], "while rank 3 is computing"),
        ([REDUCES, rank("PMPI_Recv", stays=False), REDUCES], [], "while rank 1 is computing"),
        ([REDUCES, RECEIVES, rank("cudaDeviceSynchronize", binary="/sw/libcudart.so")], [], "rank 2 is busy"),
        ([REDUCES, RECEIVES, UNREAD], [], "while rank 2 is busy, which may be waiting"),
        ([UNREAD] * 3, [], "all 3 ranks are busy, which may be waiting"),
        ([REDUCES, WORKS, rank(states="TT", cpu=0)], [2], "rank 2 on n1 differs"),
    ],
)
def test_whom_the_others_wait_for(ranks, suspects, summary):
    found = look(*ranks)

    assert found.suspects == suspects and summary in found.summary
    assert msgspec.json.decode(msgspec.json.encode(found), type=Inspection) == found


def test_ranks_may_be_waiting_for_one_on_a_node_that_did_not_answer():
    assert look(REDUCES, RECEIVES, REDUCES, is_whole=False).suspects == []


def test_a_real_deadlock_is_busy_until_the_key_names_its_rank_and_line(lab):
    job = started(lab, "receive", setup="RANK=0 WORLD_SIZE=3")
    with Terminal((80, 24)) as terminal:
        terminal.start(lab.as_user(lab.program, job))
        terminal.sees("job.sh")
        terminal.press("I")
        terminal.sees("all 3 ranks are busy, which may be waiting", "Press +")

        terminal.press("+")

        terminal.sees(
            f"rank 1 on node1 waits in MPI_Recv at {line_of('receive')}",
            "MPI_Allreduce ← main (ranks.c:49)",
            "was paused",
        )
    assert_runs_on(lab, job, lab.json("inspect", job))
