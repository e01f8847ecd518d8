import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.config import load_config
from svigil.backend.config.logs import LogSettings
from svigil.backend.diagnosis.root_cause import diagnose_logs
from svigil.backend.errors import InputError
from svigil.backend.logs.catalog import RULES
from svigil.backend.logs.rules import Rules, rule_for
from tests.logs.samples import OOM, read, traceback

FATAL = {
    "gpu_oom": [
        OOM,
        "ValueError: Free memory on device (3.0/80.0 GiB) on startup is less than desired GPU memory utilization",
        "F0301 10:00:00.1 77 memory.cpp:56] Check failed: error == cudaSuccess (2 vs. 0)  out of memory",
        "RuntimeError: CUDA error: out of memory",
        "RuntimeError: HIP out of memory. Tried to allocate 20.00 MiB",
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes.",
        "tensorflow.python.framework.errors_impl.ResourceExhaustedError: OOM when allocating tensor with shape[8,512]",
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 8,000 bytes",
        "RuntimeError: cuda runtime error (2) : out of memory at /pytorch/aten/src/THC/THCStorage.cu:58",
        "MemoryError: std::bad_alloc: out_of_memory: CUDA error at: rmm/mr/device/cuda_memory_resource.hpp:70",
        "pygpu.gpuarray.GpuArrayException: cuMemAlloc: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
    ],
    "host_oom": [
        "slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch. Some of the step tasks have been OOM Killed.",
        "srun: error: node3: task 0: Out Of Memory",
        "slurmstepd: error: Job 7 exceeded memory limit (4194400 > 4194304), being killed",
        "slurmstepd: error: Step 7.0 exceeded virtual memory limit (9 > 8), being killed",
        "numpy.core._exceptions._ArrayMemoryError: Unable to allocate 74.5 GiB for an array with shape (100000,)",
        "MemoryError",
        "sort: memory exhausted",
        "memory allocation of 4096 bytes failed",
        "(raylet) 2 Workers (tasks / actors) killed due to memory pressure (OOM)",
        "terminate called after throwing an instance of 'std::bad_alloc'",
        'Exception in thread "main" java.lang.OutOfMemoryError: Java heap space',
        "Error: cannot allocate vector of size 12.4 Gb",
        "OSError: [Errno 12] Cannot allocate memory",
        "RuntimeError: DataLoader worker (pid 77) is killed by signal: Killed.",
        "ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).",
    ],
    "time_limit": ["slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2025-03-01T10:00:00 DUE TO TIME LIMIT ***"],
    "cancelled": [
        "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-03-01T10:00:00 ***",
        "slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2025-03-01T10:00:00 ***",
        "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-03-01T10:00:00 DUE TO JOB REQUEUE ***",
        "KeyboardInterrupt",
        "RuntimeError: DataLoader worker (pid 77) is killed by signal: Terminated.",
    ],
    "preempted": ["slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-03-01T10:00:00 DUE TO PREEMPTION ***"],
    "node_failure": ["srun: error: Node failure on gpu12"],
    "nccl": [
        "[rank2]:[E301 ProcessGroupNCCL.cpp:616] [Rank 2] Watchdog caught collective operation timeout: WorkNCCL()",
        "RuntimeError: NCCL error in: ../ProcessGroupNCCL.cpp:1191, unhandled system error, NCCL version 2.10.3",
        "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, unhandled cuda error (run with DEBUG)",
        "torch.distributed.DistNetworkError: The server socket has failed to listen on any local network address.",
        "torch.distributed.elastic.rendezvous.api.RendezvousTimeoutError",
        "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:1",
        "[rank0]:[E301 ProcessGroupNCCL.cpp:1914] Received a dump signal due to a collective timeout from rank 3",
        "An ORTE daemon has unexpectedly failed after launch",
        "Fatal error in PMPI_Allreduce: Other MPI error, error stack:",
        "MPI_ABORT was invoked on rank 0 in communicator MPI_COMM_WORLD",
    ],
    "cuda_error": [
        "RuntimeError: CUDA error: an illegal memory access was encountered",
        "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED",
        "RuntimeError: CUDA error: no kernel image is available for execution on the device",
        "RuntimeError: cuda runtime error (59) : device-side assert triggered at THCTensorMath.cu:26",
        "Memory access fault by GPU node-4 on address 0x7f00. Reason: Unknown.",
        "InternalError: Blas GEMM launch failed : m=8, n=8, k=8",
        "RuntimeError: No CUDA GPUs are available",
        "Indexing.cu:1289: indexSelectLargeIndex: block: [1,0,0], thread: [3,0,0] Assertion `srcIndex < size` failed.",
        "RuntimeError: Triton Error [CUDA]: invalid argument",
        "GPUassert: an illegal memory access was encountered kernel.cu 71",
    ],
    "nan_loss": [
        "step 40 | loss nan | lr 3e-4",
        "Epoch 3, Loss: nan",
        "Epoch 3, cost: nan",
        "Loss at step 30: nan",
        "minibatch_loss2 = nan",
        "NaN detected in loss, stopping",
        "FloatingPointError: Loss became infinite or NaN at iteration=3!",
        "iter 900: loss nan, time 120.00ms, mfu 30.1%",
        "{'loss': 0.0, 'grad_norm': nan, 'learning_rate': 1e-05, 'epoch': 0.4}",
        "{'loss': nan, 'learning_rate': 1e-05, 'epoch': 0.4}",
        "20/20 [==============================] - 1s 50ms/step - loss: nan - accuracy: 0.1000",
        " iteration 90/ 1000 | lm loss: NAN | loss scale: 1.0 |",
        "train/loss=inf step=12",
        "Training loss is: nan",
        "Loss is nan, stopping training",
        "ValueError: NaN loss encountered at step 12",
        "FloatingPointError: Minimum loss scale reached (0.0001). Your loss is probably exploding.",
        "loss = tensor(nan, device='cuda:0')",
        "2025-03-01 10:00:00 - INFO - step: 12 loss: nan",
        "      3/100      2.1G        nan        nan        nan   32  640: 100%|██| 8/8 [00:08<00:00, 1.00it/s]",
    ],
    "disk_full": [
        "OSError: [Errno 28] No space left on device",
        "cp: error writing 'out.tar': Disk quota exceeded",
        "RuntimeError: [enforce fail at inline_container.cc:424] . unexpected pos 1024 vs 960",
    ],
    "missing_file": [
        "FileNotFoundError: [Errno 2] No such file or directory: 'data.csv'",
        "python: can't open file '/work/train.py': [Errno 2] No such file or directory",
        "/var/spool/slurmd/job7/slurm_script: line 4: ./run.sh: No such file or directory",
        "slurmstepd: error: execve(): a.out: No such file or directory",
        "AssertionError: data/train does not exist",
        "OSError: weights.h5 not found.",
        "FATAL:   could not open image /work/ml.sif: lstat /work/ml.sif: no such file or directory",
        "IOError: [Errno 2] No such file or directory: 'x.npy'",
        "ERROR: Cannot open file data.lmp: No such file or directory (src/read_data.cpp:367)",
        "MissingInputException in rule align in file Snakefile, line 3:",
        'Error in file(file, "rt") : cannot open the connection',
        "java.io.FileNotFoundException: reads.fq (No such file or directory)",
        "OSError: Unable to open file (name = 'a.h5', errno = 2, message = 'No such file or directory')",
    ],
    "missing_module": [
        "ModuleNotFoundError: No module named 'timm'",
        "ImportError: libcudnn.so.8: cannot open shared object file: No such file or directory",
        "ImportError: cannot import name 'Trainer' from 'transformers'",
        "/usr/bin/python3: No module named torch.distributed.run",
        "./sim: error while loading shared libraries: libmpi.so.40: cannot open shared object file: No such file",
        "/var/spool/slurmd/job7/slurm_script: line 5: conda: command not found",
        "/usr/bin/env: 'python': No such file or directory",
        "Error: Could not find or load main class Simulate",
        "Lmod has detected the following error: These module(s) or extension(s) exist",
        "ERROR: Unable to locate a modulefile for 'cuda/12'",
        "Error in library(ggplot2) : there is no package called ‘ggplot2’",
        "Can't locate Bio/Seq.pm in @INC (you may need to install the Bio::Seq module)",
        "EnvironmentNameNotFound: Could not find conda environment: ml",
    ],
    "segfault": [
        "/var/spool/slurmd/job7/slurm_script: line 9: 4242 Segmentation fault      (core dumped) ./sim",
        "srun: error: node1: task 3: Segmentation fault (core dumped)",
        "forrtl: severe (174): SIGSEGV, segmentation fault occurred",
        "#  SIGSEGV (0xb) at pc=0x00007f, pid=77, tid=78",
        "Fatal Python error: Segmentation fault",
        " *** caught segfault ***",
        "mpirun noticed that process rank 0 with PID 77 on node n1 exited on signal 7 (Bus error).",
        "[ERROR] [launch.py:322:sigkill_handler] ['python', 'train.py'] exits with return code = -11",
        "[node1:4242] Signal: Segmentation fault (11)",
        "[0]PETSC ERROR: Caught signal number 11 SEGV: Segmentation Violation, probably memory access out of range",
        "/var/spool/slurmd/job7/slurm_script: line 9: 4242 Bus error               (core dumped) ./sim",
    ],
    "exception": [
        "/var/spool/slurmd/job7/slurm_script: line 9: 4242 Killed                  python train.py",
        "Killed",
        "E0301 10:00:00.1 77 api.py:869] failed (exitcode: -9) local_rank: 0 (pid: 78) of binary: /usr/bin/python",
        "TerminatedWorkerError: This could be caused by a segmentation fault. The exit codes are {SIGKILL(-9)}",
        "KeyError: 'labels'",
        "[rank1]: RuntimeError: mat1 and mat2 shapes cannot be multiplied (8x3 and 4x2)",
        "3: AssertionError",
        "KeyError: 0",
        "SYSTEM_ERROR Worker unexpectedly exits. It was killed, or crashed due to SIGSEGV or another error.",
        "error: *** STEP 7.0 ON n1 CANCELLED AT 2025-03-01T10:00:00 DUE TO TASK FAILURE ***",
        "terminate called after throwing an instance of 'std::out_of_range'",
        "[n1:4242] Signal: Aborted (6)",
        "--> I REFUSE TO CONTINUE WITH THIS SICK JOB ... BYE!!! <--",
        "12: Execution halted",
        "Program received signal SIGFPE: Floating-point exception - erroneous arithmetic operation.",
        "F0301 10:00:00.1 77 net.cpp:56] Check failed: rows == 2 (3 vs. 2)",
        "--> FOAM FATAL IO ERROR:",
        "Floating point exception",
        "train.py: error: unrecognized arguments: --lr",
        "ERROR: Lost atoms: original 4000 current 3990 (src/thermo.cpp:488)",
        "ERROR: LoadError: UndefVarError: `x` not defined",
        "Error in eval(expr) : object 'x' not found",
        "thread 'main' panicked at src/main.rs:4:5:",
        "srun: error: node1: task 0: Exited with exit code 1",
        "/var/spool/slurmd/job7/slurm_script: line 7: SEED: unbound variable",
        "/var/spool/slurmd/job7/slurm_script: line 7: syntax error near unexpected token `done'",
        "/var/spool/slurmd/job7/slurm_script: line 9: 4242 Illegal instruction     (core dumped) ./sim",
        "srun: error: Unable to create step for job 7: More processors requested than permitted",
    ],
}
HARMLESS = [
    "wandb: 🚀 View run CUDA out of memory at: https://wandb.ai/team/tests/runs/abc",
    "wandb: 🚀 View run loss=nan at: https://wandb.ai/team/tests/runs/abc",
    "run 3: tracking error rate, 0 failed batches so far",
    "Test error: 0.031",
    "Validation Error: 12.5%",
    "Error: 0.0043",
    "MeanAbsoluteError: 0.31",
    "WORD ERROR RATE 12.3",
    "best=inf best_loss=inf val_loss improved from inf to 0.52",
    "Epoch 1: val_loss improved from inf to 0.41, saving model to best.h5",
    "Validation loss decreased (inf --> 0.693147).  Saving model ...",
    "Best val loss: inf",
    "best_train_loss: inf",
    "step 3 loss 2.1 grad_norm inf (skipped), loss scale 32768",
    "iteration 9/ 100 | lm loss: 2.6 | number of nan iterations:   0 |",
    "loss information is logged every 10 steps",
    "Namespace(check_nan_loss=True, max_loss=inf, stop_on_nan=False)",
    "  check_for_nan_in_loss_and_grad .................. True",
    "2025-03-01 10:00:00.1: E external/local_xla/cuda_dnn.cc:9261] Unable to register cuDNN factory: Attempting to",
    "2025-03-01 10:00:00.1: E tensorflow/cuda_driver.cc:271] failed call to cuInit: CUDA_ERROR_NO_DEVICE: no device",
    "2025-03-01 10:00:00.1: W dso_loader.cc:64] Could not load dynamic library 'libnvinfer.so.7'; dlerror: libnvinfer"
    ".so.7: cannot open shared object file: No such file or directory",
    "W tensorflow/bfc_allocator.cc:290] Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.1GiB",
    "WARNING: All log messages before absl::InitializeLog() is called are written to STDERR",
    "INFO:absl:Unable to initialize backend 'tpu': INTERNAL: Failed to open libtpu.so: No such file or directory",
    "/lib/io.py:13: UserWarning: Failed to load image Python extension: libjpeg.so.9: No such file or directory",
    "| WARNING: ran out of memory, retrying batch",
    "CUDA out of memory with batch size 64, retrying with 32",
    "node1:77:77 [0] NCCL INFO NET/Plugin : Plugin load (libnccl-net.so) returned 2 : No such file or directory",
    "+ export NCCL_ASYNC_ERROR_HANDLING=1",
    "TORCH_NCCL_ASYNC_ERROR_HANDLING=1 TF_CPP_MIN_LOG_LEVEL=ERROR",
    "#SBATCH --error=logs/%j.err",
    "    except FileNotFoundError:",
    "df: /home/ann/.triton/autotune: No such file or directory",
    "rm: cannot remove 'old.ckpt': No such file or directory",
    "time step continuity errors : sum local = 1.6e-15",
    "sigFpe : Enabling floating point exception trapping (FOAM_SIGFPE).",
    "Semantic segmentation with 21 classes, default settings",
    "slurmstepd: error: Exceeded step memory limit at some point.",
    "ERROR: pip's dependency resolver does not currently take into account all the packages that are installed.",
    "Killed 0 stale workers",
    "L2 ERROR = 1.2E-05",
    "Error: 0.12 Accuracy: 0.88",
    "previous loss inf, lowest loss: inf",
    "loss inf -> 0.3",
    "apex is not installed: No module named 'apex'",
    "/var/spool/slurmd/job7/slurm_script: line 4: /home/ann/.bashrc: No such file or directory",
    "cat: /sys/fs/cgroup/memory.max: No such file or directory",
    "/bin/bash: module: line 1: syntax error: unexpected end of file",
    "/usr/bin/ld: cannot find -laio: No such file or directory",
]


