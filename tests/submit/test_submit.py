import json
import os
import pty
import re
import signal
import subprocess

import pytest

from svigil.backend.probe.host import receipts
from tests.submit.laptop import HEAD, Laptop
from tests.waiting import until


@pytest.fixture
def laptop(lab):
    return Laptop(lab)


@pytest.fixture
def storage_log(lab, laptop):
    """A second sshd, which speaks nothing but SFTP, under the alias `storage`."""
    settings, log, port = lab.dir / "etc/sshd-storage.conf", lab.dir / "log/sshd-storage.log", lab.port + 9
    login = (lab.dir / "etc/sshd-login.conf").read_text()
    settings.write_text(login.replace(f":{lab.port + 7}", f":{port}").replace("sshd-login.pid", "sshd-storage.pid"))
    log.write_text("")
    laptop.write("known", f"[127.0.0.1]:{port} {(lab.dir / 'etc/host_key.pub').read_text()}")
    laptop.write(
        "ssh_config",
        f"{lab.ssh_config.read_text()}\nHost storage\n  HostName 127.0.0.1\n  Port {port}\n  User labuser\n"
        f"  IdentityFile {lab.dir}/client/id_ed25519\n  CertificateFile {lab.dir}/client/user-cert.pub\n"
        f"  UserKnownHostsFile {laptop.home}/known\n",
    )
    laptop.ssh_config = laptop.home / "ssh_config"
    with subprocess.Popen(
        ["/usr/sbin/sshd", "-D", "-f", settings, "-E", log, "-o", "ForceCommand=internal-sftp"]
    ) as sshd:
        try:
            until(lambda: "listening" in log.read_text())
            yield log
        finally:
            sshd.terminate()


@pytest.fixture
def slow_sbatch(lab, laptop):
    """The real sbatch, held at a gate: it makes `reached`, and goes on once there is `open`."""
    gate = f"touch {lab.work}/reached; until [ -e {lab.work}/open ]; do sleep 0.1; done"
    lab.write("bin/sbatch", f'#!/bin/sh\n[ "$1" = --test-only ] || {{ {gate}; }}\nexec {lab.which("sbatch")} "$@"\n')
    laptop.configure(profile=f'setup = "export PATH={lab.work}/bin:$PATH"')
    laptop.write("job.sh", f"{HEAD}#SBATCH --hold\n")
    yield
    (lab.work / "open").touch()


def cut_while_stopped(lab, svigil):
    """Or the transfer could outrun the cut."""
    svigil.send_signal(signal.SIGSTOP)
    lab.control("cut")
    svigil.send_signal(signal.SIGCONT)


def test_inputs_go_up_and_artefacts_come_back_through_the_storage_host(lab, laptop, storage_log):
    lab.run("ln", "-s", laptop.stages, "mounted")
    laptop.configure(f'storage_host = "storage"\nstorage_directory = "{lab.work}/mounted"')
    laptop.write(
        "job.sh", f'{HEAD}mkdir -p out/deep; bin/tool "$@" > "out/deep/r [1].txt"; cp data/* .; ls -A data > x.ls\n'
    )
    laptop.write("bin/tool", '#!/bin/sh\nprintf "<%s>" "$@"\n')
    laptop.write("data/é b.csv", "1,2\n" * 100_000)
    laptop.write("data/.git/big", "")
    (laptop.home / "bin/tool").chmod(0o755)
    words = ["job.sh", "a b", "--put", "bin/tool", "data", "--get", "out", "*.csv", "x.ls", "--to", "got", "--wait"]
    result = laptop.svigil("submit", *words, "--", "-J", "named", "--", "--lr=1")
    assert result.returncode == 0, result.stderr
    assert lab.states(result.stdout.strip()) == {result.stdout.strip(): "COMPLETED"}
    got = {str(path.relative_to(laptop.home / "got")): path.read_text() for path in laptop.home.glob("got/**/*.*")}
    assert got == {"out/deep/r [1].txt": "<a b><--lr=1>", "é b.csv": "1,2\n" * 100_000, "x.ls": "é b.csv\n"}
    assert storage_log.read_text().count("Accepted publickey") == 2


