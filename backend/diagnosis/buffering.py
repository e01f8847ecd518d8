"""Whether a task's output may be held back in a buffer. Pure."""

from collections.abc import Sequence

from svigil.backend.logs.log import Log, main_log
from svigil.backend.model.jobs import Task

PYTHON_BLOCK = 8192
STDIO_BLOCK = 4096


def why_buffered(task: Task, logs: Sequence[Log]) -> str:
    """Why its output may be held back, if it may."""
    log = main_log(logs)
    is_pythons = task.setup.buffers
    if not log and is_pythons:
        return "Python runs without -u"
    if any(each.last_growth and each.last_growth % STDIO_BLOCK == 0 for each in ([log] if log else logs)):
        return "Python writes its log in blocks" if is_pythons else "its log grows in whole blocks"
    if not log:
        return ""
    blocks = round(log.last_growth / PYTHON_BLOCK)
    # Python writes whole lines, so each of its blocks is off by up to one.
    slack = blocks * (max(map(len, log.last_lines), default=0) + 1)
    is_a_bar = bool(log.progress.main and log.progress.main.tick.loop.startswith("bar"))  # bars go to stderr
    in_blocks = blocks > 0 and abs(log.last_growth - blocks * PYTHON_BLOCK) <= min(slack + 200, PYTHON_BLOCK / 8)
    return "Python writes its log in blocks" if is_pythons and in_blocks and not is_a_bar else ""
