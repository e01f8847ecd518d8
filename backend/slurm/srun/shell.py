"""A shell for the user on a node of a running job, in an overlapping step."""

from svigil.backend.model.jobs import Task
from svigil.backend.probe.host import terminal
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue.sacct import SHELL_STEP_NAME
from svigil.backend.slurm.srun.on_nodes import options_for_node

# It always ends with 0, or the job's derived exit code would show how the user's last command went.
# A signal for the job's steps comes here too, so the shell and its commands ignore those that jobs use as warnings.
# An interactive bash does not inherit that, and has to be told in its start-up file.
# That leaves srun no signal to pass on when svigil has to end the shell. A window of one odd size asks for that.
_SCRIPT = f"""trap : HUP INT QUIT TERM USR1 USR2 ALRM XCPU
cd -- "$1" || cd
for SHELL in "$SHELL" /bin/bash /bin/sh; do [ -x "$SHELL" ] && break; done
/bin/sh -c 'trap "" USR1 USR2 XCPU
exec 3<&0
(
  trap "" HUP INT QUIT TERM ALRM
  while kill -0 $$ && [ "$(stty size <&3)" != "{terminal.LEAVE[1]} {terminal.LEAVE[0]}" ]; do sleep 1; done
  kill -HUP $$
) >/dev/null 2>&1 &
exec 3<&-
[ "${{0##*/}}" = bash ] || exec "$0" -i
exec "$0" --rcfile /dev/fd/3 -i 3<<END
trap "" USR1 USR2 XCPU
[ ! -r ~/.bashrc ] || . ~/.bashrc
END
' "$SHELL"
exit 0
"""


async def shell_command(slurm: Slurm, task: Task, node: str) -> list[str]:
    options = await options_for_node(slurm, task, node, "A shell in a job")
    return [
        *("srun", *options, f"--job-name={SHELL_STEP_NAME}", "--pty"),
        *("/bin/sh", "-c", _SCRIPT, SHELL_STEP_NAME, task.work_dir),
    ]
