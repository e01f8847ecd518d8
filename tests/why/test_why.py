"""`svigil why` on a site with fair share, limits and a second user."""

import time

from tests.actions.scenes import field
from tests.cluster.terminal import Terminal
from tests.waiting import until

SLEEP = "--wrap=sleep 900"


def theirs(lab, *options):
    become = ("setpriv", "--reuid", "labmate", "--regid", "labmate", "--clear-groups")
    return lab.admin(*become, "sbatch", "--parsable", "--chdir=/tmp", "--output=/dev/null", *options, SLEEP)


def why(lab, job, reason):
    until(lambda: reason in lab.admin("squeue", "-h", "-j", job, "-o", "%r"))
    return lab.json("why", job)


def test_a_qos_limit_is_told_with_who_uses_it_and_the_gpus_that_would_fit(shared_lab):
    site = shared_lab
    limits = ("MaxTRESPerUser=gres/gpu=6", "GrpTRESMins=gres/gpu=60000")
    site.admin("sacctmgr", "-i", "add", "qos", "few", *limits)
    site.admin("sacctmgr", "-i", "modify", "user", "labuser", "set", "QOS+=few")
    until(lambda: "few" in site.admin("scontrol", "show", "assoc_mgr", "flags=qos"))
    until(lambda: site.run("sh", "-c", "sbatch --test-only --qos=few --wrap=true 2>&1 | grep 'to start'", check=False))
    running = site.submit("--qos=few", "--gpus=4", "-t10", SLEEP)
    site.wait_for(running, "RUNNING")
    job = site.submit("--qos=few", "--gres=gpu:4", "-t10", SLEEP)

    found = why(site, job, "QOSMaxGRESPerUser")

    assert (found["blocker"], found["details"]) == (
        "limit",
        ["QOS few allows you 6 GPUs, with 4 GPUs in use; this job needs 4 GPUs", f"in use by your {running}"],
    )
    assert "left of 1,000 GPU-hours" in found["budgets"][0]
    assert f"svigil update {job} --gpus=2" in site.svigil("why", job).stdout
    result = site.svigil("update", job, "--gpus=2", "--yes")
    assert result.returncode == 0, result.stdout + result.stderr
    site.wait_for(job, "RUNNING")


def test_a_maintenance_is_told_with_the_limit_that_fits_before_it(shared_lab):
    site = shared_lab
    window = ("StartTime=now+2hours", "Duration=60", "Nodes=ALL", "Users=root", "Flags=maint")
    site.admin("scontrol", "create", "reservation", "ReservationName=upgrade", *window)
    try:
        job = site.submit("-t4:00:00", SLEEP)
        found = why(site, job, "ReqNodeNotAvail")

        assert found["summary"] == "its time limit of 4h runs into the maintenance reservation upgrade"
        [option] = found["sooner"]
        assert option["options"] == {"time": "1h40m"} and option["start"] < time.time() + 120
        assert site.svigil("update", job, "--time=1h40m", "--yes").returncode == 0
        site.wait_for(job, "RUNNING")
    finally:
        site.admin("scontrol", "delete", "ReservationName=upgrade")


def test_resources_priority_and_a_dependency_are_told_apart(shared_lab):
    site = shared_lab
    site.wait_for(holder := theirs(site, "-pshort", "-N2", "--gpus=6", "-t50"), "RUNNING")
    first = site.submit("-pshort", "-N2", "--gpus=8", "-t30", SLEEP)

    found = why(site, first, "Resources")

    assert (found["blocker"], found["place"]) == ("resources", {"position": 1, "of": 1})
    assert "free in short: 2 of 8 GPUs" in found["details"][1]
    assert found["priority"]["parts"]["fair share"] > 0 and found["fair_share"]["account"] == "project"
    assert {"partition": "short,workq"} in [option["options"] for option in found["sooner"]]
    assert "a limit of 15m" in found["no_sooner"]

    theirs(site, "-pshort", "-N2", "--gpus=8", "-t30", "--array=0-1")
    last = site.submit("-pshort", "-N2", "--gpus=8", "-t30", "--nice=20000", SLEEP)
    after = site.submit(f"--dependency=afterok:{holder}", SLEEP)
    found = why(site, last, "Priority")

    assert (found["blocker"], found["place"]) == ("priority", {"position": 4, "of": 4})
    assert found["details"][0] == "ahead of it: 3 jobs, for 24 GPUs (labmate has 2, labuser has 1)"
    found = why(site, after, "Dependency")
    assert found["blocker"] == "dependency" and found["details"][0].startswith(f"{holder} has to succeed, and runs")
    assert found["sooner"] == [] and found["place"] is None

    assert site.svigil("update", last, "--gpus=4", "--yes").returncode == 0
    assert field(site, last, "tres-per-job").endswith("4")


def is_called_doomed(lab, job):
    """By `why`, and the same by the list of jobs."""
    said = lab.json("why", job)["blocker"] == "never"
    assert ("never starts" in lab.svigil("jobs", job, "--fresh").stdout.lower()) == said
    return said


