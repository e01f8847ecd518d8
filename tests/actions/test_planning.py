"""Planning is pure, so what the lab cannot produce, or only slowly, is tested on made-up contexts."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from msgspec.structs import replace

from svigil.backend.actions import intents
from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.intents import NO_SUGGESTIONS, Cancel, Extend, Requeue, Update
from svigil.backend.actions.registry import make_plan
from svigil.backend.actions.rerun.limits import gpus_free
from svigil.backend.actions.rerun.original_submission import from_accounting
from svigil.backend.config import Profile
from svigil.backend.errors import InputError
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Job, LogFile, Task
from svigil.backend.model.limits import Limits
from svigil.backend.model.lineage import Lineage, Origin
from svigil.backend.model.partitions import NodeKind, Partition
from svigil.backend.model.progress import Forecast
from svigil.backend.model.reading import Reading
from svigil.backend.slurm import control
from svigil.backend.slurm.batch.dependencies import Dependency
from svigil.backend.slurm.queue.held_gpus import gpus_held
from svigil.backend.slurm.values import phase_of

GB = 1 << 30
WORKQ = Partition(
    name="workq", default=True, max_time=86400, node_kinds=(NodeKind(count=4, cpus=8, memory=100 * GB, gpus=4),)
)


def task(task_id, state, **fields):
    ref, began = JobRef.parse(task_id), state != "PENDING"
    usual = {"queued": True, "time_limit": 3600, "partition": "workq", "memory": 4 * GB, "gpus": 1, "name": "a.sh"}
    usual |= {"submit_line": "sbatch a.sh", "started": 1 if began else None, "nodes": "node2" if began else ""}
    return Task(
        id=task_id, job_id=ref.job_id, spans=ref.spans or (), state=state, phase=phase_of(state), **usual | fields
    )


def job_of(tasks, throttle=None):
    first, tally = tasks[0], Counter(own.phase for own in tasks)
    return Job(
        id=first.job_id,
        name=first.name,
        state=first.state,
        phase=first.phase,
        submitted=0,
        tasks=tuple(tasks),
        tally=tally,
        throttle=throttle,
    )


def context(tasks, others=(), throttle=None, only=None, **fields):
    """The tasks are those of one job, given by its id unless `only` names some."""
    job, queue = job_of(tasks, throttle), [own for own in (*tasks, *others) if own.queued]
    targets = [own for own in tasks if only is None or own.id in only]
    return ActionContext(
        targets=targets,
        named={own.id for own in targets if only or not own.spans},
        jobs={job.id: job},
        queue=queue,
        queued={own.id: own for own in queue},
        recipes={job.id: from_accounting(job, "#!/bin/sh\ntrue\n", "/a.sh", file_exists=True)},
        **{"placements": {}, "attempts": {}, "killed": {}, "fetched_limits": Limits(partitions={"workq": WORKQ})}
        | fields,
    )


def test_a_fact_that_the_verb_did_not_declare_does_not_pass_for_an_empty_one():
    with pytest.raises(RuntimeError, match="RECIPES"):
        ActionContext(targets=[], jobs={}).recipes.get("8")


def updates(plan):
    return [command.removeprefix("scontrol update ") for command in plan.commands if " update " in command]


def test_each_cause_gets_its_own_change_and_the_other_tasks_none():
    states = ["OUT_OF_MEMORY", "TIMEOUT", "NODE_FAIL", "FAILED", "CANCELLED", "COMPLETED", "RUNNING"]
    sweep = context(
        [task(f"8_{index}", state) for index, state in enumerate(states)],
        readings={"8_1": Reading(forecast=Forecast(enough_limit=5400))},
    )

    assert updates(make_plan(sweep, Requeue())) == [
        "JobId=8_0 MinMemoryNode=8192 StartTime=now+3",
        "JobId=8_1 TimeLimit=90 StartTime=now+3",
        "JobId=8_2 ExcNodeList=node2 StartTime=now+3",
        "JobId=8_3 StartTime=now+3",
    ]
    assert updates(make_plan(sweep, Requeue(declined=NO_SUGGESTIONS))) == ["'JobId=8_[0-3]' StartTime=now+3"]


def test_a_plan_does_not_give_one_tasks_old_value_for_all():
    tasks = [task("8_0", "FAILED"), task("8_1", "FAILED", memory=2 * GB)]

    plan = make_plan(context(tasks), Requeue(change=control.Change(memory=8 * GB, time_limit=7200)))

    assert plan.effects[0].endswith("with 8G of memory (was 2G to 4G), with a limit of 2h (was 1h).")


def test_a_node_that_the_job_requires_is_not_suggested_for_exclusion():
    pinned = context([task("8", "NODE_FAIL", submit_line="sbatch --nodelist=node[1-2] a.sh")])

    assert updates(make_plan(pinned, Requeue())) == ["JobId=8 StartTime=now+3"]


def test_a_suggestion_stops_at_what_the_partition_has():
    tasks = [task("8_0", "OUT_OF_MEMORY", memory=80 * GB), task("8_1", "TIMEOUT", time_limit=86400)]

    assert updates(make_plan(context(tasks), Requeue())) == [
        "JobId=8_0 MinMemoryNode=102400 StartTime=now+3",
        "JobId=8_1 StartTime=now+3",
    ]


def test_a_thousand_tasks_with_a_thousand_forecasts_take_three_commands():
    tasks = [task(f"8_{index}", "TIMEOUT") for index in range(1000)]
    readings = {own.id: Reading(forecast=Forecast(enough_limit=4000 + 60 * own.index)) for own in tasks}

    assert len(make_plan(context(tasks, readings=readings), Requeue()).commands) == 3


def test_a_cancelled_task_is_rerun_only_when_named_and_not_with_failed():
    tasks = [task("8_0", "CANCELLED"), task("8_1", "COMPLETED")]

    assert make_plan(context(tasks, only={"8_0"}), Requeue()).commands[0] == "scontrol requeuehold 8_0"
    for sweep, intent in (context(tasks), Requeue()), (context(tasks, only={"8_0"}), Requeue(failed_only=True)):
        with pytest.raises(InputError, match="has failed"):
            make_plan(sweep, intent)


def test_the_gpu_cap_refuses_a_requeue_and_throttles_a_new_array():
    busy, cap = [task("9", "RUNNING", gpus=6)], Profile(max_gpus=8)
    known = context([task(f"8_{i}", "FAILED") for i in range(5)], busy, profile=cap)
    forgotten = context([task(f"8_{i}", "FAILED", queued=False) for i in range(5)], busy, profile=cap)

    with pytest.raises(InputError, match="11 GPUs, and your cap is 8"):
        make_plan(known, Requeue())
    assert make_plan(known, Requeue(over_cap=True)).steps
    assert "--array=0-4%2" in make_plan(forgotten, Requeue()).commands[0]


@pytest.mark.parametrize(
    ("fields", "held"),
    [({}, 8), ({"state": "SUSPENDED"}, 8), ({"state": "STOPPED"}, 8), ({"elsewhere": True}, 0)],
)
def test_a_paused_task_counts_against_the_gpu_cap_and_one_on_another_cluster_does_not(fields, held):
    other = structs.replace(task("9", "RUNNING", gpus=8), **fields)
    assert gpus_held([other]) == held
    assert gpus_free(context([task("8", "FAILED")], [other], profile=Profile(max_gpus=8))) == 8 - held


def test_a_follow_on_waits_for_the_rest_of_its_array_where_the_cap_has_no_room_for_both():
    tasks = [task("8_0", "RUNNING"), task("8_1", "RUNNING"), task("8_2", "PENDING")]

    def dependency(cap):
        sweep = context(tasks, throttle=2, only={"8_0"}, profile=Profile(max_gpus=cap))
        return make_plan(sweep, Extend(by=60, how="follow-on")).steps[0].request.options["dependency"]

    assert (dependency(2), dependency(3)) == ("afternotok:8_0,afterany:8", "afternotok:8_0")


@pytest.mark.parametrize(
    ("intent", "fields", "words"),
    [
        (Extend(to=720), {}, "never lowers"),
        (Extend(to=3600), {}, "never lowers"),
        (Extend(by=60), {"time_limit": None}, "no time limit"),
        (Extend(by=86400), {}, "more than partition workq allows"),
        (Extend(by=7200, how="restart"), {}, "your profile's max_time"),
        (Extend(), {}, "No forecast"),
        (Extend(by=60, how="follow-on"), {"batch": False}, "interactive"),
        (Extend(by=60, how="restart"), {"batch": False}, "interactive"),
        (Requeue(change=control.Change(excluded=("node2",))), {"submit_line": "sbatch -w node2 a.sh"}, "never start"),
        (Cancel(signal="USR1", pending_only=True), {}, "cannot get a signal"),
        (Update(throttle=2), {}, "not pending"),
    ],
)
def test_what_cannot_be_done_to_a_running_job_is_refused_with_the_reason(intent, fields, words):
    profile = Profile(max_time=7200 if "profile" in words else None)
    with pytest.raises(InputError, match=words):
        make_plan(context([task("8", "RUNNING", **fields)], profile=profile), intent)


def test_a_job_at_the_partitions_limit_can_still_have_a_follow_on_or_a_request():
    at_limit = context([task("8", "RUNNING", time_limit=86400)], user="me")

    assert "--time=2:00:00" in make_plan(at_limit, Extend(by=7200, how="follow-on")).commands[0]
    request = make_plan(at_limit, Extend(by=7200, how="request"))
    assert not request.steps and "scontrol update JobId=8 TimeLimit=1560" in str(request.documents)


@pytest.mark.parametrize(
    ("printed", "rewritten"),
    [
        ("afterok:8_0(failed),afterany:7(unfulfilled)", "afterok:<new>_0,afterany:7"),
        ("afterok:8_0(failed)?afterok:6(failed)", "afterok:<new>_0"),
        ("afterok:8_*(unfulfilled)", "afterok:<new>:8_2"),
        ("afterany:8_*(unfulfilled)", "afterany:8:<new>"),
        ("afterok:8_0(failed),afterok:6(failed)", None),  # 6 is forgotten, and would count as met
        ("afterok:8_2(unfulfilled)", None),
    ],
)
def test_a_dependent_is_pointed_at_the_new_job_unless_that_would_start_it_wrongly(printed, rewritten):
    tasks = [task("8_0", "FAILED", queued=False), task("8_1", "COMPLETED", queued=False), task("8_2", "RUNNING")]

    plan = make_plan(context(tasks, [task("9", "PENDING", dependency=printed)]), Requeue())

    assert updates(plan) == ([f"JobId=9 'Dependency={rewritten}'"] if rewritten else [])


def test_a_dependent_of_the_whole_array_is_not_revived_while_another_failure_stands():
    tasks = [task(f"8_{index}", "FAILED", queued=False) for index in (0, 1)]
    waiting = [task("9", "PENDING", dependency="afterok:8_*(failed)")]

    plan = make_plan(context(tasks, waiting, only={"8_0"}), Requeue())

    assert not updates(plan) and "also needs 8_1" in plan.warnings[-1]


def edited(known):
    known.recipes = {job_id: replace(recipe, edited="#!/bin/sh\nnew\n") for job_id, recipe in known.recipes.items()}
    return known


@pytest.mark.parametrize("intent", [Update(dependency="7"), Requeue(edited=True)])
def test_a_failed_dependency_is_never_spelled_again_since_slurm_could_take_it_as_met(intent):
    blocked = context([task("8", "PENDING", dependency="afterok:6(failed)")], [task("7", "RUNNING")])

    with pytest.raises(InputError, match="8 can never start, because of how 6 ended"):
        make_plan(edited(blocked), intent)


@pytest.mark.parametrize(
    ("printed", "rewritten"),
    [("afterany:8,afterok:6(failed)", []), ("afterok:8?afterok:6(failed)", ["afterok:8?afterok:<new>"])],
)
def test_a_follow_on_does_not_free_a_dependent_from_another_jobs_failure(printed, rewritten):
    known = context([task("8", "RUNNING")], [task("9", "PENDING", dependency=printed)])

    assert updates(make_plan(known, Extend(by=60, how="follow-on"))) == [f"JobId=9 'Dependency={r}'" for r in rewritten]


def test_the_replacement_of_a_running_task_waits_for_its_end():
    sweep = edited(context([task("8_0", "RUNNING"), task("8_1", "FAILED")], only={"8_0", "8_1"}))

    assert make_plan(sweep, Requeue(edited=True)).steps[0].request.options["dependency"] == "afterany:8_0"


def test_a_lower_limit_or_less_memory_is_a_warning_and_never_falls_on_a_job_that_was_not_requeued():
    plan = make_plan(context([task("8", "RUNNING")]), Requeue(change=control.Change(time_limit=90, memory=64 << 20)))

    requeue, _, update, release = plan.steps
    assert (update.needs, release.needs) == ((requeue.name,), ())
    assert plan.warnings[1:] == ["This lowers the limit of 8 to 2m.", "This lowers the memory of 8 to 64M."]


def test_a_new_job_keeps_just_the_logs_of_steps_that_it_would_overwrite():
    forgotten = context([task("8", "FAILED", queued=False, logs=(LogFile("/slurm-8.out"),))])
    steps = tuple(
        task(f"8.{n}", "FAILED", step=n, logs=(LogFile(path),)) for n, path in enumerate(["/a.out", "/b-8.out"])
    )
    forgotten.jobs["8"] = replace(forgotten.jobs["8"], steps=steps)

    assert make_plan(forgotten, Requeue()).commands[0] == "cp -p /a.out /a.out.8.attempt1"


def test_a_het_component_never_stands_for_others_that_are_not_known():
    lone = context([task("8+1", "RUNNING")])
    lone.recipes = {}

    assert make_plan(lone, Cancel()).commands == ["scancel 8+1"]
    assert (
        make_plan(lone, Requeue(edited=True, change=control.Change(memory=GB))).commands[0]
        == "scontrol requeuehold 8+1"
    )


def test_a_cancel_tells_of_a_rerun_that_it_leaves_running():
    rerun = task("9_0", "RUNNING")
    sweep = context([task("8_0", "FAILED"), task("8_1", "RUNNING")], [rerun])
    sweep.lineage = Lineage.of({"9": Origin(kind="rerun", parent="8_0")}, [job_of([rerun])])

    plan = make_plan(sweep, Cancel())

    assert plan.commands == ["scancel 8_1"] and plan.warnings == ["Its rerun 9 carries on."]


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("follow-on", "at 1h, continue it in a new job with a limit of 30m: 1h 30m in all"),
        ("restart", "1h 30m (was 1h)"),
    ],
)
@pytest.mark.parametrize("time", [{"by": 1800}, {"to": 5400}])
def test_each_way_to_extend_gives_the_same_time_in_all_and_says_so(how, words, time):
    assert words in make_plan(context([task("8", "RUNNING")]), Extend(how=how, **time)).effects[0]


@pytest.mark.parametrize(
    ("line", "body", "doubtful"),
    [
        ("sbatch a.sh", "", False),
        ("sbatch a.sh x;y", 'run "$@"', False),
        ("sbatch a.sh --lr 0.1 --fast model=big", 'run "$@"', False),
        ("sbatch a.sh alpha 42", "run $1 ${2}", False),
        ("sbatch a.sh alpha 42", "run $1", True),
        ("sbatch a.sh alpha 42", 'run "$@"', True),
        ("sbatch a.sh --note two words", 'run "$@"', True),
        ("sbatch a.sh lr=1 bs=2", 'run "$@"', False),
        ("sbatch a.sh --fp16 --compile --seed -1 --lr=0.1", 'run "$@"', False),
        ("sbatch a.sh --opts --a --b", 'run "$@"', True),
        ("sbatch a.sh --train-args --lr 0.1", 'run "$@"', True),
        ("sbatch a.sh --x=--a --b", 'run "$@"', True),
        ("sbatch a.sh --override lr=1 bs=2", 'run "$@"', True),
        ("sbatch a.sh --set=lr=1 bs=2", 'run "$@"', True),
        ("sbatch a.sh --with --a --b", "case $1 in\n-w|--with) W=$2; shift 2;; esac", True),
        ("sbatch a.sh --fast --n 3", "case $1 in --fast) F=1; shift;; --n) N=$2; shift 2;; esac", False),
        ("sbatch a.sh -e -x -y", 'while getopts "ve:" o; do :; done', True),
        ("sbatch a.sh -v -e 3", 'while getopts "ve:" o; do :; done', False),
        ("sbatch a.sh a  b", "run $1 $2 $3", True),
        ("sbatch a.sh a ", "run $1 $2", True),
        ("sbatch --comment=two words a.sh", "", True),
        ("", "", True),
    ],
)
def test_a_command_line_is_in_doubt_where_lost_quotes_are_a_likely_reading(line, body, doubtful):
    job = job_of([task("8", "FAILED", submit_line=line)])

    recipe = from_accounting(job, f"#!/bin/sh\n{body}\n", None, file_exists=False)

    assert bool(recipe.doubt or recipe.line_doubt) is doubtful


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (intents.parse_time, "30"),
        (intents.parse_time, "0"),
        (intents.parse_time, "-5m"),
        (intents.parse_memory, "0"),
        (intents.parse_nodes, "node[3-1]"),
        (intents.parse_nodes, "a;b"),
        (intents.parse_partitions, "a TimeLimit=1"),
        (intents.parse_signal, "BOGUS"),
        (intents.parse_throttle, "-1"),
        (Dependency.typed, "afterok:1,afterany:2?afterok:3"),
        (Dependency.typed, "soon"),
    ],
)
def test_a_bad_value_is_refused(parse, text):
    with pytest.raises(InputError):
        parse(text)


@given(st.sets(st.integers(0, 300), min_size=1))
def test_the_ids_in_a_command_name_exactly_the_tasks_and_never_the_bare_array(indices):
    [name] = control.names(task(f"8_{index}", "FAILED") for index in indices)

    assert {index for span in JobRef.parse(name).spans for index in span} == indices
