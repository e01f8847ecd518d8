"""What counts as news, on queues that are made by hand."""

import time

from msgspec import structs

from svigil.backend.model.snapshot import Snapshot
from svigil.backend.monitor.reader import Reader
from svigil.backend.news.items import items_in, news_of
from svigil.backend.news.last_look import LastLook, look_at
from svigil.backend.news.visits import ABSENCE, Visits
from tests.logs.samples import traceback
from tests.monitor.queues import cluster_on, queue, task, write


async def snapshot_of(link, *tasks, projects=None):
    polled = queue(*tasks, has_history=True)
    jobs = tuple(structs.replace(job, project=(projects or {}).get(job.id, "vit")) for job in polled.jobs)
    polled = structs.replace(polled, jobs=jobs)
    reader = Reader(cluster_on(link))
    await reader.read_all(polled)
    await reader.close()
    verdicts = reader.verdicts
    known = {"readings": reader.readings, "verdicts": verdicts.by_task, "recounts": verdicts.recounts}
    return Snapshot(cluster="c", taken_at=time.time(), queue=polled, concerns=reader.concerns, **known)


async def test_projects_share_a_line_only_for_a_node_or_a_disk_that_they_share(link, tmp_path):
    def failed(job, error, **fields):
        return task(job, "FAILED", write(tmp_path / f"{job}.out", traceback(error)), **fields)

    full = "OSError: [Errno 28] No space left on device"
    tasks = [
        *(failed(job, "ValueError: no such shard") for job in ("11", "21")),
        *(failed(job, full, work_dir=f"/scratch/{job}") for job in ("12", "22")),
        failed("32", full, work_dir="/home/me"),
        *(task(job, "NODE_FAIL", nodes=node) for job, node in (("13", "n1"), ("23", "n[1-2]"), ("33", "n3"))),
    ]
    snapshot = await snapshot_of(link, *tasks, projects={each.id: f"p{each.id[0]}" for each in tasks})
    assert {(each.project, each.task_ids) for each in snapshot.concerns} == {
        ("p1", ("11",)),
        ("p2", ("21",)),
        ("", ("12", "22")),
        ("p3", ("32",)),
        ("", ("13", "23")),
        ("p3", ("33",)),
    }


async def test_ten_thousand_ends_are_a_few_lines_with_the_gpu_hours_lost(link):
    now = time.time()
    ran = {"started": now - 3700, "ended": now - 100, "gpus": 2}
    tasks = [task(f"7_{n}", "NODE_FAIL" if n < 3 else "CANCELLED", **ran) for n in range(9000)]
    tasks += [task(str(100 + n), "CANCELLED", **ran) for n in range(1000)]
    snapshot = await snapshot_of(link, *tasks, task("8", "NODE_FAIL", started=now - 9000, ended=now - 8000))
    news = news_of(0, items_in(snapshot, LastLook(now - 7200)))
    assert [item.title for item in news.items] == [
        "Node failed: sweep 7_[0-2]",
        "sweep 7 ended: 8,997 cancelled, 3 failed",
        "1,000 jobs cancelled",
    ]
    assert [item.kind for item in news.items] == ["failed", "ended", "ended"]
    assert news.lost_gpu_hours == 6


async def test_an_end_that_had_no_verdict_at_the_last_look_is_told_at_the_next(link):
    look = look_at(await snapshot_of(link, task("7", "UNKNOWN"), task("8", "NODE_FAIL")))
    later = await snapshot_of(link, task("7", "NODE_FAIL"), task("8", "NODE_FAIL"))
    assert [item.ids for item in items_in(later, look)] == [("7",)]


async def test_a_monitor_has_a_line_again_after_an_absence_unless_the_user_has_looked_elsewhere(link, clock):
    here, elsewhere = Visits(cluster_on(link)), Visits(cluster_on(link))
    quiet = await snapshot_of(link)
    await here.follow(quiet)
    here.note_key()
    eventful = await snapshot_of(link, task("7", "NODE_FAIL", ended=time.time() + 1))
    await here.follow(eventful)
    assert here.missed is None

    clock.hurry(ABSENCE)
    await here.follow(eventful)
    assert [item.ids for item in here.missed.items] == [("7",)]

    await elsewhere.follow(eventful)
    elsewhere.note_key()
    await elsewhere.save()
    clock.hurry(ABSENCE)
    await here.follow(eventful)
    assert here.missed is None
