import os
import pty
import subprocess

from tests.actions.scenes import await_runs, ended, flag, script, unflag


def test_at_a_terminal_the_edited_script_is_offered_and_doubtful_arguments_are_asked_for(lab):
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
