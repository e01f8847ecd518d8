import json

from svigil.backend.config.logs import LogSettings
from tests.jobs import log_names, python, reading_when, snapshot_when, submit, tasks_of
from tests.logs.samples import OOM, traceback
from tests.tui.driver import monitor
from tests.waiting import until

LOOP = """
    import os, time
    for step in range(1, 31):
        print(f"step {step}/100 loss 0.5")
    while not os.path.exists("go"):
        time.sleep(0.1)
    raise MemoryError
"""


async def test_a_redirected_log_gives_the_progress_and_the_cause_and_is_kept(lab):
    python(lab, "loop.py", LOOP)
    job = submit(lab, "python3 -u loop.py &> run-$SLURM_JOB_ID.log")
    await reading_when(lab, job, lambda reading: reading.progress and reading.progress.done == 30)
    lab.write("go", "")
    lab.wait_for(job, "FAILED")

    verdict = lab.json("diagnose", job)
    assert (verdict["cause"], verdict["log"]) == ("host_oom", f"{lab.work}/run-{job}.log")
    assert "MemoryError" in json.loads(lab.svigil("watch", job, "--json").stdout)["events"][0]["tasks"][0]["lines"]
    assert lab.svigil("requeue", job, "--yes").returncode == 0
    assert "MemoryError" in (lab.work / f"run-{job}.log.attempt1").read_text()


def test_a_steps_log_is_in_the_folder_that_its_srun_ran_in(lab):
    lab.needs("submit_line")
    lab.run("mkdir", "-p", "a/deep", "b", "c", "d")
    lab.write("run.log", "another job's\n")
    steps = [
        "(cd a && srun -J one -o run.log echo 1) &",
        "cd b; srun -J two -o run.log echo $RANDOM & cd ..",
        "(cd a; srun -J three --chdir=deep -o three.log echo 3) &",
        "(cd a; srun -J ranks --chdir=deep -o %t.log echo 3) &",
        "srun -J here -o here.log echo 4 &",
        "for d in c d; do (cd $d; srun -J alike -o run.log true) & done",
    ]
    job = submit(lab, "\n".join([*steps, "wait"]))
    until(lambda: len(states := lab.accounted(job)) == 9 and set(states.values()) == {"COMPLETED"})

    logs = {task["name"]: log_names(lab, task) for task in tasks_of(lab, job).values()}

    places = {"one": "a/run.log", "two": "b/run.log", "three": "a/three.log", "here": "here.log"}
    assert {name: logs[name] for name in places} == {name: [path] for name, path in places.items()}
    assert logs["alike"] in ([["c/run.log"], ["d/run.log"]] if lab.has("step_log_paths") else [[]])
    assert "a/deep/0.log" in logs["ranks"]
    assert all((lab.work / path).read_text() for path in [*places.values(), "a/deep/0.log"])


async def test_the_rank_that_failed_is_found_among_those_that_complain(lab):
    lab.write("1.txt", traceback(OOM))
    lab.write("0.txt", traceback("RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer"))
    lab.write("rank.sh", "#!/bin/bash\nsleep $((1 - SLURM_PROCID)); cat $SLURM_PROCID.txt; exit 1\n")
    job = submit(lab, "srun -K0 -o logs/%j_%t.out ./rank.sh", "-n2")
    lab.wait_for(job, "FAILED")
    until(lambda: lab.accounted(job).get(f"{job}.0") == "FAILED")

    verdict = lab.json("diagnose", job)
    assert (verdict["cause"], verdict["log"]) == ("gpu_oom", f"{lab.work}/logs/{job}_1.out")
    assert [log["label"] for log in tasks_of(lab, job)[job]["logs"]] == ["output", "rank 0", "rank 1"]


async def test_steps_side_by_side_keep_their_own_ranks(lab):
    lab.needs("submit_line")
    body = "for run in a b; do srun --exact -n2 -J $run -o logs/$run.%s.%t sh -c 'echo hi; sleep 600' & done; wait"
    job = submit(lab, body, "-n4", "--mem-per-cpu=100")
    snapshot = await snapshot_when(lab, job, lambda now: [len(step.logs) for step in now.jobs[0].steps] == [2, 2])
    assert len(snapshot.jobs[0].tasks[0].logs) == 1
    for step in snapshot.jobs[0].steps:
        assert step.log_paths == tuple(f"{lab.work}/logs/{step.name}.{step.step}.{rank}" for rank in (0, 1))


