"""The options of sbatch and srun, on a command line or in `#SBATCH` lines."""

import re
import shlex
from collections.abc import Mapping, Sequence

_SHORT = {
    "a": "array",
    "A": "account",
    "b": "begin",
    "B": "extra-node-info",
    "c": "cpus-per-task",
    "C": "constraint",
    "d": "dependency",
    "D": "chdir",
    "e": "error",
    "F": "nodefile",
    "G": "gpus",
    "i": "input",
    "J": "job-name",
    "L": "licenses",
    "m": "distribution",
    "M": "clusters",
    "n": "ntasks",
    "N": "nodes",
    "o": "output",
    "p": "partition",
    "q": "qos",
    "r": "relative",
    "S": "core-spec",
    "t": "time",
    "T": "threads",
    "w": "nodelist",
    "x": "exclude",
    "H": "hold",
    "k": "no-kill",
    "O": "overcommit",
    "Q": "quiet",
    "s": "oversubscribe",
    "v": "verbose",
    "W": "wait",
    "u": "unbuffered",
    "l": "label",
    "K": "kill-on-bad-exit",
    "I": "immediate",
    "E": "preserve-env",
    "X": "disable-status",
    "Z": "no-allocate",
}
# These take no value, or one only after `=`.
_FLAGS = frozenset(
    """contiguous exclusive get-user-env help hold ignore-pbs nice no-kill no-requeue overcommit oversubscribe parsable
    propagate quiet reboot requeue spread-job stepmgr test-only usage use-min-nodes verbose version wait oom-kill-step
    consolidate-segments spread-segments unbuffered label kill-on-bad-exit immediate preserve-env disable-status
    no-allocate exact overlap pty multi-prog x11 bcast compress whole send-libs wait-for-children external-launcher
    """.split()  # noqa: SIM905
)


def read_options(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The options by long name (a flag's value is ""), and the words from the script or command onwards."""
    options: dict[str, str] = {}
    rest = list(words)
    while rest and rest[0].startswith("-") and (word := rest.pop(0)) != "--":
        if word.startswith("--"):
            name, attached, value = word[2:].partition("=")
            name = _unabbreviated(name)
        else:
            name, attached, value = _SHORT.get(word[1:2], word[1:]), word[2:], word[2:]
            if name in _FLAGS and value[:1].isalpha() and name != "no-kill":  # as in -Qv
                rest.insert(0, f"-{value}")
                value = ""
        options[name] = rest.pop(0) if rest and not attached and name not in _FLAGS else value
    return options, rest


def spell_options(options: Mapping[str, str]) -> list[str]:
    """The words that `read_options` reads as these options."""
    return [f"--{name}" if name in _FLAGS and not value else f"--{name}={value}" for name, value in options.items()]


def read_directives(script: str) -> dict[str, str]:
    """The options in a script's `#SBATCH` lines. Like sbatch, this stops at the first command."""
    words: list[str] = []
    for line in script.split("\n"):
        if line.strip() and not line.lstrip().startswith("#"):
            break
        if line.startswith("#SBATCH"):
            try:
                words += shlex.split(line.removeprefix("#SBATCH"), comments=True)
            except ValueError:
                words += line.split()[1:]
    return read_options(words)[0]


def read_submit_line(line: str, name: str = "", script: str = "") -> tuple[dict[str, str], list[str]]:
    """Like `read_options`, for accounting's SubmitLine, which has lost its quoting.

    The job's name and the script that `--wrap` made tell where those two values end.
    """
    wrapped = script.partition("sbatch --wrap.\n\n")[2].removesuffix("\n")
    wholes = (rf"\S*?{re.escape(value)}(?!\S)" for value in (wrapped, name) if re.search(r"\s", value))
    return read_options(re.findall("|".join([*wholes, r"\S+"]), line)[1:])


def _unabbreviated(name: str) -> str:
    known = {*_SHORT.values(), *_FLAGS}
    longer = [option for option in known if option.startswith(name)]
    return longer[0] if len(longer) == 1 and name not in ("gres", "mem") else name
