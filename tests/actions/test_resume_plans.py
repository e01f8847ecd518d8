"""What a plan says and does about checkpoints, arguments and the jobs that wait for a pruned array."""

import pytest
from msgspec.structs import replace

from svigil.backend.actions.intents import Cancel, Extend, Requeue, Resume, parse_resume
from svigil.backend.actions.registry import make_plan
from svigil.backend.actions.rerun.original_submission import from_accounting
from svigil.backend.diagnosis.judge import Evidence, judge
from svigil.backend.diagnosis.root_cause import diagnose
from svigil.backend.errors import InputError
from svigil.backend.model.checkpoints import Checkpoint, Checkpoints
from svigil.backend.model.findings import Hang
from svigil.backend.model.reading import Reading
from svigil.backend.programs.declared import Declared, Option
from tests.actions.test_planning import context, task, updates

TAKES_A_PATH = Declared((Option("--weight-decay"), Option("--amp", "flag")), Option("--resume"))
RESUME = Requeue(resume=Resume())


def sweep(body="python train.py", declared=TAKES_A_PATH, state="TIMEOUT", saved=None, size=1, line="sbatch a.sh"):
    """Each of the `saved` tasks, by default all, has a best.pt and a last.pt."""
    ids = ["8"] if size == 1 else [f"8_{index}" for index in range(size)]
    known = context([task(each, state, work_dir="/w", submit_line=line) for each in ids])
    known.recipes = {"8": from_accounting(known.jobs["8"], f"#!/bin/bash\n{body}\n", "/w/a.sh", file_exists=True)}
    known.sources = {"/w/train.py": declared}
    known.checkpoints = {
        each: Checkpoints(*(Checkpoint(f"/w/o{each[1:]}/{name}.pt", 2048, 0) for name in ("best", "last")))
        for each in (ids if saved is None else saved)
    }
    return known


def last_line(plan):
    return plan.launches[0].request.script.splitlines()[-1]


def test_a_plain_rerun_says_what_is_lost():
    assert make_plan(sweep(), Requeue()).warnings == [
        "8 starts from zero, and may write over o/best.pt and o/last.pt. --resume goes on from there."
    ]


@pytest.mark.parametrize("intent", [Requeue(), RESUME])
def test_a_program_that_resumes_by_itself_is_left_to_that(intent):
    plan = make_plan(sweep(declared=Declared(resumes_unasked=True)), intent)

    assert not (plan.warnings or plan.doubts or plan.launches)
    assert plan.notes[0].startswith("8 resumes by itself")


def test_a_new_job_may_not_find_what_is_filed_under_the_old_id():
    known = sweep("python train.py --out $SLURM_JOB_ID", Declared(resumes_by=Option("--resume", "flag")))
    known.checkpoints = {"8": Checkpoints(latest=Checkpoint("/w/8/last.pt", 1, 0))}

    assert "named after its job id" in make_plan(known, RESUME).doubts[0].words


def test_each_task_gets_its_own_checkpoint_and_one_without_starts_from_zero():
    plan = make_plan(sweep(size=3, saved=["8_0", "8_2"]), RESUME)

    [launch] = plan.launches
    assert launch.request.options["array"] == "0,2"
    assert "  2) export SVIGIL_CHECKPOINT=/w/o_2/last.pt ;;" in launch.request.script
    assert plan.documents == {"The command line of 8_0": "- python train.py\n+ python train.py --resume o_0/last.pt"}
    assert "8_1 has no checkpoint" in plan.warnings[-1] and plan.commands[0] == "scontrol requeuehold 8_1"


def test_an_unknown_option_is_asked_for():
    known = sweep(declared=Declared())

    assert [doubt.option for doubt in make_plan(known, RESUME).doubts] == ["--resume-with"]
    settled = make_plan(known, Requeue(resume=parse_resume("--init={} --go-on")))
    assert last_line(settled) == 'python train.py "--init=${SVIGIL_CHECKPOINT}" --go-on' and not settled.doubts


def test_there_is_no_resume_without_a_checkpoint():
    with pytest.raises(InputError, match="8 has no checkpoint"):
        make_plan(sweep(saved=[]), RESUME)


def test_a_follow_on_resumes_where_it_can_and_never_stops_for_a_doubt():
    follow_on = Extend(by=600, how="follow-on")

    assert "--resume" in last_line(make_plan(sweep(state="RUNNING"), follow_on))
    assert "--resume" not in last_line(make_plan(sweep(state="RUNNING"), replace(follow_on, from_zero=True)))
    unknown = make_plan(sweep(state="RUNNING", declared=Declared()), follow_on)
    assert not unknown.doubts and "--resume-with" in unknown.warnings[-1]


@pytest.mark.parametrize(
    ("body", "setting", "expected"),
    [
        ("python train.py --lr 0.1 --bs 2", "lr", "python train.py --lr 0.5 --bs 2"),
        ('r=(1 2)\npython train.py --lr="${r[0]}" > log', "lr", "python train.py --lr=0.5 > log"),
        ("python train.py optim.lr=1 bs=2", "lr", "python train.py optim.lr=0.5 bs=2"),
        ("python train.py --lr $(cat rate | head -1)", "lr", "python train.py --lr 0.5"),
        ('A="--bs 2 --lr 1"; B=$A\npython train.py $B', "lr", "python train.py $B"),
        ("python train.py $(sed -n 1p table)", "weight_decay", "python train.py $(sed -n 1p table) --weight-decay 0.5"),
        (
            "python prepare.py --lr 1; python train.py --lr 1",
            "lr",
            "python prepare.py --lr 1; python train.py --lr 0.5",
        ),
    ],
)
def test_set_reaches_the_programs_command_line(body, setting, expected):
    plan = make_plan(sweep(body, saved=[]), Requeue(settings={setting: "0.5"}))

    assert last_line(plan) == expected
    assert "0.5" in plan.documents["The command line of 8"].partition("\n")[2]


