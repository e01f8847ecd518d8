import pytest
from msgspec import structs

from svigil.backend.config.logs import LogRule
from svigil.backend.diagnosis.root_cause import diagnose, diagnose_logs, explain_failure
from svigil.backend.model.findings import Cause
from svigil.backend.model.jobs import Task
from svigil.backend.slurm.values import phase_of
from tests.logs.samples import OOM, bars, lines, notice, read, traceback

MISSING = "FileNotFoundError: [Errno 2] No such file or directory: 'shard-7.tar'"
WATCHDOG = "[rank{0}]:[E ProcessGroupNCCL.cpp:616] [Rank {0}] Watchdog caught collective operation timeout"
LAUNCHER = traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ")
KILLED = "srun: error: node1: task 1: Killed\n"
EXITED = "srun: error: node1: task 0: Exited with exit code 1\n"
CHAIN = "\nDuring handling of the above exception, another exception occurred:\n\n"
NAN = lines("step {}/900 loss 2.0", range(1, 6)) + lines("step {}/900 loss nan", range(6, 60))
RICH = """\
╭───────────── Traceback (most recent call last) ─────────────╮
│ /work/train.py:9 in <module>                                │
│ ❱ 9 │   log("Segmentation fault") if crashed else main()    │
╰─────────────────────────────────────────────────────────────╯
ZeroDivisionError: division by zero
"""
LOGS = {
    "one rank's missing file before the others' timeouts": (
        traceback(MISSING, "[rank3]: ") + lines(WATCHDOG, range(200)) + LAUNCHER,
        "missing_file",
    ),
    "timeouts that are printed before the error": (lines(WATCHDOG, range(3)) + traceback("KeyError: 'x'"), "exception"),
    "a launcher's report of an abort": (lines(WATCHDOG, range(3)) + "Aborted (core dumped)\n" + LAUNCHER, "nccl"),
    "a rank that was killed, and its peers": ("bash: line 1: 77 Killed  python\n" + lines(WATCHDOG, [1]), "exception"),
    "a step that srun cancelled because a task failed": (EXITED + notice(what="STEP 7.0") + KILLED, "exception"),
    "a crash while shutting down after an error": (traceback("KeyError: 'x'") + "Segmentation fault\n", "exception"),
    "an error that a wrapper raises again": (traceback(OOM) + CHAIN + traceback("RuntimeError: failed"), "gpu_oom"),
    "errors that the time limit caused": (notice("DUE TO TIME LIMIT") + traceback(MISSING), "time_limit"),
    "a hang after an error, until the time limit": (traceback(OOM) + notice("DUE TO TIME LIMIT"), "gpu_oom"),
    "an error long before the time limit": (
        traceback(OOM) + bars(0, 50, 99) + notice("DUE TO TIME LIMIT"),
        "time_limit",
    ),
    "CUDA errors on a node that failed": (
        "CUDA error: unknown error\nsrun: error: Node failure on n1\n",
        "node_failure",
    ),
    "a memory kill that Slurm reports after cancelling": (
        notice() + "slurmstepd: error: Detected 1 oom-kill event(s) in step 7.batch cgroup.\n",
        "host_oom",
    ),
    "buffered output that lands after the error": (traceback(OOM) + lines("step {} loss 1.0", range(40)), "gpu_oom"),
    "an error that the run outlived": (traceback(OOM) + lines("step {} loss 1.0", range(900)), None),
    "an error that a bar outlived": (bars(0, 5, 99) + traceback(OOM) + bars(6, 20, 99), None),
    "an earlier attempt in the same file": (notice("DUE TO PREEMPTION") + lines("step {} loss 1.0", range(900)), None),
    "a complaint of the shell that the script outlived": ("sh: 1: lspci: not found\n" + bars(0, 3, 99), None),
    "an error that was printed and not raised": ("ImportError: no apex\n" + lines("step {} loss 1.0", range(9)), None),
    "an error line that is the last word": ("ERROR: the mesh has holes\n", "exception"),
    "a heading, and the reason below it": (
        "ERROR ~ Error executing process > 'align'\n.command.sh: line 2: bwa: command not found\n" + "Tip: ...\n" * 200,
        "missing_module",
    ),
    "a crash, and the script's next step missing its result": (
        traceback("KeyError: 'x'") + "cp: cannot stat 'model.pt': No such file or directory\n",
        "exception",
    ),
    "an abort that the program explained": (
        "Fatal error:\nToo many warnings\nMPI_ABORT was invoked on rank 0\n",
        "exception",
    ),
    "an error, much more output, and the time limit": (
        traceback("KeyError: 'x'") + "converged\n" * 3000 + notice("DUE TO TIME LIMIT"),
        "time_limit",
    ),
    "an exception that Python ignored": ("Exception ignored in: <function f>\n" + traceback("OSError: closed"), None),
    "a traceback inside a warning": (traceback("KeyError: 'x'", "W0301 10:00:00.1 77 convert_frame.py:9] "), None),
    "a loss that stays NaN": (NAN, "nan_loss"),
    "a side loss that is NaN": ("step 1/9 loss: 0.41, aux_loss: nan\n", None),
    "a loss that recovers": (NAN + "step 60/900 loss 1.9\n", None),
    "a crash that a NaN loss led to": (NAN + traceback("ValueError: Input contains NaN"), "nan_loss"),
    "a full disk after a NaN loss": (NAN + traceback("OSError: [Errno 28] No space left on device"), "disk_full"),
    "an exception with an unusual name": (traceback("subprocess.TimeoutExpired: Command 'x' timed out"), "exception"),
    "an assertion that a file exists": (traceback("AssertionError: file data/a.h5 does not exist"), "missing_file"),
    "a traceback drawn by rich": (RICH, "exception"),
    "a traceback that was cut off": (traceback("")[:-40], "exception"),
}


