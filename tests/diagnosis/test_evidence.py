"""Which error is the root, what is quoted of it, and its kind. The blocks are laid out as the real programs do."""

import pytest

from svigil.backend.diagnosis.root_cause import diagnose, diagnose_logs, gpu_unused
from svigil.backend.model.jobs import Phase, Task
from tests.logs.samples import OOM, bars, lines, notice, read, traceback

ABORT = "-" * 70 + "\nMPI_ABORT was invoked on rank 0 in communicator MPI_COMM_WORLD\nwith errorcode 1.\n" + "-" * 70
EXITED = "srun: error: node1: task 0: Exited with exit code 1\n"
MISSING = "FileNotFoundError: [Errno 2] No such file or directory: 'model.pt'"
FALLBACK = (
    "NOTE: Detection of GPUs failed. The API reported:\n"
    "      CUDA driver version is insufficient for CUDA runtime version\n      Running on the CPU instead.\n"
)


def box(*rows, side="|", edge="-"):
    return "\n".join([f" {edge * 70}", *(f"{side}{'     ' + row:70}{side}" for row in rows), f" {edge * 70}", ""])


def steps(first, last):
    return lines("step {} loss 1.0", range(first, last + 1))


def caught(last):
    return traceback(last).replace("<module>", "load")


ERROR_BOX = box(
    "EEEEEEE  RRRRRR   RRRRRR   OOOOOOO  RRRRRR      ###     ###",
    "E        R     R  R     R  O     O  R     R     ###     ###",
    "",
    "The cutoff in INCAR is below what POTCAR asks for.",
    "",
    "---->  I REFUSE TO CONTINUE WITH THIS SICK JOB ... BYE!!! <----",
)
PLAIN_BOX = box("", "ERROR: the mesh has a hole near cell 41", "")
RULE = "Error in rule align:\n    jobid: 3\n    log: logs/align.log (check log file(s) for error details)\n\n"
GAVE_UP = "Exiting because a job execution failed. Look above for error message\n"
PROCESS = (
    "ERROR ~ Error executing process > 'SORT (s1)'\n\nCaused by:\n  Process `SORT (s1)` terminated with an error exit "
    "status (1)\n\nCommand executed:\n\n  sort_reads s1.bam\n\nCommand exit status:\n  1\n\nCommand error:\n"
    "  INFO:    Converting SIF file\n  {}\n\nWork dir:\n  /work/ab/12\n"
)
SKIPS = "".join(caught("OSError: bad image") + "skipped\n" + steps(5 * n, 5 * n + 4) for n in range(5000))
ROOTS = {
    "a box": (ERROR_BOX, "exception", "The cutoff in INCAR is below what POTCAR asks for."),
    "a box, and an abort": (ERROR_BOX + ABORT, "exception", "The cutoff in INCAR is below what POTCAR asks for."),
    "a plain box": (PLAIN_BOX, "exception", "ERROR: the mesh has a hole near cell 41"),
    "a plain box, and an abort": (PLAIN_BOX + ABORT, "exception", "ERROR: the mesh has a hole near cell 41"),
    "a box with a figure": (
        box("___", "[ABORT]", "\\___/   the cell is too thin", "O/|", "/ \\      cell.F:21", side="*", edge="*")
        + ABORT,
        "exception",
        "the cell is too thin",
    ),
    "a starred banner": ("*** FATAL ERROR ***\nThe grid is empty\n", "exception", "The grid is empty"),
    "a panel": (
        "╭─ Error ────────────╮\n│ No such option: -x │\n╰────────────────────╯\n",
        "exception",
        "No such option: -x",
    ),
    "a header": ("WorkflowError in line 12 of Snakefile:\nConfig file must be given.\n", "exception", "must be given."),
    "a header between rules": (
        " %%%%%%%%%%%%\n     Error in routine readpp (1):\n     file si.upf not found\n %%%%%%%%%%%%\n" + ABORT,
        "missing_file",
        "readpp (1): file si.upf not found",
    ),
    "a weather model's header": (
        "---- FATAL CALLED ----\nFATAL CALLED FROM FILE:  <stdin>  LINE:  70\n the nest is outside\n----------\n"
        + ABORT,
        "exception",
        "the nest is outside",
    ),
    "what()": (
        "terminate called after throwing an instance of 'std::runtime_error'\n  what():  cell 41 is outside the mesh\n"
        "run.sh: line 4: 77 Aborted (core dumped) ./sim\n",
        "exception",
        "'std::runtime_error' what(): cell 41 is outside the mesh",
    ),
    "a message above": ("Index exceeds 3.\n\nError in sim (line 12)\n", "exception", "Index exceeds 3."),
    "a message above a stack": ("ERROR: too coarse\nStacktrace:\n [1] error(s)\n", "exception", "ERROR: too coarse"),
    "an R error in two lines": ("Error in f(x) : \n  no rows\nExecution halted\n", "exception", "f(x) : no rows"),
    "a reason before an abort": (" ICFL is NaN. Exiting ...\n" + ABORT, "exception", "ICFL is NaN. Exiting ..."),
    "an error line before srun's report": ("ERROR: no reads\n" + "tidying\n" * 60 + EXITED, "exception", "no reads"),
    "a process's stderr": (PROCESS.format("the index is older"), "exception", "SORT (s1): the index is older"),
    "a process's missing command": (PROCESS.format("sh: sort_reads: command not found"), "missing_module", "not found"),
    "a rule that failed before others finished": (
        "1 of 9 steps (11%) done\n" + RULE + lines("{} of 9 steps (50%) done", range(2, 8)) + GAVE_UP,
        "exception",
        "Error in rule align:",
    ),
    "a crash, and the next command's": (traceback("IndexError: 3") + traceback(MISSING), "exception", "IndexError: 3"),
    "an error long outlived": (
        traceback(OOM) + "an ordinary line\n" * 2000 + traceback("SyntaxError: bad"),
        "exception",
        "SyntaxError: bad",
    ),
    "an error that five steps outlived": (
        traceback("OSError: bad image") + "skipped\n" + steps(1, 5) + traceback("KeyError: 'y'"),
        "exception",
        "KeyError: 'y'",
    ),
    "5,000 of them": (SKIPS + traceback("KeyError: 'y'"), "exception", "KeyError: 'y'"),
    "a bar that closes after the crash": (
        bars(0, 9, 99) + "\n" + traceback("KeyError: 'y'") + bars(11, 11, 99) + "\n" + traceback(MISSING),
        "exception",
        "KeyError: 'y'",
    ),
    "another rank's last step": (
        steps(1, 5) + traceback(OOM, "[rank1]: ") + steps(6, 6) + traceback("RuntimeError: gone", "[rank0]: "),
        "gpu_oom",
        OOM,
    ),
    "two attempts": (
        "Job 7 starts on Mon\n" + traceback(OOM) + "Job 9 starts on Tue\n" + traceback("KeyError: 'y'"),
        "exception",
        "KeyError: 'y'",
    ),
    "two attempts that Slurm ended": (notice("DUE TO TIME LIMIT") + "again\n" + notice(), "cancelled", "***"),
    "a printed exception before the crash": ("ImportError: no apex\n" + traceback("KeyError: 1"), "exception", ": 1"),
    "a worker's exception": (
        traceback("FileNotFoundError: Caught FileNotFoundError in worker 3.") + "Original " + traceback(MISSING),
        "missing_file",
        "'model.pt'",
    ),
}
HEALTHY = {
    "a fall back to the CPU": FALLBACK + "Finished mdrun\n",
    "a warning's box": box("W    W    AA    RRRRR", "", "Error bars will be wide with so few k-points.") + "done\n",
    "a box of results": box("Error: 0.031"),
    "a table": "| Epoch | Error | Loss |\n| 3 | 0.1 | 0.2 |\n",
    "a box that the run outlived": PLAIN_BOX + steps(1, 9),
    "errors that were caught": caught("OSError: bad image") + steps(1, 5),
    "many of them": SKIPS,
    "an error between unbuffered steps": steps(1, 5) + traceback("OSError: bad image") + steps(6, 10),
    "a failed attempt, and a good one": "Starting run\n" + traceback(OOM) + "Starting run\n" + steps(1, 5),
    "R's try()": 'Error in log("a") : non-numeric argument\ndone\n',
    "an error line before success": "ERROR: cache miss\nTraining complete.\n",
    "an optional copy": "cp: cannot stat '*.png': No such file or directory\nJob finished\n",
    "a rule that passed on its second try": RULE + lines("{} of 3 steps (50%) done", range(1, 4)),
    "a count of errors": "==7== ERROR SUMMARY: 0 errors from 0 contexts\n",
}


