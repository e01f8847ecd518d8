"""The few lines that svigil puts before a script's first command, so that a new job can stand in for an old one."""

import posixpath
import re
import shlex
from collections.abc import Iterable

from svigil.backend.model.lineage import FOLLOWS
from svigil.backend.slurm.batch.submissions import ArrayShape

_BOURNE = re.compile(r"#!.*\b(?:ba|da|z|k)?sh\b")
_GUARD = """\
# svigil: a follow-on. Slurm also starts it after a crash or a cancel, so it ends here unless the timeout is certain.
(
  set +eu
  unset SLURM_CLUSTERS $(env | sed -n 's/^\\(S\\(QUEUE\\|ACCT\\|CANCEL\\)_[A-Z0-9_]*\\)=.*/\\1/p')
  index=${{SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}}
  self=${{SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}$index
  parent=$(squeue -h -j "$self" -o %k | sed -n 's/.*{follows}\\([0-9][0-9]*\\).*/\\1/p' | head -n 1)
  parent=${{parent:-{parent}}}$index
  for pause in 0 2 5 15 30; do
    sleep $pause
    state=$(squeue -h -t all -j "$parent" -o %T 2>/dev/null)
    [ -n "$state" ] || state=$(sacct -n -X -P -j "$parent" -o State)
    case $state in *TIMEOUT*) exit 0 ;; '' | *COMPLETING* | *RUNNING*) ;; *) break ;; esac
  done
  echo "svigil: job $parent did not time out (${{state:-its state is unknown}}), so its follow-on does not run"
  scancel "$self" && sleep 30
  exit 1
) || exit 1
"""


def timeout_guard(parent_job_id: str) -> str:
    """For an array, each task guards against the parent's task of the same index."""
    return _GUARD.format(parent=parent_job_id, follows=FOLLOWS)


def array_shape(shape: ArrayShape) -> str:
    settings = {"COUNT": shape.count, "MIN": shape.least, "MAX": shape.greatest, "STEP": shape.step}
    exported = " ".join(f"SLURM_ARRAY_TASK_{name}={value}" for name, value in settings.items())
    return f"export {exported} # svigil: as in the first array\n"


def log_copies(copies: Iterable[tuple[int | None, str, str]]) -> str:
    """Keep logs that are still being written when this job is submitted. Each is (array index, path, copy's path)."""
    return "".join(
        f'[ "${{SLURM_ARRAY_TASK_ID:-}}" != "{"" if index is None else index}" ] || [ ! -f {shlex.quote(path)} ] || '
        f"[ -e {shlex.quote(copy)} ] || {shlex.join(['cp', '-p', path, copy])} || exit 1 # svigil: keep the old log\n"
        for index, path, copy in copies
    )


def without_prelude(script: str) -> str:
    """Return a shell script as it was before svigil added lines to it."""
    return re.sub(r"(?ms)^# svigil: a follow-on.*?^\) \|\| exit 1\n|^[^\n]* # svigil: [^\n]*\n", "", script)


def split_header(script: str) -> tuple[str, str]:
    """The leading comments, among which sbatch finds its options, and the rest."""
    header = re.match(r"(?:[ \t]*(?:#[^\n]*)?(?:\n|\Z))*", script)
    cut = header.end() if header else 0
    return script[:cut].removesuffix("\n") + "\n", script[cut:]


def is_bourne(script: str) -> bool:
    return bool(_BOURNE.match(script))


def with_prelude(script: str, prelude: str, name: str) -> str:
    """The prelude is for sh. A script in another language is wrapped, and runs in the wrapper's place."""
    if not prelude:
        return script
    header, body = split_header(script)
    if is_bourne(script):
        return header + prelude + body
    interpreter, _, directives = header.partition("\n")
    suffix = re.sub(r"[^\w.]", "", posixpath.splitext(name)[1])
    return (
        f"#!/bin/sh\n{directives}{prelude}"
        f'script=$(mktemp "${{TMPDIR:-/tmp}}/svigil-XXXXXX{suffix}") || exit 1\n'
        f"cat >\"$script\" <<'SVIGIL_SCRIPT_ENDS'\n{script.removesuffix(chr(10))}\nSVIGIL_SCRIPT_ENDS\n"
        f'exec {interpreter.removeprefix("#!").strip()} "$script" "$@"\n'
    )
