import os
import pty
import signal
import subprocess

from tests.actions.scenes import await_runs, ended, flag, script, unflag
from tests.waiting import until


def test_at_a_terminal_the_edited_script_is_offered_and_doubtful_arguments_are_asked_for(lab):
    lab.needs("submit_line")
    flag(lab, "bad")
    job = lab.submit(script(lab, trace="old $1"), "a b")
    ended(lab, job)
    unflag(lab, "bad")
    script(lab, trace="new [$1]")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n'a b'\ny\n")

    command = lab.as_user(lab.program, "requeue", job)
    result = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=120)

    os.close(keyboard)
    os.close(terminal)
    assert result.returncode == 0, result.stdout + result.stderr
    assert '+echo "$i new [$1]"' in result.stdout and "lost the quoting" in result.stdout
    assert await_runs(lab, 2) == ["- new [a b]", "- old a b"]


def test_ctrl_c_during_an_action_says_that_it_goes_on_and_tells_the_outcome(lab):
    lab.write(
        "job.sh", "#!/bin/bash\ntrap 'touch stopping' TERM\necho ran >> runs\nuntil [ -e over ]; do sleep 0.2; done\n"
    )
    job = lab.submit("job.sh")
    await_runs(lab, 1)
    command = lab.as_user(lab.program, "requeue", job, "--yes")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **pipes) as process:
        until((lab.work / "stopping").exists)

        os.killpg(process.pid, signal.SIGINT)
        notice = process.stderr.readline() + process.stderr.readline()
        flag(lab, "over")
        output, rest = process.communicate(timeout=120)

    assert "goes on to its end" in notice and "Aborted" not in rest
    assert process.returncode == 0 and f"{job}: requeued" in output
    await_runs(lab, 2)
