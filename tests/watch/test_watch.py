"""`svigil watch` as a process, on the real cluster."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from svigil.tui.cli import main
from tests.waiting import until

OOM = 'echo "torch.OutOfMemoryError: CUDA out of memory." >&2'
GATE = "until [ -e go ]; do sleep 0.2; done"


def watch(lab, *words):
    result = lab.svigil("watch", *words, "--interval", "1", "--json")
    report = json.loads(result.stdout)
    assert report["exit_code"] == result.returncode
    return report


def told(report):
    return [(event["kind"], event["cause"], [task["id"] for task in event["tasks"]]) for event in report["events"]]


@contextmanager
def running(command, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def watching(lab, job, **options):
    return running(lab.as_user(lab.program, "watch", job, "--interval", "1", "--json"), **options)


def memories(lab):
    return list(lab.state.glob("svigil/local/watch/*.json"))


def failed_job(lab):
    job = lab.submit("--wrap", f"{OOM}; exit 1")
    lab.wait_for(job, "FAILED")
    return job


def test_failures_that_are_alike_are_one_event_told_once_and_again_after_a_requeue(lab):
    job = lab.submit("--array=0-3", "--wrap", f'[ "$SLURM_ARRAY_TASK_ID" = 0 ] && exit; {OOM}; exit 1')
    lab.wait_for(job, "COMPLETED", "FAILED")

    first, second = watch(lab, job), watch(lab, job)
    lab.run("scontrol", "requeue", f"{job}_2")
    lab.run("scontrol", "update", f"JobId={job}_2", "StartTime=now+3")
    third = lab.svigil("watch", job, "--interval", "2")

    assert (first["exit_code"], told(first)) == (4, [("failed", "gpu_oom", [f"{job}_{i}" for i in (1, 2, 3)])])
    assert (second["exit_code"], second["summary"]["succeeded"], second["summary"]["failed"]) == (0, 1, 3)
    assert third.returncode == 4 and third.stdout.startswith(f"GPU out of memory: wrap {job}_2\n")
    assert "CUDA out of memory." in third.stdout and "--mem will not help" in third.stdout


@pytest.mark.parametrize(("mode", "repeated"), [("append", False), ("truncate", True)])
def test_a_new_watcher_tells_only_the_present_attempts_error_lines(lab, mode, repeated):
    """The second attempt begins as the first did. It repeats the error only where the log is emptied."""
    again = f'[ -z "$SLURM_RESTART_COUNT" -o {mode} = truncate ] && {OOM}'
    script = f'#!/bin/sh\n#SBATCH --open-mode={mode} -o log\n{again}\n[ "$SLURM_RESTART_COUNT" ] || exit 1\n'
    job = lab.submit(lab.write("job.sh", f"{script}echo second attempt; {GATE}\n"))
    lab.wait_for(job, "FAILED")
    assert told(watch(lab, job)) == [("failed", "gpu_oom", [job])]
    lab.run("scontrol", "requeue", job)
    lab.run("scontrol", "update", f"JobId={job}", "StartTime=now+3")
    until(lambda: "second attempt" in (lab.work / "log").read_text())
    lab.write("go", "")
    lab.wait_for(job, "COMPLETED")

    report = watch(lab, job)

    assert (report["exit_code"], report["summary"]["succeeded"]) == ((3, 0) if repeated else (0, 1))


def test_an_appended_log_that_was_seen_only_while_its_task_waited_is_read_from_there(lab):
    body = f'[ "$SLURM_RESTART_COUNT" ] || {{ {OOM}; exit 1; }}; echo "step 3/9 loss nan"; {GATE}'
    job = lab.submit(lab.write("job.sh", f"#!/bin/sh\n#SBATCH --open-mode=append -o log\n{body}\n"))
    lab.wait_for(job, "FAILED")
    lab.run("scontrol", "requeuehold", job)
    until(lambda: lab.accounted(job).get(job) == "PENDING")
    assert watch(lab, job)["exit_code"] == 4
    lab.run("scontrol", "update", f"JobId={job}", "StartTime=now+3")
    lab.run("scontrol", "release", job)

    [event] = watch(lab, job)["events"]

    assert event["tasks"][0]["lines"] == ["step 3/9 loss nan"]


def test_an_attempt_that_was_requeued_unseen_keeps_its_timeout_and_its_failed_steps(lab):
    """It takes over a minute, which is Slurm's shortest limit."""
    lab.admin("scontrol", "update", "PartitionName=short", "OverTimeLimit=10")
    try:
        timed_out, in_grace = (lab.submit("-t1", "-p", name, "--wrap=sleep 600") for name in ("workq", "short"))
        exits_143 = lab.submit("-t1", "--wrap=trap 'exit 143' TERM; sleep 600 & wait")
        requeued_late = lab.submit("-t1", "--wrap=true")
        with_step = lab.submit("--wrap", '[ "$SLURM_RESTART_COUNT" ] || srun false; srun true')
        lab.wait_for(with_step, "COMPLETED")
        lab.run("scontrol", "requeue", with_step)
        lab.run("scontrol", "update", f"JobId={with_step}", "StartTime=now+3")
        for job in (timed_out, exits_143):
            lab.wait_for(job, "TIMEOUT", timeout=150)
        for job in (timed_out, exits_143, in_grace, requeued_late):
            lab.run("scontrol", "requeuehold", job)
            until(lambda job=job: lab.accounted(job).get(job) == "PENDING")
        lab.wait_for(with_step, "COMPLETED")

        for job in (timed_out, exits_143):
            assert told(watch(lab, job)) == [("failed", "time_limit", [job])]
        assert [told(watch(lab, job, "--check-in=1s")) for job in (in_grace, requeued_late)] == [[], []]
        assert told(watch(lab, with_step)) == [("failed", "exception", [f"{with_step}.0"])]
        assert watch(lab, with_step)["exit_code"] == 0
    finally:
        lab.admin("scontrol", "update", "PartitionName=short", "OverTimeLimit=0")


