import pytest

from svigil.backend.model.setup import LammpsCall
from tests.script.test_script import logs, setup


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("srun -l lmp -in in.melt -screen none", ["/w/log.lammps"]),
        ("cd run && mpirun -np 4 /opt/bin/lmp_mpi -sc none < in.melt", ["/w/run/log.lammps"]),
        ("srun -J lmp apptainer exec lammps.sif lmp -i lammps.in -l $SLURM_JOB_ID.txt", ["/w/15.txt"]),
        ("srun $LAMMPS_EXE -var seed $RANDOM -in in.melt -log none -screen out.txt", ["/w/out.txt"]),
        ("lmp -l lammps.log -var name lmp_a -in in.melt", ["/w/lammps.log"]),
        ("srun gmx_mpi mdrun -s run.tpr", ["/w/md.log"]),
        ("for stage in nvt npt; do $GMX mdrun -deffnm $stage; done", ["/w/nvt.log", "/w/npt.log"]),
        ("mpirun mdrun_mpi -deffnm a -g logs/b", ["/w/logs/b.log"]),
        ("gmx mdrun -deffnm a -cpi a.cpt -noappend", ["/w/a.part*.log"]),
        # These start no simulation.
        ("module load lammps; conda activate lammps; which lmp; gmx grompp -o a.tpr", []),
        ('echo "gmx" mdrun; lmp -h; openssl enc -in a', []),
    ],
)
def test_a_simulations_own_log_is_found_by_its_command_line(body, expected):
    assert logs(body) == expected


@pytest.mark.parametrize(
    "command",
    [
        "srun lmp -var n 5 -in in.melt",
        "mpirun -np 2 lmp -v n 5 < in.melt > out.txt",
        "N=5; time lmp -v n $N <in.melt 2>&1 | tee out.txt",
    ],
)
def test_lammps_is_known_with_its_input_and_its_variables(command):
    assert setup(f"cd run\n{command}").lammps_calls == (LammpsCall("/w/run/in.melt", "/w/run", (("n", "5"),)),)