@pytest.mark.parametrize(("cause", "line"), [(cause, line) for cause, lines in FATAL.items() for line in lines])
def test_a_last_line_names_its_cause(cause, line):
    diagnosis = diagnose_logs([read(f"Starting\n{line}\n")])
    assert diagnosis.cause == cause and diagnosis.evidence.removeprefix("Starting | ") == line.strip()
    assert Rules(LogSettings()).is_error(line)


@pytest.mark.parametrize("line", HARMLESS)
def test_a_look_alike_is_no_error(line):
    assert read(f"Starting\n{line}\n").marks.findings == ()
    assert not Rules(LogSettings()).is_error(line)


@pytest.mark.parametrize(
    ("cause", "text"),
    [
        ("missing_module", "Error in loadNamespace(x) :\n  there is no package called 'sf'\nExecution halted\n"),
        ("missing_file", "Error: 'a.csv' does not exist in current working directory.\nExecution halted\n"),
        ("missing_file", "Error using load\nUnable to find file or directory 'a.mat'.\n"),
        ("missing_file", "terminate called after throwing\n  what():  a.bin: No such file or directory\nAborted\n"),
    ],
)
def test_a_report_of_failure_is_explained_by_the_line_beside_it(cause, text):
    assert diagnose_logs([read(text)]).cause == cause