def test_error_lines_are_told_as_they_come_and_a_task_that_exits_0_after_them_has_not_succeeded(lab):
    job = lab.submit("--wrap", f"echo 'step 3/9 loss nan'; {GATE}; {OOM}")

    first = watch(lab, job)
    lab.write("go", "")
    second, third = watch(lab, job), watch(lab, job)

    assert [report["exit_code"] for report in (first, second, third)] == [3, 3, 0]
    assert first["events"][0]["tasks"][0]["lines"] == ["step 3/9 loss nan"]
    assert second["events"][0]["tasks"][0]["lines"] == ["torch.OutOfMemoryError: CUDA out of memory."]
    assert (third["summary"]["succeeded"], third["summary"]["doubtful"]) == (0, 1)


def test_watcher_shs_arguments_find_a_failed_steps_log_over_ssh(lab):
    lab.write("run.sh", f"#!/bin/sh\n{OOM}\nexit 1\n")
    job = lab.submit("-J", "packed", "--wrap", "srun ./run.sh > logs/packed-${SLURM_JOB_ID}_run_c.out 2>&1; true")
    lab.wait_for(job, "COMPLETED")
    words = ["--ssh-config", lab.ssh_config, "watch", "1", job, "packed", "lab", lab.work / "logs"]

    outputs = [lab.svigil(*words)]
    while outputs[-1].returncode in (3, 4):
        outputs.append(lab.svigil(*words))

    text = "".join(output.stdout for output in outputs)
    assert 4 in [output.returncode for output in outputs] and outputs[-1].returncode == 0
    assert f"{job}.0  FAILED" in text and f"packed-{job}_run_c.out" in text and text.count("CUDA out of memory.") == 1
    assert f"`svigil requeue {job}`" in text and "GPU out of memory" in outputs[0].stdout
    assert "0 of 1 succeeded, 1 failed; 1 of 1 steps failed" in outputs[-1].stdout


@pytest.mark.parametrize(
    "words",
    [[], ["x"], ["7", "8"], ["7", "--nope"], ["7", "--interval", "0"], ["60", "7", "name", "lab", "logs"]],
    ids=["no job", "not an id", "two jobs", "unknown flag", "no interval", "relative folder"],
)
def test_wrong_arguments_exit_with_1(words, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["svigil", "watch", *words])
    monkeypatch.setenv("PATH", "/nowhere")  # A word may be a campaign's name, and this machine may have Slurm.

    with pytest.raises(SystemExit) as exit_:
        main()

    assert exit_.value.code == 1 and capsys.readouterr().err


def test_an_expired_certificate_is_named_once_and_then_waited_out(lab):
    job = failed_job(lab)
    lab.control("cert", "-2h:-1h")
    try:
        first = lab.svigil(*lab.remote, "watch", job)
        with running(lab.as_client(*lab.remote, "watch", job)) as second:
            assert "Waiting for the cluster" in second.stderr.readline()
            lab.control("cert", "+12h")
            assert second.wait(120) == 4
    finally:
        lab.control("cert", "+12h")

    assert first.returncode == 2 and "certificate expired" in first.stdout


def test_an_outage_is_told_again_after_six_hours(lab):
    lab.control("stop", "sshd-jump")
    try:
        first = lab.svigil(*lab.remote, "watch", "7")
        [path] = lab.dir.glob("user/laptop/.local/state/svigil/local/watch/*.json")
        memory = json.loads(path.read_text())
        path.write_text(json.dumps(memory | {"unreachable_at": memory["unreachable_at"] - 6 * 3600}))
        second = lab.svigil(*lab.remote, "watch", "7")
    finally:
        lab.control("start", "sshd-jump")

    assert (first.returncode, second.returncode) == (2, 2) and "refused" in first.stdout


def test_a_dropped_link_is_no_event(lab):
    job = lab.submit("--wrap", f"{GATE}; exit 1")
    with running(lab.as_client(*lab.remote, "watch", job, "--interval", "1")) as watcher:
        until(lambda: list(lab.dir.glob("user/laptop/.local/state/svigil/local/watch/*.json")))
        lab.control("cut")
        lab.write("go", "")

        assert watcher.wait(120) == 4


