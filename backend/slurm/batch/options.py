"""The options of sbatch and srun, on a command line or in `#SBATCH` lines, read as those programs read them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in text.split())


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SHORT = _pairs(
    """a=array A=account b=begin B=extra-node-info c=cpus-per-task C=constraint d=dependency D=chdir e=error
    E=preserve-env F=nodefile G=gpus h=help H=hold i=input I=immediate J=job-name k=no-kill K=kill-on-bad-exit l=label
    L=licenses m=distribution M=clusters n=ntasks N=nodes o=output O=overcommit p=partition q=qos Q=quiet r=relative
    s=oversubscribe S=core-spec t=time T=threads u=unbuffered v=verbose V=version w=nodelist W=wait x=exclude
    X=disable-status Z=no-allocate"""
)
_SYNONYMS = _pairs("cluster=clusters tasks-per-node=ntasks-per-node")
_VALUED = _names(
    """account acctg-freq array batch bb bbf begin chdir cluster cluster-constraint clusters comment constraint
    container container-id context core-spec cores-per-socket cpu-freq cpus-per-gpu cpus-per-task deadline delay-boot
    dependency distribution error exclude export export-file extra extra-node-info gid gpu-bind gpu-freq gpus
    gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint input job-name kill-on-invalid-dep licenses
    mail-type mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus network nodefile nodelist nodes ntasks
    ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket ntasks-per-tres open-mode output partition power
    prefer priority profile qos reservation resources segment signal sockets-per-node switches tasks-per-node
    thread-spec threads-per-core time time-min tmp tres-bind tres-per-task uid wait-all-nodes wckey wrap"""
)
# These take no value, or one that is attached.
_FLAGS = _names(
    """consolidate-segments contiguous exclusive get-user-env help hold ignore-pbs nice no-kill no-requeue oom-kill-step
    overcommit oversubscribe parsable propagate quiet reboot requeue resv-ports spread-job spread-segments stepmgr
    test-only usage use-min-nodes verbose version wait"""
)
_SRUN_VALUED = _names("bcast-exclude cpu-bind epilog het-group jobid mpi prolog relative task-epilog task-prolog wait")
_SRUN_FLAGS = _names(
    """bcast compress disable-status exact external-launcher immediate interactive kill-on-bad-exit label multi-prog
    no-allocate overlap preserve-env pty quit-on-interrupt send-libs unbuffered wait-for-children whole x11"""
)
_VARIABLES = {"SBATCH_TIMELIMIT": "time", "SBATCH_ARRAY_INX": "array", "SBATCH_MEM_PER_NODE": "mem"}
SCRIPT_NAME = re.compile(r"\.(?:(?:ba|z|t?c)?sh|s?batch|slurm|sl|job|sub|py)$")
_SPACE = " \t\r\v\f"
_WORD = re.compile(r"""(?:\\\S?|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|[^\s#"'\\])*""", re.ASCII)
_QUOTING = re.compile(r"""\\(.?)|"((?:\\.|[^"\\])*)"?|'((?:\\.|[^'\\])*)'?""")


class Directive(NamedTuple):
    line: int  # from 1
    text: str
    words: list[str]


def read_options(words: Sequence[str], program: str = "sbatch") -> tuple[dict[str, str], list[str]]:
    """The options by long name (a flag's value is ""), and the words from the script or command onwards.

    An option that is not known here, such as a plugin's, is taken to have a value.
    """
    srun = program == "srun"
    flags = _FLAGS - _SRUN_VALUED | _SRUN_FLAGS if srun else _FLAGS | _SRUN_FLAGS
    known = _VALUED | _FLAGS | (_SRUN_VALUED | _SRUN_FLAGS if srun else set())
    options: dict[str, str] = {}
    rest = list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-" and (word := rest.pop(0)) != "--":
        if word.startswith("--"):
            name, attached, value = word[2:].partition("=")
            name = _unabbreviated(name, known)
        else:
            name = _SHORT.get(word[1], word[1:])
            attached = word[2:]
            value = word[2:]
            if value and name in flags and word[1] not in "kKI":  # as in -Qv
                rest.insert(0, f"-{value}")
                value = ""
        if rest and not attached and name not in flags and (name in known or not rest[0].startswith(("-", ":"))):
            value = rest.pop(0)
        options.pop(name, None)  # the order tells which of --requeue and --no-requeue wins
        options[name] = value
    return options, rest


def is_sbatch_option(word: str) -> bool:
    name = word[2:].partition("=")[0] if word.startswith("--") else _SHORT.get(word[1:2]) if word[:1] == "-" else None
    return name in _VALUED | _FLAGS


def read_command_line(words: Sequence[str], program: str = "sbatch") -> tuple[list[dict[str, str]], list[str]]:
    """Like `read_options`, with a set of options for each component that a `:` parts."""
    options, rest = read_options(words, program)
    if rest[:1] != [":"]:
        return [options], rest
    others, rest = read_command_line(rest[1:], program)
    return [options, *others], rest


def spell_options(options: Mapping[str, str]) -> list[str]:
    """The words that `read_options` reads as these options."""
    return [f"--{name}={value}" if value or name in _VALUED else f"--{name}" for name, value in options.items()]


def spell_directive(option: tuple[str, str]) -> str:
    name, value = option
    quoted = '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"' if re.search(r"""[\s#"'\\]""", value) else value
    return f"#SBATCH {spell_options({name: quoted})[0]}"


def read_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """The options in SBATCH_ variables, which outrank a script's directives but not the command line."""
    names = {
        variable: _VARIABLES.get(variable) or variable.removeprefix("SBATCH_").lower().replace("_", "-")
        for variable in environment
        if variable.startswith("SBATCH_")
    }
    return {name: environment[variable] for variable, name in names.items() if name in _VALUED | {"exclusive"}}


def directives(script: str) -> Iterator[Directive]:
    """The `#SBATCH` lines that sbatch reads: those that begin their line, above the first command."""
    for number, line in enumerate(script.split("\n"), 1):
        if line.startswith("#SBATCH"):
            yield Directive(number, line, list(_words(line.removeprefix("#SBATCH"))))
        elif line.lstrip(_SPACE)[:1] not in ("", "#"):
            return


def read_components(script: str) -> list[dict[str, str]]:
    """The options in a script's directives: one set, or one for each component of a heterogeneous job."""
    parts: list[list[str]] = [[]]
    for word in (word for directive in directives(script) for word in directive.words):
        if word.lower() in ("hetjob", "packjob"):
            parts.append([])
        else:
            parts[-1].append(word)
    return [read_options(words)[0] for words in parts]


def read_directives(script: str) -> dict[str, str]:
    """Of a heterogeneous job, those of the component in which the script runs."""
    return read_components(script)[0]


def read_submit_line(line: str, name: str = "", script: str = "") -> tuple[dict[str, str], list[str]]:
    """Like `read_options`, for accounting's SubmitLine. Of a heterogeneous job, the first component's options."""
    components, words = read_submit_components(line, name, script)
    return components[0], words


def read_submit_components(line: str, name: str = "", script: str = "") -> tuple[list[dict[str, str]], list[str]]:
    """The line has lost its quoting. The job's name and the script that `--wrap` made tell where those values end."""
    wholes = (rf"\S*?{re.escape(value)}(?!\S)" for value in (wrapped_command(script), name) if re.search(r"\s", value))
    path, *words = re.findall("|".join([*wholes, r"\S+"]), line) or [""]
    program = path.rpartition("/")[2]
    if program == "sbatch":
        words = _with_plugin_flags(words, name)
    return read_command_line(words, program)


def wrapped_command(script: str) -> str:
    """Return what was given to `--wrap`, if sbatch made this script from that."""
    return script.partition("sbatch --wrap.\n\n")[2].removesuffix("\n")


def _with_plugin_flags(words: list[str], name: str) -> list[str]:
    """Marks an unknown option as having no value if what follows it has to be the script."""
    options, rest = read_options(words)
    unknown = [option for option in options if option not in _VALUED | _FLAGS | _SRUN_FLAGS and f"--{option}" in words]

    def is_script(word: str) -> bool:
        return bool(SCRIPT_NAME.search(word)) or word.rpartition("/")[2] == name

    if not unknown or "wrap" in options or (rest and rest[0].rpartition("/")[2] == name):
        return words
    flag = next((option for option in unknown if is_script(options[option])), None)
    if flag and rest and SCRIPT_NAME.search(rest[0]) and options[flag].rpartition("/")[2] != name:
        flag = None  # two scripts, and nothing to choose between them by
    if not flag and not rest:
        flag = unknown[-1]
    return [f"{word}=" if word == f"--{flag}" else word for word in words]


def _words(text: str) -> Iterator[str]:
    """Unlike in a shell, `#` ends the line even inside a word, as does `""`, and only quotes can keep a space."""
    while found := _WORD.match(text := text.lstrip(_SPACE)):
        word = _QUOTING.sub(lambda part: part[1] or re.sub(r"\\(.)", r"\1", part[2] or part[3] or ""), found[0])
        if not word:
            return
        yield word
        text = text[found.end() :]


@lru_cache(256)
def _unabbreviated(name: str, known: frozenset[str]) -> str:
    longer = {_SYNONYMS.get(option, option) for option in known if option.startswith(name)}
    return longer.pop() if len(longer) == 1 and name not in known else _SYNONYMS.get(name, name)
