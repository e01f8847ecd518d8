"""One script, one log and Slurm's record, and the verdict on them. tests/zoo does the same with real jobs."""

import time

import pytest
from msgspec import structs

from svigil.backend.model.lineage import Lineage, Origin
from svigil.backend.model.setup import Setup
from svigil.backend.monitor.reader import Reader
from svigil.backend.script.exit_code import flow_of
from tests.logs.samples import OOM, lines, notice, traceback
from tests.monitor.queues import cluster_on, queue, task, write

LAST = "python train.py"
HIDDEN = "python train.py\necho done"
CRASH = traceback("KeyError: 'labels'")
CAUGHT = CRASH.replace("<module>", "load")
WORKER = "Process Process-2:\n" + CRASH.replace(
    '  File "/work', '  File "/usr/lib/python3.11/multiprocessing/process.py", line 314, in _bootstrap\n  File "/work'
)
EXITED = "srun: error: n1: task 1: Exited with exit code 1\n"
SHELL = "/var/spool/slurmd/job7/slurm_script: line {}: {}\n"
CONDA = "CommandNotFoundError: Your shell has not been properly configured to use 'conda activate'.\n"


def steps(first, last):
    return lines("step {}/1000 loss 0.5", range(first, last + 1))


@pytest.fixture
async def judged(link, tmp_path):
    """Return the verdicts, by id, of a task with that script and log, and of its steps in those states."""
    readers = []

    async def judged(script, text, state="COMPLETED", steps=(), ranks=None, lineage=None, **fields):
        now = time.time()
        setup = Setup(flow=flow_of(script and f"#!/bin/bash\n{script}\n"), ranks=ranks)
        log = tmp_path / f"{len(readers)}/slurm-7.out"
        log.parent.mkdir()
        if text is not None:
            write(log, text)
        own = task("7", state, log, setup=setup, ended=now, **fields)
        step_times = [{"started": now - 100 + 10 * n, "ended": now - 95 + 10 * n} for n in range(len(steps))]
        own_steps = [
            task(f"7.{n}", each, log, setup=setup, shares_log=True, name="python", **step_times[n])
            for n, each in enumerate(steps)
        ]
        readers.append(reader := Reader(cluster_on(link)))
        jobs = queue(own, *own_steps)
        await reader.read_all(jobs)
        if lineage:
            reader.set_lineage(lineage(jobs.jobs))
        return reader.verdicts.by_task["7"]

    yield judged
    for reader in readers:
        await reader.close()


