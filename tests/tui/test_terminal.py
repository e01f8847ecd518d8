"""The whole product, in tmux."""

import os
import re
import signal

import pytest

from tests.cluster.harness import dependencies_python
from tests.cluster.terminal import Terminal
from tests.monitor.queues import append
from tests.waiting import until


@pytest.mark.parametrize("where", ["login host", "laptop"])
def test_the_sweep_is_read_and_a_task_cancelled_and_nothing_stays_behind(lab, where):
    lab.clear_history()  # or the failures of earlier tests would crowd out the sweep's
    lab.configure('stall_after = "10s"')
    _, sweep, _ = lab.scene("sweep")
    with Terminal() as terminal:
        terminal.start(
            lab.as_user(lab.program, f"{sweep}_4")
            if where == "login host"
            else lab.as_client(*lab.remote, f"{sweep}_4")
        )
        terminal.sees(
            "GPU out of memory", "3,9,15", "Loss is NaN", "11,12", "Never starts", "1 step failed", "Silent for"
        )
        terminal.sees(f"sweep-{sweep}_4.out", "it/s", "of 400")
        terminal.press("c")
        terminal.sees(f"scancel {sweep}_4")
        terminal.press("y")
        until(lambda: lab.states(sweep)[f"{sweep}_4"] == "CANCELLED")
        assert lab.states(sweep)[f"{sweep}_6"] == "RUNNING"

        terminal.hang_up()
        until(lambda: not terminal.survivors())


@pytest.mark.parametrize("how", ["detached", "another window"])
def test_out_of_sight_it_draws_nothing_but_still_tells_and_is_current_on_return(lab, how):
    lab.clear_history()  # or the troubles of earlier tests would change the title
    job, other = (lab.submit("-o", "%j", "--wrap", "echo 'step 1/9 loss=0.5'; sleep 600") for _ in range(2))
    lab.wait_for(f"{job},{other}", "RUNNING")
    idle_at_once = (
        f"import runpy, sys; sys.path.insert(0, '{lab.dir}/bin/site'); from svigil.backend.monitor import monitor; "
        f"monitor.IDLE_AFTER = 0; monitor.UNATTENDED = 3600; runpy.run_path('{lab.program}')"
    )
    with Terminal(owner=lab.as_user()) as session, Terminal() as client:
        session.tmux("set", "-s", "focus-events", "off" if how == "detached" else "on")
        client.attach(session)
        session.start([dependencies_python(), "-c", idle_at_once, job])
        client.sees("1 of 9")

        def title():
            return session.tmux("display", "-p", "-t", "%0", "#{pane_title}")

        calm = until(lambda: "running" in title() and title())
        session.tmux("detach-client" if how == "detached" else "new-window")
        append(lab.work / other, "step 2/9 loss=nan\n")
        until(lambda: title() != calm)
        assert "you" in title() and "NaN" not in session.screen("-t", "%0")
        append(lab.work / job, "step 2/9 loss=0.4\n")

        if how == "detached":
            client.attach(session)
        else:
            session.tmux("last-window")
        client.sees("Loss is NaN", "loss=0.4", "2 of 9")


def test_it_ends_when_the_terminal_goes_away_without_a_signal(lab):
    with Terminal() as terminal:
        terminal.start(lab.as_user("env", "--ignore-signal=HUP", lab.program))
        terminal.sees("ago")
        terminal.hang_up()
        until(lambda: not terminal.survivors())


def test_a_terminal_without_unicode_or_colour_gets_neither_and_may_be_resized(lab):
    with Terminal() as terminal:
        terminal.start(lab.as_user("env", "LANG=C", "NO_COLOR=1", lab.program, "demo"))
        terminal.sees("x GPU out of memory", "z 7", "====")
        assert terminal.screen().isascii()
        assert not re.search(r"\x1b\[[\d;]*\b(3[0-8]|4[0-8]|9[0-7])\b", terminal.screen("-e"))
        terminal.press("/", "samples", "Enter")  # in one burst
        terminal.sees("/samples")
        terminal.press("Escape")  # alone, so that only the silence after it tells it from a sequence
        until(lambda: "/samples" not in terminal.screen())
        terminal.resize(60, 15)
        terminal.sees("4 more", "6 need you ")
        terminal.press("q")
        terminal.sees("exit 0")


def test_being_terminated_restores_the_terminal(lab):
    with Terminal() as terminal:
        terminal.start(lab.as_user(lab.program, "demo"))
        terminal.sees("sweep")
        os.kill(min(terminal.processes()), signal.SIGTERM)
        terminal.sees("exit ")
        assert terminal.tmux("display", "-p", "#{alternate_on}#{mouse_any_flag}").strip() == "00"


@pytest.mark.parametrize(
    ("environment", "argv", "message"),
    [([], ["99999999"], "You have no job 99999999"), (["PATH=/nowhere"], [], "No Slurm here")],
)
def test_what_waiting_cannot_mend_ends_it_with_one_message(lab, environment, argv, message):
    with Terminal() as terminal:
        terminal.start(lab.as_user("env", *environment, lab.program, *argv))
        terminal.sees(f"svigil: {message}", "exit 1")
        assert "Traceback" not in terminal.screen() and "Warning" not in terminal.screen()
