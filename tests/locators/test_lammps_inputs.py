import os
import time
from types import SimpleNamespace

import pytest

from svigil.backend.locators.lammps_inputs import LARGEST, with_inputs
from tests.monitor.queues import task
from tests.script.test_script import setup


@pytest.fixture
def read(link, tmp_path):
    async def read(text, command="lmp -in in.melt", age=0):
        """Return the steps of the planned runs and the names of the logs, for a task that began `age` seconds ago."""
        if text is not None:
            (tmp_path / "in.melt").write_text(text)
        running = task("7", started=time.time() - age)
        [found] = await with_inputs(SimpleNamespace(link=link), [(running, setup(command, folder=tmp_path))])
        return [run.steps for run in found.plans[0]], [os.path.basename(each.path) for each in found.patterns]

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("minimize 0 0 100 100\nrun 50000", ([0, 50_000], [])),
        ("log own.txt\nrun 500", ([500], ["own.txt"])),
        ("minimize 0 0 90000 90000\nrun 500", ([0, 500], ["log.lammps"])),
        ("timer timeout 1:00:00\nrun 500", ([500], ["log.lammps"])),
        ("read_restart a\nrun 500", ([500], ["log.lammps"])),
        ("run ${unknown}", ([0], ["log.lammps"])),
        ('run 5\nif "$a" then "run 500"', ([5], ["log.lammps"])),
        ("#" * LARGEST + "\nrun 500", ([], ["log.lammps"])),
        (None, ([], ["log.lammps"])),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
async def test_log_lammps_is_followed_only_where_the_input_does_not_tell_enough(read, text, expected):
    assert await read(text) == expected


async def test_an_input_that_was_edited_for_another_job_is_not_this_ones(read):
    assert await read("run 500", age=600) == ([], [])
    assert await read("run 500", "lmp -in in.melt -log own.txt", age=600) == ([], ["own.txt"])