def test_a_storage_host_with_other_files_is_found_out_before_the_job_is_submitted(lab, laptop, storage_log):
    laptop.configure(f'storage_host = "storage"\nstorage_directory = "{lab.work}/elsewhere"\nlate_files = "0s"')
    laptop.write("job.sh", HEAD)
    assert "does not see job.sh" in laptop.svigil("submit", "job.sh").stderr and not laptop.queued()


def test_each_submission_has_its_own_folder_and_is_remembered_without_secrets(lab, laptop):
    laptop.write("job.sh", f"{HEAD}#SBATCH --hold\n")
    ids = [laptop.svigil("submit", "job.sh", "x", "--", "--export=ALL,KEY=s3cret").stdout.strip() for _ in range(2)]
    folders = {lab.run("squeue", "-h", "-j", job, "-o", "%Z") for job in ids}
    assert folders == set(map(str, laptop.stages.iterdir())) and len(folders) == 2
    record = json.loads(next(lab.state.glob(f"svigil/*/submissions/{ids[0]}.json")).read_text())["data"]["value"]
    assert (record["script"], record["arguments"]) == (f"{HEAD}#SBATCH --hold\n", ["x"])
    kept = [path for folder in (lab.state, laptop.home) for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in kept if b"s3cret" in path.read_bytes()]