@pytest.mark.parametrize(
    "text",
    [
        "slurm_script: line 5: nvcc: command not found\nepoch 1 loss 0.3\n",
        traceback("OSError: [Errno 16] Device or resource busy: '.nfs0000000a'"),
    ],
)
def test_an_error_that_stopped_nothing_is_no_cause(text):
    assert diagnose_logs([read(text)]) is None


def test_tasks_that_srun_killed_after_another_failed_did_not_run_out_of_memory():
    text = "srun: error: n1: task 0: Exited with exit code 14\nsrun: error: n2: tasks 4-7: Killed\n"
    assert diagnose_logs([read(text)]).cause == "exception"


def test_a_traceback_that_is_cut_short_gives_way_to_a_kill():
    text = "failed (exitcode: -9) local_rank: 0\nTraceback (most recent call last):\n"
    assert diagnose_logs([read(text)]).kind == "killed"


def test_of_two_chained_causes_the_first_counts():
    chain = "\nDuring handling of the above exception, another exception occurred:\n\n"
    text = traceback("MemoryError") + chain + traceback("RuntimeError: [inline_container.cc:3] . unexpected pos 9 vs 8")
    assert diagnose_logs([read(text)]).cause == "host_oom"


def test_a_program_that_called_mpi_abort_is_not_to_be_run_again_as_it_is():
    assert "do not just run it again" in diagnose_logs([read("MPI_ABORT was invoked on rank 0\n")]).advice


