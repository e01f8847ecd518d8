import pytest

from svigil.backend.errors import InputError
from svigil.backend.forward.destination import service_of, task_named
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, Phase, Task, tally_of
from svigil.backend.model.reading import Reading
from svigil.backend.model.roles import Service
from svigil.backend.model.snapshot import Queue, Snapshot

JUPYTER = Service("Jupyter", "n1", 8888)
VLLM = Service("vLLM", "n2", 8000)


def task(name, nodes="n[1-2]", phase=Phase.RUNNING):
    ref = JobRef.parse(name)
    return Task(id=name, job_id=ref.job_id, spans=ref.spans or (), step=ref.step, nodes=nodes, phase=phase)


def job(*cells):
    tasks = tuple(each for each in cells if each.step is None)
    steps = tuple(each for each in cells if each.step is not None)
    facts = {"name": "", "state": "", "phase": Phase.RUNNING, "submitted": 0, "tally": tally_of(tasks)}
    return Job(id=tasks[0].job_id, tasks=tasks, steps=steps, **facts)


def destination(name, jobs, services, port=None):
    readings = {task_id: Reading(service=service) for task_id, service in services.items()}
    snapshot = Snapshot(cluster="", taken_at=0, queue=Queue(jobs=tuple(jobs)), readings=readings)
    named = task_named(snapshot, JobRef.parse(name), port)
    return named.id, service_of(snapshot, named, port)


@pytest.mark.parametrize(
    ("name", "port", "service"),
    [
        ("7", None, JUPYTER),
        ("7", 8000, VLLM),
        ("7", 6006, Service("server", "n1", 6006)),
        ("7.0", None, VLLM),
        ("7.1", None, None),
        ("7.1", 6006, Service("server", "n2", 6006)),
    ],
)
def test_a_port_or_a_step_chooses_among_a_jobs_servers(name, port, service):
    jobs = [job(task("7"), task("7.0", "n2"), task("7.1", "n2"))]
    assert destination(name, jobs, {"7": JUPYTER, "7.0": VLLM}, port) == (name, service)


def test_a_heterogeneous_job_means_the_part_that_serves():
    jobs = [job(task("7+0", "n1")), job(task("7+1", "n2"))]
    assert destination("7", jobs, {"7+1": VLLM}) == ("7+1", VLLM)


def test_an_array_means_its_one_task_that_has_not_ended():
    assert destination("7", [job(task("7_0", phase=Phase.FAILED), task("7_1"))], {"7_1": VLLM}) == ("7_1", VLLM)
    with pytest.raises(InputError, match="7 has 3 tasks that run or wait"):
        destination("7", [job(task("7_1"), task("7_[2,3]", phase=Phase.PENDING))], {})
