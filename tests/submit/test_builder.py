import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.model.limits import Limits
from svigil.backend.model.units import HOUR
from svigil.backend.slurm.batch.options import read_directives
from svigil.backend.submit.build import builder
from svigil.backend.submit.build.builder import Wish
from svigil.backend.submit.build.job_shape import JobShapes
from tests.submit.test_rules import PROFILE, WORKQ, found

LIMITS = JobShapes(PROFILE, (WORKQ,), Limits(partitions={WORKQ.name: WORKQ}))


def written(lab, *words):
    result = lab.svigil("script", "-o", "job.sh", *words)
    assert result.returncode == 0, result.stderr
    return result.stderr, read_directives((lab.work / "job.sh").read_text())


def test_processes_and_threads_become_one_task(lab):
    words = ["--processes", "4", "--threads", "2", "--mem-per-process", "1.5G", "--runtime", "2h"]
    _, options = written(lab, *words, "--", "printenv", "OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK")
    assert options == {"job-name": "printenv", "cpus-per-task": "8", "mem": "6G", "time": "02:30:00"}
    lab.wait_for(job := lab.submit("job.sh"), "COMPLETED")
    assert (lab.work / f"slurm-{job}.out").read_text() == "2\n8\n"


def test_long_runs_from_a_windows_file_become_a_throttled_array(lab):
    lab.write(
        "runs.txt",
        "# sweep\r\necho 'a  b' > 0.txt # first\r\n\r\necho \\\r\n $((1 + 1)) > 1.txt\r\n".encode("utf-8-sig"),
    )
    why, options = written(lab, "--commands", "runs.txt", "--gpus", "2", "--runtime", "5h", "--max-gpus", "2")
    assert options["array"] == "0-1%1" and "An array" in why
    lab.wait_for(lab.submit("job.sh"), "COMPLETED")
    assert [(lab.work / f"{index}.txt").read_text() for index in (0, 1)] == ["a  b\n", "2\n"]


def test_short_runs_become_steps_that_run_side_by_side_with_a_log_each(lab):
    meet = "touch $SLURM_STEP_ID.up; until [ $(ls *.up | wc -l) -ge 8 ]; do sleep 0.2; done"
    lab.write("runs.txt", "".join(f"{meet}; echo run {n}; exit {int(n == 3)}\n" for n in range(10)))
    why, options = written(lab, "--commands", "runs.txt", "--gpus", "1", "--runtime", "10m", "--max-gpus", "8")
    assert options["nodes"] == "2" and "8 at a time in 2 waves" in why
    lab.wait_for(job := lab.submit("job.sh"), "FAILED", timeout=60)
    logs = [(lab.work / f"logs/runs-{job}-run{n}.out").read_text() for n in range(10)]
    assert logs == [f"run {n}\n" for n in range(10)]


def test_two_revisions_are_both_built_and_then_run_on_one_node(lab):
    commit = "git add .; git -c user.name=a -c user.email=a@b commit -qm x"
    lab.run("sh", "-c", f"git init -q; echo old > v; {commit}; echo new > v; {commit}")
    words = ["--pair", "HEAD~", "HEAD", "--build", "cp v built; echo built $(cat v)", "--runtime", "5m"]
    _, options = written(lab, *words, "--", "echo ran $(cat built)")
    assert (options["partition"], options["nodes"], options["time"]) == ("workq,short", "1", "00:40:00")
    lab.wait_for(job := lab.submit("job.sh"), "COMPLETED")
    events = re.findall(r"(?m)^(?:built \w+|ran \w+|== . took)", (lab.work / f"slurm-{job}.out").read_text())
    assert events == ["built old", "built new", "ran old", "== A took", "ran new", "== B took"]


def test_an_existing_script_is_not_overwritten(lab):
    lab.write("job.sh", "mine")
    assert "File exists" in lab.svigil("script", "-o", "job.sh", "--", "true").stderr
    assert (lab.work / "job.sh").read_text() == "mine"


@given(st.integers(1, 300), st.integers(0, 4), st.sampled_from([0.1, 1, 2, 11, 23]))
def test_whatever_the_sweep_its_script_passes_the_checklist(runs, gpus, hours):
    wish = Wish(name="sweep", gpus=gpus, runtime=hours * HOUR, logs="my logs #1")
    text = builder.sweep(wish, LIMITS, ["train"] * runs).text
    assert found(text) == () and read_directives(text)["output"].startswith("my logs #1/")


@pytest.mark.parametrize(("runs", "hours", "steps"), [(16, 1, True), (64, 4, True), (16, 4, False), (64, 20, False)])
def test_the_shape_follows_the_number_and_length_of_the_runs(runs, hours, steps):
    built = builder.sweep(Wish(name="x", gpus=1, runtime=hours * HOUR), LIMITS, ["train"] * runs)
    assert ("srun --exact" in built.text) == steps != ("--array" in built.text)
