"""The lab's settings have the effects that other tests rely on."""

import errno
import re
import socket
import subprocess

from tests.waiting import until


def refusal(lab, *argv):
    result = subprocess.run(lab.as_user(*argv), capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    return result.stderr


def test_a_daemon_is_stopped_though_its_pid_file_has_the_end_of_a_longer_id(lab):
    (lab.dir / "run/slurmctld.pid").write_text(f"{lab.pid('slurmctld')}\n4\n")

    lab.control("stop", "slurmctld")
    try:
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", lab.port)) == errno.ECONNREFUSED
    finally:
        lab.control("start", "slurmctld")


def field(lab, job, name):
    return lab.admin("squeue", "-h", "-j", job, "-O", f"{name}:0")


def test_the_strict_site_accepts_jobs_that_its_rules_never_let_start(strict_lab):
    reasons = {
        "-t 3:00:00": "QOSMaxWallDurationPerJobLimit",
        "-N2 --gres=gpu:4": "QOSMaxGRESPerJob",
        "-q long --mem=65G": "QOSMaxMemoryPerJob",
        "-p debug -t 20": "QOSMaxWallDurationPerJobLimit",
        "-p debug -c 17": "QOSMaxCpuPerJobLimit",
        "-q open -t 19:00:00": "AssocMaxWallDurationPerJobLimit",
        "-q open -A course -c 9": "AssocMaxCpuPerJobLimit",
        "-p reserved": "QOS not permitted",
        "-p owned": "account not permitted|PartitionConfig",
        "-p research -A course": "account not permitted|PartitionConfig",
    }
    jobs = {options: strict_lab.submit(*options.split(), "--wrap", "true") for options in reasons}
    for options, reason in reasons.items():
        until(lambda job=jobs[options], reason=reason: re.search(reason, field(strict_lab, job, "Reason")), timeout=20)


def test_the_strict_site_routes_jobs_and_refuses_some_updates(strict_lab):
    short = strict_lab.submit("--hold", "-t", "60", "--wrap", "true")
    medium = strict_lab.submit("--hold", "-t", "61", "--wrap", "true")
    assert [field(strict_lab, job, "Partition") for job in (short, medium)] == ["short", "medium"]
    assert "Do not name the partition" in refusal(strict_lab, "sbatch", "-p", "short", "--wrap", "true")
    refusal(strict_lab, "scontrol", "update", f"JobId={short}", "MinMemoryNode=2048")
    strict_lab.run("scontrol", "update", f"JobId={short}", "TimeLimit=50")
    assert field(strict_lab, short, "TimeLimit") == "50:00"


def test_the_strict_site_hides_much_and_forgets_soon(strict_lab):
    hidden = strict_lab.submit("--hold", "-p", "interactive", "--wrap", "true")
    assert strict_lab.run("squeue", "--me", "-h") == ""
    assert strict_lab.run("squeue", "--me", "--all", "-h", "-o", "%i") == hidden
    assert "node1" not in strict_lab.run("scontrol", "show", "nodes", check=False)
    assert "Too wide" in strict_lab.run("sh", "-c", "sacct -S now-3days 2>&1", check=False)
    ended = strict_lab.submit("--wrap", "echo mark")
    until(lambda: strict_lab.accounted(ended).get(ended) == "COMPLETED", every=1)
    until(lambda: not strict_lab.states(ended), timeout=40)
    assert "mark" not in strict_lab.run("sacct", "-j", ended, "--batch-script", check=False)


def test_the_strict_site_limits_the_rate_of_requests(strict_lab):
    strict_lab.needs("rate_limit")
    log = strict_lab.dir / "log/slurmctld.log"
    before = log.read_text().count("rate limit exceeded")
    until(lambda: strict_lab.run("squeue") and log.read_text().count("rate limit exceeded") > before, every=0)


def test_the_strict_site_has_scrontab(strict_lab):
    strict_lab.needs("scrontab")
    strict_lab.run("scrontab", strict_lab.write("table", "#SCRON -J nightly\n0 3 1 1 * true\n"))
    assert strict_lab.run("squeue", "--me", "-h", "-o", "%j %T") == "nightly PENDING"


def test_a_test_can_have_accounting_store_environments(lab):
    lab.needs("stored_environments")
    with lab.setting("AccountingStoreFlags", "job_comment,job_script,job_env"):
        job = lab.submit("--export=ALL,COLOUR=teal", "--wrap", "true")
        until(lambda: "COLOUR=teal" in lab.run("sacct", "-j", job, "--env-vars"))
    assert "job_env" not in lab.run("scontrol", "show", "config")
