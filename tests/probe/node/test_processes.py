"""A compute node's /proc with what the lab lacks: cgroups, and processes that come and go on cue."""

import shutil

import pytest

from svigil.backend.probe.node.processes import MARK, PAGE, TICKS, JobProcesses

OURS = ("SLURM_JOB_ID=7", "SLURMD_NODENAME=node1")
V2 = "0::/system.slice/slurmstepd.scope/job_{}/step_0/user/task_0\n"
V1 = "5:freezer:/slurm/uid_1/job_{0}/step_0\n4:memory:/slurm/uid_1/job_{0}/step_0/task_0\n"


class Node:
    def __init__(self, root, cgroup="0::/\n"):
        self.root = root
        self.write("proc/self/cgroup", cgroup)
        self.look = JobProcesses("7", "node1", str(root)).look

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def run(self, pid, env=OURS, parent=1, cpu=0, reaped=0, pages=1, threads="S", cgroup="0::/\n"):
        def stat(state):
            times = f"{cpu * TICKS} 0 {reaped * TICKS} 0"
            return f"{pid} (a) b) {state} {parent} 0 0 0 0 0 0 0 0 0 {times} 20 0 {len(threads)} 0 {pid} 0 {pages} 0"

        files = {"stat": stat(threads[0]), "environ": "\0".join(env), "cgroup": cgroup, "io": "rchar: 5\nwchar: 2\n"}
        files |= {f"task/{number}/stat": stat(state) for number, state in enumerate(threads)}
        for name, text in files.items():
            self.write(f"proc/{pid}/{name}", text)

    def end(self, pid):
        shutil.rmtree(self.root / f"proc/{pid}")


def test_only_this_jobs_processes_on_this_node_count(tmp_path):
    node = Node(tmp_path)
    node.run(10, pages=1)
    node.run(11, env=(), parent=10, pages=2)
    node.run(12, env=("SLURM_JOB_ID=77", "SLURMD_NODENAME=node1"), pages=4)
    node.run(13, env=("SLURM_JOB_ID=7", "SLURMD_NODENAME=node2"), pages=8)
    node.run(14, env=(*OURS, f"{MARK}=1"), pages=16)
    assert node.look()["memory"] == 3 * PAGE


@pytest.mark.parametrize("cgroup", [V1, V2])
def test_a_process_that_lost_its_environment_is_found_by_its_cgroup(tmp_path, cgroup):
    node = Node(tmp_path, cgroup.format(7))
    node.run(10, env=(), cgroup=cgroup.format(7), pages=1)
    node.run(11, env=(), cgroup=cgroup.format(77), pages=2)
    assert node.look()["memory"] == PAGE


@pytest.mark.parametrize(
    ("cgroup", "folder", "stat"),
    [
        (V2, "system.slice/slurmstepd.scope/job_7", "anon 500\nfile 9000\nshmem 20\n"),
        (V1, "memory/slurm/uid_1/job_7", "rss 1\ntotal_cache 9000\ntotal_rss 500\ntotal_shmem 20\n"),
    ],
)
def test_memory_comes_from_the_jobs_cgroup_without_its_page_cache(tmp_path, cgroup, folder, stat):
    node = Node(tmp_path, cgroup.format(7))
    node.run(10, pages=1000)
    node.write(f"sys/fs/cgroup/{folder}/memory.stat", stat)
    assert node.look()["memory"] == 520


def test_a_child_that_ends_is_counted_once(tmp_path):
    node = Node(tmp_path)
    node.run(10)
    node.run(11, parent=10, cpu=50)
    before = node.look()["cpu"]
    node.end(11)
    node.run(10, reaped=53)
    assert node.look()["cpu"] - before == 3


def test_a_task_that_ends_does_not_hide_the_others_work(tmp_path):
    node = Node(tmp_path)
    node.run(10, cpu=500)
    node.run(11, cpu=500)
    before = node.look()["cpu"]
    node.end(10)
    node.run(11, cpu=510)
    assert node.look()["cpu"] - before == 10


def test_a_task_caught_before_it_has_its_environment_is_found_next_time(tmp_path):
    node = Node(tmp_path)
    node.run(10, env=())
    assert node.look()["memory"] == 0
    node.run(10)
    assert node.look()["memory"] == PAGE


def test_threads_that_sleep_do_not_crowd_the_cores(tmp_path):
    node = Node(tmp_path)
    node.run(10, threads="SRRRSSSS")
    node.run(11, threads="SSSS")
    node.look()
    node.run(10, threads="SRRRSSSS", cpu=9)
    found = node.look()
    assert (found["processes"], found["threads"]) == (1, 3)
