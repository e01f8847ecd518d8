"""Finds the steps whose failure is their job's, whatever the script did afterwards. Pure."""

import re
from collections.abc import Sequence

from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.setup import UTILITIES

_FROM_OUTSIDE = re.compile(r"\s--(?:jobid|pty)\b")
_ENDED_BY_REQUEST = (130, 137, 143)  # the exit codes after INT, KILL and TERM


def working_steps(task: Task, steps: Sequence[Task]) -> list[Task]:
    """Return the steps that do a batch job's work, without monitors and shells that someone opened in it."""
    if not task.batch or task.step is not None:
        return []
    numbered = (step for step in steps if (step.step or 0) >= 0)
    return [each for each in numbered if not (UTILITIES.fullmatch(each.name) or _FROM_OUTSIDE.search(each.submit_line))]


def failed_steps(task: Task, steps: Sequence[Task]) -> list[Task]:
    """Return the working steps that failed, unless the script ended them or ran them again with success."""
    flow = task.setup.flow
    working = working_steps(task, steps)
    sound = [step for step in working if step.phase is Phase.COMPLETED]

    last_alike = {step.submit_line: step for step in sound}

    def was_retried(step: Task) -> bool:
        """Without the script, a second try is a later step with the same command line."""
        later = (sound[-1] if sound and flow.retries else None) if flow.programs else last_alike.get(step.submit_line)
        return bool(later and (later.step or 0) > (step.step or 0) and not overlap(step, later))

    def has_failed(step: Task) -> bool:
        # Slurm also calls a step cancelled if its program is killed, or if `srun -K` ends it for a rank that died.
        if step.phase is Phase.CANCELLED:
            may_be_meant = flow.has_background_step and (step.ended_on_request or not flow.awaits_its_steps)
            return flow.programs > 0 and not (flow.kills or may_be_meant)
        return step.phase is Phase.FAILED and not (flow.kills and step.exit_code in _ENDED_BY_REQUEST)

    return [step for step in working if has_failed(step) and not was_retried(step)]


def overlap(step: Task, other: Task) -> bool:
    """Whether two steps ran side by side."""
    first, second = sorted((step, other), key=lambda each: each.step or 0)
    return first.ended is None or (second.started or 0) < first.ended