def task(state, **fields):
    return Task(id="7", job_id="7", state=state, phase=phase_of(state), **fields)


@pytest.mark.parametrize("name", LOGS)
def test_the_root_cause_is_found(name):
    text, cause = LOGS[name]
    diagnosis = diagnose_logs([read(text)])
    assert (diagnosis and diagnosis.cause) == cause


@pytest.mark.parametrize(
    "text",
    [
        traceback(OOM),
        traceback(OOM, "[rank0]: "),
        traceback(OOM, "ERROR 03-01 10:00:00 [core.py:9] "),
        traceback("KeyError: 'x'") + CHAIN + traceback(OOM),
        bars(0, 3, 9) + traceback(OOM),
    ],
)
def test_a_traceback_is_one_finding_at_its_last_line(text):
    [finding] = read(text).marks.findings
    assert finding.line.endswith(OOM)
    assert text.encode()[finding.offset :].decode().strip() == finding.line


def test_a_loss_that_stays_nan_is_one_finding_at_its_onset():
    assert [finding.line for finding in read(NAN).marks.findings] == ["step 6/900 loss nan"]


@pytest.mark.parametrize(
    ("state", "fields", "cause"),
    [
        ("TIMEOUT", {}, "time_limit"),
        ("OUT_OF_MEMORY", {}, "host_oom"),
        ("NODE_FAIL", {}, "node_failure"),
        ("PREEMPTED", {}, "preempted"),
        ("CANCELLED", {"signal": 15}, "cancelled"),
        ("FAILED", {"signal": 9}, "exception"),
        ("FAILED", {"exit_code": 137}, "exception"),
        ("FAILED", {"exit_code": 139}, "segfault"),
        ("FAILED", {"exit_code": 127}, "missing_module"),
        ("FAILED", {"exit_code": 3}, "exception"),
        ("FAILED", {"signal": 53}, "missing_file"),
        ("COMPLETED", {}, None),
        ("RUNNING", {}, None),
        ("UNKNOWN", {}, None),
    ],
)
def test_slurms_record_alone_gives_a_cause(state, fields, cause):
    diagnosis = diagnose(task(state, **fields))
    assert (diagnosis and diagnosis.cause) == cause


def test_slurms_memory_kill_outweighs_the_error_that_it_caused():
    log = read(traceback("RuntimeError: DataLoader worker exited unexpectedly"))
    assert diagnose(task("OUT_OF_MEMORY"), [log]).cause == "host_oom"


def test_a_failed_task_with_only_a_weak_sign_is_explained_by_it():
    log = read("ERROR: the mesh has holes\n" + "cleaning up\n" * 90)
    assert diagnose_logs([log]) is None
    assert diagnose(task("FAILED", exit_code=1), [log]).evidence == "ERROR: the mesh has holes"


@pytest.mark.parametrize("reason", ["DUE TO PREEMPTION", "DUE TO TIME LIMIT", "DUE TO JOB REQUEUE"])
def test_an_earlier_attempt_in_an_appended_log_is_not_held_against_this_one(reason):
    earlier = traceback(MISSING) + notice(reason) + "Starting\n"
    assert diagnose(task("RUNNING", restarts=1), [read(earlier)]) is None
    assert diagnose(task("FAILED", restarts=1, exit_code=1), [read(earlier + traceback(OOM))]).cause == "gpu_oom"


def test_an_error_in_stderr_that_stdout_outlived_is_not_held_against_a_running_task():
    out, err = read(lines("step {} loss 1.0", range(9))), read(traceback("OSError: flaky"))
    assert diagnose(task("RUNNING"), [out, err]).cause == "exception"
    err.cursor["mtime"] -= 600
    assert diagnose(task("RUNNING"), [out, err]) is None


def test_a_second_timeout_blames_the_estimate():
    timed_out = task("TIMEOUT")
    assert diagnose(timed_out).kind == "out_of_time"
    assert diagnose(structs.replace(timed_out, restarts=1), earlier=[timed_out]).kind == "timed_out_again"


def test_a_hardware_fault_is_not_blamed_on_the_code():
    log = read(traceback("RuntimeError: CUDA error: uncorrectable ECC error encountered"))
    assert diagnose_logs([log]).blame == "cluster"


def test_a_users_rule_gives_its_cause_and_advice():
    rule = LogRule(pattern=r"SCF did not converge in \d+", cause=Cause.NAN_LOSS, advice="Mix more gently.")
    diagnosis = diagnose_logs([read("SCF did not converge in 200 cycles\n" + EXITED, rules=(rule,))])
    assert (diagnosis.cause, diagnosis.advice) == ("nan_loss", "Mix more gently.")


def test_a_users_patterns_add_and_silence_errors():
    log = read("mesh is bad\n" + traceback("OSError: flaky"), errors=("is bad$",), ignore=("flaky",))
    assert [finding.line for finding in log.marks.findings] == ["mesh is bad"]


@pytest.mark.parametrize("between", [0, 2])
@pytest.mark.parametrize("after", [0, 15])
def test_the_error_that_halted_r_is_quoted_while_another_task_counts_in_the_same_log(between, after):
    error = "Error in summary(counts) : object 'counts' not found"
    steps = [f"Iteration {n} of 40\n" for n in range(1, 21 + between + after)]
    text = "".join([*steps[:20], f"{error}\n", *steps[20 : 20 + between], "Execution halted\n", *steps[20 + between :]])
    failed = Task(id="7", job_id="7", state="FAILED", phase=phase_of("FAILED"), exit_code=1)
    assert explain_failure(failed, [read(text)]).evidence == error
