"""How the programs that researchers run say that they failed, and what they say when all is well."""

import pytest

from svigil.backend.diagnosis.root_cause import diagnose_logs
from svigil.backend.logs.catalog import Severity
from tests.logs.samples import lines, read, traceback

SHELL = "/var/spool/slurmd/job7/slurm_script: line 9: "

# The last lines of Python's tracebacks, by kind.
RAISED = {
    "already_exists": ["OSError: [Errno 17] File exists: 'out'", "OSError: [Errno 39] Directory not empty: 'out'"],
    "bad_path": ["NotADirectoryError: [Errno 20] Not a directory: 'a/b'", "OSError: [Errno 36] File name too long"],
    "bad_value": [
        "RuntimeError: stride should be greater than zero",
        "Exception: Unknown dataset moons",
        "OSError: [Errno 22] Invalid argument",
    ],
    "compile_error": ["RuntimeError: Error building extension 'fused_adam'"],
    "corrupt_file": [
        "OSError: Unable to open file (file signature not found)",
        "OSError: Unable to open file (truncated file: eof = 96)",
        "OSError: [Errno -51] NetCDF: Unknown file format: 'a.nc'",
        "tarfile.ReadError: file could not be opened successfully",
    ],
    "database_error": ["pandas.errors.DatabaseError: Execution failed on sql 'SELECT 1'"],
    "device_mismatch": ["RuntimeError: Found dtype Double but expected Float"],
    "ecc": ["InternalError: cuDevicePrimaryCtxRetain: CUDA_ERROR_ECC_UNCORRECTABLE"],
    "empty_data": [
        "ValueError: max() arg is an empty sequence",
        "ValueError: num_samples should be a positive integer value, but got num_samples=0",
        "RuntimeError: stack expects a non-empty TensorList",
        "StopIteration",
        "cv2.error: OpenCV(4.5.0) resize.cpp:40: error: (-215:Assertion failed) !ssize.empty() in function 'resize'",
    ],
    "file_not_open": ["io.UnsupportedOperation: not writable", "OSError: [Errno 9] Bad file descriptor"],
    "filesystem_fault": ["OSError: Unable to open file (unable to lock file, errno = 11)"],
    "gave_up_waiting": ["subprocess.TimeoutExpired: Command 'sim' timed out after 60 seconds"],
    "gpu_fault": ["RuntimeError: CUDA error: system not yet initialized"],
    "gpu_memory": ["RuntimeError: not enough GPU memory", "RuntimeError: failed to allocate 2 GiB on device 0"],
    "gradient_error": [
        "RuntimeError: Trying to backward through the graph a second time",
        "RuntimeError: Expected to have finished reduction in the prior iteration before starting a new one.",
        "RuntimeError: Can't call numpy() on Tensor that requires grad.",
    ],
    "missing_key": ["configparser.NoSectionError: No section: 'db'", "gym.error.NameNotFound: Environment Ant"],
    "missing_path": [
        "OSError: Cannot open file 'a/b.txt'",
        "OSError: Cannot save file into a non-existent directory: 'out'",
        "RuntimeError: File out/a.pt cannot be opened.",
        "RuntimeError: Could not find the config file",
        "OSError: mine/model is not a local folder and is not a valid model identifier",
    ],
    "no_network": ["http.client.RemoteDisconnected: Remote end closed connection", "HTTPError: HTTP Error 500"],
    "no_display": ["pyglet.canvas.xlib.NoSuchDisplayException: Cannot connect to None"],
    "not_on_server": ["requests.exceptions.HTTPError: 404 Client Error: Not Found for url: https://example.org/a"],
    "parallel_setup": [
        "AttributeError: Can't pickle local object 'main.<locals>.f'",
        "AssertionError: daemonic processes are not allowed to have children",
        "RuntimeError: Default process group has not been initialized",
    ],
    "permission": ["OSError: Unable to open file (errno = 13, error message = 'Permission denied')"],
    "rate_limited": ["openai.RateLimitError: Error code: 429"],
    "shape_mismatch": ["RuntimeError: Boolean value of Tensor with more than one value is ambiguous"],
    "undefined_name": [
        "UnboundLocalError: cannot access local variable 'file' where it is not associated with a value"
    ],
    "unstable": ["numpy.linalg.LinAlgError: Singular matrix"],
    "unsupported": ["RuntimeError: Unsupported activation", "ValueError: Net does not support gradient checkpointing."],
    "version_mismatch": ["RuntimeError: Numpy is not available", "RuntimeError: operator vision::nms does not exist"],
    "wants_input": ["bdb.BdbQuit"],
    "worker_died": ["concurrent.futures.process.BrokenProcessPool: A child process terminated abruptly"],
}
# What R prints above "Execution halted".
HALTED = {
    "bad_argument": ['Error in fit() : argument "x" is missing, with no default'],
    "bad_value": [
        "Error in if (x > 0) y : the condition has length > 1",
        "Error in rep(1, n) : invalid 'times' argument",
    ],
    "corrupt_file": [
        "Error in readRDS(path) : unknown input format",
        "Error in scan(f) : line 3 did not have 5 elements",
    ],
    "empty_data": ["Error in read.table(f) : no lines available in input"],
    "endless_recursion": ["Error: C stack usage  7971092 is too close to the limit"],
    "install_failed": ['Error in contrib.url(repos, "source") :\n  trying to use CRAN without setting a mirror'],
    "missing_key": ["Error in `select()`:\n! Can't subset columns that don't exist.\nBacktrace:"],
    "missing_package": ["Error in dyn.load(f) :\n  unable to load shared object '/lib/sf.so'"],
    "missing_path": ['Error in setwd("/data") : cannot change working directory'],
    "no_display": ["Error in .External2(C_X11, f) :\n  unable to start device PNG"],
    "own_memory_limit": ["Error in getGlobalsAndPackages(e) :\n  This exceeds the maximum allowed size of 500.00 MiB"],
    "shape_mismatch": ["Error in `$<-.data.frame`(d, a, value = 1:3) :\n  replacement has 3 rows, data has 5"],
    "undefined_name": [
        "Error in `map()`:\n\u2139 In index: 2.\nCaused by error in `mutate()`:\n\u2139 In argument: `y = z`.\n"
        "Caused by error:\n! object 'z' not found\nBacktrace:",
        'Error in { : task 3 failed - "i In index: 2.\nCaused by error in `f()`:\n! could not find function "g""',
    ],
    "version_mismatch": ["Error: 'pivot' is not an exported object from 'namespace:tidyr'"],
    "worker_died": ["Error in unserialize(node$con) : error reading from connection"],
    "wrong_type": ["Error in x$a : $ operator is invalid for atomic vectors"],
}
# The ends of other programs' logs.
ENDINGS = {
    "already_exists": ["assemble: Output directory out already exists, please choose another"],
    "bad_index": ["{Index exceeds the number of array elements. Index must not exceed 3.\n\nError in fit (line 4)"],
    "bad_mpi_call": ["Fatal error in PMPI_Recv: Message truncated, error stack:"],
    "compile_error": [
        "sim.f90:3:9: error: no such type\nmake: *** [Makefile:4: sim] Error 1",
        "make: *** No rule to make target 'sim'.  Stop.",
        "main.c:(.text+0x1a): undefined reference to `sqrt'",
    ],
    "corrupt_file": ['[main_samview] fail to read the header from "-".', "gzip: a.gz: unexpected end of file"],
    "division_by_zero": [
        'Exception in thread "main" java.lang.ArithmeticException: / by zero',
        "Illegal division by zero at mean.pl line 7, <IN> line 2.",
    ],
    "empty_data": ["[Error] No reads found.", "Error: No variants remaining after main filters."],
    "failed_command": ["ERROR: solver failed with exit code 3", "queue.pl: job failed, log is in exp/log/1.log"],
    "inputs_disagree": ["Error, fewer reads in file specified with -1 than in file specified with -2"],
    "java_heap": [
        'Exception in thread "main" java.lang.OutOfMemoryError: Java heap space\n\tat Main.main(Main.java:3)',
        'Exception in thread "pool-1-thread-2" java.lang.OutOfMemoryError: GC overhead limit exceeded',
        "Caused by: java.lang.OutOfMemoryError: Java heap space: failed reallocation of scalar replaced objects",
    ],
    "line_endings": [SHELL + "./run.sh: /bin/bash^M: bad interpreter: No such file or directory"],
    "memory": [
        "# There is insufficient memory for the Java Runtime Environment to continue.",
        "{Out of memory.\n\nError in fit (line 4)",
        "Error: memory allocation failed",
        "FATAL: could not allocate 12 GB",
    ],
    "memory_corruption": [
        "malloc(): corrupted top size",
        "*** buffer overflow detected ***: terminated",
        "==77==ERROR: AddressSanitizer: heap-use-after-free",
    ],
    "missing_command": ['FATAL:   "python": executable file not found in $PATH'],
    "missing_package": [
        "ERROR: LoadError: ArgumentError: Package CSV [33] is required but does not seem to be installed:"
    ],
    "missing_path": [
        "Error: Unable to access jarfile tool.jar",
        "{Error using readtable (line 9)\nUnable to find or open 'a.csv'. Check the path and filename.",
        "ERROR: LoadError: could not open file /work/lib.jl\nStacktrace:\n [1] include",
        "Can't open reads.txt at count.pl line 4.",
        "Error: Failed to open cohort.bed.",
        "[E::bwa_idx_load_from_disk] fail to locate the index files",
        "BLAST Database error: No alias or index file found for protein database [nr]",
        "mpirun was unable to find the specified executable file, and therefore",
        "Input file 'reads.fq' does not exist",
    ],
    "mpi_start": [
        "*** An error occurred in MPI_Init",
        "[n1:77] OPAL ERROR: Unreachable in file pmix3x_client.c at line 1",
    ],
    "node_fault": [
        "FATAL:   container creation failed: mount error: could not attach image file to loop device: "
        "no loop devices available",
        "ERROR  : Could not obtain a loop device: no loop devices available",
        "srun: error: Task launch for StepId=7.0 failed on node n2: Communication connection failure",
        "srun: error: Munge decode failed: Expired credential",
    ],
    "permission": ["slurmstepd: error: execve(): ./sim: Permission denied"],
    "shape_mismatch": [
        "Unable to perform assignment because the size of the left side is 1-by-2 and the\n"
        "size of the right side is 1-by-3.\n\nError in fit (line 4)",
        "ERROR: LoadError: TaskFailedException\nStacktrace:\n [1] wait\n\n"
        "    nested task error: DimensionMismatch: arrays could not be broadcast",
    ],
    "shell_error": [SHELL + "${a.b}: bad substitution", SHELL + "[: -eq: unary operator expected"],
    "syntax_error": [
        "ERROR: LoadError: syntax: missing comma or ) in argument list\nStacktrace:\n [1] top-level scope",
        "{Error: File: /work/fit.m Line: 3 Column: 7\nInvalid expression. Check for missing delimiters.",
        'run.sh: 4: Syntax error: "(" unexpected',
        'syntax error at count.pl line 4, near "}"\nExecution of count.pl aborted due to compilation errors.',
    ],
    "too_many_threads": [
        'Exception in thread "main" java.lang.OutOfMemoryError: unable to create native thread',
        "terminate called after throwing an instance of 'std::system_error'\n"
        "  what():  Resource temporarily unavailable",
    ],
    "undefined_name": [
        ">> >> {Unrecognized function or variable 'fit'.\n}",
        "Undefined function or variable 'fit'.",
        "Undefined subroutine &main::mean called at count.pl line 4.",
    ],
    "wrong_build": [
        "slurmstepd: error: execve(): a.out: Exec format error\nsrun: error: n1: task 0: Exited with exit code 8",
        "[2025-03-01T10:00:00.000] error: execve(): /work/sim: Exec format error",
        "2: slurmstepd-n1: error: execve(): ./sim: Exec format error",
        SHELL + "./sim: cannot execute binary file: Exec format error",
    ],
    "wrong_type": [
        'Exception in thread "main" java.lang.NumberFormatException: For input string: "a"',
        "ERROR: LoadError: InexactError: Int64(1.5)",
    ],
}
HEALTHY = [
    "Error in the L2 norm: 3.1e-05",
    "Error at step 40 = 0.0012",
    "Error, Time, Steps",
    "NOTICEs: 1; non-fatal error count 0",
    "Finished with no fatal error",
    "Use of uninitialized value $n in addition (+) at count.pl line 4, <IN> line 2.",
    "Output directory out already exists, skipping",
    "Output directory out does not exist, creating it",
    "Warning: could not open file cache.db",
    "Running GPU detection on 2 devices",
    "Checking that there is sufficient memory for the index",
    "INFO: not enough memory for one pass; the error bound stays the same",
    "[E::idx_find_and_load] Could not retrieve index file for 'reads.bam'",
    "rm: cannot remove '/scratch/7': Permission denied",
    "/home/ann/.bashrc: line 3: pyenv: command not found",
    "fatal: not a git repository (or any of the parent directories): .git",
    "Fontconfig error: Cannot load default config file",
    "error: XDG_RUNTIME_DIR not set in the environment.",
    "ERROR StatusLogger No log4j2 configuration file found.",
    "ERROR: Method overwriting is not permitted during Module precompilation.",
    "[n1:77] unable to open mca_mtl_ofi: libfabric.so.1: cannot open shared object file: No such file (ignored)",
    "[n1:77] PMIX ERROR: ERROR in file gds_ds12_lock_pthread.c at line 168",
    '> if (n < 1) stop("ERROR: no such file")',
    "# ERROR handling is off",
    "Skipped 0 truncated files",
    "pass --strict to refuse an unrecognized option in the config",
    "The solver exited with exit code 0",
]