def test_set_does_not_change_an_argument_or_an_export_that_never_arrives():
    for line in ("sbatch a.sh --lr 1", "sbatch --export=ALL,LR=1 a.sh"):
        plan = make_plan(sweep("LR=3\npython train.py --lr $LR", line=line), Requeue(settings={"lr": "0.5"}))

        assert last_line(plan) == "python train.py --lr 0.5"


@pytest.mark.parametrize(
    ("body", "arguments", "line", "left"),
    [
        ("python train.py", "--resume", "python train.py --resume", ()),
        ("echo \"given $@\"\npython train.py | awk '{print $1}'", "-x", "python train.py -x | awk '{print $1}'", ()),
        ("python train.py --lr $1", "3 'a b'", "python train.py --lr $1 'a b'", ("3",)),
        ('python train.py "$@"', "--resume", 'python train.py "$@"', ("--resume",)),
    ],
)
def test_args_reach_the_program(body, arguments, line, left):
    plan = make_plan(sweep(body), Requeue(arguments=arguments))

    assert (last_line(plan), plan.launches[0].request.arguments) == (line, left)


@pytest.mark.parametrize(
    ("body", "intent", "words"),
    [
        ("python train.py --bs 2", Requeue(settings={"lr": "1"}), "It has: bs, weight_decay, amp"),
        ("python train.py", Requeue(settings={"amp": "false"}), "is a flag"),
        ("python a.py; python b.py", Requeue(arguments="--resume"), "would not read --resume"),
        ("python train.py", Extend(by=60, arguments="--resume"), "--follow-on or --restart"),
    ],
)
def test_what_would_not_arrive_is_refused(body, intent, words):
    with pytest.raises(InputError, match=words):
        make_plan(sweep(body, state="RUNNING"), intent)


def awaited(states, dependency, only=None):
    tasks = [task(f"8_{index}", state) for index, state in enumerate(states.split())]
    return context(tasks, [task("9", "PENDING", dependency=dependency)], only=only)


@pytest.mark.parametrize(
    ("states", "dependency", "expected"),
    [
        ("RUNNING RUNNING PENDING COMPLETED CANCELLED", "afterok:8_*,afterany:5", "afterok:8_1:8_2,afterany:5"),
        ("RUNNING RUNNING FAILED", "afterok:8_*", "afterok:8_1:8_2"),
        ("RUNNING RUNNING", "afterok:8_0,afterok:8_1", "afterok:8_1"),
        ("RUNNING COMPLETED", "afterok:8_*", ""),
    ],
)
def test_a_job_that_waits_for_a_pruned_array_waits_for_the_rest(states, dependency, expected):
    plan = make_plan(awaited(states, dependency, only=["8_0"]), Cancel())

    assert plan.commands == [f"scontrol update JobId=9 Dependency={expected}", "scancel 8_0"]
    assert not any("never start" in each for each in plan.warnings)


@pytest.mark.parametrize(
    ("states", "dependency", "only"),
    [
        ("RUNNING COMPLETED", "afterok:8_*", None),
        ("RUNNING RUNNING", "afterok:8_0", ["8_0"]),
        ("RUNNING RUNNING", "afterok:8_*?afterok:5", ["8_0"]),
    ],
)
def test_a_job_that_needs_just_what_is_cancelled_is_not_let_go(states, dependency, only):
    plan = make_plan(awaited(states, dependency, only), Cancel())

    assert not updates(plan) and "never start" in plan.warnings[0]


def test_a_job_that_never_starts_is_run_anyway_and_still_waits_for_the_others():
    plan = make_plan(context([task("9", "PENDING", dependency="afterok:8_*(failed),afterany:5")]), Requeue())

    assert updates(plan) == ["JobId=9 Dependency=afterany:5"] and not plan.doubts


def test_it_is_only_offered_when_the_job_that_it_waits_for_was_named():
    plan = make_plan(awaited("CANCELLED COMPLETED", "afterok:8_*(failed)"), Requeue())

    assert updates(plan) == ["JobId=9 Dependency="] and plan.doubts[0].option == "`svigil requeue 9`"


@pytest.mark.parametrize(
    ("state", "has_checkpoint", "change"),
    [
        ("TIMEOUT", True, "resume"),
        ("PREEMPTED", True, "resume"),
        ("TIMEOUT", False, "time"),
        ("OUT_OF_MEMORY", True, "memory"),
    ],
)
def test_resuming_is_the_remedy_for_an_interrupted_task_that_has_a_checkpoint(state, has_checkpoint, change):
    assert judge(task("8", state), Evidence(Reading(has_checkpoint=has_checkpoint))).remedy.change == change


def test_a_task_that_hung_until_its_limit_is_not_told_to_resume():
    hung = task("8", "TIMEOUT")
    reading = Reading(diagnosis=replace(diagnose(hung), hang=Hang("step 3", 3000, True)), has_checkpoint=True)

    assert judge(hung, Evidence(reading)).remedy.change != "resume"