def test_a_token_in_the_script_reaches_the_job_and_is_stored_nowhere(lab):
    lab.write("job.sh", f"{HEAD}export HF_TOKEN=s3cret99\necho $HF_TOKEN > seen\n")
    result = lab.svigil("submit", "job.sh", "--wait")
    assert result.returncode == 0 and "secret" in result.stderr and (lab.work / "seen").read_text() == "s3cret99\n"
    assert not [path for path in lab.state.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


def test_on_the_login_host_a_script_with_no_inputs_runs_where_it_is(lab):
    lab.write("job.sh", f"{HEAD}touch here\n")
    assert lab.svigil("submit", "job.sh", "--wait").returncode == 0 and (lab.work / "here").exists()


def test_an_error_stops_it_and_force_sends_the_mended_text(lab, laptop):
    laptop.write("job.sh", f"{HEAD}#SBATCH --hold\n".replace("\n", "\r\n"))
    refused = laptop.svigil("submit", "job.sh")
    assert (refused.returncode, refused.stdout) == (1, "") and "line_endings" in refused.stderr
    assert not laptop.queued() and not laptop.stages.exists()
    assert laptop.svigil("submit", "job.sh", "--force").stdout.split() == laptop.queued() != []


def test_a_job_that_slurm_refuses_leaves_no_folder(lab, laptop):
    laptop.write("job.sh", HEAD)
    result = laptop.svigil("submit", "job.sh", "--force", "--", "-p", "nowhere")
    assert result.returncode == 1 and "svigil: sbatch: invalid partition" in result.stderr
    assert not list(laptop.stages.iterdir())


def test_a_link_lost_while_sending_submits_nothing_and_leaves_no_folder(lab, laptop):
    laptop.write("job.sh", HEAD)
    with (laptop.home / "data").open("wb") as data:
        data.truncate(1 << 30)  # sparse, and far more than is sent before the cut
    with laptop.started("submit", "job.sh", "--put", "data") as svigil:
        until(lambda: any(path.stat().st_size for path in laptop.stages.glob("*/data")), every=0.01)
        cut_while_stopped(lab, svigil)
        assert svigil.wait(120) == 1
        assert re.fullmatch(r"svigil: .*link.* Nothing was submitted.*\n", svigil.stderr.read())
    assert not laptop.queued() and not list(laptop.stages.iterdir())


def test_a_link_lost_while_fetching_is_mended_and_leaves_no_part(lab, laptop):
    laptop.write("job.sh", f"{HEAD}truncate -s 64M out\n")
    with laptop.started("submit", "job.sh", "--get", "out", "--to", "got", "--wait") as svigil:
        until(lambda: list(laptop.home.glob("got/*")), every=0.01)
        cut_while_stopped(lab, svigil)
        assert svigil.wait(120) == 0, svigil.stderr.read()
    assert {path.name: path.stat().st_size for path in laptop.home.glob("got/*")} == {"out": 64 << 20}


def test_nothing_is_submitted_when_read_only(lab, laptop):
    laptop.write("job.sh", HEAD)
    assert "read-only" in laptop.svigil("--read-only", "submit", "job.sh").stderr and not laptop.stages.exists()


def test_a_failed_job_gives_its_status_and_its_logs_tail_and_is_fetched_only_by_force(lab, laptop):
    laptop.write("job.sh", f"{HEAD}echo partial > out; seq 100; printf 'bad \\033[2J news\\n'; exit 7\n")
    result = laptop.svigil("submit", "job.sh", "--get", "out", "--wait")
    assert result.returncode == 7 and "  100\n  bad \\x1b[2J news" in result.stderr and "  50\n" not in result.stderr
    job = result.stdout.strip()
    assert "FAILED" in laptop.svigil("fetch", job).stderr and not (laptop.home / "out").exists()
    assert laptop.svigil("fetch", job, "--force").returncode == 0 and (laptop.home / "out").read_text() == "partial\n"


@pytest.mark.parametrize("where", ["laptop", "login host"])
def test_a_fetch_keeps_your_edits_and_older_files_and_updates_what_it_sent(lab, laptop, where):
    home, write, svigil = (laptop.home, laptop.write, laptop.svigil)
    if where == "login host":
        home, write, svigil = (lab.work, lab.write, lab.svigil)
    write("job.sh", f"{HEAD}mkdir -p out; echo new > out/model.txt; echo more >> tally.py\n")
    for name, text in {"train.py": "first", "util.py": "same", "tally.py": "", "out/model.txt": "older"}.items():
        write(name, text)
    job = svigil("submit", "job.sh", "--put", "train.py", "util.py", "tally.py", "--get", "*.py", "out").stdout.strip()
    write("train.py", "edited")
    # Sending the edit with a later job must not make it free for the first job's version to replace.
    assert svigil("submit", "job.sh", "--put", "train.py", "--", "--hold").returncode == 0
    lab.wait_for(job, "COMPLETED")

    result = svigil("fetch", job, "--json")

    assert result.returncode == 0, result.stderr
    assert {str(path.relative_to(home)): path.read_text() for path in [*home.glob("*.py"), *home.glob("out/*")]} == {
        "train.py": "edited",
        f"train.job-{job}.py": "first",
        "util.py": "same",
        "tally.py": "more\n",
        "out/model.txt": "older",
        f"out/model.job-{job}.txt": "new\n",
    }
    assert f"Kept what you have at train.py; the job's version is train.job-{job}.py" in result.stderr
    said = json.loads(result.stdout)
    assert said["replaced"] == ["tally.py"] and [each["path"] for each in said["kept"]] == ["train.py", "out/model.txt"]


def test_a_profile_adds_options_and_frames_a_script_that_keeps_its_status_and_signals(lab, laptop):
    frame = """preamble = 'GREETING=hello'\npostamble = 'echo after $status'"""
    laptop.configure(f'sbatch_options = ["-p short", "--time=9"]\n{frame}')
    body = "signal.signal(signal.SIGUSR1, lambda *_: sys.exit(3))\n"
    body += "print(os.environ['GREETING'], flush=True)\ntime.sleep(99)"
    laptop.write("job.py", f"#!/usr/bin/env python3\n#SBATCH -t 5 -o log\nimport os, signal, sys, time\n{body}\n")
    job = laptop.svigil("submit", "job.py").stdout.strip()
    [log] = until(lambda: [path for path in laptop.stages.glob("*/log") if path.read_text()])
    assert lab.run("squeue", "-h", "-j", job, "-o", "%P %l") == "short 5:00"
    lab.run("scancel", "--batch", "--signal=USR1", job)
    lab.wait_for(job, "FAILED")
    assert log.read_text() == "hello\nafter 3\n" and "ExitCode=3:0" in lab.run("scontrol", "show", "job", job)


def test_waiting_follows_a_requeue_and_outlasts_a_lost_link(lab, laptop):
    laptop.write("job.sh", f'{HEAD}[ "$SLURM_RESTART_COUNT" ] && exit 5; sleep 600\n')
    with laptop.started("submit", "job.sh", "--wait") as svigil:
        lab.wait_for(job := svigil.stdout.readline().strip(), "RUNNING")
        lab.control("cut")
        lab.run("scontrol", "requeue", job)
        lab.wait_for(job, "PENDING")
        lab.run("scontrol", "update", f"JobId={job}", "StartTime=now+3")
        status, said = svigil.wait(150), svigil.stderr.read()
        assert status == 5 and "(attempt 2)" in said, said


def test_waiting_goes_on_with_the_follow_on_of_a_job_that_timed_out(lab, laptop):
    laptop.write("job.sh", f"{HEAD}[ -e begun ] && {{ echo done > out; exit; }}; touch begun; sleep 600\n")
    with laptop.started("submit", "--wait", "job.sh", "--get", "out", "begun") as svigil:
        lab.wait_for(job := svigil.stdout.readline().strip(), "RUNNING")
        assert lab.svigil("extend", job, "--by", "5m", "--follow-on", "--yes").returncode == 0
        lab.control("admin", "scontrol", "update", f"JobId={job}", "EndTime=now+2")
        assert svigil.wait(200) == 0 and "It goes on as job" in svigil.stderr.read()
    assert (laptop.home / "out").read_text() == "done\n" and (laptop.home / "begun").exists()


@pytest.mark.parametrize(("answer", "cancelled"), [("y", True), ("", False)])
def test_ctrl_c_asks_whether_to_cancel(lab, laptop, answer, cancelled):
    laptop.write("job.sh", f"{HEAD}#SBATCH --hold\n")
    keyboard, terminal = pty.openpty()
    with laptop.started("submit", "job.sh", "--wait", stdin=terminal) as svigil:
        job = svigil.stdout.readline().strip()
        svigil.send_signal(signal.SIGINT)
        os.write(keyboard, f"{answer}\n".encode())
        assert svigil.wait(60) == 130 and f"Cancel job {job}?" in svigil.stderr.read()
    os.close(keyboard)
    os.close(terminal)
    assert lab.states(job) == {job: "CANCELLED" if cancelled else "PENDING"}


@pytest.mark.usefixtures("slow_sbatch")
def test_cancel_on_exit_cancels_even_a_job_that_was_being_submitted(lab, laptop):
    with laptop.started("submit", "job.sh", "--cancel-on-exit") as svigil:
        until((lab.work / "reached").exists)
        svigil.send_signal(signal.SIGTERM)
        (lab.work / "open").touch()
        assert svigil.wait(60) == 143
        assert list(lab.states(svigil.stdout.read().strip()).values()) == ["CANCELLED"]


@pytest.mark.usefixtures("slow_sbatch")
def test_a_link_lost_during_sbatch_yields_one_job_and_its_id(lab, laptop):
    with laptop.started("submit", "job.sh") as svigil:
        until((lab.work / "reached").exists)
        lab.control("cut")
        (lab.work / "open").touch()
        assert svigil.wait(120) == 0 and svigil.stdout.read().split() == laptop.queued() != []


@pytest.mark.usefixtures("slow_sbatch")
def test_running_it_again_after_a_death_during_sbatch_finds_the_same_job(lab, laptop):
    with laptop.started("submit", "job.sh"):
        until((lab.work / "reached").exists)
    (lab.work / "open").touch()
    first = until(laptop.queued)
    assert laptop.svigil("submit", "job.sh").stdout.split() == first == laptop.queued()
    assert re.fullmatch(r"\d+\n", laptop.svigil("submit", "job.sh").stdout) and len(laptop.queued()) == 2


def submit_on_login_host(lab, *words, **variables):
    settings = (f"{name}={value}" for name, value in variables.items())
    argv = lab.as_user("env", *settings, lab.program, "submit", "job.sh", *words)
    return subprocess.Popen(argv, text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGHUP])
