"""The rows of `squeue --array`, folded on the login host and taken apart again."""

from svigil.backend.model.single_tasks import each_by_id
from svigil.backend.probe.host.array_rows import folded
from svigil.backend.slurm import control


def test_only_neighbours_that_are_alike_in_every_field_are_folded():
    lines = [b"7_1|a|\n", b"7_2|a|\n", b"7_4|a|\n", b"7_5|b|\n", b"8_6|b|\n", b"9|a|\n", b"7_8|two\n", b"7_9|\n"]
    assert list(folded(lines, b"|", 2)) == [b"7_[1-2,4-4]|a|\n", *lines[3:]]


async def test_a_task_that_differs_from_its_range_keeps_what_is_its_own(lab):
    job = lab.submit("--hold", "--array=0-999", "--time=10", "--wrap", "true")
    lab.run("scontrol", "update", f"JobId={job}_500", "TimeLimit=5")
    cluster = lab.cluster()
    rows = await control.queued_rows(cluster.slurm, [job])
    await cluster.close()
    tasks = each_by_id(rows)
    assert len(rows) <= 3 and set(tasks) == {f"{job}_{index}" for index in range(1000)}
    assert [tasks[f"{job}_{index}"].time_limit for index in (499, 500, 501)] == [600, 300, 600]
    assert (tasks[f"{job}_7"].id, tasks[f"{job}_7"].index) == (f"{job}_7", 7)