HEALTHY = {
    "a traceback from a program that exits with 0": (LAST, steps(1, 1000) + CRASH, ()),
    "the same under set -e": (f"set -e\n{HIDDEN}", CRASH + "done\n", ()),
    "the same with its exit code passed on": (f"{LAST}\ncode=$?\necho done\nexit $code", CRASH + "done\n", ()),
    "the same from a step that exits with 0": (f"srun {HIDDEN}", CRASH + "done\n", ["COMPLETED"]),
    "the same from the last of two programs": (f"python prepare.py\n{LAST}", CRASH, ()),
    "a caught error that it went on from": (HIDDEN, CAUGHT + "skipped it\ndone\n", ()),
    "a step that the script ran again": (
        f"until srun {LAST}; do sleep 1; done",
        CRASH + EXITED + "ok\n",
        ["FAILED", "COMPLETED"],
    ),
    "a program that the script ran again": (f"{LAST} || {LAST} --resume", CRASH + "resumed\n", ()),
    "a monitor that the script killed": (
        f"python watch.py &\n{LAST}\nkill -9 $!\necho done",
        SHELL.format(5, " 77 Killed  python watch.py"),
        (),
    ),
    "a step that ended with its job": (
        f"srun python watch.py &\n{LAST}",
        notice(what="STEP 7.0") + "srun: error: n1: task 0: Killed\n",
        ["CANCELLED"],
    ),
    "an early stop before another run": (f"{LAST}\n{LAST} b", steps(1, 9) + "No improvement\n" + steps(1, 1000), ()),
    "a first try that accounting calls completed": (
        f"until srun {LAST}; do :; done",
        CRASH + EXITED + steps(1, 1000),
        ["COMPLETED"] * 2,
    ),
    "two programs that count side by side": (
        f"{LAST} &\n{LAST} &\nwait",
        steps(1, 4) + "".join(steps(n - 4, n - 4) + steps(n, n) for n in range(5, 1001)),
        (),
    ),
    "R's try()": ("Rscript a.R\necho done", "Error in solve(x) : \n  it is singular\n", ()),
    "a missing profile, in a rerun with a line more": (
        f"source /etc/site.sh\n{HIDDEN}",
        SHELL.format(3, "/etc/site.sh: No such file or directory"),
        (),
    ),
    "conda's complaint": (f"conda activate x\n{HIDDEN}", CONDA + "done\n", ()),
    "a missing module command": (f"module load x\n{HIDDEN}", SHELL.format(2, "module: command not found"), ()),
    "an optional copy": (
        f"{LAST}\ncp *.png out\necho done",
        "cp: cannot stat '*.png': No such file or directory\n",
        (),
    ),
    "a library's thread at the exit": (LAST, WORKER.replace("/work/", "/v/site-packages/"), ()),
    "a log that the script moves away": (f"{LAST}\nmv slurm-$SLURM_JOB_ID.out results", None, ()),
}
HIDDEN_DEATHS = {
    "a traceback": (HIDDEN, steps(1, 9) + CRASH + "done\n", (), "KeyError"),
    "behind a pipe": (f"set -e\n{LAST} | tee log", CRASH, (), "KeyError"),
    "behind a wrapper": ("bash run.sh", CRASH, (), "KeyError"),
    "in a script that is not known": ("", CRASH + "done\n", (), "KeyError"),
    "of one rank, while another goes on": (f"srun {HIDDEN}", CRASH + EXITED + steps(1, 1000), ["FAILED"], "KeyError"),
    "the same where accounting calls the step completed": (
        f"srun {HIDDEN}",
        CRASH + EXITED + steps(1, 1000),
        ["COMPLETED"],
        "KeyError",
    ),
    "the same with srun's report first": (f"srun {HIDDEN}", EXITED + CRASH + steps(1, 1000), ["COMPLETED"], "KeyError"),
    "of each try": (
        f"for n in 1 2; do srun {LAST} && break; done",
        2 * (CRASH + EXITED + steps(1, 1000)),
        ["COMPLETED"] * 2,
        "KeyError",
    ),
    "the same with no accounting": (f"srun {HIDDEN}", CRASH + EXITED + steps(1, 1000), (), "KeyError"),
    "of a rank under srun -K": (
        f"srun -K {HIDDEN}",
        "srun: error: n1: task 1: Segmentation fault\n" + notice(what="STEP 7.0"),
        ["CANCELLED"],
        "Segmentation",
    ),
    "of the first of two programs": (f"{LAST}\npython test.py", CRASH + steps(1, 1000), (), "KeyError"),
    "of one turn of a loop": (
        f"for lr in 1 2; do {LAST} $lr; done",
        steps(1, 9) + CRASH + steps(1, 1000),
        (),
        "KeyError",
    ),
    "of R before another program": (
        "Rscript a.R\nRscript b.R",
        "Error in f(x) : no rows\nExecution halted\n" + steps(1, 1000),
        (),
        "no rows",
    ),
    "at the end of a pipe": (
        f"sort x | {LAST}\n{LAST} b",
        SHELL.format(2, " 76 Done  sort x") + "     77 Segmentation fault      | python train.py\n" + steps(1, 1000),
        (),
        "Segm",
    ),
    "of a rank that was killed beside a monitor": (
        f"top -b &\nsrun {LAST}\nkill $!",
        "srun: error: n1: task 1: Killed\n" + steps(1, 1000),
        ["COMPLETED"],
        "Killed",
    ),
    "behind a pipe that keeps the script from trying again": (
        f"until {LAST} | gzip > x; do :; done",
        CRASH,
        (),
        "KeyError",
    ),
    "that the shell saw": (HIDDEN, SHELL.format(2, " 77 Segmentation fault python train.py") + "done\n", (), "Segm"),
    "of a program that is not there": (
        HIDDEN,
        SHELL.format(2, "python: command not found") + "done\n",
        (),
        "not found",
    ),
    "of a step that gave no known error": (
        f"srun {HIDDEN}",
        "no shards; giving up\n" + EXITED,
        ["FAILED"],
        "giving up",
    ),
}
DOUBTS = {
    "a short run, though the script says done": (HIDDEN, steps(1, 9) + "done\n", "ended_early"),
    "a loss that stays NaN": (LAST, steps(1, 9) + lines("step {}/1000 loss nan", range(10, 1001)), "diverged"),
    "a short run before another": (f"{LAST}\n{LAST} b", steps(1, 9) + steps(1, 1000), "ended_early"),
    "a NaN before another run": (
        f"{LAST}\n{LAST} b",
        steps(1, 990) + lines("step {}/1000 loss nan", range(991, 1001)) + steps(1, 1000),
        "diverged",
    ),
    "a short run between two others": (
        f"for n in 1 2 3; do {LAST}; done",
        steps(1, 1000) + steps(1, 9) + steps(1, 1000),
        "ended_early",
    ),
    "a short run after another": (f"{LAST}\n{LAST} b", steps(1, 1000) + steps(1, 9), "ended_early"),
    "a worker that died": (LAST, WORKER + steps(1, 1000), "lost_worker"),
    "a worker of R": ("Rscript a.R", "  1 parallel function call did not deliver a result\n", "lost_worker"),
    "an error as its last word": (HIDDEN, "ERROR: the mesh has holes\ndone\n", None),
    "a caught error as its last word": (HIDDEN, CAUGHT + "done\n", "missing_key"),
    "a log that is gone": (HIDDEN, None, "unread_log"),
}


@pytest.mark.parametrize("name", HEALTHY)
async def test_a_healthy_job_has_succeeded(judged, name):
    script, text, step_states = HEALTHY[name]
    verdict = await judged(script, text, steps=step_states)
    assert (verdict.outcome, verdict.problem, verdict.remedy) == ("succeeded", None, None)


