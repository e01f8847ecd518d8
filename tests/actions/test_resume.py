"""Resuming, changed arguments and pruning on the real cluster, with a plain training loop."""

from tests.actions.scenes import await_runs, ended, field, flag, latest_job, runs, said, script, time_out, unflag
from tests.cluster.terminal import Terminal
from tests.jobs import python, submit, tasks_of
from tests.waiting import until

# Each run adds a line to `runs`, and goes on while `slow` exists.
LOOP = """
import argparse, json, os, time

parser = argparse.ArgumentParser()
parser.add_argument("--lr")
parser.add_argument("--out", default="out")
parser.add_argument("--resume-from")
args = parser.parse_args()
state = json.loads(open(args.resume_from).read()) if args.resume_from else {"step": 0, "lr": args.lr}
print(args.lr, f"from {state['lr']}" if state["step"] else "from zero", file=open("runs", "a"), flush=True)
os.makedirs(args.out, exist_ok=True)
while True:
    state["step"] += 1
    for name in ("best.pt", "last.pt"):
        with open(f"{args.out}/tmp", "w") as file:
            json.dump(state, file)
        os.replace(file.name, f"{args.out}/{name}")
    print(f"step {state['step']} loss {1 / state['step']:.4f}", flush=True)
    if not os.path.exists("slow"):
        break
    time.sleep(0.3)
"""
SWEEP = """
rates=(0.1 0.2 0.3)
python3 train.py --lr ${rates[$SLURM_ARRAY_TASK_ID]} --out out/$SLURM_ARRAY_TASK_ID
"""


def started(lab, body, *options, source=LOOP, count=1):
    python(lab, "train.py", source)
    flag(lab, "slow")
    job = submit(lab, body, "--time=10", "--mem=100M", *options)
    until(lambda: len([*lab.work.glob("out/**/last.pt")]) == count)
    return job


def succeeds(lab, *words):
    result = lab.svigil(*words, "--yes")
    assert result.returncode == 0, said(result)
    return said(result)


def test_a_sweep_is_pruned_its_winners_time_out_and_resume_and_the_evaluation_runs(lab):
    job = started(lab, SWEEP, "--array=0-2", count=3)
    evaluation = lab.submit(f"--dependency=afterok:{job}", "--wrap", "echo evaluated >> runs")

    assert "wait for the tasks that are left" in succeeds(lab, "cancel", f"{job}_0")
    time_out(lab, f"{job}_1", f"{job}_2")
    ended(lab, job)
    remedy = tasks_of(lab, job)[f"{job}_1"]["remedy"]
    assert (remedy["change"], remedy["command"]) == ("resume", f"svigil requeue {job}_1 --resume")
    assert "from zero, and may write over out/1/best.pt and out/1/last.pt" in said(lab.svigil("requeue", job, "-n"))
    unflag(lab, "slow")
    assert "+ python3 train.py --lr 0.2 --out out/1 --resume-from out/1/last.pt" in succeeds(
        lab, "requeue", job, "--resume"
    )

    lab.wait_for(evaluation, "COMPLETED")
    first = ["0.1 from zero", "0.2 from zero", "0.3 from zero"]
    assert runs(lab) == sorted([*first, "0.2 from 0.2", "0.3 from 0.3", "evaluated"])
    again = said(lab.svigil("requeue", f"{latest_job(lab)}_1", "--resume", "-n"))
    assert (
        "has been edited" not in again and "+ python3 train.py --lr 0.2 --out out/1 --resume-from out/1/last" in again
    )


def test_a_follow_on_resumes(lab):
    job = started(lab, "python3 train.py --lr 1 --out out")

    assert "--resume-from out/last.pt" in succeeds(lab, "extend", job, "--by", "5m", "--follow-on")
    time_out(lab, job)

    assert await_runs(lab, 2) == ["1 from 1", "1 from zero"]


def test_an_option_that_is_not_known_is_asked_for_in_the_dialog_and_refused_with_yes(lab):
    source = LOOP.replace('"--resume-from"', '"--warm", dest="resume_from"')
    job = started(lab, "python3 train.py --lr 1 --out out", source=source)
    time_out(lab, job)
    ended(lab, job)
    unflag(lab, "slow")

    refused = lab.svigil("requeue", job, "--resume", "--yes")
    assert refused.returncode == 1 and "--resume-with" in refused.stderr

    with Terminal((80, 24)) as terminal:
        terminal.start(lab.as_user(lab.program, job))
        terminal.sees(" r resume  ")
        print(terminal.screen())
        terminal.press("r")
        terminal.sees("● resume", "finds no option", "resume by")
        print(terminal.screen())
        terminal.press("h")
        terminal.sees("enter done")
        terminal.press("-l", "--", "--warm {}")
        terminal.press("Enter")
        terminal.sees("+ python3 train.py --lr 1 --out out --warm out/last.pt", "y requeue")
        print(terminal.screen())
        terminal.press("y")
        assert await_runs(lab, 2) == ["1 from 1", "1 from zero"]


def test_set_and_args_reach_a_program_whose_script_reads_no_arguments(lab):
    python(lab, "train.py", LOOP)
    job = submit(lab, SWEEP, "--array=1")
    ended(lab, job)

    succeeds(lab, "requeue", f"{job}_1", "--set", "lr=0.5")
    ended(lab, second := latest_job(lab))
    succeeds(lab, "requeue", f"{second}_1", "--args=--resume-from=out/1/last.pt")

    assert await_runs(lab, 3) == ["0.2 from zero", "0.5 from 0.5", "0.5 from zero"]
    refused = lab.svigil("requeue", f"{job}_1", "--again", "--set", "bs=2", "--yes")
    assert refused.returncode == 1 and "It has: lr, out, resume_from" in refused.stderr


def test_a_job_waits_for_the_tasks_that_have_yet_to_start_after_two_prunings(lab):
    flag(lab, "slow")
    job = lab.submit("--array=0-4%1", script(lab))
    evaluation = lab.submit(f"--dependency=afterok:{job}", "--kill-on-invalid-dep=yes", "--wrap", "wc -l < runs > seen")
    await_runs(lab, 1)

    succeeds(lab, "cancel", f"{job}_3")
    succeeds(lab, "cancel", f"{job}_0")
    await_runs(lab, 2)
    unflag(lab, "slow")

    lab.wait_for(evaluation, "COMPLETED", timeout=120)
    assert (lab.work / "seen").read_text() == "4\n"


def test_a_job_that_never_starts_is_run_anyway(lab):
    flag(lab, "slow-1")
    job = lab.submit("--array=0-1", script(lab))
    evaluation = lab.submit(f"--dependency=afterok:{job}", "--wrap", "true")
    await_runs(lab, 2)
    lab.run("scancel", f"{job}_1")
    until(lambda: field(lab, evaluation, "Reason") == "DependencyNeverSatisfied")

    refused = lab.svigil("requeue", job, "--yes")
    assert refused.returncode == 1 and f"svigil requeue {evaluation}" in refused.stderr
    assert f"Run {evaluation} anyway" in said(lab.svigil("requeue", evaluation, "--dry-run"))

    with Terminal((80, 24)) as terminal:
        terminal.start(lab.as_user(lab.program, evaluation))
        terminal.sees("r run anyway")
        terminal.press("r")
        terminal.sees(f"Run {evaluation} anyway", "y requeue")
        print(terminal.screen())
        terminal.press("y")
        lab.wait_for(evaluation, "COMPLETED")
