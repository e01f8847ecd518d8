from svigil.backend.evidence.read_tasks import judge_attempts
from tests.logs.samples import OOM, traceback
from tests.monitor.queues import cluster_on, job, task, write


async def test_tasks_are_diagnosed_in_order_with_or_without_a_log(link, tmp_path):
    tasks = [
        task("7_0", "FAILED", write(tmp_path / "copy.out", traceback(OOM))),
        task("7_1", "TIMEOUT", tmp_path / "gone.out"),
        task("7_2", "COMPLETED"),
    ]
    found = await judge_attempts(cluster_on(link), job(*tasks), tasks)
    assert [each.problem and each.problem.cause for each in found] == ["gpu_oom", "time_limit", None]
