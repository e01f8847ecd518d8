"""The few command lines of Slurm that the monitor needs, carried out on the simulated scheduler."""

import re

from svigil.backend.demo import answers, usage
from svigil.backend.demo.scheduler import Scheduler, SimulatedTask
from svigil.backend.errors import SlurmError
from svigil.backend.model.units import MINUTE
from svigil.backend.slurm.queue.sacct import FIELDS

# All of them, so that nothing in the demo can reach a real cluster.
PROGRAMS = (
    "squeue",
    "sacct",
    "sinfo",
    "scontrol",
    "scancel",
    "sbatch",
    "srun",
    "salloc",
    "sstat",
    "sacctmgr",
    "sprio",
    "sshare",
)


def carry_out(scheduler: Scheduler, argv: list[str], stdin: str) -> str:
    """What the command prints, or a SlurmError."""
    flags = dict(word[2:].partition("=")[::2] for word in argv if word.startswith("--"))
    match [word for word in argv if not word.startswith("--")]:
        case ["squeue"] if "steps" in flags:
            steps = ((run, *step) for run in _named(scheduler, [flags["jobs"]]) for step in answers.steps(run).items())
            running = (f"{run.id}.{name}" for run, name, step in steps if step.state == "RUNNING")
            return answers.table(({"StepID": step} for step in running), flags["Format"])
        case ["squeue"]:
            return _squeue(scheduler, flags)
        case ["sacct"] if "helpformat" in flags:
            return " ".join((*FIELDS, "SubmitLine", "StdOut", "Restarts", "Eligible", "ElapsedRaw"))
        case ["sacct"] if "TRESUsage" in flags.get("format", ""):
            since = scheduler.now - int(flags.get("starttime", "now-999999999").removeprefix("now-"))
            runs = _chosen(scheduler.last_week + scheduler.earlier + scheduler.runs, flags)
            runs = [run for run in runs if (run.ended or scheduler.now) >= since]
            return answers.table(answers.usage_history(scheduler, runs), flags["format"])
        case ["sstat"]:
            raw_ids = flags["jobs"].split(",")
            return "".join(answers.sstat(scheduler, raw_id, _by_raw_id(scheduler, raw_id)) for raw_id in raw_ids)
        case ["sacct"] if "format" in flags:
            runs = _chosen(scheduler.earlier + scheduler.runs, flags)
            return answers.table(answers.history(scheduler, runs), flags["format"])
        case ["sinfo"] if "Format" in flags:
            return answers.table(answers.nodes(scheduler)[: None if "Node" in flags else 1], flags["Format"])
        case ["scontrol"]:
            return "".join(carry_out(scheduler, ["scontrol", *line.split()], "") for line in stdin.splitlines())
        case ["scontrol", "show", "config"]:
            return answers.CONFIG
        case ["scontrol", "show", "federation"]:
            return ""
        case ["scontrol", "show", "partition"]:
            return answers.PARTITIONS
        case ["scontrol", "show", "reservation"]:
            pass
        case ["scontrol", "show", "job", job]:
            return f"JobId={job} ArrayTaskThrottle={scheduler.throttles.get(int(job), 0)}\n"
        case ["scontrol", "write", "batch_script", raw_id, "-"]:
            return answers.script(_by_raw_id(scheduler, raw_id))
        case ["scontrol", "update", target, *settings]:
            for run in _named(scheduler, [target.partition("=")[2]]):
                _update(scheduler, run, dict(setting.split("=", 1) for setting in settings))
        case ["scontrol", "hold" | "release" | "requeuehold" as verb, *names]:
            for run in _named(scheduler, names):
                if verb == "requeuehold":
                    scheduler.requeue(run)
                run.held = verb != "release" and run.state == "PENDING"
                run.reason = "None"
        case ["scancel", *names] if "signal" not in flags:
            for run in _named(scheduler, names):
                if flags.get("state", run.state) == run.state:
                    run.held = False
                    scheduler.end(run, "CANCELLED", "AT YOUR REQUEST ")
        case ["srun", *_] if "node.inspection" in stdin:
            return answers.inspection(_by_raw_id(scheduler, flags["jobid"]))
        case ["srun", *_] if is_sampler(stdin):
            run = _by_raw_id(scheduler, flags["jobid"])
            if run.state != "RUNNING":
                raise SlurmError("the job has ended")
            return usage.samples(run, scheduler.now)
        case ["sbatch", *_] if "test-only" in flags:
            pass
        case _:
            raise SlurmError("the demo does not imitate this")
    return ""


def is_sampler(stdin: str) -> bool:
    """It is carried out again and again, for as long as it is listened to."""
    return "node.sampler" in stdin


def _squeue(scheduler: Scheduler, flags: dict[str, str]) -> str:
    states = flags.get("states", "all").replace("PD", "PENDING").replace(",R", ",RUNNING").split(",")
    runs = [run for run in _chosen(scheduler.runs, flags) if "all" in states or run.state in states]
    if "format" in flags:
        return "".join(f"{run.id} {run.memory}M {run.excluded}\n" for run in runs)
    return answers.table(answers.queue(scheduler, runs, fold="array" not in flags), flags["Format"])


def _chosen(runs: list[SimulatedTask], flags: dict[str, str]) -> list[SimulatedTask]:
    wanted = {name.partition("_")[0] for name in flags.get("jobs", "").split(",")}
    return [run for run in runs if "jobs" not in flags or str(run.job) in wanted]


def _by_raw_id(scheduler: Scheduler, raw_id: str) -> SimulatedTask:
    return next(run for run in scheduler.runs if answers.job(scheduler, run)["JobID"] == int(raw_id))


def _named(scheduler: Scheduler, words: list[str]) -> list[SimulatedTask]:
    return [
        run for name in re.findall(r"\d+(?:_\[.*?\]|_\d+)?(?:\.\d+)?", " ".join(words)) for run in scheduler.named(name)
    ]


def _update(scheduler: Scheduler, run: SimulatedTask, settings: dict[str, str]) -> None:
    run.limit = int(settings.get("TimeLimit", 0)) * MINUTE or run.limit
    run.memory = int(settings.get("MinMemoryNode", run.memory))
    run.excluded = settings.get("ExcNodeList", run.excluded)
    if "Dependency" in settings:
        run.after = settings["Dependency"].rpartition(":")[2]
        run.reason = "Dependency"
    if "ArrayTaskThrottle" in settings:
        scheduler.throttles[run.job] = int(settings["ArrayTaskThrottle"])
