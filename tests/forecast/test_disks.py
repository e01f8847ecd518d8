"""A filesystem that will fill, and the healthy ones that look most like it."""

import json
import random

import pytest

from svigil.backend.evidence.disk_space import DiskSpace
from svigil.backend.forecast.disks import seconds_until_full
from svigil.backend.probe.host import space
from tests.jobs import submit
from tests.monitor.queues import cluster_on, queue, task

G = 1 << 30


def samples(free, seconds=1800):
    return [(at, round(free(at) * G)) for at in range(0, seconds + 1, 30)]


@pytest.mark.parametrize(
    ("free", "left"),
    [
        (lambda at: 100 - at / 60, 4200),
        (lambda at: 100 - at // 300 * 5, 4200),
        (lambda at: 100 - max(0, at - 1200) / 20, 1400),
        (lambda at: 100 - at / 60 + random.Random(at).uniform(-0.3, 0.3), 4200),
    ],
    ids=["steadily", "by checkpoints", "since lately", "among other users"],
)
def test_a_filesystem_that_fills_has_its_time(free, left):
    assert seconds_until_full(samples(free)) == pytest.approx(left, rel=0.5)


@pytest.mark.parametrize(
    "free",
    [
        lambda at: 5,
        lambda at: 100 if at < 1700 else 10,
        lambda at: 100 - min(at, 900) / 10,
        lambda at: 20 - (at - 1) % 600 / 60,
        lambda at: 20 + random.Random(at).uniform(-5, 5),
        lambda at: 90_000 - at / 60,
    ],
    ids=["nearly full", "one large file", "a download that is over", "old checkpoints are removed", "noise", "huge"],
)
def test_a_healthy_one_has_none(free):
    assert seconds_until_full(samples(free)) is None


def test_the_probe_names_the_mount_point_and_passes_over_what_is_missing(tmp_path):
    [(mount, free)] = space.free_bytes([str(tmp_path), str(tmp_path / "absent")]).values()
    assert str(tmp_path.resolve()).startswith(mount) and free > 0


async def fill_within_ten_minutes(cluster, folder):
    """Store the samples that an earlier instance would have taken of such a filesystem, and return its mount point."""
    [(mount, free)] = space.free_bytes([str(folder)]).values()
    earlier = [(cluster.link.now() - ago, free + free * ago // 600) for ago in range(600, 0, -60)]
    await cluster.store.write("free-space", {mount: earlier})
    return mount


async def test_only_a_task_that_outlasts_the_space_is_threatened_and_instances_share_the_trend(link, tmp_path):
    cluster = cluster_on(link)
    mount = await fill_within_ten_minutes(cluster, tmp_path)
    limits = {"7": 3600, "8": 400}
    jobs = queue(*(task(job, work_dir=str(tmp_path), time_limit=limit) for job, limit in limits.items())).jobs
    disks = DiskSpace(cluster)
    await disks.refresh(jobs)
    assert {job: disk.mount for job, disk in disks.threats(jobs, {}).items()} == {"7": mount}


async def test_every_face_tells_of_a_filling_disk(lab):
    job = submit(lab, "sleep 300", "--time=60")
    lab.wait_for(job, "RUNNING")
    cluster = lab.cluster()
    mount = await fill_within_ten_minutes(cluster, lab.work)
    await cluster.close()
    [line] = lab.json("jobs", job)["needs_you"]
    assert (line["kind"], line["tasks"]) == ("disk_filling", [job])
    assert f"{mount} " in lab.svigil("diagnose", job).stdout
    assert [event["kind"] for event in json.loads(lab.svigil("watch", job, "--json").stdout)["events"]] == ["warning"]
