import math
import random
import re

import pytest

from svigil.backend.model.units import clock_seconds
from svigil.backend.slurm.batch.demand import demand_of, limit_seconds, malformed, memory_bytes
from svigil.backend.slurm.batch.options import (
    read_components,
    read_directives,
    read_options,
    read_submit_line,
    read_variables,
    spell_options,
)
from svigil.backend.slurm.values import resources

SHORT = {"time": "t", "job-name": "J", "nodes": "N", "ntasks": "n", "cpus-per-task": "c", "gpus": "G"}
SHORT |= {"array": "a", "partition": "p", "output": "o"}
ABBREVIATED = {"job-name": "job", "partition": "part", "output": "out", "array": "arr", "cpus-per-task": "cpus-per-t"}
NAMES = [
    "plain",
    '"two words"',
    "'single quoted'",
    r"back\#slash",
    '"hash # inside"',
    r"'it\'s'",
    "cut#here",
    'mi"x"ed',
]


def generated(chance):
    """A script and a command line, in the spellings that people use."""
    pick = chance.choice

    def spelled(name, value):
        forms = [f"--{name}={value}", f"--{name} {value}", f"--{ABBREVIATED.get(name, name)}={value}"]
        return pick(forms + ([f"-{SHORT[name]} {value}", f"-{SHORT[name]}{value}"] if name in SHORT else []))

    def time():
        return pick(
            ["7", "90", "10:30", "1:02:03", "0-3", "0-2:15", "1-0:0:0", "00:00:20", "30:00:00", "0", "UNLIMITED"]
        )

    shape = pick(
        [
            {},
            {"gpus": pick(["1", "3", "gh200:2"])},
            {"gres": pick(["gpu", "gpu:2", "gpu:gh200:4"]), "nodes": pick("123")},
            {"gpus-per-node": pick(["2", "gh200:1"]), "nodes": pick("12"), "ntasks-per-node": "2"},
            {"gpus-per-task": "1", "ntasks": pick("234"), "cpus-per-task": pick("148")},
            {"gpus-per-task": "2", "nodes": "2", "tasks-per-node": "2"},
            {"gpus": "2", "ntasks-per-gpu": "3"},
            {"ntasks": "4", "ntasks-per-gpu": "2"},
            {"cpus-per-task": pick("269")},
        ]
    )
    memory = {pick(["mem", "mem-per-cpu"]): pick(["512", "2G", "3gb", "1500M", "2097152K"])}
    options = shape | memory | {"time": time(), "job-name": pick(NAMES), "output": pick(["a.out", "'b c.out'"])}
    options |= pick([{}, {}, {"array": pick(["1-4", "0-9:3%2", "1,3,5-7", "2-20%5"])}]) | pick(
        [{}, {"partition": "short"}]
    )
    words = [spelled(name, value) for name, value in chance.sample(sorted(options.items()), len(options))]
    lines = ["#!/bin/bash", f"#SBATCH {spelled('time', '11')}"]
    while words:
        taken = [words.pop() for _ in range(min(len(words), pick([1, 1, 2])))]
        taken = [*(word for word in taken if "cut#" not in word), *(word for word in taken if "cut#" in word)]
        lines.append("#SBATCH" + pick([" ", "\t", "   "]) + " ".join(taken) + pick(["", "", "  # -t 1 isn't read"]))
        lines += pick([[], [], [""], ["##SBATCH -t 2"], ["  #SBATCH -t 3"], ["# SBATCH -J no"], ["#sbatch -t 4"]])
    given = pick([[], [], spelled("time", time()).split(), ["-Jgiven"]])
    return "\n".join([*lines, "true", "#SBATCH --time=5 --job-name=late", ""]), given