def test_a_wait_that_was_killed_is_taken_up_and_a_live_or_ended_one_is_not(lab, laptop, death):
    laptop.write("job.sh", f"{HEAD}#SBATCH --hold\necho made > out\n")
    words = ("submit", "job.sh", "--wait", "--get", "out")
    with laptop.started(*words) as first:
        job = first.stdout.readline().strip()
        beside = laptop.svigil("submit", "job.sh").stdout.strip()
        assert sorted(laptop.queued()) == sorted([job, beside])
        first.send_signal(death)
        first.wait(60)
    with laptop.started(*words) as second:
        assert second.stdout.readline().strip() == job and len(laptop.queued()) == 2
        lab.run("scontrol", "release", job)
        assert second.wait(120) == 0 and (laptop.home / "out").read_text() == "made\n"
    assert laptop.svigil("submit", "job.sh").stdout.strip() not in ("", job, beside)


@pytest.mark.usefixtures("slow_sbatch")
def test_an_interrupted_submission_with_other_inputs_is_named_and_never_passed_off_as_the_new_one(lab, laptop):
    def set_up(rate):
        laptop.configure(profile=f'setup = "export PATH={lab.work}/bin:$PATH LR={rate} DB_PASSWORD=s3cret{rate}"')

    words = ("submit", "job.sh", "--put", "train.py", "data")
    set_up(0.1)
    laptop.write("train.py", "one")
    laptop.write("data", "same")
    with laptop.started(*words):
        until((lab.work / "reached").exists)
    (lab.work / "open").touch()
    [job] = until(laptop.queued)
    assert not [path for path in laptop.home.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]
    set_up(0.3)
    laptop.write("train.py", "two")
    laptop.write("job.sh", f"{HEAD}#SBATCH --hold\necho edited\n")

    refused = laptop.svigil(*words)

    assert (refused.returncode, refused.stdout, laptop.queued()) == (1, "", [job])
    named = re.search(f"earlier job {job} exists, and differs from this one in (.*)\\. Cancel", refused.stderr)
    assert set(named[1].split(", ")) == {"the script", "./train.py", "$LR", "$DB_PASSWORD"}
    new = laptop.svigil(*words, "--again").stdout.strip()
    assert (lab.work / lab.run("squeue", "-h", "-j", new, "-o", "%Z") / "train.py").read_text() == "two"


