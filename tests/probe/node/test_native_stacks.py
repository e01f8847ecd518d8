"""Real processes, paused and unwound by the real tools."""

import os
import select
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from svigil.backend.probe.node import native_stacks, pause, stacks, unwinders
from svigil.backend.probe.node.native_stacks import NativeStacks
from tests.cluster.harness import ROOT
from tests.mpi.jobs import is_paused
from tests.waiting import until

pytestmark = pytest.mark.skipif(
    not shutil.which("gcc") or stacks.ptrace_is_limited(), reason="these need gcc, and ptrace without limits"
)
PROGRAM = """#include <signal.h>
#include <unistd.h>
void echo(int signal) { write(1, "!", 1); }
void rest(int rounds) { while (rounds) usleep(1000), rounds -= rounds > 0; }
int main(int count, char **words) {
  signal(SIGUSR1, echo);
  write(1, "!", 1);
  for (long i = 0;; i++) rest(count > 1 ? 20 : -1);
}
"""
PAUSER = "import sys; from svigil.backend.probe.node import pause\n"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a program that stays in `rest`, or with an argument keeps calling it."""
    monkeypatch.setattr(native_stacks, "WATCH", 0.3)
    folder = tmp_path / "it's [b] $(a folder)"
    folder.mkdir()
    (folder / "a.c").write_text(PROGRAM)
    subprocess.run(["gcc", "-g", "a.c"], cwd=folder, check=True, capture_output=True)
    running = []

    def start(*arguments):
        running.append(subprocess.Popen([folder / "a.out", *arguments], stdout=subprocess.PIPE, bufsize=0))
        running[-1].stdout.read(1)
        until(lambda: "nanosleep" in Path(f"/proc/{running[-1].pid}/wchan").read_text(), every=0.01)
        return running[-1]

    yield start
    for process in running:
        process.kill()
        process.communicate()


@pytest.fixture
def tools(tmp_path, monkeypatch, start):
    """A folder that is the only place where tools are found, once the test asks for that."""

    def only(*names):
        folder = tmp_path / "bin"
        folder.mkdir()
        for name in names:
            (folder / name).symlink_to(shutil.which(name) or pytest.skip(f"{name} is not installed"))
        monkeypatch.setenv("PATH", str(folder))
        monkeypatch.setenv("HOME", str(tmp_path))
        return folder

    return only


def read(process):
    reader = NativeStacks([])
    return reader.of([str(process.pid)], []).get(str(process.pid)), reader.problems


def answers(process):
    process.send_signal(signal.SIGUSR1)
    return bool(select.select([process.stdout], [], [], 30)[0]) and process.stdout.read(1) == b"!"


def pauser(code, process):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / ".dev")}
    argv = [sys.executable, "-c", PAUSER + code, str(process.pid)]
    return subprocess.Popen(argv, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize("tool", unwinders.PROGRAMS)
@pytest.mark.parametrize(("arguments", "stays"), [([], True), (["again"], False)])
def test_a_call_that_lasts_is_told_from_one_that_is_made_again_and_again(start, tools, tool, arguments, stays):
    process = start(*arguments)
    tools(tool)

    frames, problems = read(process)

    own = [frame for frame in frames if frame.file.endswith("/it's [b] $(a folder)/a.c")]
    assert [(frame.function, frame.line) for frame in own] == [("rest", 4), ("main", 8)] and not problems
    assert own[1].stays == stays
    assert answers(process)


@pytest.mark.parametrize("tool", unwinders.PROGRAMS)
def test_a_program_that_was_built_again_is_read_as_it_runs(start, tools, tool):
    process = start()
    Path(process.args[0]).unlink()
    Path(process.args[0]).write_text("another")
    tools(tool)

    assert ("main", 8) in [(frame.function, frame.line) for frame in read(process)[0]]


@pytest.mark.parametrize("tool", unwinders.PROGRAMS)
def test_no_init_file_is_run_and_no_server_is_asked(start, tools, tool, tmp_path, monkeypatch):
    process = start()
    subprocess.run(["gcc", "a.c"], cwd=Path(process.args[0]).parent, check=True, capture_output=True)
    without_lines = start()
    tools(tool)
    for script in (tmp_path / ".gdbinit", Path(f"{process.args[0]}-gdb.gdb")):
        script.write_text(f"set auto-load safe-path /\nshell echo > {tmp_path}/ran\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{server.getsockname()[1]}")

        frames, _ = read(without_lines)

        assert not select.select([server], [], [], 0)[0]
    assert "main" in [frame.function for frame in frames] and not (tmp_path / "ran").exists()


def test_the_process_runs_on_if_svigil_is_killed_during_the_pause(start):
    process = start()
    holder = pauser("import time; pause.memory = lambda *_: print(flush=True) or time.sleep(900)\n"
                    "pause.PATIENCE = 900; pause.moment_of(sys.argv[1])", process)  # fmt: skip
    holder.stdout.readline()
    assert is_paused(process.pid)
    process.send_signal(signal.SIGUSR1)

    holder.kill()
    holder.communicate()

    assert process.stdout.read(1) == b"!"  # The signal that came meanwhile is not lost.
    assert answers(process) and not is_paused(process.pid)


def test_the_process_runs_on_at_whatever_instant_svigil_is_killed(start):
    process = start()
    for _ in range(15):
        holder = pauser("print(flush=True)\nwhile True: pause.moment_of(sys.argv[1])", process)
        holder.stdout.readline()
        until(lambda: is_paused(process.pid), every=0)

        holder.kill()
        holder.communicate()

        assert answers(process) and not is_paused(process.pid)


@pytest.mark.parametrize(
    ("ending", "problem"), [("exec sleep 900", "gave no answer"), ("kill -9 $$", "found no frames")]
)
def test_a_tool_that_hangs_or_dies_holds_nothing_up(start, tools, monkeypatch, tmp_path, ending, problem):
    process = start()
    tool = tools("sleep", "cat") / "eu-stack"
    tool.write_text(f"#!/bin/sh\ncat /proc/{process.pid}/status > {tmp_path}/meanwhile\n{ending}\n")
    tool.chmod(0o755)
    monkeypatch.setattr(unwinders, "PATIENCE", 2)

    assert read(process) == (None, {f"eu-stack {problem}"})
    assert "TracerPid:\t0\n" in (tmp_path / "meanwhile").read_text() and answers(process)


def test_a_process_that_was_stopped_stays_so_until_it_is_continued(start):
    process = start()
    process.send_signal(signal.SIGSTOP)
    until(lambda: is_paused(process.pid))

    assert pause.moment_of(str(process.pid)).stack

    until(lambda: "\nState:\tT" in Path(f"/proc/{process.pid}/status").read_text())
    process.send_signal(signal.SIGCONT)
    assert answers(process)


def test_without_a_tool_nothing_is_paused(start, tools, monkeypatch):
    process = start()
    tools()
    monkeypatch.setattr(pause, "moment_of", pytest.fail)

    assert read(process) == (None, {"neither eu-stack nor gdb is installed"})


def test_after_the_deadline_nothing_is_paused(start, tools, monkeypatch):
    process = start()
    tools("eu-stack")
    monkeypatch.setattr(pause, "moment_of", pytest.fail)
    monkeypatch.setattr(native_stacks, "BEGIN_WITHIN", -1)

    assert read(process) == (None, {"there was no time for all of them"})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_refusal_of_ptrace_is_said(start):
    holder = pauser("import os; os.setuid(65534); pause.moment_of(sys.argv[1])", start())

    assert "NoStackError: ptrace is not allowed" in holder.communicate()[0]