def test_only_a_file_that_the_attempt_wrote_counts(lab):
    lab.write("old.log", traceback(OOM))
    lab.run("touch", "-d", "1 hour ago", "old.log")
    job = submit(lab, "if false; then ./work > old.log; fi; seq 3 > new.log; seq 3 > later.log; exit 3")
    lab.wait_for(job, "FAILED")
    lab.write("later.log", traceback(OOM))
    lab.run("touch", "-d", "1 minute", "later.log")
    task = tasks_of(lab, job)[job]
    assert (log_names(lab, task), task["cause"]) == ([f"slurm-{job}.out", "new.log"], "exception")


def test_a_file_that_siblings_share_or_that_may_be_anothers_is_nobodys(lab):
    body = "seq 3 >> all.log; seq 3 > own-$SLURM_ARRAY_TASK_ID.log; while sleep 0.2; do seq 3 >> at-$$.log; done"
    job = submit(lab, body, "--array=0-1")
    until(lambda: len(list(lab.work.glob("at-*.log"))) == 2)
    tasks = tasks_of(lab, job)
    assert [log_names(lab, tasks[f"{job}_{index}"])[1:] for index in (0, 1)] == [["own-0.log"], ["own-1.log"]]


def test_a_name_that_cannot_be_known_is_matched_by_its_time_and_says_so(lab):
    lab.write("run-1.log", traceback(OOM))
    lab.run("touch", "-d", "1 hour ago", "run-1.log")
    job = submit(lab, "seq 3 > run-$(date +%s).log")
    lab.wait_for(job, "COMPLETED")
    [_, found] = tasks_of(lab, job)[job]["logs"]
    assert found["label"].endswith("by its time") and found["path"] != f"{lab.work}/run-1.log"


async def test_the_config_names_more_logs(lab):
    job = submit(lab, "mkdir -p runs/$SLURM_JOB_ID; echo 'step 4/9 loss 1' | dd of=runs/$SLURM_JOB_ID/a.log; sleep 600")
    reading = await reading_when(lab, job, lambda reading: reading.progress, logs=LogSettings(also=("runs/%j/*.log",)))
    assert reading.main_log == f"{lab.work}/runs/{job}/a.log"


def test_a_pipe_or_a_broken_script_costs_only_that_log(lab):
    lab.write("crash.txt", traceback(OOM))
    body = "mkfifo pipe.log; cat pipe.log >/dev/null & seq 3 > pipe.log; dd if=crash.txt > a.log; exit 1"
    piped = submit(lab, body)
    broken = submit(lab, 'dd if=crash.txt > b.log; exit 1\nif then (( "', name="broken.sh")
    for job, problem in ((piped, "pipe.log: Not a regular file"), (broken, "cannot be parsed")):
        lab.wait_for(job, "FAILED")
        verdict = lab.json("diagnose", job)
        assert verdict["cause"] == "gpu_oom" and problem in verdict["problem"]


async def test_an_attempt_that_appends_starts_afresh(lab):
    body = """
        if [ -z "$SLURM_RESTART_COUNT" ]; then for i in 1 2 3; do echo "step $i/9"; done; else echo loading; fi
        sleep 600
    """
    job = submit(lab, body, "--open-mode=append", "-o", "job.out")
    await reading_when(lab, job, lambda reading: reading.progress)
    lab.run("scontrol", "requeue", job)
    lab.wait_for(job, "PENDING")
    lab.run("scontrol", "update", f"job={job}", "StartTime=now+3")
    until(lambda: "loading" in (lab.work / "job.out").read_text())
    reading = await reading_when(lab, job, lambda reading: reading.moved_at)
    assert (reading.progress, reading.diagnosis) == (None, None)


async def test_the_pane_opens_on_the_log_that_tells_and_o_picks_another(lab):
    lab.write("rank.sh", '#!/bin/bash\necho "hello from $SLURM_PROCID"; sleep 600\n')
    job = submit(lab, "seq -f 'step %g/9' 4 > '[b]train.log'; srun -u -o logs/%j_%t.out ./rank.sh", "-n3")
    async with monitor(lab.cluster, job) as user:
        await user.sees("step 4/9", "5 logs")
        await user.press("o")
        await user.sees("[b]train.log", "rank 2")
        await user.until(lambda: user.app.focused)
        await user.press("end", "enter")
        await user.sees("hello from 2")
