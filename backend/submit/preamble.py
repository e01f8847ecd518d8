"""Puts a profile's preamble and postamble around a script, whatever language that is in."""

import shlex

from svigil.backend.config.profiles import StagingSettings
from svigil.backend.slurm.batch.options import directives

# The script runs in the background so that signals, which Slurm sends to this shell, can be passed on to it.
_RUN = """\
(trap - INT QUIT; exec {interpreter} "$svigil_script" "$@") <&0 &
svigil_child=$!
for svigil_signal in HUP INT QUIT TERM USR1 USR2 URG XCPU; do
  trap "kill -$svigil_signal $svigil_child 2>/dev/null; svigil_signalled=1" "$svigil_signal"
done
while svigil_signalled=; wait "$svigil_child"; status=$?; [ "$svigil_signalled" ]; do :; done
rm -f "$svigil_script"
"""


def with_preamble(script: str, settings: StagingSettings) -> str:
    """The job ends with the script's exit status, and the postamble runs whatever that is."""
    if not (settings.preamble.strip() or settings.postamble.strip()):
        return script
    interpreter = shlex.join(script.partition("\n")[0].removeprefix("#!").strip().split(maxsplit=1))
    end = "SVIGIL_SCRIPT"
    while end in script:
        end += "_"
    parts = [
        "\n".join(["#!/bin/bash", *(each.text for each in directives(script))]),
        f"set -a\n{settings.preamble.strip()}\nset +ae",
        f"svigil_script=$(mktemp) || exit\ncat >\"$svigil_script\" <<'{end}'\n{script.removesuffix(chr(10))}\n{end}",
        _RUN.format(interpreter=interpreter),
        f'(\n:\n{settings.postamble.strip()}\n)\nexit "$status"\n',
    ]
    return "\n".join(parts)
