from svigil.backend.evidence.read_tasks import diagnose_tasks
from tests.logs.samples import OOM, traceback
from tests.monitor.queues import cluster_on, task, write


async def test_tasks_are_diagnosed_in_order_with_or_without_a_log(link, tmp_path):
    tasks = [
        task("7_0", "FAILED", write(tmp_path / "copy.out", traceback(OOM))),
        task("7_1", "TIMEOUT", tmp_path / "gone.out"),
        task("7_2", "COMPLETED"),
    ]
    found = await diagnose_tasks(cluster_on(link), tasks)
    assert [diagnosis and diagnosis.cause for diagnosis in found] == ["gpu_oom", "time_limit", None]
