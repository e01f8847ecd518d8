"""The command line, outside a terminal."""

import os
import re
import subprocess
import sys

import pytest

from svigil.backend.model.jobs import Task
from svigil.backend.model.snapshot import Queue, Snapshot
from svigil.backend.watch import status
from svigil.tui.cli import COMMANDS, GROUPS
from tests.actions.test_planning import job_of
from tests.cluster.harness import ROOT
from tests.waiting import until


def python(*argv, **environment):
    variables = {**os.environ, "PYTHONPATH": str(ROOT / ".dev"), **environment}
    return subprocess.run([sys.executable, *argv], capture_output=True, text=True, env=variables, input="")


def imports_of(*argv):
    lines = python("-X", "importtime", *argv).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([], "needs a terminal"),
        (["jobs"], "No Slurm here"),
        (["jobs", "sweep"], "is not a job id"),
        (["jobs", "--all-clusters"], "The config names no cluster"),
        (["cancel", "hpc:812"], "Add --host hpc"),
        (["report", "--host", "a", "--host", "b"], "one cluster at a time"),
        (["jobs", "--user=-x"], "is not the name of a user"),
        (["--since", "soon", "jobs"], "is not a duration"),
        (["--config", "/nowhere.toml", "jobs"], "Cannot read /nowhere.toml"),
        (["jobs", "--config", "/nowhere.toml"], "Cannot read /nowhere.toml"),
        (["812", "--config=/nowhere.toml"], "Cannot read /nowhere.toml"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_1(argv, message):
    result = python("-m", "svigil.tui", *argv, PATH="/nowhere")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), result.stderr
    assert message in result.stderr


def test_heavy_libraries_are_imported_only_when_used():
    heavy = {"wandb", "plotext", "asyncssh"}
    assert imports_of("-c", "import svigil.tui.cli.commands.monitor, svigil.tui.app") & {*heavy, "textual"} == {
        "textual"
    }
    for words in (["--help"], ["status", "--json"]):
        assert imports_of("-m", "svigil.tui", *words) & {*heavy, "textual", "asyncio", "click"} == {"click"}
    others = ", ".join(f"svigil.tui.cli.commands.{module}" for module, _ in COMMANDS.values())
    assert imports_of("-c", f"import {others}") & {*heavy, "textual", "click"} == {"click"}


def test_the_status_line_is_the_same_without_the_command_lines_parser():
    job = job_of([Task(id="812", job_id="812", name="sweep")])
    status.store(Snapshot(cluster="", taken_at=9000, queue=Queue(jobs=(job,), polled_at=1)), "uni")
    lines = [python("-m", "svigil.tui", *words).stdout for words in (["status"], ["--host", "uni", "status"])]
    assert lines[0] == lines[1] and lines[0].startswith("uni: ")
    assert "click" not in imports_of("-m", "svigil.tui", "status")


def test_the_help_lists_each_command_under_its_task():
    sections = {part.partition(":")[0]: part for part in python("-m", "svigil.tui", "--help").stdout.split("\n\n")}
    for title, commands in GROUPS.items():
        assert re.findall(r"(?m)^  (\w+) ", sections[title]) == list(commands)


def completions(line, shell="bash"):
    words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split(" ")) - 1)}
    result = python("-m", "svigil.tui", _SVIGIL_COMPLETE=f"{shell}_complete", PATH="/nowhere", **words)
    assert not result.stderr
    return result.stdout.split()


def test_the_shell_completes_job_ids_from_the_last_poll():
    for label, job_id in ((None, "812"), ("a", "813"), ("b", "814")):
        job = job_of([Task(id=job_id, job_id=job_id, name="odd\nname")])
        status.store(Snapshot(cluster="", taken_at=1, queue=Queue(jobs=(job,), polled_at=1)), label)
    assert completions("svigil cancel 8") == completions("svigil 8") == ["plain,812"]
    assert completions("svigil why 9") == completions("svigil --host ") == []
    assert completions("svigil diagnose --host a 8") == ["plain,813"]
    assert completions("svigil diagnose lo") == ["file,lo"]
    assert completions("svigil --host a --host b jobs ") == ["plain,a:813", "plain,b:814"]
    assert completions("svigil cancel b : 8") == completions("svigil cancel b :") == ["plain,814"]
    assert [word.replace("\\:", ":") for word in completions("svigil cancel b:", "zsh")] == [
        "plain",
        "b:814",
        r"odd\nname",
    ]


def test_the_shell_completes_commands_and_flags():
    assert completions("svigil req") == ["plain,requeue"]
    assert completions("svigil jobs --js") == ["plain,--json"]


def test_the_debug_log_tells_what_was_run(lab):
    result = lab.svigil("--debug", "jobs")
    assert "squeue" in lab.run("cat", result.stderr.split()[-1])


def test_one_snapshot_gives_every_verdict_of_the_sweep(lab):
    lab.configure('stall_after = "10s"')
    packed, sweep, after = lab.scene("sweep")
    log = f"scene-{lab.port}/logs/sweep-{sweep}_16.out"
    until(lambda: "| 18/400" in lab.run("sh", "-c", f"cat ~/{log}", check=False), timeout=120, every=1)

    noise = [
        "SQUEUE_FORMAT=%i",
        "SQUEUE_STATES=CD",
        "SACCT_FORMAT=jobid",
        "SLURM_TIME_FORMAT=relative",
        "TZ=Asia/Tokyo",
    ]
    text = lab.run("env", *noise, lab.program, "jobs", packed, sweep, after)
    tasks = [task for job in lab.json("jobs", packed, sweep)["jobs"] for task in job["tasks"]]

    verdicts = {
        task["name"] if "." in task["id"] else task["id"].partition("_")[2]: task["cause"] or task["outlook"]
        for task in tasks
        if task["state"] in ("RUNNING", "FAILED") and task["id"] != packed
    }
    steps = {name: verdicts.pop(name) for name in ("run_a", "run_b", "run_c", "run_d")}
    if lab.has("submit_line"):  # which tells where each step writes
        assert list(steps.values()) == ["on_track", "on_track", "gpu_oom", "on_track"]
    assert verdicts == {
        **dict.fromkeys(["2", "4", "6", "8", "10", "13", "14", "16"], "on_track"),
        **dict.fromkeys(["3", "9", "15"], "gpu_oom"),
        "5": "nan_loss",
        "7": "stalled",
        "11": "will_time_out",
        "12": "will_time_out",
    }
    assert all(words in text for words in ("GPU out of memory", "12 run", "never starts", "torch.OutOfMemoryError"))
