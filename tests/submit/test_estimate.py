import json
import re
import signal
import subprocess

import pytest

from svigil.backend.forecast.measurements import Measurements, estimate_for_job
from svigil.backend.model.ids import JobRef
from svigil.backend.model.progress import Sample
from svigil.backend.submit.measure import warm_throughput
from tests.waiting import until

# The log's own clock makes the pace exact however busy this machine is: 90 s to start, then 2 steps a second.
TRAINER = """
import itertools, time
for step in itertools.count(1):
    moment = time.gmtime(1e9 + 90 * (step > 1) + step)
    print(time.strftime("%Y-%m-%d %H:%M:%S", moment), f"step {2 * step}/7200 loss 0.5")
    time.sleep(0.03)
"""


def queue(lab):
    return lab.run("squeue", "--me", "-h", "-o", "%T %l")


def test_a_measurement_is_cached_and_then_sets_the_limit_and_the_gauge(lab):
    lab.write("train.py", TRAINER)
    words = ["estimate", "--gpus", "1", "--json", "--", "python3", "train.py"]
    first = json.loads(lab.svigil(*words).stdout)
    assert first["rate"] == pytest.approx(2, rel=0.05) and first["total"] == 7200 and not first["cached"]
    assert first["limit"] - first["runtime"] >= 1800 and first["hardware"] == "1x gh200, 72 CPUs"
    until(lambda: not queue(lab))

    again = lab.svigil("--read-only", *words[:3], "--total", "14400", *words[4:])
    assert "Runtime    2h" in again.stdout and "--time=02:3" in again.stdout and "earlier" in again.stdout

    lab.write("job.sh", "#!/bin/bash\n#SBATCH -G1 -c72 -t 70 -H\npython3 train.py\n")
    submitted = lab.svigil("submit", "job.sh")
    assert "time_slack" in submitted.stderr
    record = json.loads(next(lab.state.glob("svigil/*/submissions/*.json")).read_text())["data"]["value"]
    assert record["estimate"]["rate"] == pytest.approx(2, rel=0.05) and record["estimate"]["total"] == 7200


async def test_a_job_from_plain_sbatch_finds_the_row_of_its_commit(lab, cluster):
    lab.write("job.sh", "#!/bin/bash\n#SBATCH -G1 -H\npython3 train.py\n")
    commit = lab.run(
        "sh", "-c", "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm x; git log --format=%h"
    )
    [(job, _)] = await cluster.find([JobRef(lab.submit("job.sh"))])
    path = Measurements(cluster.config).path
    path.parent.mkdir(parents=True)
    path.write_text(f"commit_id,settings,hardware,throughput\n{commit},python3 train.py,GH200,2 s/it\n")
    assert (await estimate_for_job(cluster, job)).rate == 0.5
    lab.write("job.sh", "changed")
    assert await estimate_for_job(cluster, job) is None


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--", "echo no such data; exit 3"], r"exit status 3, so nothing was measured(.|\n)*\n  no such data"),
        (["--", "echo", "hello"], "no progress"),
        (["-p", "nowhere", "--", "true"], "Invalid partition"),
    ],
)
def test_a_command_that_cannot_be_measured_says_why_and_is_not_cached(lab, words, said):
    result = lab.svigil("estimate", *words)
    assert result.returncode == 1 and re.search(said, result.stderr) and not list(lab.state.rglob("*.csv"))


def test_a_slow_first_step_and_a_second_just_begun_do_not_lower_the_rate():
    samples = [Sample(1, 3), *(Sample(2 + 10 * second, 4 + second) for second in range(5)), Sample(43, 9)]
    assert warm_throughput(samples).rate == pytest.approx(10)


def test_nothing_is_run_when_read_only(lab):
    assert "read-only" in lab.svigil("--read-only", "estimate", "--", "touch", "ran").stderr
    assert not (lab.work / "ran").exists()


@pytest.mark.parametrize("ending", ["ctrl-c", "killed", "link lost"])
def test_the_allocation_is_released_however_svigil_ends(lab, ending):
    with subprocess.Popen(lab.as_client(*lab.remote, "estimate", "--", "sleep", "600")) as svigil:
        try:
            until(lambda: queue(lab) == "RUNNING 10:00")
            if ending == "link lost":
                svigil.send_signal(signal.SIGSTOP)  # so that only the login host can do it
                lab.control("cut")
            else:
                svigil.send_signal(signal.SIGINT if ending == "ctrl-c" else signal.SIGKILL)
            until(lambda: not queue(lab))
            assert ending != "ctrl-c" or svigil.wait(60) == 130
        finally:
            svigil.kill()
