import pytest

from svigil.backend.slurm.queue.sacct import OWN_STEP_NAME, task_in
from svigil.backend.slurm.resources import sstat
from tests.usage.accounts import START, job, runs_of, step

G = 1 << 30


def test_memory_is_the_sum_over_tasks_and_not_the_largest_task():
    [run] = runs_of(job(), step(use="mem=12G", largest="mem=3G", tasks=4))
    assert (run.memory, run.memory_efficiency, run.memory_per_core) == (12 * G, 0.75, 3 * G)


def test_steps_side_by_side_add_up_and_steps_in_turn_do_not():
    batch, first = step("7.batch", "mem=1G"), step("7.0", "mem=4G", seconds=100)
    [in_turn] = runs_of(job(), batch, first, step("7.1", "mem=3G", start=START + 100, seconds=100))
    [beside] = runs_of(job(), batch, first, step("7.1", "mem=3G", start=START + 99, seconds=100))
    assert (in_turn.memory, beside.memory) == (5 * G, 8 * G)


def test_the_fullest_node_holds_the_largest_task():
    tres = "cpu=4,mem=32G,node=2"
    [run] = runs_of(job(tres=tres), step(use="mem=13G", largest="mem=10G", tasks=4, tres=tres))
    assert (run.memory, run.node_memory, run.node_limit) == (13 * G, 11 * G, 16 * G)


def test_a_first_node_with_most_of_the_cpus_has_most_of_the_tasks():
    tres, first = "cpu=4,mem=16G,node=2", step("7.batch", "mem=1G", tres="cpu=3,mem=12G,node=1")
    [run] = runs_of(job(tres=tres), first, step(use="mem=8G", largest="mem=2G", tasks=4, tres=tres))
    assert (run.node_memory, run.node_limit) == (7 * G, 12 * G)


@pytest.mark.parametrize(
    ("spelled", "seconds"),
    [("01:31.654", 91.654), ("11:29:20", 41360), ("2-03:41:40", 186100), ("00:00.001", 0.001), ("00:00:00", None)],
)
def test_cpu_time_is_read_in_each_spelling(spelled, seconds):
    [run] = runs_of(job(), step(use="energy=0", TotalCPU=spelled))
    assert run.cpu_time == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("spelled", "size"), [("77460K", 77460 << 10), ("1.50G", 1.5 * G), ("9787912", 9787912), ("0", None), ("", None)]
)
def test_memory_is_read_in_each_spelling(spelled, size):
    [run] = runs_of(job(), step(use=f"cpu=00:00:57,energy=0,mem={spelled}"))
    assert run.memory == size


def test_a_killed_step_keeps_the_cpu_time_of_children_that_nobody_waited_for():
    [run] = runs_of(job(State="TIMEOUT"), step(use="cpu=02:00:00", TotalCPU="00:00.020", State="CANCELLED"))
    assert run.cpu_efficiency == 0.5


def test_the_sampler_is_not_the_users_work():
    sampler = step("7.1", "cpu=01:00:00,mem=1G", JobName=OWN_STEP_NAME, seconds=3599)
    [run] = runs_of(job(TotalCPU="04:00:00"), step(seconds=10), sampler)
    assert (run.cpu_efficiency, run.memory, run.executable) == (0.75, 8 * G, "python")


def test_a_site_that_stores_no_steps_still_tells_cpu_time():
    [run] = runs_of(job(TotalCPU="01:00:00"))
    assert (run.cpu_efficiency, run.memory) == (0.25, None)


def test_use_is_unknown_while_a_step_has_no_figures():
    [run] = runs_of(job(State="RUNNING", End="Unknown", TotalCPU="03:00:00"), step(), step("7.1", "", End="Unknown"))
    assert (run.cpu_efficiency, run.memory_efficiency, run.time_efficiency) == (None, None, 0.25)


def test_gpu_use_is_shared_out_over_the_gpus():
    tres = "billing=78,cpu=48,gres/gpu:a100=4,gres/gpu=4,mem=384G,node=1"
    [run] = runs_of(job(tres=tres), step(use="gres/gpumem=30G,gres/gpuutil=200,mem=1G", tasks=4))
    assert (run.gpu_use, run.gpu_memory, run.gpu_hours, run.billing_hours) == (0.5, 30 * G, 4, 78)


def test_the_wait_counts_from_when_the_job_could_start():
    assert runs_of(job())[0].queue_wait == 60


def test_sstat_overflowed_cpu_time_of_an_empty_extern_step_is_unknown():
    uses = sstat.parse("7.extern|1|cpu=213503982334-14:25:51,energy=0||\n7.0|4|cpu=00:00:09,mem=441752K|mem=1K|\n")
    assert (uses["7.extern"].cpu_time, uses["7.0"].cpu_time, uses["7.0"].memory) == (None, 9, 441752 << 10)


def test_the_placeholder_of_a_job_that_has_only_just_started_is_no_record():
    assert task_in(job(JobName="allocation", Partition="", Eligible="Unknown")) is None
    assert task_in(job(JobName="allocation", Partition="workq")).name == "allocation"
