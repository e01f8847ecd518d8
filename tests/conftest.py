import os
import signal
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from svigil.backend.link import Link, LocalTransport
from tests import marks
from tests.clock import DrivenClock
from tests.cluster.harness import Lab, python_with

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A run started with `&` inherits an ignored Ctrl-C, and would pass that on to its jobs and terminals.
signal.signal(signal.SIGINT, signal.default_int_handler)

HAS_LAB = os.geteuid() == 0 and Path("/etc/debian_version").exists()
NO_LAB = "the tests on a real Slurm cluster need root on Debian"


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "worker_lab" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)
            if marks.is_in(marks.VERSIONED, item):
                item.add_marker(pytest.mark.versioned)
        if marks.is_in(marks.SLOW, item):
            item.add_marker(pytest.mark.slow)
    yield  # Here pytest drops the tests that were not asked for.
    # Together, because a worker has one lab, and a change of profile starts it afresh.
    items.sort(key=lambda item: ("strict_lab" in item.fixturenames, "shared_lab" in item.fixturenames))
    if worker := getattr(config, "workerinput", None):
        items[:] = marks.with_long_first(items, worker["workercount"])


def pytest_terminal_summary(terminalreporter):
    if not HAS_LAB:
        terminalreporter.write_sep("!", f"NOT TESTED AGAINST SLURM: {NO_LAB}", red=True, bold=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call" and "worker_lab" in item.funcargs:
        report.sections.append(("sacct", item.funcargs["worker_lab"].report()))
    return report


@pytest.fixture(autouse=True)
def private_folders(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("xdg")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))


@pytest.fixture
def clock(monkeypatch):
    """The time as svigil reads it in this process, for a test to move."""
    driven = DrivenClock()
    monkeypatch.setattr("svigil.backend.clock.source", driven)
    return driven


@pytest.fixture
async def link():
    """The real probe, on this machine."""
    link = Link(LocalTransport())
    yield link
    await link.close()


@pytest.fixture(scope="session")
def worker_lab():
    if not HAS_LAB:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(NO_LAB)
    lab = Lab()
    yield lab
    lab.down()


@pytest.fixture
def lab(worker_lab):
    """A cluster that no other test uses meanwhile. A test that breaks it must mend it."""
    worker_lab.reset()
    return worker_lab


@pytest.fixture
async def cluster(lab):
    cluster = lab.cluster()
    yield cluster
    await cluster.close()


@pytest.fixture
def strict_lab(worker_lab):
    """Like `lab`, as the site that tests/cluster/strict describes. A test can have only one of the two."""
    worker_lab.reset("strict")
    return worker_lab


@pytest.fixture
async def strict_cluster(strict_lab):
    cluster = strict_lab.cluster()
    yield cluster
    await cluster.close()


@pytest.fixture
def shared_lab(worker_lab):
    """Like `lab`, with fair share, enforced limits and a second user, who is called labmate."""
    worker_lab.reset("shared")
    yield worker_lab
    worker_lab.admin("scancel", "--user", "labmate")


@pytest.fixture(scope="session")
def launchers():
    """A Python with the real packages that the lab's user can run."""
    wanted = [
        f"{name}=={version(name)}" for name in ("submitit", "hydra-core", "hydra-submitit-launcher", "tensorboardX")
    ]
    return python_with(wanted)


@pytest.fixture(scope="session")
def servers():
    """Like `launchers`, with real servers and the managers of pilots."""
    pinned = [
        "jupyter-server==2.21.3",
        "ipykernel==7.4.0",
        "uvicorn==0.58.0",
        "dask-jobqueue==0.9.0",
        "parsl==2026.11.30",
    ]
    return python_with([*pinned, f"tensorboard=={version('tensorboard')}"])
