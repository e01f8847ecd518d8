"""Real MPI jobs, in which the rank that goes astray and its line are known."""

from pathlib import Path

from tests.jobs import submit
from tests.waiting import until

SOURCES = {"C": "ranks.c", "Fortran": "ranks.f90", "Python": "ranks.py"}
COMPILERS = {"C": "mpicc", "Fortran": "mpif90"}
# The lab's nodes share a machine, and svigil tells their processes apart by a variable that mpirun would hand on.
MPIRUN = "env -u SLURMD_NODENAME mpirun"
LAUNCHERS = {
    ("mpich", "srun"): "srun --mpi=pmi2",
    ("mpich", "mpirun"): f"{MPIRUN}.mpich",
    ("openmpi", "srun"): "srun --mpi=pmix",
    ("openmpi", "mpirun"): f"{MPIRUN}.openmpi --bind-to none",
}
ON_LOOPBACK = "UCX_NET_DEVICES=lo OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo"


def started(
    lab, shape, odd=1, *, mpi="mpich", language="C", launcher="mpirun", nodes=1, ranks=3, flags="-g -O2", setup=""
):
    """Return the id of a job whose ranks have all passed their first barrier."""
    lab.needs("full_overlap")
    source = SOURCES[language]
    lab.write(source, Path(__file__).with_name(source).read_text())
    program = "python3 ranks.py"
    if language in COMPILERS:
        program = "./ranks"
        lab.run(f"{COMPILERS[language]}.{mpi}", *flags.split(), source, "-o", program)
    body = f"export {ON_LOOPBACK} {setup}\n{LAUNCHERS[mpi, launcher]} {program} {shape} {odd}"
    job = submit(lab, body, f"-N{nodes}", f"-n{ranks}", "--output=out")
    log = lab.work / "out"
    try:
        until(lambda: log.exists() and log.read_text().count("ready") == ranks)
    except AssertionError as error:
        error.add_note(log.read_text())
        raise
    return job


def line_of(shape, language="C"):
    """Return the file and line at which the odd rank of that shape is to be found."""
    lines = Path(__file__).with_name(SOURCES[language]).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if line.split()[-1:] == [shape]]
    return f"{SOURCES[language]}:{number}"


def path_without(lab, *programs):
    """Return a PATH that has all of the system's programs but those."""
    folder = lab.work / "path"
    folder.mkdir()
    for program in Path("/usr/bin").iterdir():
        if program.name not in programs:
            (folder / program.name).symlink_to(program)
    return f"PATH={lab.dir}/slurm/path:{folder}"


def is_paused(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return "\nTracerPid:\t0\n" not in status or "\nState:\tT" in status


def assert_runs_on(lab, job, found):
    assert [process for process in found["processes"] if is_paused(process["pid"])] == []
    assert lab.states(job) == {job: "RUNNING"}