@pytest.mark.parametrize("name", ROOTS)
def test_the_root_is_quoted_as_a_person_would(name):
    text, cause, ending = ROOTS[name]
    diagnosis = diagnose_logs([read(text)])
    assert diagnosis.cause == cause and diagnosis.evidence.endswith(ending)


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_look_alike_has_no_cause(name):
    assert diagnose_logs([read(HEALTHY[name])]) is None


def test_a_fall_back_to_the_cpu_is_a_warning():
    log = read(FALLBACK + steps(1, 9))
    assert diagnose(Task(id="7", job_id="7", state="COMPLETED", phase=Phase.COMPLETED), [log]) is None
    assert "Detection of GPUs failed" in gpu_unused([log]).line
    assert gpu_unused([read("UserWarning: this op is not supported, falling back to CPU\n")]) is None


def test_the_users_own_last_frame_is_named():
    frames = [("/work/train.py", 9, "<module>"), ("/work/net.py", 41, "forward"), ("/v/site-packages/t/nn.py", 7, "mm")]
    text = "".join(f'  File "{file}", line {line}, in {name}\n    code()\n' for file, line, name in frames)
    diagnosis = diagnose_logs([read(f"Traceback (most recent call last):\n{text}KeyError: 1\n")])
    assert diagnosis.finding.frame == "/work/net.py:41 in forward"


@pytest.mark.parametrize(
    ("text", "done"),
    [
        ("step 75 Turning on dynamic load balancing, because the performance loss due to imbalance is 2 %.\n", None),
        (lines("DAV:   9  -0.3E+02\n   {} F= -.34539762E+02 E0= -.34539762E+02  d E =0.0E+00", range(1, 8)), 7),
        (lines(" MD| Step number                    {}\n iteration # 3", range(1, 8)), 7),
        (lines("     iteration #  9\n     number of bfgs steps    =   {}", range(8)), 7),
        (lines("Timing for main: time 2020-01-01_00:0{}:00 on domain   1:  0.2 elapsed seconds", range(8)), 420),
        ('#"Step","Temperature (K)"\n' + lines("{}00,300.1", range(1, 8)), 700),
        (lines(" [  1%]  Time step        {} of 1000 @ t_step = 0", range(1, 8)), 7),
    ],
)
def test_a_counter_repeats_and_advances(text, done):
    trace = read(text).progress.trace
    assert (trace and trace.latest.done) == done
