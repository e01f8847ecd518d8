import pytest

from svigil.backend.slurm.batch.scripts import script_path
from tests.monitor.queues import task


@pytest.mark.parametrize(
    ("command", "line", "path"),
    [
        ("/w/job.sh 512", "", "/w/job.sh"),
        ("/my runs/job.slurm --in a.txt", "", "/my runs/job.slurm"),
        ("/my runs/job", "", "/my runs/job"),
        ("/w/run a.txt", "sbatch run a.txt", "/w/run"),
        ("/my runs/job.sh", "sbatch ./job.sh", "/my runs/job.sh"),
    ],
)
def test_a_scripts_path_comes_without_its_arguments(command, line, path):
    assert script_path(task("1", command=command, submit_line=line, work_dir="/w", batch=True)) == path
