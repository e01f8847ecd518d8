"""A job is one row from each table. Its script, and what can be known of its end, follow from those rows."""

from dataclasses import dataclass
from pathlib import Path

from tests.zoo import habits
from tests.zoo.fates import FATES
from tests.zoo.programs import RUNNERS

ARGUMENTS = {"only": "", "each": "$part"} | {
    name: name for name in ("prepare", "pretrain", "train", "evaluate", "export")
}


@dataclass(eq=False)
class Job:
    rows: dict[str, str]
    folder: Path | None = None
    id: str = ""
    successor: str = ""  # The job as which svigil ran it again.

    def __post_init__(self):
        self.fate = FATES[self.rows["fate"]]
        self.runner = RUNNERS[self.rows["runner"]]
        self.launcher = habits.LAUNCHERS[self.rows["launcher"]]
        self.log = habits.LOGS[self.rows["log"]]
        self.layout = habits.LAYOUTS[self.rows["layout"]]
        self.chore = habits.CHORES[self.rows["chore"]]
        self.is_array = self.rows["shape"] == "array"
        self.is_packed = self.rows["layout"] == "packed"
        self.has_sequel = self.rows["sequel"] != "none"

    @property
    def task(self) -> str:
        """The id of the task that meets the fate."""
        return f"{self.id}_1" if self.is_array else self.id

    @property
    def siblings(self) -> list[str]:
        return [f"{self.id}_0", f"{self.id}_2"] if self.is_array else []

    @property
    def tasks(self) -> list[str]:
        return [self.task, *self.siblings]

    @property
    def keeps_exit_code(self) -> bool:
        """Whether the script ends with the program's exit code when the program dies."""
        if self.log.hides_exit_code:
            return False
        if self.rows["closing"] == "set -e":
            return not self.layout.defeats_set_e
        is_hidden = self.layout.hides_exit_code or self.chore.after
        return not is_hidden and self.rows["closing"] not in habits.CLOSINGS_THAT_EXIT_0

    @property
    def slurm_knows(self) -> bool:
        """Whether Slurm tells of the failure: in its record of the job or a step, or in a line that srun prints."""
        return self.fate.times_out or (self.fate.dies and (self.keeps_exit_code or bool(self.launcher.prefix)))

    @property
    def is_in_the_record(self) -> bool:
        """Whether accounting has the death. A step can be COMPLETED although one of its ranks exited with 1."""
        return self.fate.dies and (self.keeps_exit_code or self.rows["launcher"] == "srun")

    @property
    def dates_its_last_line(self) -> bool:
        """Whether what it leaves behind tells a hang from a slow run to someone who never saw it run."""
        return self.rows["style"] == "logging" or (self.is_array and self.fate.hangs and not self.fate.is_busy)

    @property
    def is_healthy(self) -> bool:
        return self.fate.outcome == "succeeded"

    @property
    def runs_twice(self) -> bool:
        return self.has_sequel or self.fate.healed_by == "recovery"

    @property
    def outcomes(self) -> set[str]:
        """The right outcomes. A death that left neither a record nor a known error may also be called doubtful."""
        if self.has_sequel:
            return {"succeeded" if self.rows["sequel"] == "requeued" else "continued"}
        if self.fate.dies and not self.slurm_knows and not self.fate.quote:
            return {"failed", "doubtful"}
        return {self.fate.outcome}

    @property
    def cause(self) -> str | None:
        """The cause, where it can be known. The shell says nothing of a signal in the midst of a pipeline."""
        is_untold = self.fate.dies and not self.fate.quote and self.log.hides_exit_code and not self.slurm_knows
        return None if is_untold or self.has_sequel else self.fate.cause

    @property
    def quote(self) -> str:
        """What the evidence has to hold. A program's last words count where nothing else of the job writes later."""
        if self.has_sequel:
            return ""
        has_last_word = self.keeps_exit_code and self.launcher.ranks == 1 and self.rows["log"] != "shared"
        return self.fate.quote or (self.fate.last_words if has_last_word else "")

    @property
    def script(self) -> str:
        size = f"-n {3 if self.is_packed else self.launcher.ranks} -t {3 if self.fate.times_out else 20}"
        directives = [size, habits.SHAPES[self.rows["shape"]], self.log.directive]
        lines = [
            "#!/bin/bash",
            *(f"#SBATCH {directive}" for directive in directives if directive),
            habits.OPENINGS[self.rows["opening"]],
            "set -e" if self.rows["closing"] == "set -e" else "",
            self.log.setup,
            self.chore.before,
            self.layout.text.format(**{name: self._line(argument) for name, argument in ARGUMENTS.items()}),
            self.chore.after,
            habits.CLOSINGS[self.rows["closing"]],
        ]
        return "\n".join(filter(None, lines)) + "\n"

    def _line(self, argument: str) -> str:
        suffix = argument and f"-{argument}"
        prefix = "srun --exclusive -n1 " if self.is_packed else self.launcher.prefix
        command = self.runner.command.format(argument=argument, suffix=suffix, options=self.fate.options)
        return self.log.line.format(command=" ".join((prefix + command).split()), suffix=suffix)