def test_with_recover_a_failure_is_told_and_its_rerun_is_followed_to_the_end(lab):
    lab.configure('default_cluster = "here"\n[clusters.here.recover]\nexit_codes = [75]\n')
    job = lab.submit("--wrap", "[ -e tried ] || { touch tried; exit 75; }")

    first, second = watch(lab, job, "--recover"), watch(lab, job, "--recover")

    assert first["exit_code"] == 4 and "exited with 75" in first["recovered"][0]
    assert (second["exit_code"], second["summary"]["succeeded"]) == (0, 1)


def test_no_such_job_exits_with_5_even_with_stdin_closed(lab):
    command = lab.as_user("sh", "-c", f"{lab.program} watch 999999 --interval 1 <&-")

    result = subprocess.run(command, capture_output=True, text=True, timeout=120)

    assert result.returncode == 5 and "no such job" in result.stdout


def test_with_accounting_down_a_job_that_has_ended_is_not_called_finished(lab):
    job = lab.submit("--wrap", "true")
    lab.wait_for(job, "COMPLETED")
    lab.control("stop", "slurmdbd")
    try:
        report = watch(lab, job)
    finally:
        lab.control("start", "slurmdbd")

    assert report["exit_code"] == 5 and "accounting is down" in report["problem"]


def test_a_controller_that_hangs_is_waited_for(lab):
    job = lab.submit("--wrap", f"{GATE}; exit 1")
    controller = lab.pid("slurmctld")
    with watching(lab, job) as watcher:
        until(lambda: memories(lab))
        os.kill(controller, signal.SIGSTOP)
        try:
            assert "controller is down or busy" in watcher.stderr.readline()
        finally:
            os.kill(controller, signal.SIGCONT)
        lab.write("go", "")

        assert watcher.wait(120) == 4


def test_the_check_in_tells_what_waits_what_moved_and_what_will_time_out(lab):
    bar = r'printf "\r 1%%|#| $i/9000 [00:$((10 + i))<2:00:00, 1.00it/s]"'
    loop = f'for i in $(seq 49); do {bar}; [ "$SLURM_ARRAY_TASK_ID" = 1 ] && sleep 600; sleep 1; done'
    job = lab.submit("--array=0-4%2", "-t", "10", lab.write("a.sh", f"#!/bin/bash\n{loop}\n"))
    until(lambda: all((log := lab.work / f"slurm-{job}_{i}.out").exists() and log.read_text() for i in (0, 1)))

    report = watch(lab, job, "--check-in", "4s")

    moving, silent = report["check_in"]["running"]
    assert report["exit_code"] == 6 and "throttle" in report["check_in"]["pending"][0]["reason"]
    assert (moving["moved"], moving["outlook"], silent["moved"]) == (True, "will_time_out", False)
    assert moving["done"] > moving["done_before"] and "svigil extend" in report["next_step"]


def test_a_task_that_is_cancelled_out_of_a_range_between_two_runs_is_told(lab):
    job = lab.submit("--array=0-5", "--hold", "--wrap", "true")
    with watching(lab, job):
        until(lambda: memories(lab))
    lab.run("scancel", f"{job}_[2-3]")

    report = watch(lab, job)

    assert told(report) == [("cancelled", "cancelled", [f"{job}_[2,3]"])]
    assert (report["summary"]["tasks"], report["summary"]["pending"]) == (6, 4)


def test_an_event_that_was_not_delivered_is_kept(lab):
    job = failed_job(lab)
    with open("/dev/full", "w") as full, watching(lab, job, stdout=full) as watcher:
        assert watcher.wait(120) != 4

    assert watch(lab, job)["exit_code"] == 4


def test_a_corrupt_memory_repeats_an_event_and_says_so(lab):
    job = failed_job(lab)
    assert watch(lab, job)["exit_code"] == 4
    for path in lab.state.rglob("*.json"):
        path.write_bytes(path.read_bytes()[:20])

    result = lab.svigil("watch", job)

    assert result.returncode == 4 and "may be reported again" in result.stderr


def test_with_no_room_for_state_it_still_tells_each_event_once(lab):
    job = failed_job(lab)
    lab.run("mkdir", lab.work / "tmp")
    lab.run("install", "-d", "-m", "500", lab.state)
    command = lab.as_user("env", f"TMPDIR={lab.work}/tmp", lab.program, "watch", job, "--interval", "1")

    results = [subprocess.run(command, capture_output=True, text=True, timeout=120) for _ in range(2)]

    assert [result.returncode for result in results] == [4, 0]
    assert "Nothing can be remembered or shared" in results[0].stdout


def test_it_never_imports_textual_and_leaves_a_line_for_status(lab):
    job = failed_job(lab)
    command = lab.as_user("env", "PYTHONPROFILEIMPORTTIME=1", lab.program)

    watched, status = (
        subprocess.run([*command, *words], capture_output=True, text=True, timeout=120)
        for words in (["watch", job], ["status"])
    )

    assert watched.returncode == 4 and "watch.watcher" in watched.stderr and "textual" not in watched.stderr
    assert status.stdout.startswith(f"job {job}: 1 failed, 1 needs you (")
    assert not any(heavy in status.stderr for heavy in ("msgspec", "asyncio", "backend.link"))