def cases(table):
    return [(kind, text) for kind, texts in table.items() for text in texts]


def diagnosed(text):
    return diagnose_logs([read(f"Starting\n{text}\n")])


@pytest.mark.parametrize(("kind", "line"), cases(RAISED))
def test_an_exception_of_python_has_its_kind(kind, line):
    assert diagnosed(traceback(line)).kind == kind


@pytest.mark.parametrize(("kind", "text"), cases(HALTED))
def test_an_error_of_r_has_its_kind(kind, text):
    assert diagnosed(f"{text}\nExecution halted").kind == kind


@pytest.mark.parametrize(("kind", "text"), cases(ENDINGS))
def test_a_programs_last_words_have_their_kind(kind, text):
    assert diagnosed(text).kind == kind


@pytest.mark.parametrize("line", HEALTHY)
def test_a_line_of_a_healthy_job_is_no_error(line):
    assert read(f"Starting\n{line}\n").marks.findings == ()


@pytest.mark.parametrize(
    "note",
    [
        "NOTE: Error occurred during GPU detection:\n      CUDA driver version is insufficient\n"
        "      Can not use GPU acceleration, will fall back to CPU kernels.",
        "NOTE: Error occurred during GPU detection:\nCUDA driver version is insufficient\nfall back to CPU kernels",
        "NOTE: Error occurred during GPU detection:\n      no CUDA-capable device is detected",
        "NOTE: GPU detection failed:\n      CUDA error: unknown error",
    ],
)
def test_a_fall_back_to_the_cpu_is_a_warning(note):
    log = read(f"{note}\nFinished\n")
    assert log.marks.kept[0].severity is Severity.WARNING
    assert diagnose_logs([log]) is None


