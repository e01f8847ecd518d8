"""Draws jobs from the tables, and leaves out those that make no sense or whose fate nobody could know."""

import itertools
from random import Random

from tests.zoo import habits
from tests.zoo.fates import FATES
from tests.zoo.job import Job
from tests.zoo.programs import LANGUAGES, RUNNERS, STYLES

TABLES = {
    "fate": FATES,
    "runner": RUNNERS,
    "style": STYLES,
    "launcher": habits.LAUNCHERS,
    "log": habits.LOGS,
    "layout": habits.LAYOUTS,
    "opening": habits.OPENINGS,
    "chore": habits.CHORES,
    "closing": habits.CLOSINGS,
    "shape": habits.SHAPES,
    "submitter": habits.SUBMITTERS,
    "sequel": habits.SEQUELS,
}
# Every other row has the weight 1. These are heavier, or hardly any job would be an ordinary one.
WEIGHTS = {
    ("log", "Slurm's"): 2,
    ("log", "shared"): 2,
    ("layout", "one program"): 4,
    ("layout", "packed"): 3,
    ("chore", "none"): 5,
    ("submitter", "sbatch"): 6,
    ("sequel", "none"): 10,
}


def draw(seed: int, count: int, names=tuple(FATES)) -> list[Job]:
    """Return jobs in which the fates take turns, so that a large draw has them all."""
    chance = Random(seed)
    first = chance.sample(list(names), len(names))
    # More busy jobs would starve one another on a small machine, and then they would be idle in truth.
    fates = itertools.chain(first, itertools.cycle(name for name in first if not FATES[name].is_busy))
    return [draw_one(chance, fate=next(fates)) for _ in range(count)]


def draw_one(chance: Random, **fixed: str) -> Job:
    """Return a job that has the `fixed` rows."""
    for _ in range(100_000):
        job = Job({axis: fixed.get(axis) or _pick(chance, axis) for axis in TABLES})
        if makes_sense(job) and can_be_known(job):
            return job
    raise ValueError(f"no job can have the rows {fixed}")


def _pick(chance: Random, axis: str) -> str:
    names = list(TABLES[axis])
    return chance.choices(names, [WEIGHTS.get((axis, name), 1) for name in names])[0]


def makes_sense(job: Job) -> bool:
    """Whether somebody would write this job, and it then ends as its fate says."""
    rows, fate = job.rows, job.fate
    is_alone = rows["layout"] == "one program"
    objections = [
        job.runner.language != fate.language or fate.language not in STYLES[rows["style"]],
        job.launcher.ranks > 1 and not LANGUAGES[fate.language].has_ranks,
        # All of its runs would write to work.Rout, and it takes no argument.
        rows["runner"] == "R CMD BATCH" and (job.is_array or not is_alone),
        rows["log"] == "shared" and not job.is_array,
        # A bare `wait` would also wait for the monitor.
        job.is_packed and (rows["launcher"] != "srun" or job.chore.runs_beside),
        job.chore.fails and rows["closing"] not in habits.CLOSINGS_THAT_EXIT_0,
        fate.times_out and not is_alone,
        fate.healed_by == "the script" and (rows["layout"] != "retry loop" or job.log.hides_exit_code),
        # With several ranks, the exit code could be that of one which srun killed.
        fate.healed_by == "recovery" and (not job.keeps_exit_code or job.launcher.ranks > 1),
        job.has_sequel and not fate.dies,
        # Whether `submit --wait` sees the first end or the second would be a race.
        job.runs_twice and rows["submitter"] != "sbatch",
    ]
    return not any(objections)


def can_be_known(job: Job) -> bool:
    """Whether a person could tell the job's fate from Slurm's record, the script and the logs."""
    rows, fate = job.rows, job.fate
    if job.log.hides_output and not (fate.quote or rows["fate"].endswith("clean")):
        return False
    if job.is_healthy or job.is_in_the_record:
        return True
    if rows["log"] == "shared":  # The log does not say which task wrote a line.
        return False
    if fate.dies and job.slurm_knows:
        return True
    # A bar that waits for its line end shows only whole epochs, so this hang looks like a first evaluation.
    is_held_by_srun = rows["launcher"] != "direct"
    holds_bar = rows["style"] == "tqdm" and (fate.is_busy if is_held_by_srun else rows["log"] == "filter")
    if fate.hangs and fate.does and holds_bar:
        return False
    # With no error to quote, it takes a counter that is its own and that reaches the log.
    is_mixed = job.is_packed and "{suffix}" not in job.log.line
    return bool(fate.quote) or not (rows["style"] == "mute" or job.runner.buffers or is_mixed)
