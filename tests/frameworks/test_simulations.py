"""Real LAMMPS and GROMACS jobs get a forecast, though neither prints its total beside its steps."""

import os
from pathlib import Path

import pytest

from tests.actions.scenes import ended
from tests.jobs import log_names, reading_when, submit, tasks_of
from tests.waiting import until

SIMULATIONS = Path(os.environ.get("SIMULATIONS", "/nonexistent"))
pytestmark = pytest.mark.skipif(not SIMULATIONS.exists(), reason="`make test-simulations` installs LAMMPS and GROMACS")
PREAMBLE = f"export PATH={SIMULATIONS}/bin:$PATH OMP_NUM_THREADS=1"
MELT = """\
units lj
lattice fcc 0.8442
region box block 0 5 0 5 0 5
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
fix 1 all nve
thermo 100
"""
WATER = """\
#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
water
[ molecules ]
"""
# The water is not relaxed first, and would blow up with longer steps or no thermostat.
GENTLE = "dt=0.0005\nrcoulomb=0.9\nrvdw=0.9\nnstlog=200\ntcoupl=v-rescale\ntc-grps=System\ntau-t=0.1\nref-t=300\n"


def lammps(lab, commands, line="srun lmp -in in.melt"):
    lab.write("box.in", MELT)
    lab.write("in.melt", f"include box.in\n{commands}\n")
    return submit(lab, f"{PREAMBLE}\n{line}", "-t3")


def gromacs(lab, lines, settings="integrator=md\nnsteps=50000000"):
    lab.write("water.top", WATER)
    lab.write("md.mdp", f"{settings}\n{GENTLE}")
    prepare = (
        "gmx solvate -cs spc216 -box 2.1 -o water.gro -p water.top\n"
        "gmx grompp -f md.mdp -c water.gro -p water.top -o topol.tpr"
    )
    return submit(lab, f"{PREAMBLE}\n{prepare}\n{lines}", "-t3")


async def outlook_of(lab, job, goal):
    """The outlook in a monitor, once it knows the goal and a steady rate."""
    reading = await reading_when(
        lab, job, lambda now: now.forecast and now.forecast.goal == goal and now.forecast.basis == "steady state"
    )
    assert not reading.diagnosis
    return reading.outlook


@pytest.mark.parametrize(
    ("commands", "line", "goal"),
    [
        ("run 5000000", "srun lmp -in in.melt", 5_000_000),
        ("variable steps getenv STEPS\nrun ${steps}", "STEPS=5000000 lmp -in in.melt", 5_000_000),
        ("run ${steps}", "lmp -log none -var steps 5000000 < in.melt", 5_000_000),
        ("log melt.txt\nrun 500\nrun 5000000 upto", "lmp -screen none -i in.melt", 5_000_000),
        ("timestep 0.005\nrun 150000\nreset_timestep 0\nrun $(25000/dt)", "lmp -in in.melt", 5_150_000),
        ("variable i loop 500\nlabel top\nrun 10000\nnext i\njump SELF top", "lmp -in in.melt", 5_000_000),
    ],
)
async def test_lammps_will_time_out(lab, commands, line, goal):
    job = lammps(lab, commands, line)
    reading = await reading_when(lab, job, lambda now: now.outlook == "will_time_out")
    assert reading.forecast.goal == goal
    until(lambda: tasks_of(lab, job)[job]["outlook"] == "will_time_out")


async def test_lammps_that_fits_is_on_track(lab):
    job = lammps(lab, "minimize 1e-4 1e-6 100 1000\nreset_timestep 0\nrun 1000\nrun 150000")
    assert await outlook_of(lab, job, 151_000) == "on_track"


def test_a_job_is_not_judged_by_the_log_of_another_in_its_folder(lab):
    short = lammps(lab, "run $n", "lmp -in in.melt -var n 60000; echo done")
    until(lambda: tasks_of(lab, short)[short]["progress"])
    long = submit(lab, f"{PREAMBLE}\nlmp -in in.melt -var n 5000000", "-t3", name="long.sh")
    seen = []

    def has_ended():
        seen.append(tasks_of(lab, short)[short])
        return seen[-1]["state"] == "COMPLETED"

    until(has_ended)
    assert {task["outlook"] for task in seen} <= {"on_track", None} and seen[-1]["outcome"] == "succeeded"
    until(lambda: tasks_of(lab, long)[long]["outlook"] == "will_time_out")


async def test_lammps_that_stops_itself_in_time_is_not_accused(lab):
    job = lammps(lab, "timer timeout 0:00:20 every 100\nrun 5000000")
    assert await outlook_of(lab, job, 5_000_000) is None
    ended(lab, job)
    assert tasks_of(lab, job)[job]["outcome"] == "succeeded"


async def test_the_log_of_a_wrapped_lammps_is_followed_after_a_look(lab):
    lab.write("wrapper.sh", "exec lmp -in in.melt -log log.melt.a -screen none\n")
    job = lammps(lab, "run 5000000", "srun sh wrapper.sh")
    until(lambda: Path(lab.work, "log.melt.a").exists())
    assert "log.melt.a" not in log_names(lab, tasks_of(lab, job)[job])
    lab.svigil("inspect", job)
    assert await outlook_of(lab, job, 5_000_000) == "will_time_out"


@pytest.mark.parametrize(
    ("lines", "goal", "outlook"),
    [
        ("srun gmx mdrun -nt 1", 50_000_000, "will_time_out"),
        ("gmx mdrun -nt 1 -s topol.tpr -deffnm short -nsteps 100000", 100_000, "on_track"),
        ("gmx mdrun -nt 1 -nsteps 1000\ngmx mdrun -nt 1 -cpi state.cpt -nsteps 9000000", 9_001_000, "will_time_out"),
        ("gmx mdrun -nt 1 -nsteps 1000\ngmx mdrun -nt 1 -cpi state.cpt -noappend", 50_000_000, "will_time_out"),
        (
            "gmx convert-tpr -nsteps 1000 -o first.tpr\ngmx mdrun -nt 1 -s first.tpr\ngmx mdrun -nt 1 -cpi state.cpt",
            *(50_000_000, "will_time_out"),
        ),
    ],
)
async def test_gromacs_gets_a_forecast(lab, lines, goal, outlook):
    assert await outlook_of(lab, gromacs(lab, lines), goal) == outlook


async def test_gromacs_that_stops_itself_in_time_is_not_accused(lab):
    job = gromacs(lab, "gmx mdrun -nt 1 -maxh 0.005")
    assert await outlook_of(lab, job, 50_000_000) is None
    ended(lab, job)
    assert tasks_of(lab, job)[job]["outcome"] == "succeeded"


def test_a_minimization_that_converges_has_not_stopped_short(lab):
    job = gromacs(lab, "gmx mdrun -nt 1", "integrator=steep\nnsteps=50000\nemtol=100")
    ended(lab, job)
    task = tasks_of(lab, job)[job]
    assert task["outcome"] == "succeeded" and "md.log" in log_names(lab, task)
