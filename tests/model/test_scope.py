from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Phase
from svigil.backend.model.scope import narrowed
from tests.watch.builders import array, step, task


def test_a_named_task_brings_its_own_steps_and_no_others():
    job = array(task(0, "FAILED"), task(1), steps=(step(task(0), "FAILED"), step(task(1), "RUNNING")))

    part = narrowed(job, JobRef.parse("7_0"))

    assert (part.active, part.tally, [each.id for each in part.steps]) == (False, {Phase.FAILED: 1}, ["7_0.0"])
    assert narrowed(job, JobRef.parse("7_5")) is None
