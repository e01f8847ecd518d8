"""Which run a job is part of, and when that will end."""

import pytest
from msgspec import structs

from svigil.backend.forecast.workflows import seconds_to_go
from svigil.backend.model.work import work_of
from svigil.backend.workflows.manager_log import ManagerLog
from svigil.backend.workflows.runs import workflows_of
from tests.monitor.queues import task

RUN = "1a2b3c4d-0000-4000-8000-00000000000a"
HASH = "ab/" + "c" * 30
NOW = 10_000


@pytest.mark.parametrize(
    ("record", "work"),
    [
        ({"name": RUN, "comment": "rule_map_wildcards_A"}, ("Snakemake", "map", "A")),
        ({"name": f"mine_{RUN}", "comment": "rule_all_reads"}, ("Snakemake", "all_reads", "")),
        ({"name": RUN, "submit_line": "sbatch --comment rule_map_wildcards_a b -p x"}, ("Snakemake", "map", "a b")),
        ({"submit_line": "sbatch /p/.snakemake/tmp.x1/snakejob.map.7.sh"}, ("Snakemake", "map", "7")),
        ({"name": "nf-RNA_QC_TRIM_(s1)", "work_dir": f"/p/work/{HASH}"}, ("Nextflow", "RNA_QC_TRIM", "s1")),
        ({"work_dir": f"/p/wf/{RUN}/call-Sort/shard-2/attempt-2"}, ("Cromwell", "Sort", "2")),
        ({"name": RUN}, None),
        ({"name": "nf-head", "work_dir": "/p"}, None),
        ({"name": "train", "comment": "rule_of_thumb"}, None),
        ({"work_dir": "/p/call-centre"}, None),
    ],
)
def test_a_managers_job_is_known_by_its_record_and_a_lookalike_is_not(record, work):
    found = work_of(task("7", **record))
    assert (found and (found.manager, found.rule, found.sample)) == work


def child(number, rule, state, started, ended=None, run=RUN, folder="/p"):
    record = {"name": run, "comment": f"rule_{rule}_wildcards_{number}", "work_dir": folder}
    own = task(str(number), state, submitted=started, started=started, ended=ended, **record)
    return own, work_of(own)


def workflows(children, heads=(), **planned):
    log = ManagerLog("/p/.snakemake/log/1.snakemake.log")
    log.marks = {RUN}
    log.planned = planned
    return workflows_of(children, dict.fromkeys(heads, "Snakemake"), {"Snakemake": {log.path: log}}, NOW)


def test_a_head_gets_the_jobs_of_its_own_folder_and_time():
    head = task("1", "RUNNING", started=500, work_dir="/p")
    other = "1a2b3c4d-0000-4000-8000-00000000000b"
    children = [
        child(2, "map", "COMPLETED", 100, 200, run=other),
        child(3, "map", "RUNNING", 600),
        child(4, "map", "RUNNING", 700, run=other, folder="/q"),
    ]
    found = workflows(children, [head, structs.replace(head, id="9", job_id="9", work_dir="/")])
    assert [each.job_ids for each in found] == [("2",), ("1", "3"), ("4",)]


DONE = [child(1, "map", "COMPLETED", 8000, 8600), child(2, "map", "COMPLETED", 8000, 8600)]


def test_the_end_comes_from_each_rules_durations():
    running = [child(3, "map", "RUNNING", NOW - 200), child(4, "map", "RUNNING", NOW - 200)]
    [workflow] = workflows([*DONE, *running], map=8, all=1)
    assert seconds_to_go(workflow, NOW) == 400 + 2 * 600


@pytest.mark.parametrize(
    ("running", "planned"),
    [(200, {"map": 3, "merge": 1}), (200, {}), (1300, {"map": 3})],
    ids=["a rule has never run", "the manager has told no plan", "a job is long overdue"],
)
def test_the_end_is_otherwise_unknown(running, planned):
    [workflow] = workflows([*DONE, child(3, "map", "RUNNING", NOW - running)], **planned)
    assert seconds_to_go(workflow, NOW) is None
