"""One node's sampler, beside real processes."""

import os
import resource
import subprocess
from contextlib import ExitStack, closing

import pytest

from svigil.backend.probe.node import gpus
from svigil.backend.probe.node.processes import JobProcesses
from svigil.backend.probe.node.sampler import Node, period_within_budget
from tests.probe.node.test_hardware import lay


@pytest.fixture
def sample_of():
    """A sample over the time that a shell of the job takes for a command."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    job = str(os.getpid())
    env = {"PATH": os.defpath, "SLURM_JOB_ID": job, "SLURMD_NODENAME": "here"}

    def sample(command, counts=True):
        def run(line):
            print(f"{line}; echo", file=shell.stdin, flush=True)
            shell.stdout.readline()

        shell = stack.enter_context(subprocess.Popen(["/bin/sh"], stdin=-1, stdout=-1, text=True, env=env))
        run("true")
        node = stack.enter_context(closing(Node(JobProcesses(job, "here"), counts)))
        run(command)
        found = node.sample(0)
        return found["samples"][0][2], found["absent"], found["processes"]

    with ExitStack() as stack:
        yield sample
    resource.setrlimit(resource.RLIMIT_NOFILE, limit)


def test_a_waiting_shells_counts_do_not_pass_for_those_of_its_brief_children(sample_of):
    values, absent, [shell] = sample_of("sh -c 'ulimit -t 1; while :; do :; done' 2>/dev/null")
    if "forbidden" in absent.get("page_faults", ""):
        pytest.skip(absent["page_faults"])
    assert "too brief" in absent["page_faults"] and "page_faults" not in values
    assert shell["cpu"] < values["cpu"] / 10


def test_the_period_follows_the_usual_cost_of_a_sample_and_not_one_outlier():
    usual = [0.022] * 7
    assert [period_within_budget(1, [*usual, last]) for last in (0.01, 0.022, 0.06)] == [4, 4, 4]
    assert (period_within_budget(10, usual), period_within_budget(1, [0.06] * 8)) == (10, 16)


def test_counters_can_be_turned_off(sample_of):
    values, absent, _ = sample_of("true", counts=False)
    assert absent["page_faults"] == "CPU counters are off in the config" and "page_faults" not in values


def test_a_hung_nvidia_smi_costs_only_the_gpus_figures(sample_of, tmp_path, monkeypatch):
    lay(tmp_path, {"nvidia-smi": "#!/bin/sh\nexec /bin/sleep 600\n"})
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(gpus, "PATIENCE", 0.05)
    monkeypatch.setattr(gpus, "has_amd_driver", lambda: False)
    values, absent, processes = sample_of("true")
    assert (absent["gpu"], "gpu" in values) == ("nvidia-smi gave no answer", False)
    assert values["memory"] > 0 and len(processes) == 1
