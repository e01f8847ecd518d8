"""From Slurm 25.05, slurmstepd's lines begin with the time and not with its name. They mean the same."""

import pytest

from svigil.backend.diagnosis.own_lines import last_own_line
from svigil.backend.diagnosis.root_cause import diagnose
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.probe.logs import unusual
from tests.logs.samples import read
from tests.waiting import until

FAILED = Task(id="7", job_id="7", state="FAILED", phase=Phase.FAILED, exit_code=1)
PREFIXES = [
    "slurmstepd:",
    "slurmstepd-node1:",
    "[2027-01-02T09:00:00.123]",
    "[2027-01-02T09:00:00+01:00]",
    "[Jan 02 09:00:00]",
]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_its_lines_are_never_taken_for_the_programs(prefix, tmp_path):
    harmless = f"{prefix} error: couldn't chdir to `/gone': No such file or directory: going to /tmp instead\n"
    aside = f"{prefix} error: mpi/pmix_v4: _errhandler: node1 [0]: Error handler invoked: status = -61\n"
    (tmp_path / "failed").write_text(f"own words\n{aside}")

    assert not read(harmless).marks.findings
    assert last_own_line(read(f"own words\n{aside}")) == "own words"
    assert "pmix" not in diagnose(FAILED, [read(f"{aside}srun: error: n1: task 0: Exited with exit code 1\n")]).evidence
    assert read(f"Fatal error:\nToo few atoms\n{aside}").marks.findings[0].line == "Fatal error: Too few atoms"
    assert [text for *_, text in unusual.last_lines([[str(tmp_path / "failed")]], [], 5)[0]] == ["own words"]


def test_a_programs_line_with_a_time_is_still_its_own():
    line = "[2027-01-02T09:00:00.123] saving the model"
    assert last_own_line(read(f"begun\n{line}\n")) == line


def test_a_job_that_slurm_moved_to_another_folder_has_no_error(lab):
    job = lab.submit("--chdir=/gone", "-o", lab.work / "log", "--wrap=echo done")
    until(lambda: lab.accounted(job).get(job) == "COMPLETED")

    assert "couldn't chdir" in (lab.work / "log").read_text()
    assert lab.svigil("watch", job, "--interval=1").returncode == 0
