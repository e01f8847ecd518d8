import json
import time
from threading import current_thread, main_thread

import pytest

from svigil.backend.config import Config
from svigil.backend.config.notify import NotifySettings
from svigil.backend.events.announcer import Announcer
from svigil.backend.model.events import Event, Kind
from svigil.backend.watch import status
from svigil.tui import notifier
from svigil.tui.notifier import desktop_sequence
from svigil.tui.screens.monitor.layout import MonitorLayout
from tests.tui.driver import demo, monitor


async def test_tasks_failing_alike_make_one_toast_one_bell_and_one_run_of_the_command(lab, tmp_path, monkeypatch):
    script = 'until [ -e go ]; do sleep 0.5; done; echo "torch.OutOfMemoryError: CUDA out of memory."; exit 1'
    job = lab.submit("--array=0-7", "-J", "[/b]x", "--wrap", script)
    log, written = tmp_path / "events", []
    # The job of the lab's previous test may be cancelled within the second in which the monitor starts.
    kinds = tuple(kind for kind in Kind if kind is not Kind.CANCELLED)
    config = Config(notify=NotifySettings(events=kinds, command=f"cat >> {log}", desktop="osc777"))
    async with monitor(lambda: lab.cluster(config), job) as user:
        monkeypatch.setattr(user.app._driver, "write", written.append)
        monkeypatch.setattr(user.app, "bell", lambda: written.append("\a"))
        await user.until(
            lambda: any(each.id == job and each.state == "RUNNING" for each in user.board.session.snapshot.jobs)
        )
        lab.write("go", "")
        await user.until(lambda: log.exists() and log.read_text().endswith("\n"))
        await user.sees(f"GPU out of memory: [/b]x {job}_")
        await user.until(lambda: any(record["failed"] for record in status.load()))

    [event] = map(json.loads, log.read_text().splitlines())
    assert (event["kind"], event["cause"], event["name"]) == ("failed", "gpu_oom", "[/b]x")
    assert written.count("\a") == sum("]777;notify;svigil: GPU out of memory;" in text for text in written) == 1
    assert any(text.startswith("\x1b]2;svigil") and "failed" in text for text in written)


async def test_a_job_that_fails_while_the_monitor_is_still_starting_is_announced(lab, tmp_path, monkeypatch):
    job = lab.submit("--wrap", "until [ -e go ]; do sleep 0.2; done; exit 1")
    lab.wait_for(job, "RUNNING")
    log = tmp_path / "events"
    config = Config(notify=NotifySettings(events=(Kind.FAILED,), command=f"cat >> {log}"))
    monkeypatch.setattr(MonitorLayout, "set_timer", lambda *_: None)  # as when the first key lends the terminal out
    async with monitor(lambda: lab.cluster(config), job) as user:
        await user.sees("1 running")
        lab.write("go", "")
        lab.wait_for(job, "FAILED")
        next_second = int(time.time()) + 1
        await user.until(lambda: time.time() > next_second)
        await user.press("w")
        await user.until(lambda: log.exists() and f'"kind": "failed", "job": "{job}"' in log.read_text())


@pytest.mark.parametrize(
    ("style", "environment", "sequence"),
    [
        ("auto", {}, "\x1b]9;svigil: a,b: \\x1b]0,x\\x07\x07"),
        ("auto", {"VTE_VERSION": "7"}, "\x1b]777;notify;svigil: a,b;\\x1b]0,x\\x07\x07"),
        ("osc99", {"TMUX": "1"}, "\x1bPtmux;\x1b\x1b]99;;svigil: a,b: \\x1b]0,x\\x07\x07\x1b\\"),
        ("off", {"TMUX": "1"}, ""),
    ],
)
def test_a_desktop_notification_suits_the_terminal_and_cannot_be_broken_out_of(style, environment, sequence):
    assert desktop_sequence(style, "a;b", "\x1b]0;x\x07\nmore", environment) == sequence


async def test_the_title_and_announcements_are_written_on_the_screens_thread(monkeypatch):
    written = {}
    event = Event(kind=Kind.FAILED, job="7", name="train", title="It broke", subject="")
    monkeypatch.setattr(notifier, "write_to_terminal", lambda _, text: written.update({text: current_thread()}))
    monkeypatch.setattr(Announcer, "consider", lambda *_: [event])
    async with demo() as user:
        await user.sees(event.title)
        await user.until(lambda: any(text.startswith("\x1b]2;svigil demo: ") for text in written))
    assert set(written.values()) == {main_thread()}