@pytest.mark.parametrize("name", HIDDEN_DEATHS)
async def test_a_death_that_the_script_hides_is_a_failure(judged, name):
    script, text, step_states, quote = HIDDEN_DEATHS[name]
    verdict = await judged(script, text, steps=step_states)
    assert verdict.outcome == "failed" and quote in verdict.problem.evidence
    assert verdict.remedy.verb == "requeue" and "Slurm calls it completed" in verdict.advice


@pytest.mark.parametrize("name", DOUBTS)
async def test_an_exit_code_of_0_can_be_doubtful(judged, name):
    script, text, kind = DOUBTS[name]
    verdict = await judged(script, text)
    assert verdict.outcome == "doubtful" and kind in (None, verdict.problem.kind)


@pytest.mark.parametrize(("ranks", "outcome"), [(3, "doubtful"), (1, "succeeded")])
async def test_ranks_that_each_ran_alone_are_doubtful(judged, ranks, outcome):
    verdict = await judged("srun ./sim", "Hello from rank 0 of 1\n" * 3, ranks=ranks)
    assert verdict.outcome == outcome and ("--mpi" in verdict.advice) == (outcome == "doubtful")


@pytest.mark.parametrize(
    ("script", "text", "evidence"),
    [
        (LAST, "worker 3 has no scheduler\nsee you\n", "worker 3 has no scheduler | see you"),
        (f"source x\n{LAST}", SHELL.format(2, "x: No such file or directory") + steps(1, 9) + "no rows\n", "no rows"),
        (f"source x\nset -e\n{LAST}", SHELL.format(2, "x: No such file or directory") + "no rows\n", "no rows"),
        (f"srun -K {LAST}", steps(1, 5) + CRASH + EXITED + steps(6, 9) + notice(what="STEP 7.0"), "KeyError: 'labels'"),
        (f"conda activate x\n{LAST}", CONDA + steps(1, 9) + "no rows\n", "no rows"),
        (f'{LAST}\ncode=$?\necho "Job $SLURM_JOB_ID is over"\nexit $code', "no rows\nJob 7 is over\n", "no rows"),
        (LAST, steps(1, 9) + "no rows\n======\nJob ID: 7\nCores: 4\nMemory used: 1 GB\n", "no rows"),
        (LAST, "ERROR: cache miss\n" + steps(1, 9) + "no rows\n", "no rows"),
        (LAST, "", "Slurm recorded FAILED with exit code 1"),
    ],
)
async def test_a_failure_is_explained_by_its_programs_own_last_lines(judged, script, text, evidence):
    assert (await judged(script, text, "FAILED", exit_code=1)).problem.evidence == evidence


@pytest.mark.parametrize("last", ["work: command not found", "./work: No such file or directory"])
async def test_the_exit_code_of_a_missing_command_picks_its_line(judged, last):
    text = SHELL.format(2, "cd: data: No such file or directory") + SHELL.format(3, last)
    assert (await judged("", text, "FAILED", exit_code=127)).problem.evidence.endswith(last)


async def test_a_failed_preparation_is_the_cause_where_it_ends_the_script(judged):
    text = SHELL.format(3, "x: No such file or directory")
    assert (await judged(f"set -e\nsource x\n{LAST}", text, "FAILED", exit_code=1)).problem.cause == "missing_file"


@pytest.mark.parametrize(
    ("text", "state", "change"),
    [
        (traceback("MemoryError"), "FAILED", "memory"),
        ('Exception in thread "main" java.lang.OutOfMemoryError: Java heap space\n', "FAILED", "edit"),
        (traceback("ModuleNotFoundError: No module named 'timm'"), "FAILED", "edit"),
        (traceback(OOM), "FAILED", "edit"),
        (traceback("RuntimeError: CUDA error: uncorrectable ECC error encountered"), "FAILED", "nodes"),
        ("", "TIMEOUT", "time"),
        ("", "PREEMPTED", None),
    ],
)
async def test_the_remedy_names_what_has_to_change(judged, text, state, change):
    remedy = (await judged(LAST, text, state)).remedy
    assert (remedy.verb, remedy.change) == ("requeue", change) and remedy.command.startswith("svigil requeue 7")


@pytest.mark.parametrize(("state", "outcome"), [("COMPLETED", "continued"), ("CANCELLED", "failed")])
async def test_a_task_that_was_rerun_is_continued_unless_the_rerun_was_cancelled(judged, state, outcome):
    def lineage(jobs):
        rerun = structs.replace(queue(task("23", state)).jobs[0], submitted=1000)
        return Lineage.of({"23": Origin(kind="rerun", parent="7", made=1000)}, (*jobs, rerun))

    verdict = await judged(LAST, CRASH, "FAILED", lineage=lineage)
    assert (verdict.outcome, verdict.successor) == (outcome, "23" if outcome == "continued" else None)
    assert bool(verdict.remedy) == bool(verdict.trouble) == (outcome == "failed")
