"""What each cause is called, and what to do about it."""

from typing import NamedTuple

from svigil.backend.model.findings import Cause, Detail, Diagnosis


class Meaning(NamedTuple):
    title: str
    advice: str  # one sentence
    note: str  # a few words for "Needs you"; empty where the evidence says more
    action: str | None = None  # for a task that has ended; None where running it again would change nothing


MEANINGS = {
    Cause.GPU_OOM: Meaning(
        "GPU out of memory",
        "More --mem will not help: use a smaller batch, gradient checkpointing, or a GPU with more memory.",
        "more --mem will not help",
    ),
    Cause.HOST_OOM: Meaning(
        "Out of memory",
        "Ask for more with --mem, or use fewer data loader workers.",
        "needs more --mem",
        "requeue",
    ),
    Cause.TIME_LIMIT: Meaning(
        "Timed out", "Ask for a longer limit, and resume from a checkpoint if there is one.", "", "requeue"
    ),
    Cause.CANCELLED: Meaning("Cancelled", "Someone or something ended it on purpose; nothing points to a fault.", ""),
    Cause.PREEMPTED: Meaning(
        "Preempted", "A job of higher priority took its nodes: run it again as it is.", "safe to run again", "requeue"
    ),
    Cause.NODE_FAILURE: Meaning(
        "Node failed", "The fault is the cluster's, not the code's: run it again.", "safe to run again", "requeue"
    ),
    Cause.NCCL: Meaning(
        "NCCL or MPI failure",
        "A rank died or hung, or the network failed: run it again, with NCCL_DEBUG=INFO if it happens twice.",
        "a rank hung or gave up, or the network failed",
        "requeue",
    ),
    Cause.CUDA_ERROR: Meaning(
        "CUDA error",
        "Run it with CUDA_LAUNCH_BLOCKING=1 to find the operation; if it fails on one node only, exclude that node.",
        "",
        "requeue",
    ),
    Cause.NAN_LOSS: Meaning(
        "Loss is NaN",
        "In a sweep, divergence may be the result itself; otherwise lower the learning rate or check the data.",
        "",
    ),
    Cause.DISK_FULL: Meaning(
        "Disk full",
        "Free some space or quota before running it again, and check that its last checkpoint is whole.",
        "free some space first",
        "requeue",
    ),
    Cause.MISSING_FILE: Meaning(
        "Missing file", "Check the path, the working directory, and that compute nodes can see it.", "", "requeue"
    ),
    Cause.MISSING_MODULE: Meaning(
        "Missing module", "Install it, or check the environment and modules that the script loads.", "", "requeue"
    ),
    Cause.SEGFAULT: Meaning(
        "Segmentation fault",
        "Native code crashed: look for libraries that do not match, or find the place with a debugger or faulthandler.",
        "native code crashed",
    ),
    Cause.EXCEPTION: Meaning("Crashed", "Fix the error: running it again unchanged will most likely repeat it.", ""),
}

DETAIL_TITLES = {
    Detail.DEAD_RANK: "A rank died",
    Detail.KILLED: "Killed",
    Detail.ENDED_EARLY: "Ended early",
    Detail.HUNG_AFTER_FINISHING: "Finished, then timed out",
}


def title_of(diagnosis: Diagnosis) -> str:
    names_no_cause = diagnosis.cause in (Cause.EXCEPTION, Cause.TIME_LIMIT)
    if names_no_cause and diagnosis.detail in DETAIL_TITLES:
        return DETAIL_TITLES[diagnosis.detail]
    return MEANINGS[diagnosis.cause].title


TIMED_OUT_AGAIN = "It has timed out before, so the estimate is wrong: measure its rate before asking for more time."
NO_LOG_FOLDER = "Slurm does not create a log's folder: make it, or make it writable, and run the job again."
SILENT_FAILURE = "The log shows no error: look at the program's own output, or run the script with `set -x`."
FAULTY_GPU = "This is a fault of the GPU or its driver: run it again without that node, and tell the admins."
EXITED_ZERO = "Slurm calls it completed because the script went on after the error: add `set -e`."
