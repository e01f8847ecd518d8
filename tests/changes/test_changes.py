"""What changed since a script last worked, on the real cluster."""

import time

from svigil.backend.changes.differences import Side, differences
from tests.actions.scenes import ended, listed
from tests.jobs import python, submit
from tests.monitor.queues import task
from tests.tui.driver import monitor
from tests.waiting import until

ETL = "import sys\nassert int(sys.argv[2]) < 100, 'too many'\n"
GIT = ("git", "-c", "user.name=a", "-c", "user.email=a@example.org")


def ran(lab, body, *options, **how):
    job = submit(lab, body, *options, **how)
    ended(lab, job)
    return job


def in_a_later_second():
    now = time.time()
    until(lambda: time.time() > now + 1.1)


async def test_a_failure_is_held_against_the_latest_job_of_its_script_that_really_worked(lab):
    lab.clear_history()
    python(lab, "etl.py", ETL)
    lab.run(*GIT, "init", "-q")
    lab.run(*GIT, "commit", "-q", "--allow-empty", "-m", "first")
    in_a_later_second()
    worked = ran(lab, "python3 etl.py --workers $1", "--mem=200M", arguments=["8"])
    ran(lab, "python3 etl.py --workers 200; echo done")
    ran(lab, "true", name="other.sh")
    in_a_later_second()
    python(lab, "etl.py", f"{ETL}# edited\n")
    lab.run(*GIT, "commit", "-q", "--allow-empty", "-m", "second")
    commits = lab.run("git", "log", "--format=%h", "--abbrev=8").split()
    body = "export HF_TOKEN=hf_aBcDeFgHiJkLmNoPqRsTuVwXyZ01234567\npython3 etl.py --workers $1"
    failed = ran(lab, body, "--mem=300M", "-p", "short", "-J", "renamed", arguments=["512"])
    in_a_later_second()
    lab.run(*GIT, "commit", "-q", "--allow-empty", "-m", "afterwards")

    listed(lab, failed)
    changes = lab.json("diagnose", failed)["changes"]
    items = {item["what"]: (item["before"], item["after"]) for item in changes["items"]}
    assert changes["since"] == worked
    assert items["workers"] == items["arguments"] == ("8", "512") and items["etl.py"][1].startswith("edited")
    assert "$1" not in items
    assert (items["memory"], items["partition"]) == (("200M", "300M"), ("workq", "short"))
    assert items["git commit"] == (commits[1], commits[0])
    assert items["script line 2"] == (None, "export HF_TOKEN=<withheld>")
    assert "workers 8 → 512" in lab.svigil("diagnose", failed).stdout
    async with monitor(lab.cluster, failed) as user:
        await user.sees(f"{failed}  failed")
        await user.press("i")
        await user.sees(f"Since job {worked} worked", "workers 8 → 512")


def test_nothing_is_said_where_the_script_has_never_worked(lab):
    ran(lab, "true", name="first.sh")
    assert lab.json("diagnose", ran(lab, "exit 1", name="never.sh"))["changes"] is None


def test_an_environment_counts_only_if_both_are_known_and_without_what_each_login_sets():
    before = {"PATH": "/env/a/bin:/usr/bin", "SSH_TTY": "/dev/pts/1", "LR": "1"}
    after = {"PATH": "/env/b/bin:/usr/bin", "SSH_TTY": "/dev/pts/2"}
    good = Side(task("1"), environment=before)
    assert list(map(str, differences(good, Side(task("2"), environment=after), None))) == [
        "$PATH /env/a/bin → /env/b/bin",
        "$LR 1 → none",
    ]
    assert differences(good, Side(task("2"), script="#!/bin/sh\ntrue", commit="abc"), None) == ()
