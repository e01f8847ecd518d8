import time
from typing import NamedTuple

import pytest
from msgspec import structs

from svigil.backend.model.findings import Concern
from svigil.backend.model.reading import UNREAD, Reading
from svigil.backend.model.verdict import BY_RECORD, Verdict
from svigil.backend.monitor.reader import Reader
from svigil.backend.script.setup import setup_of
from svigil.backend.slurm.features import Features
from svigil.backend.slurm.queue.log_paths import Naming
from tests.monitor.queues import cluster_on, queue, task, write


class Seen(NamedTuple):
    reading: Reading
    verdict: Verdict
    concerns: tuple[Concern, ...]


@pytest.fixture
async def seen(link, tmp_path):
    """Return what svigil makes of a task that has run for two hours, with that script and log. "" is a lost script."""
    readers = []

    async def seen(script, text, state="RUNNING", quiet_for=0, **fields):
        now = time.time()
        log = write(tmp_path / f"{len(readers)}-slurm-7.out", text, quiet_for)
        ended = None if state == "RUNNING" else now
        fields = {"started": now - 7200, "ended": ended, "time_limit": 28800, "nodes": "n[1-2]"} | fields
        fields.setdefault("name", "job.sh")
        own = task("7", state, log, **fields)
        setup = setup_of(own, script and f"#!/bin/bash\n{script}\n", {}, Naming("me", Features(), {}))
        readers.append(reader := Reader(cluster_on(link)))
        await reader.read_all(queue(structs.replace(own, setup=setup)))
        verdict = reader.verdicts.by_task.get("7", BY_RECORD[own.phase])
        return Seen(reader.readings.get("7", UNREAD), verdict, reader.concerns)

    yield seen
    for reader in readers:
        await reader.close()
