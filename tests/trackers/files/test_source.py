"""Event files behind the gauges, with the real Reader and probe."""

import math
import time

from msgspec import structs

from svigil.backend.monitor.reader import Reader
from svigil.backend.trackers.files import source
from tests.monitor.queues import cluster_on, queue, task, write
from tests.trackers.files.test_formats import SummaryWriter


async def reading(link, folder, log, losses):
    with SummaryWriter(str(folder / "runs/a")) as writer:
        for step, loss in enumerate(losses, 1):
            writer.add_scalar("train/loss", loss, 10 * step, walltime=time.time() - len(losses) + step)
    reader = Reader(cluster_on(link))
    try:
        await reader.read_all(queue(task("7", "RUNNING", write(folder / "7.out", log), work_dir=str(folder))))
        return reader.readings["7"], reader.concerns
    finally:
        await reader.close()


async def test_a_silent_log_gets_its_progress_and_its_nan_from_the_file(link, tmp_path):
    found, [concern] = await reading(link, tmp_path, "", [0.9, 0.8, 0.7, math.nan, math.nan])

    assert (found.progress.done, found.run.source, found.silence) == (50, "TensorBoard, by its time", None)
    assert (concern.kind, concern.note) == ("nan_loss", "since step 40")


async def test_a_loss_that_the_log_has_yet_to_print_is_the_trackers(link, tmp_path):
    bars = "".join(f"\r 10%|#| {step}/600 [00:{step:02}<09:00,  1.00it/s]" for step in range(1, 56))

    found, _ = await reading(link, tmp_path, bars, [1, 1, 1, 1, 0.25])

    assert (found.progress.done, found.progress.metrics["loss"]) == (55, 0.25)


async def test_the_task_that_runs_longest_is_not_given_the_run_of_one_that_has_ended(link, tmp_path, monkeypatch):
    monkeypatch.setattr(source.MetricFiles, "_is_due", lambda *_: True)
    with SummaryWriter(str(tmp_path / "runs/brisk-otter")) as writer:
        writer.add_scalar("loss", 1, 1)
    both = {"work_dir": str(tmp_path), "started": time.time() - 60}
    running = structs.replace(task("7", "RUNNING", None), **both)
    ended = structs.replace(task("8", "COMPLETED", None), **both, ended=time.time())

    assert [run.task.id for run in await source.MetricFiles(cluster_on(link)).find([running], {})] == ["7"]
    files = source.MetricFiles(cluster_on(link))
    assert await files.find([running, ended], {}) == await files.find([running], {}) == []