def test_the_reader_agrees_with_what_slurm_records(lab):
    chance = random.Random(6)
    cases = [generated(chance) for _ in range(80)]
    if lab.version == "20.11":  # which leaves this option out of a waiting job's figures
        cases = [(script, given) for script, given in cases if "ntasks-per-gpu" not in script]
    for number, (script, _) in enumerate(cases):
        (lab.work / f"{number}.sh").write_text(script)
    lines = (f"sbatch --parsable --hold {' '.join(given)} {number}.sh" for number, (_, given) in enumerate(cases))
    ids = lab.run("bash", "-ec", "\n".join(lines)).split()
    records = {line.split()[0]: line for line in lab.run("scontrol", "--oneliner", "show", "job").splitlines()}

    for job, (script, given) in zip(ids, cases, strict=True):
        recorded = dict(re.findall(r"([\w/:]+)=(.*?)(?= +[A-Z][\w/:]+=| *$)", records[f"JobId={job}"]))
        options = read_directives(script) | read_options(given)[0]
        demand = demand_of(options)
        cpus, gpus, memory, _ = resources(recorded.get("ReqTRES") or recorded["TRES"])  # renamed in 23.02
        array = demand_of({"array": recorded.get("ArrayTaskId", "0")})
        ours = {
            "name": options["job-name"],
            "log": f"{lab.work}/{options['output']}",
            "partition": options.get("partition", "workq"),
            "limit": demand.time_limit,
            "sizes": (demand.cpus, demand.gpus, demand.memory),
            "array": (demand.runs, demand.throttle),
        }
        assert ours == {
            "name": recorded["JobName"],
            "log": recorded["StdOut"],
            "partition": recorded["Partition"],
            "limit": clock_seconds(recorded["TimeLimit"]) or math.inf,
            "sizes": (cpus, gpus, memory),
            "array": (array.runs, array.throttle),
        }, (script, given)


@pytest.mark.parametrize(
    ("words", "options", "rest"),
    [
        ("-HQ -t5 job.sh -t 9", {"hold": "", "quiet": "", "time": "5"}, ["job.sh", "-t", "9"]),
        ("-Ht 5 job.sh", {"hold": "", "time": "5"}, ["job.sh"]),
        ("--exclusive job.sh", {"exclusive": ""}, ["job.sh"]),
        ("--nice=5 --tim=3 -- -x", {"nice": "5", "tim": "3"}, ["-x"]),
        ("--cluster=a --mem 1G --gres gpu", {"clusters": "a", "mem": "1G", "gres": "gpu"}, []),
        ("--site-flag --time=1", {"site-flag": "", "time": "1"}, []),
    ],
)
def test_a_command_line_is_read_as_getopt_reads_it(words, options, rest):
    assert read_options(words.split()) == (options, rest)
    assert read_options(spell_options(options)) == (options, [])


def test_the_same_letter_takes_a_value_in_srun_and_none_in_sbatch():
    assert read_submit_line("/usr/bin/srun -W 5 -K1 -u train")[1] == ["train"]
    assert read_submit_line("sbatch -W job.sh")[1] == ["job.sh"]


def test_the_later_of_two_opposites_comes_last():
    assert spell_options(read_options(["--requeue", "--no-requeue", "--requeue"])[0]) == ["--no-requeue", "--requeue"]


def test_each_component_of_a_heterogeneous_job_has_its_own_options():
    script = "#!/bin/sh\n#SBATCH -t 5\n#SBATCH hetjob\n#SBATCH -n2\n"
    assert read_components(script) == [{"time": "5"}, {"ntasks": "2"}]


def test_variables_name_their_options():
    variables = {"SBATCH_TIMELIMIT": "5", "SBATCH_GPUS_PER_NODE": "2", "SBATCH_DEBUG": "1", "PATH": "/bin"}
    assert read_variables(variables) == {"time": "5", "gpus-per-node": "2"}


def test_values_that_sbatch_refuses_are_named():
    assert set(malformed({"time": "2h", "mem": "1.5G", "array": "1..4", "mem-per-gpu": "4G"})) == {
        "time",
        "mem",
        "array",
    }
    assert (limit_seconds("1:30"), memory_bytes("1025K")) == (120, 2 << 20)


@pytest.mark.parametrize(
    ("line", "name", "options", "words"),
    [
        ("--container-writable job.sh", "x", {"container-writable": ""}, ["job.sh"]),
        ("--container-writable train a b", "train", {"container-writable": ""}, ["train", "a", "b"]),
        ("--container-writable job.sh run.py", "job.sh", {"container-writable": ""}, ["job.sh", "run.py"]),
        ("--container-writable train", "x", {"container-writable": ""}, ["train"]),
        ("--container-image ubuntu job.sh", "x", {"container-image": "ubuntu"}, ["job.sh"]),
        ("--site-prolog setup.sh job.sh", "x", {"site-prolog": "setup.sh"}, ["job.sh"]),
    ],
)
def test_a_plugins_flag_does_not_swallow_the_script(line, name, options, words):
    assert read_submit_line(f"sbatch {line}", name) == (options, words)
