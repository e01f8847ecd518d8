"""Logs in the shapes that LAMMPS 2025 and GROMACS 2026 write."""

from tests.logs.samples import lines

LAMMPS = "LAMMPS (22 Jul 2025 - Update 5)\n  using 1 OpenMP thread(s) per MPI task\n"


def lammps_run(first, last, command="", took=None, every=1000, more=""):
    """Only the log echoes the `command`. A run that `took` some seconds has ended."""
    head = "Per MPI rank memory allocation (min/avg/max) = 3.144 | 3.144 | 3.144 Mbytes\n"
    head += (
        f"   Step          Temp          E_pair         E_mol          TotEng         Press     {more and 'Volume'}\n"
    )
    row = "{:10}   1.7142387     -4.8564219      0             -2.2902066      5.459958     " + more
    end = f"Loop time of {took} on 1 procs for {last - first} steps with 500 atoms\n\nTotal # of neighbors = 19500\n"
    return f"{command}\n{head}{lines(row, range(first, last + 1, every))}{end if took else ''}"


def gromacs_head(nsteps, options="", integrator="md", first=0):
    return (
        f"Command line:\n  gmx mdrun {options}\n\nInput Parameters:\n   integrator                     = {integrator}\n"
        f"   nsteps                         = {nsteps}\n   init-step                      = {first}\n"
    )


def gromacs_override(steps):
    return f"Overriding nsteps with value passed on the command line: {steps} steps, 6 ps\n"


def gromacs_steps(first, last, every=1000):
    block = (
        "           Step           Time\n{:15}        2.00000\n\n   Energies (kJ/mol)\n"
        "        LJ (SR)   Coulomb (SR)      Potential    Kinetic En.   Total Energy\n"
        "    9.92330e+03   -1.32954e+04   -3.37209e+03    2.77845e+03   -5.93647e+02\n"
    )
    return lines(block, range(first, last + 1, every))


GROMACS_START = "Started mdrun on rank 0 Sat Mar  1 10:00:00 2025\n\n"
GROMACS_END = "Finished mdrun on rank 0 Sat Mar  1 10:30:00 2025\n"
GROMACS_RESTART = "Reading checkpoint file md.cpt\nRestarting from checkpoint, appending to previous log file.\n"