def test_a_job_never_starts_only_if_each_of_its_partitions_objects(lab):
    lab.wait_for(holder := lab.submit("-N4", "--gpus=16", "-t50", SLEEP), "RUNNING")
    lab.submit("-N4", "--gpus=16", "-t50", SLEEP)
    waits, doomed = (lab.submit("-pworkq,short", "--gpus=2", f"-t{minutes}", SLEEP) for minutes in (300, 3000))
    found = why(lab, waits, "PartitionTimeLimit")
    why(lab, doomed, "PartitionTimeLimit")

    assert (found["summary"], found["place"]["position"]) == ("waiting for its turn in workq", 2)
    assert [is_called_doomed(lab, job) for job in (waits, doomed)] == [False, True]
    assert [lab.svigil("watch", job, "--interval=1", "--check-in=1s").returncode for job in (waits, doomed)] == [6, 3]
    changed = lab.svigil("update", waits, "--gpus=1", "--yes")
    assert changed.returncode == 0, changed.stdout + changed.stderr
    lab.run("scancel", holder, str(int(holder) + 1))
    lab.wait_for(waits, "RUNNING")


def test_a_job_never_starts_only_if_each_of_its_qos_objects(strict_lab):
    lab = strict_lab
    lab.needs("several_qos")
    lab.wait_for(lab.submit("--qos=open", "-pworkq", "-N4", "-c288", "--mem=1G", "-t50", SLEEP), "RUNNING")
    lab.submit("--qos=open", "-pworkq", "-N4", "-c288", "--mem=1G", "-t50", SLEEP)
    jobs = [lab.submit("--qos=long,normal", "-pworkq", f"-t{hours}:00:00", SLEEP) for hours in (5, 15)]
    for job in jobs:
        why(lab, job, "QOSMaxWall")

    assert [is_called_doomed(lab, job) for job in jobs] == [False, True]


def test_a_higher_tier_comes_first_whatever_its_priority_and_is_not_taken_for_a_reservation(shared_lab):
    site = shared_lab
    window = ("StartTime=now+10minutes", "Duration=60", "Nodes=node3", "Users=root")
    site.wait_for(theirs(site, "-pshort", "-N2", "--gpus=8", "-t5"), "RUNNING")
    site.admin("scontrol", "create", "reservation", "ReservationName=course", *window)
    site.admin("scontrol", "create", "PartitionName=first", "Nodes=node[3-4]", "PriorityTier=5", "PreemptMode=OFF")
    try:
        theirs(site, "-pfirst", "--gpus=4", "-t30", "--nice=5000", "--array=1-50")
        job = site.submit("-pshort", "--gpus=4", "-t30", SLEEP)
        found = why(site, job, "Nodes required")
    finally:
        site.admin("scontrol", "delete", "ReservationName=course")
        site.admin("scancel", "--partition=first")
        until(lambda: not site.admin("squeue", "-h", "-p", "first"))
        site.admin("scontrol", "delete", "PartitionName=first")

    assert (found["blocker"], found["summary"]) == (
        "priority",
        "its nodes are kept for jobs in first, of a higher tier",
    )
    assert found["place"] == {"position": 51, "of": 51}


def test_nodes_that_are_out_of_service_are_not_put_down_to_a_higher_tier(lab):
    lab.admin("scontrol", "update", "NodeName=node4", "State=DRAIN", "Reason=repair")
    try:
        found = why(lab, lab.submit("-pscavenger", "-t5", SLEEP), "Node")
    finally:
        lab.admin("scontrol", "update", "NodeName=node4", "State=RESUME")

    assert found["blocker"] == "nodes" and "repair" in found["details"][0]


def test_a_trial_that_slurm_refuses_is_not_called_no_sooner(shared_lab):
    site = shared_lab
    site.wait_for(theirs(site, "-pshort", "-N2", "--gpus=8", "-t50"), "RUNNING")
    job = site.submit("-pshort", "--gpus=4", "-t30", SLEEP)
    site.admin("sacctmgr", "-i", "modify", "user", "labuser", "set", "MaxSubmitJobs=1")
    try:
        until(lambda: "AssocMaxSubmit" in site.run("sh", "-c", "sbatch --test-only --wrap=true 2>&1", check=False))
        found = why(site, job, "Resources")
        said = site.svigil("why", job).stdout
    finally:
        site.admin("sacctmgr", "-i", "modify", "user", "labuser", "set", "MaxSubmitJobs=-1")
        until(lambda: "to start" in site.run("sh", "-c", "sbatch --test-only --wrap=true 2>&1", check=False))

    [untried] = found["untried"]
    assert "partition workq" in untried and "AssocMaxSubmitJobLimit" in untried
    assert found["no_sooner"] == [] and "Could not be tried" in said and "No sooner" not in said


def test_what_the_site_hides_is_named_and_a_doomed_limit_gets_the_longest_that_fits(strict_lab):
    job = strict_lab.submit("-t3:00:00", SLEEP)

    found = why(strict_lab, job, "QOSMaxWall")

    assert (found["blocker"], found["place"], found["unread"]) == ("never", None, [])
    assert "other users' jobs" in found["hidden"] and found["sooner"][0]["options"] == {"time": "2h"}


def test_the_screen_turns_an_option_into_a_plan(lab):
    lab.wait_for(lab.submit("-pshort", "-N2", "--gpus=8", "-t50", SLEEP), "RUNNING")
    job = lab.submit("-pshort", "--gpus=1", "-t30", SLEEP)
    until(lambda: field(lab, job, "Reason") == "Resources")
    with Terminal((80, 24)) as terminal:
        terminal.start(lab.as_user(lab.program, job))
        terminal.sees("next in line")
        terminal.press("W")
        terminal.sees("With partition workq, it could start now")
        terminal.press("1")
        terminal.sees("start in short or workq")
        terminal.press("y")
        lab.wait_for(job, "RUNNING")