def test_a_new_shell_takes_a_submission_up_unless_its_job_was_cancelled(lab):
    def killed_while_waiting(**variables):
        with submit_on_login_host(lab, "--wait", LR=1, **variables) as svigil:
            job = svigil.stdout.readline().strip()
            svigil.kill()
        return job

    lab.write("job.sh", f"{HEAD}sleep 600\n")
    path = lab.run("printenv", "PATH")
    job = killed_while_waiting(SSH_CONNECTION="a 1", SSH_TTY="/dev/pts/1", SHLVL=1, XDG_SESSION_ID=4, PATH=path)
    other_shell = {"TMUX": "/tmp/t,1,0", "TMUX_PANE": "%3", "SHLVL": 3, "OLDPWD": "/", "TERM": "screen"}
    assert killed_while_waiting(**other_shell, PATH=f"{path}:{path}") == job
    lab.wait_for(job, "RUNNING")
    lab.run("scancel", job)
    assert killed_while_waiting() not in ("", job)


def test_a_submission_that_never_reached_sbatch_is_withdrawn_for_good(tmp_path):
    receipt, ran = str(tmp_path / "receipt"), tmp_path / "ran"
    assert receipts.withdraw(receipt, 1)["status"] == 1
    assert receipts.run_once(receipt, {}, 1, argv=["touch", str(ran)])["status"] == 1 and not ran.exists()
