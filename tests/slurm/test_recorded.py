"""The parsers, on what each version of Slurm answered about the scene of tests/tools/record_slurm.py."""

import shlex
from collections import Counter

import pytest

from svigil.backend.model.jobs import Phase
from svigil.backend.slurm import values
from svigil.backend.slurm.client import Site
from svigil.backend.slurm.queue import sacct, squeue
from svigil.backend.slurm.resources import capacity, partitions, sstat, usage_query
from tests.tools.record_slurm import RECORDED, queries

M = 1 << 20
G = 1 << 30


class Recording:
    def __init__(self, version):
        self.version = version
        self.time = float((RECORDED / version / "time.txt").read_text())

    def query(self, name):
        return shlex.split(self._text(name).partition("\n")[0])

    def answer(self, name):
        return self._text(name).partition("\n")[2]

    def fields(self, name):
        return next(word for word in self.query(name) if word.startswith("--format=")).partition("=")[2].split(",")

    def site(self):
        return Site.parse(self.answer("scontrol-config"))

    def queue(self):
        return {task.id: task for task in squeue.parse(self.answer("squeue"), self.time)}

    def accounting(self):
        return {task.id: task for task in sacct.parse(self.answer("sacct"), self.fields("sacct"))}

    def partitions(self):
        return partitions.parse(self.answer("scontrol-partitions"), self.answer("sinfo-kinds"), self.site())

    def _text(self, name):
        return (RECORDED / self.version / f"{name}.txt").read_text()


@pytest.fixture(params=["20.11", "22.05", "24.11", "26.05"])
def slurm(request):
    return Recording(request.param)


def test_the_recorded_queries_are_those_that_svigil_makes(slurm):
    asked = queries(slurm.answer("sacct-fields"))

    assert {name: slurm.query(name) for name in asked} == asked, "run `make record`"


def test_the_site_is_read_from_its_config(slurm):
    site = slurm.site()

    assert (site.name, site.features.release) == ("lab", slurm.version)
    assert (site.has_accounting, site.min_job_age, site.over_time) == (True, 300, 0)
    assert not (site.has_slingshot or site.counts_page_cache or site.is_private("nodes"))


def test_the_queue_has_each_task_in_its_state(slurm):
    queue = slurm.queue()

    assert {name: task.state for name, task in queue.items()} == {
        "100+0": "RUNNING",
        "100+1": "RUNNING",
        "102": "FAILED",
        "103_0": "FAILED",
        "103_1": "RUNNING",
        "103_2": "RUNNING",
        "103_[3-9]": "PENDING",
        "107": "PENDING",
    }
    assert (queue["103_[3-9]"].count, queue["103_[3-9]"].throttle) == (7, 2)
    assert (queue["107"].reason, queue["107"].dependency) == ("DependencyNeverSatisfied", "afterok:103_0(failed)")
    assert not any(task.cron or task.elsewhere or task.held or task.suspended for task in queue.values())


@pytest.mark.parametrize("source", [Recording.queue, Recording.accounting])
def test_both_commands_tell_what_a_task_has_and_how_it_ended(slurm, source):
    tasks = source(slurm)
    running = tasks["103_1"]

    assert (running.raw_id, running.name, running.nodes) == ("105", "sweep", "node1")
    assert running.work_dir == "/lab/user/work"
    assert (running.cpus, running.gpus, running.memory, running.time_limit) == (2, 1, 2 * G, 600)
    assert slurm.time - 120 < running.submitted <= running.started <= slurm.time
    assert (running.ended, running.exit_code) == (None, None)
    assert (tasks["103_0"].phase, tasks["103_0"].exit_code, tasks["103_0"].signal) == (Phase.FAILED, 3, None)
    assert (tasks["100+1"].component, tasks["100+1"].gpus, tasks["100+1"].nodes) == (1, 2, "node3")
    assert (tasks["107"].started, tasks["107"].nodes) == (None, "")
    assert tasks["102"].name == "a|b c"


def test_the_queue_tells_a_high_exit_code_and_where_a_job_writes(slurm):
    queue = slurm.queue()

    assert (queue["102"].exit_code, queue["102"].signal) == (137, None)
    assert queue["103_1"].stdout_pattern == "/lab/user/work/logs/%x-%A_%a.out"
    assert queue["102"].stdout_pattern.removeprefix("/lab/user/work/") in ("", "slurm-%j.out")


def test_accounting_has_the_steps_of_srun_and_no_others(slurm):
    steps = {name: task for name, task in slurm.accounting().items() if task.step is not None}

    assert {name: (step.name, step.state, step.exit_code) for name, step in steps.items()} == {
        "103_1.0": ("prepare", "FAILED", 1),
        "103_1.1": ("train", "RUNNING", None),
        "103_2.0": ("prepare", "FAILED", 1),
        "103_2.1": ("train", "RUNNING", None),
    }
    assert steps["103_1.0"].submit_line == ("srun -J prepare false" if slurm.site().features.has_submit_line else "")


def test_usage_has_a_run_for_each_started_task(slurm):
    rows = usage_query.UsageRows()
    rows.add(values.rows(slurm.answer("sacct-usage"), slurm.fields("sacct-usage")))

    runs = {run.task.id: run for run in rows.all() if run.task.started}

    assert runs.keys() == {"100+0", "100+1", "102", "103_0", "103_1", "103_2"}
    assert (runs["103_0"].billing, runs["103_0"].node_limit) == (2, 2 * G)
    assert runs["103_0"].cpu_time < 1
    assert (runs["103_1"].executable, runs["103_1"].memory) == ("train", None)


def test_sstat_tells_what_a_running_step_holds(slurm):
    uses = sstat.parse(slurm.answer("sstat"))

    assert uses.keys() == {"105.batch", "105.1"}
    assert 100 * M < uses["105.1"].memory < 130 * M
    assert uses["105.1"].io > 0


def test_partitions_have_their_limits_and_nodes(slurm):
    found = slurm.partitions()
    workq = found["workq"]

    assert (workq.default, workq.max_time, workq.default_time) == (True, 86400, 4 * 3600)
    assert (workq.node_count, workq.cpus_per_node, workq.gpus_per_node) == (4, 288, 4)
    assert [name for name, partition in found.items() if partition.preemptible] == ["scavenger"]


def test_capacity_leaves_out_what_is_taken_or_drained(slurm):
    nodes = list(values.rows(slurm.answer("sinfo-nodes"), capacity.NODE_FIELDS))

    workq, *_ = capacity.rooms(slurm.partitions(), nodes, Counter())
    [outage] = capacity.outages(nodes)

    assert (workq.free_gpus, workq.gpus, workq.idle_nodes) == (8, 16, 0)
    assert (outage.nodes, outage.state, outage.reason) == (("node4",), "drained", "bad fan")
    assert slurm.time - 120 < outage.since <= slurm.time