def test_a_fault_of_the_node_is_met_with_other_nodes():
    diagnosis = diagnosed(ENDINGS["node_fault"][0])
    assert (diagnosis.blame, diagnosis.fix) == ("cluster", "nodes")


def test_a_full_java_heap_is_met_with_an_edit_and_no_more_memory():
    diagnosis = diagnosed(ENDINGS["java_heap"][0])
    assert diagnosis.fix == "edit"
    assert "raise -Xmx. It needs no more --mem" in diagnosis.advice


def test_a_scripts_report_of_an_exit_code_gives_way_to_the_programs_error():
    text = "ERROR: fit failed with exit code 1\nIts log:\nError in f() : object 'x' not found\nExecution halted"
    assert diagnosed(text).evidence == "Error in f() : object 'x' not found"


def test_a_step_that_came_after_the_jobs_end_did_not_ask_for_too_much():
    text = "srun: error: Unable to create step for job 7: Job/step already completing or completed"
    assert diagnosed(text).kind != "too_few_tasks"


@pytest.mark.parametrize("what", ["confirm allocation for job 7", "create step for job 7", "allocate resources"])
@pytest.mark.parametrize(
    "why",
    [
        "Unable to contact slurm controller (connect failure)",
        "Socket timed out on send/recv operation",
        "Zero Bytes were transmitted or received",
        "Unexpected message received",
    ],
)
def test_an_srun_that_got_no_answer_is_the_clusters_fault(what, why):
    assert diagnosed(f"srun: error: Unable to {what}: {why}").kind == "controller_fault"


def test_an_srun_for_a_job_that_is_gone_is_not_the_controllers_fault():
    text = "srun: error: Unable to confirm allocation for job 7: Invalid job id specified"
    assert diagnosed(text).kind != "controller_fault"


def test_nextflows_report_is_not_quoted_from_its_middle():
    head = "ERROR ~ Error executing process > 'fit (a)'\n\nCaused by:\n"
    reason = "  Process `fit (a)` terminated with an error exit status (1)\n\nCommand error:\n"
    chatter = lines("  reading part {} " + "." * 200, range(45))
    text = head + reason + chatter + traceback("KeyError: 'a'", "  ") + "\nWork dir:\n  /work/ab"
    assert diagnosed(text).evidence == "KeyError: 'a'"
