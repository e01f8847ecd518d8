"""How people write and submit batch scripts. None of these rows changes a program's fate, but many hide it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Launcher:
    prefix: str
    ranks: int = 1


LAUNCHERS = {
    "direct": Launcher(""),
    "srun": Launcher("srun "),
    "three ranks": Launcher("srun -n3 ", ranks=3),
    "labelled ranks": Launcher("srun -n3 -l -K ", ranks=3),
}


@dataclass(frozen=True)
class Log:
    """`{suffix}` tells apart the logs of several programs in one script."""

    line: str = "{command}"
    directive: str = ""
    setup: str = ""
    hides_exit_code: bool = False
    hides_output: bool = False  # Only what goes to stderr can be read afterwards.


PIPEFAIL = "set -o pipefail"
TEE = "{command} 2>&1 | tee logs/$SLURM_JOB_ID{suffix}.txt"
GZIP = "{command} | gzip > out-$SLURM_JOB_ID{suffix}.gz"
LOGS = {
    "Slurm's": Log(),
    "split": Log(directive="-o logs/%j.out -e logs/%j.err"),
    "redirect": Log("{command} > logs/run-$SLURM_JOB_ID{suffix}.log 2>&1"),
    "exec": Log(setup="exec &>> logs/all-$SLURM_JOB_ID.log"),
    "shared": Log(directive="-o all.out --open-mode=append"),
    "tee": Log(TEE, hides_exit_code=True),
    "tee with pipefail": Log(TEE, setup=PIPEFAIL),
    "filter": Log("{command} 2>&1 | sed -u /DeprecationWarning/d", hides_exit_code=True),
    "gzip": Log(GZIP, hides_exit_code=True, hides_output=True),
    "gzip with pipefail": Log(GZIP, setup=PIPEFAIL, hides_output=True),
    "fed by a pipe": Log("sort /dev/null | {command}"),
}


@dataclass(frozen=True)
class Layout:
    """Each name in braces is a run of the program with that argument. `{only}` has none, and `{each}` has `$part`."""

    text: str
    hides_exit_code: bool = False  # It does so unless `set -e` holds.
    defeats_set_e: bool = False


LAYOUTS = {
    "one program": Layout("{only}"),
    "first of three": Layout("{train}\n{evaluate}\n{export}", hides_exit_code=True),
    "middle of three": Layout("{prepare}\n{train}\n{evaluate}", hides_exit_code=True),
    "last of three": Layout("{prepare}\n{pretrain}\n{train}"),
    "loop": Layout("for part in valid train test; do\n  {each}\ndone", hides_exit_code=True),
    "packed": Layout("{prepare} &\n{train} &\n{evaluate} &\nwait", hides_exit_code=True, defeats_set_e=True),
    "retry loop": Layout(
        'for attempt in 1 2; do\n  {only} && break\n  echo "Attempt $attempt failed"\ndone',
        hides_exit_code=True,
        defeats_set_e=True,
    ),
}

OPENINGS = {
    "none": "",
    "banner": 'echo "Job $SLURM_JOB_ID started on $(hostname) at $(date)"',
    "no module command": "module load cuda/12.4",
    "no profile": "source /etc/profile.d/site-modules.sh",
    "conda complains": "export PATH=$PWD/../bin:$PATH\nconda activate ml",
}
# What conda 4 prints in a batch script, whose shell has not read the user's .bashrc.
CONDA = """\
#!/bin/sh
cat >&2 <<END

CommandNotFoundError: Your shell has not been properly configured to use 'conda activate'.
To initialize your shell, run

    $ conda init <SHELL_NAME>

IMPORTANT: You may need to close and restart your shell after running 'conda init'.

END
exit 1
"""


@dataclass(frozen=True)
class Chore:
    """Something harmless around the program, which looks like trouble."""

    before: str = ""
    after: str = ""
    fails: bool = False  # Its last command exits with 1, so something has to follow it.

    @property
    def runs_beside(self) -> bool:
        return "&\n" in self.before


WATCH = "while true; do cat /proc/loadavg; sleep 1; done"
LOAD = "logs/load-$SLURM_JOB_ID.txt"
# Slurm can refuse an overlapping step that starts at the same moment as another.
AWAIT = f"sleep 1\nuntil [ -s {LOAD} ]; do sleep 1; done"
STOP = "kill $monitor\nwait $monitor || true"
TENSORBOARD = """\
#!/bin/sh
echo "TensorBoard 2.19.0 at http://localhost:6006/ (Press CTRL+C to quit)" >&2
exec sleep 3600
"""
CHORES = {
    "none": Chore(),
    "monitor": Chore(f"({WATCH}) > {LOAD} &\nmonitor=$!", STOP),
    "monitor step": Chore(f"srun --overlap -n1 sh -c '{WATCH}' > {LOAD} &\nmonitor=$!\n{AWAIT}", STOP),
    "dashboard": Chore("../bin/tensorboard --logdir runs &\nmonitor=$!", STOP),
    "grep finds nothing": Chore(after="grep -i 'error' /etc/passwd", fails=True),
    "diff finds nothing": Chore(after="echo same | diff - <(echo same)"),
    "optional cp before": Chore(before="cp checkpoints/last.pt . || echo 'Starting afresh'"),
    "optional cp after": Chore(after="cp profile-*.json logs/ || true"),
}

CLOSINGS = {
    "none": "",
    "echo": "echo done",
    "set -e": "echo done",
    "copy": "cp results.json logs/\necho 'All finished'",
    "epilogue": "code=$?\nprintf '%s\\n' ======== \"Job $SLURM_JOB_ID\" 'Memory used: 12 MB' ========\nexit $code",
}
CLOSINGS_THAT_EXIT_0 = ("echo", "copy")

SHAPES = {"job": "", "array": "--array=0-2"}
SUBMITTERS = ("sbatch", "submit --wait")
# The options of the `svigil requeue` that follows a failure, once the program has been mended.
SEQUELS = {"none": None, "requeued": [], "rerun as a new job": ["--new"]}
