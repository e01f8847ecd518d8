"""Several clusters at once."""

import json

import pytest

from svigil.backend.config import Config
from svigil.backend.demo import simulated_cluster
from svigil.tui.session import Session
from tests.cluster.harness import Lab
from tests.cluster.terminal import Terminal
from tests.tui.driver import monitor
from tests.waiting import until

OOM = 'echo "torch.OutOfMemoryError: CUDA out of memory."; exit 1'


@pytest.fixture
def other(lab):
    other = Lab()
    try:
        other.reset()
        yield other
    finally:
        other.down()


def test_two_labs_with_the_same_ids_are_kept_apart_and_one_may_stop(lab, other):
    only_on_a = lab.submit("-J", "lonely", "--hold", "--wrap", "true")
    job = lab.submit("-J", "alpha", "--wrap", "echo written on a; sleep 600")
    other.control("set", other.first_job_id(job))
    assert other.submit("-J", "beta", "--wrap", "echo written on b; sleep 600") == job
    failed = other.submit("-J", "greedy", "--wrap", OOM)
    other.wait_for(failed, "FAILED")
    lab.wait_for(job, "RUNNING")
    profiles = (
        f'[clusters.{n}]\nhost = "lab"\nssh_config = "{own.ssh_config}"\n' for n, own in (("a", lab), ("b", other))
    )
    lab.configure('since = "1s"\n[notify]\ncommand = "cat >> events"\n' + "".join(profiles))

    def svigil(*argv):
        return lab.client("--all-clusters", *argv)

    listed = json.loads(svigil("jobs", "--json", "--since", "1h").stdout)
    names = {(each["cluster"], each["name"]) for each in listed["jobs"] if each["id"] == job}
    assert names == {("a", "alpha"), ("b", "beta")}
    assert ("b", [failed]) in [(each["cluster"], each["tasks"]) for each in listed["needs_you"]]
    assert f"Write a:{job} or b:{job}" in svigil("cancel", "--yes", job).stderr
    assert "once for each cluster" in svigil("cancel", "--yes", f"a:{job}", f"b:{job}").stderr
    assert "(lonely)" in svigil("cancel", "--dry-run", only_on_a).stdout
    assert "(beta)" in lab.client("cancel", "--dry-run", f"b:{job}").stdout

    with Terminal() as terminal:
        terminal.start(lab.as_client("--host", "a", "--host", "b", "--since", "1h", f"b:{job}"))
        terminal.sees(f"beta b:{job}", "written on b", "alpha", "b: greedy")
        terminal.press("f", "alpha", "Enter")
        terminal.sees(f"alpha a:{job}", "written on a")

        other.control("stop", "sshd-login")
        other.control("cut")
        terminal.sees("stale", "! b: ")
        terminal.press("c")
        terminal.sees(f"a: Cancel {job} (alpha)", f"scancel {job}")
        terminal.press("y")
        lab.wait_for(job, "CANCELLED")
        until(lambda: (events := lab.dir / "user/laptop/events").exists() and '"cluster": "a"' in events.read_text())
        assert other.states(job) == {job: "RUNNING"}
        until(lambda: "no answer since" in svigil("status").stdout.partition(" | b: ")[2])

    partly = svigil("jobs")
    assert (partly.returncode, "lonely" in partly.stdout, "svigil: b: " in partly.stderr) == (1, True, True)
    assert "b cannot say" in svigil("cancel", "--yes", only_on_a).stderr


async def test_marks_on_two_clusters_get_a_plan_each():
    with simulated_cluster(Config()) as (first, one), simulated_cluster(Config()) as (second, other):
        first.label, second.label = "a", "b"
        beside = Session(lambda _: second, interval=1, simulation=other)
        async with monitor(lambda: first, simulation=one, beside=[beside]) as user:
            await user.sees("a 814", "b 814")
            await user.press("f", *"finetune", "enter", "home", "space", "space")
            await user.sees("cancel 2 marked")
            await user.press("c")
            for name in "ab":
                await user.sees(f"{name}: Cancel 814", "y cancel")
                await user.press("y")
                await user.sees("enter close")
                await user.press("enter")
            await user.until(lambda: user.screen.count("finetune  cancelled") == 2)
