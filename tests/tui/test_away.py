"""Leaving the monitor for a shell, a pager or an editor, in a real terminal."""

import pytest

from tests.cluster.terminal import Terminal
from tests.waiting import until

REPORT = 'echo "at $SLURMD_NODENAME in $SLURM_JOB_ID under ${PWD##*/} with $(stty size)"'


def steps(lab, job):
    return lab.admin("squeue", "--steps", "-h", "-j", job, "-o", "%j").split()


@pytest.mark.parametrize("where", ["login host", "laptop", "laptop with ssh"])
def test_a_shell_is_in_the_tasks_allocation_and_leaves_no_mark(lab, where, tmp_path):
    lab.needs("full_overlap")
    folder = lab.write("it's $(here)/job.sh", "#!/bin/sh\necho going; until [ -e stop ]; do sleep 0.2; done\n")
    job = lab.submit("--array=0-1", "--gpus=1", "-w", "node3", "-D", folder.parent, folder)
    lab.wait_for(job, "RUNNING")
    raw_id = lab.admin("squeue", "-h", "-j", f"{job}_0", "-o", "%A")
    with Terminal((100, 30)) as terminal:
        task = f"{job}_0"
        config = tmp_path / "config.toml"
        config.write_text('[clusters.lab]\nhost = "lab"\ntransport = "ssh"\n' if where == "laptop with ssh" else "")
        from_laptop = lab.as_client(*lab.remote, "--config", str(config), task)
        terminal.start(lab.as_user(lab.program, task) if where == "login host" else from_laptop)
        terminal.sees("going")
        terminal.press("!")
        terminal.sees("A shell on node3", "here)$")
        terminal.press(REPORT, "Enter")
        terminal.sees(f"at node3 in {raw_id} under it's $(here) with 30 100")
        terminal.resize(90, 28)
        terminal.press(f"until stty size | grep -q 90; do sleep 0.1; done; {REPORT}; sleep 600", "Enter")
        terminal.sees("with 28 90")
        terminal.press("C-c")
        terminal.press("echo $((2 * 4))th; until [ -e sent ]; do sleep 0.1 || break; done; echo spared $?", "Enter")
        terminal.sees("8th")
        for warning in ("USR1", "USR2"):
            lab.run("scancel", f"--signal={warning}", task)
        lab.write(folder.with_name("sent"), "")
        terminal.sees("spared 0")
        terminal.press("exit 3", "Enter")
        terminal.sees("q quit", "going")

        terminal.press("!")
        terminal.sees("A shell on")
        terminal.press("echo $((6 * 7))nd; sleep 600", "Enter")
        terminal.sees("42nd")
        assert "svigil-shell" in steps(lab, job)
        if where != "login host":
            lab.control("cut")
        else:
            terminal.press("C-]", "C-]", "C-]")
        terminal.sees("q quit")
        until(lambda: "svigil-shell" not in steps(lab, job))
    lab.write(folder.with_name("stop"), "")
    until(lambda: lab.accounted(job).get(task) == "COMPLETED")
    assert lab.run("sacct", "-nXP", "-j", task, "-o", "DerivedExitCode") == "0:0"
    assert [each["id"] for each in lab.json("jobs", task)["jobs"][0]["tasks"]] == [task]


def test_from_inside_a_job_the_shell_opens_on_the_odd_ranks_node(lab):
    lab.needs("full_overlap")
    rank = lab.write(
        "rank.py", "import os, time\nos.environ['SLURM_PROCID'] == '2' and os.kill(os.getpid(), 19)\ntime.sleep(600)"
    )
    job = lab.submit("-w", "node[1-3]", "--gpus-per-node=1", "--wrap", f"srun python3 {rank}")
    until(lambda: "python3" in steps(lab, job))
    with Terminal() as terminal:
        terminal.start(lab.as_user(lab.program, job))
        terminal.sees("3 nodes")
        terminal.press("I")
        terminal.sees("! shell on node3")
        terminal.press("!")
        terminal.sees("work$")
        terminal.press(REPORT, "Enter")
        terminal.sees(f"at node3 in {job}")
        lab.admin("scancel", job)
        terminal.sees("esc back")


def test_the_pager_gets_the_whole_log_as_text_and_the_screen_survives_it(lab):
    job = lab.submit("--wrap", r"printf 'old\rnew \033]2;title\007\033[31mred\n'; seq 200000")
    lab.wait_for(job, "COMPLETED")
    pager = lab.write(
        "pager", "#!/bin/sh\ncat >got; stty raw -echo </dev/tty; printf '\\033(0\\033[3;5r'; kill -INT 0\n"
    )
    with Terminal() as terminal:
        terminal.start(lab.as_user("env", f"PAGER={pager}", lab.program, job), then="stty -a")
        terminal.sees("200000")
        terminal.press("O")
        got = lab.work / "got"
        until(lambda: got.exists() and got.read_text().endswith("\n200000\n"))
        assert got.read_text().splitlines() == ["new red", *map(str, range(1, 200001))]
        terminal.sees("q quit", "200000")
        terminal.press("q")
        terminal.sees(" icanon iexten echo ")


def test_a_failure_is_announced_while_the_pager_is_open(lab):
    job = lab.submit("--wrap", "echo going; until [ -e fail ]; do sleep 0.2; done; exit 1")
    lab.configure(f'[notify]\nevents = ["failed"]\ncommand = "cat >> {lab.work}/events"\n')
    pager = lab.write("pager", "#!/bin/sh\ntouch fail; until [ -e leave ]; do sleep 0.2; done\n")
    with Terminal() as terminal:
        terminal.start(lab.as_user("env", f"PAGER={pager}", lab.program, job))
        terminal.sees("going", "running")
        terminal.press("O")
        events = lab.work / "events"
        until(lambda: events.exists() and job in events.read_text())
        lab.write("leave", "")
        terminal.sees("q quit", "failed · exit 1")


def test_a_script_that_is_edited_from_the_dialog_runs_and_its_file_stays(lab):
    text = "#!/bin/sh\n\techo broken >result; exit 1\n"
    job = lab.submit(script := lab.write("job.sh", text))
    lab.wait_for(job, "FAILED")
    with Terminal() as terminal:
        terminal.start(lab.as_user("env", "EDITOR=sed -i s/broken/mended/", lab.program, job))
        terminal.sees("failed")
        terminal.press("r")
        terminal.sees("y requeue", "e edit the script")
        terminal.press("e")
        terminal.sees("echo broken", "echo mended", "with the edited script", "new job only", "y requeue")
        terminal.press("y")
        until(lambda: (lab.work / "result").read_text() == "mended\n")
    assert script.read_text() == text