def test_every_rule_that_names_a_cause_has_an_example():
    shown = {rule_for(line) for lines in FATAL.values() for line in lines}
    assert [rule for rule in RULES if rule.cause and not rule.block and rule not in shown] == []


def test_grep_finds_in_a_large_log_all_that_python_finds_in_a_small_one():
    errors = "".join(f"{line}\nsrun: next\n" for lines in FATAL.values() for line in lines)
    small, large = read(errors), read(errors + "step 1 loss 2.0\n" * 100_000)
    fatal = [finding.line for finding in small.marks.findings if finding.cause != "nan_loss"]
    assert len(fatal) > 70
    assert [finding.line for finding in large.marks.findings if finding.cause != "nan_loss"] == fatal


@given(
    st.lists(st.sampled_from(["Error", "loss", " ", ":", "nan", "[", "]", "1", ".", "a", "CUDA", "/"]), max_size=400)
)
def test_any_line_gets_an_answer(parts):
    assert Rules(LogSettings()).is_error("".join(parts)) in (True, False)


def test_the_viewer_applies_a_users_simple_patterns():
    rules = Rules(LogSettings(errors=(r"solver gave up at \d+",), ignore=("^KeyError: 'cache'",)))
    assert rules.is_error("solver gave up at 12")
    assert not rules.is_error("KeyError: 'cache'")


@pytest.mark.timeout(60)
@pytest.mark.parametrize("pattern", [r"(a+)+$", r"(a|aa)*b", r"a*a*a*a*a*a*a*a*b", "a?" * 40 + "a" * 40 + "b"])
def test_the_viewer_leaves_out_a_pattern_that_could_run_away(pattern):
    assert not Rules(LogSettings(errors=(pattern,))).is_error("a" * 150 + "!")


@pytest.mark.parametrize(
    ("toml", "complaint"),
    [
        ("errors = ['(']", "not a regular expression"),
        ("errors = ['is\u00a0bad']", "no-break space"),
        ("ignore = ['']", "every line"),
        ('errors = ["\\bbad"]', "single quotes"),
        ("progress = ['frame \\d+']", "group named done"),
        ("rules = [{pattern = 'x', cause = 'gremlins'}]", "gremlins"),
    ],
)
def test_a_bad_pattern_is_refused_when_the_config_is_read(tmp_path, toml, complaint):
    (tmp_path / "config.toml").write_text(f"[logs]\n{toml}\n")
    with pytest.raises(InputError, match=complaint):
        load_config(tmp_path / "config.toml")
