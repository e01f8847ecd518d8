"""What each cause is called."""

from typing import NamedTuple

from svigil.backend.model.findings import Cause, Detail, Diagnosis


class Meaning(NamedTuple):
    title: str
    note: str = ""  # a few words for "Needs you"; empty where the evidence says more
    action: str | None = None  # for a task that has ended; None where running it again would change nothing


MEANINGS = {
    Cause.GPU_OOM: Meaning("GPU out of memory", "more --mem will not help"),
    Cause.HOST_OOM: Meaning("Out of memory", "needs more --mem", "requeue"),
    Cause.TIME_LIMIT: Meaning("Timed out", action="requeue"),
    Cause.CANCELLED: Meaning("Cancelled"),
    Cause.PREEMPTED: Meaning("Preempted", "safe to run again", "requeue"),
    Cause.NODE_FAILURE: Meaning("Node failed", "safe to run again", "requeue"),
    Cause.NCCL: Meaning("NCCL or MPI failure", "a rank hung or gave up, or the network failed", "requeue"),
    Cause.CUDA_ERROR: Meaning("CUDA error", action="requeue"),
    Cause.NAN_LOSS: Meaning("Loss is NaN"),
    Cause.DISK_FULL: Meaning("Disk full", "free some space first", "requeue"),
    Cause.MISSING_FILE: Meaning("Missing file", action="requeue"),
    Cause.MISSING_MODULE: Meaning("Missing module", action="requeue"),
    Cause.SEGFAULT: Meaning("Segmentation fault", "native code crashed"),
    Cause.EXCEPTION: Meaning("Crashed"),
}

KIND_TITLES: dict[str | None, str] = {
    Detail.DEAD_RANK: "A rank died",
    Detail.KILLED: "Killed",
    Detail.ENDED_EARLY: "Ended early",
    Detail.HUNG_AFTER_FINISHING: "Finished, then timed out",
}


def title_of(diagnosis: Diagnosis) -> str:
    names_no_cause = diagnosis.cause in (Cause.EXCEPTION, Cause.TIME_LIMIT)
    if names_no_cause and diagnosis.kind in KIND_TITLES:
        return KIND_TITLES[diagnosis.kind]
    return MEANINGS[diagnosis.cause].title


def evidence_rows(diagnosis: Diagnosis) -> dict[str, str]:
    whose = f"a fault of the {diagnosis.blame}" if diagnosis.blame else ""
    return {
        "Evidence": "\n".join(finding.line for finding in diagnosis.unusual) or diagnosis.evidence,
        "Where": diagnosis.finding.frame if diagnosis.finding else "",
        "Kind": ", ".join(filter(None, [diagnosis.kind.replace("_", " "), whose])) if diagnosis.kind else "",
    }
