import pytest

from svigil.backend.config.usage import UsageSettings
from svigil.backend.model.samples import Sampled
from svigil.backend.model.usage import JobUsage
from svigil.backend.slurm.client import Site
from svigil.backend.usage.figures import figures, next_request, spread
from svigil.backend.usage.flags import Flagger
from svigil.backend.usage.saved_samples import with_samples
from tests.usage.accounts import FLAGGER, job, runs_of, step

GPU_JOB = "cpu=72,gres/gpu=1,mem=16G,node=1"


def array(*tasks):
    """Of (use, fields of the job's record)."""
    rows = (row for n, (use, fields) in enumerate(tasks) for row in (job(f"7_{n}", **fields), step(f"7_{n}.0", use)))
    return JobUsage("7", tuple(runs_of(*rows)))


@pytest.mark.parametrize(
    ("record", "use", "flags"),
    [
        (job(), "cpu=03:00:00,mem=8G", {}),
        (job(), "cpu=00:30:00,mem=8G", {"low_cpu": "used 0.50 of 4 cores"}),
        (job(), "cpu=08:00:00,mem=8G", {"oversubscribed": "used 8.00 of 4 cores"}),
        (job(), "cpu=03:00:00,mem=1G", {"memory_overasked": "peak 1G of 16G"}),
        (job(), "cpu=03:00:00,mem=15G", {"memory_near_limit": "peak 15G of 16G"}),
        (job(), "energy=0", {}),
        (job(seconds=299), "cpu=00:00:01,mem=1M", {}),
        (job(State="FAILED"), "cpu=03:00:00,mem=1G", {}),
        (job(tres="cpu=4,mem=500M,node=1"), "cpu=03:00:00,mem=1M", {}),
        (job(tres=GPU_JOB), "cpu=01:00:00,mem=8G", {}),
        (job(tres=GPU_JOB), "cpu=00:01:00,mem=8G", {"low_cpu": "used 0.02 of 72 cores"}),
        (job(tres=GPU_JOB), "cpu=01:00:00,mem=8G,gres/gpuutil=7", {"low_gpu": "1 GPU 7% busy at the most"}),
        (job(), "cpu=03:00:00,mem=8G,gres/gpuutil=0", {}),
    ],
)
def test_a_run_gets_exactly_the_flags_that_its_figures_show(record, use, flags):
    assert FLAGGER.run_flags(*runs_of(record, step(use=use))) == flags


def test_a_step_killed_for_memory_outweighs_a_low_peak():
    [run] = runs_of(job(), step(use="cpu=03:00:00,mem=1G", State="OUT_OF_MEMORY"))
    assert list(FLAGGER.run_flags(run)) == ["memory_near_limit"]


def test_thresholds_come_from_the_config():
    flagger = Flagger(UsageSettings(low_cpu=0.9, memory_overasked=0.6), Site({}))
    assert list(flagger.run_flags(*runs_of(job(), step()))) == ["low_cpu", "memory_overasked"]


@pytest.mark.parametrize(("frequency", "seconds"), [("task=2", 20), ("5", 50), ("energy=1,task=60", 300), ("0", 300)])
def test_a_run_is_judged_after_ten_of_the_sites_samples(frequency, seconds):
    assert Flagger(UsageSettings(), Site({"JobAcctGatherFrequency": frequency})).shortest == seconds


def test_an_array_has_not_asked_for_too_much_if_one_task_needs_it():
    mixed = array(("cpu=03:00:00,mem=1G", {}), ("cpu=00:10:00,mem=9G", {}))
    assert FLAGGER.job_flags(mixed) == {"low_cpu": "1 of 2 tasks, such as 7_1: used 0.17 of 4 cores"}


def test_an_array_is_told_what_its_most_demanding_task_needs():
    sweep = array(("mem=1G", {"seconds": 1800}), ("mem=5G", {"seconds": 3000}), ("mem=2G", {"seconds": 600}))
    request, times = next_request(sweep, FLAGGER), spread(sweep)["elapsed"]
    assert (request.mem, request.time) == ("6G", "1:00:00")
    assert (times.least, times.median, times.most) == (600, 1800, 3000)
    assert (figures(sweep).memory, spread(sweep)["gpu_use"]) == (5 << 30, None)


@pytest.mark.parametrize(("so_far", "time"), [(900, None), (300, "0:12:00")])
def test_no_time_is_suggested_while_a_task_outlasts_all_that_have_ended(so_far, time):
    running = ("mem=1G", {"State": "RUNNING", "End": "Unknown", "seconds": so_far})
    assert next_request(array(("mem=1G", {"seconds": 600}), running), FLAGGER).time == time


def test_a_task_that_hit_a_limit_is_never_told_to_ask_for_less():
    timed_out = ("mem=1G", {"State": "TIMEOUT", "seconds": 4 * 3600})
    request = next_request(array(("mem=1G", {}), timed_out, ("mem=3G", {"State": "OUT_OF_MEMORY"})), FLAGGER)
    assert (request.mem, request.time) == (None, None)
    assert request.notes == ("more --mem than 16G: 1 task ran out", "more --time than 4h: 1 task timed out")


CGROUP_V2 = {"SLURM_VERSION": "24.11.5", "JobAcctGatherType": "jobacct_gather/cgroup", "CgroupPlugin": "autodetect"}


@pytest.mark.parametrize(
    ("difference", "flagged"),
    [
        ({}, False),
        ({"CgroupPlugin": "cgroup/v1"}, True),
        ({"SLURM_VERSION": "23.02.7"}, True),
        ({"JobAcctGatherType": "jobacct_gather/linux"}, True),
        ({"JobAcctGatherParams": "no_file_cache"}, True),
    ],
)
def test_memory_that_may_be_cached_files_is_not_near_the_limit(difference, flagged):
    flagger = Flagger(UsageSettings(), Site(CGROUP_V2 | difference))
    [run] = runs_of(job(), step(use="cpu=03:00:00,mem=16G"))

    assert ("memory_near_limit" in flagger.run_flags(run)) == flagged
    assert (next_request(JobUsage("7", (run,)), flagger).mem == "16G") != flagged


def test_beside_cached_files_a_kill_or_a_sample_still_shows_a_lack_of_memory():
    flagger = Flagger(UsageSettings(), Site(CGROUP_V2))
    [crashed] = runs_of(job(State="FAILED"), step(use="cpu=03:00:00,mem=16G"))
    [killed] = runs_of(job(), step(use="cpu=03:00:00,mem=16G", State="OUT_OF_MEMORY"))

    def sampled(gigabytes):
        return flagger.run_flags(with_samples(crashed, Sampled(seconds=60, node_memory=gigabytes << 30)))

    assert next_request(JobUsage("7", (crashed,)), flagger).notes == ()
    assert list(flagger.run_flags(killed)) == ["memory_near_limit"]
    assert (sampled(15), sampled(3)) == ({"memory_near_limit": "peak 15G of 16G"}, {})
