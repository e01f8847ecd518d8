"""The lines at the top of a resumed script, which give each task its own checkpoint. Pure."""

import re
import shlex
from collections.abc import Mapping

from svigil.backend.programs.edits import CHECKPOINT
from svigil.backend.slurm.batch.injected_lines import split_header

_FIRST = 'case "${SLURM_ARRAY_TASK_ID:-}" in # the checkpoints that svigil resumes from\n'
_LINES = re.compile(rf"(?ms)^{re.escape(_FIRST)}.*?^esac\n")
_COUNTER = re.compile(r"(?i)(?:(?:epoch|step|iter|checkpoint|ckpt|loss|acc|model|restart)[-_=.]?|^)(\d+(?:\.\d+)?)")


def fixed(path: str) -> str:
    return shlex.quote(path)


def newest_like(path: str) -> str:
    """Return shell text for the newest checkpoint of the series that this one is in, for a task that still saves."""
    folder, _, name = path.rpartition("/")
    edges = [0, *(edge for found in _COUNTER.finditer(name) for edge in found.span(1)), len(name)]
    parts = [name[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    if len(parts) == 1:
        return fixed(path)
    pattern = shlex.quote(f"{folder}/") + "[0-9]*".join(part and shlex.quote(part) for part in parts)
    return f"\"$(ls -dt {pattern} | grep -v 'tmp[^/]*$' | head -n 1)\""


def with_checkpoints(script: str, values: Mapping[int | None, str]) -> str:
    """`values` is shell text by array index. It replaces what an earlier resume has set."""
    cases = (
        f"  {'*' if index is None else index}) export {CHECKPOINT}={value} ;;\n" for index, value in values.items()
    )
    header, body = split_header(without_checkpoints(script))
    return f"{header}{_FIRST}{''.join(cases)}esac\n{body}"


def without_checkpoints(script: str) -> str:
    return _LINES.sub("", script)


def earlier_value(script: str, index: int | None) -> str | None:
    """Return the shell text that an earlier resume has set for this task."""
    lines = _LINES.search(script)
    case = r"\*" if index is None else index
    found = lines and re.search(rf"(?ms)^  {case}\) export {CHECKPOINT}=(.*?) ;;$", lines[0])
    return found[1] if found else None
