"""The Reader, with the real probe and real files. test_sweep.py has it on a real cluster."""

import time

import pytest
from msgspec import structs

from svigil.backend.config import Profile
from svigil.backend.config.logs import LogRule, LogSettings
from svigil.backend.config.table import Duration
from svigil.backend.evidence import log_schedule
from svigil.backend.model.findings import Cause
from svigil.backend.model.jobs import LogFile
from svigil.backend.model.lineage import Lineage, Origin
from svigil.backend.model.verdict import BY_RECORD
from svigil.backend.monitor import reader as reader_module
from svigil.backend.monitor.reader import Reader
from tests.logs.samples import OOM, bars, lines, notice, traceback
from tests.monitor.queues import append, cluster_on, queue, task, write
from tests.waiting import eventually

CRASH = bars(0, 3, 400) + traceback(OOM)


@pytest.fixture
async def readers(link):
    made = []

    def make(profile=None):
        made.append(Reader(cluster_on(link, profile, stall_after=Duration(60))))
        return made[-1]

    yield make
    for reader in made:
        await reader.close()


@pytest.fixture
def reader(readers):
    return readers()


@pytest.fixture
def log(tmp_path):
    """A new log, last written `age` seconds ago."""
    return lambda text, age=0: write(tmp_path / f"{len([*tmp_path.iterdir()])}.out", text, age)


@pytest.fixture
def requests(link, monkeypatch):
    """The number of files in each request that reads logs."""
    sizes, items = [], link.items

    def counting(function, *rest, **arguments):
        sizes.append(len(arguments["requests"]))
        return items(function, *rest, **arguments)

    monkeypatch.setattr(link, "items", counting)
    return sizes


async def needs(reader, *cells, **fields):
    await reader.read_all(queue(*cells, **fields))
    return [(concern.title, concern.subject, concern.note, concern.action) for concern in reader.concerns]


async def tick_until(reader, jobs, condition, focus=None):
    async def ticked():
        await reader.tick(jobs, focus)
        return condition()

    await eventually(ticked)


def cause(reader, task_id):
    reading = reader.readings.get(task_id)
    return reading and reading.diagnosis and reading.diagnosis.cause


async def test_troubles_are_grouped_by_cause_worst_first(reader, log):
    diverged = bars(0, 5, 400, postfix="loss=0.9") + bars(6, 290, 400, postfix="loss=nan")
    found = await needs(
        reader,
        task("12_1", log=log(bars(0, 290, 9000))),
        task("12_2", log=log(bars(0, 10, 400), age=250)),
        task("12_3", "FAILED", log(CRASH)),
        task("12_5", log=log(diverged)),
        task("12_6", log=log(bars(0, 290, 400))),
        task("12_7", "CANCELLED", log(notice())),
        task("12_9", "FAILED", log(CRASH)),
        task("11", name="packed", log=log("")),
        task("11.0", "FAILED", log(CRASH), name="run_c"),
        task("13", "PENDING", name="after", reason="DependencyNeverSatisfied", dependency="afterok:12_3(failed)"),
    )
    assert found == [
        ("GPU out of memory", "packed 11.0 (run_c) · sweep 12_[3,9]", "more --mem will not help", "requeue"),
        ("Loss is NaN", "sweep 12_5", "since step 6", "cancel"),
        ("Silent for 4m", "sweep 12_2", "stopped at step 10", "inspect"),
        ("Will time out", "sweep 12_1", "needs 2h 30m, limit 1h", "extend"),
        ("Never starts", "after 13", "12_3 did not succeed", "requeue"),
    ]
    assert reader.readings["12_6"].outlook == "on_track"


async def test_a_shared_node_and_waiting_siblings_are_noted(reader, log):
    error = traceback("RuntimeError: CUDA error: unknown error")
    [(_, _, note, _)] = await needs(
        reader,
        task("12_0", "COMPLETED", nodes="gpu01"),
        task("12_1", "FAILED", log(error), nodes="gpu[01-02]"),
        task("12_2", "FAILED", log(error), nodes="gpu[02-03]"),
        task("12_3", "PENDING", spans=(range(3, 11),)),
    )
    assert note == "RuntimeError: CUDA error: unknown error · all on gpu02 · 8 more yet to run"


async def test_a_node_that_all_siblings_ran_on_is_not_blamed(reader, log):
    failed = [task(f"12_{index}", "FAILED", log(CRASH), nodes="gpu1") for index in (1, 2)]
    [(_, _, note, _)] = await needs(reader, task("12_0", "COMPLETED", nodes="gpu1"), *failed)
    assert "gpu1" not in note


async def test_a_timeout_says_what_would_have_been_enough(reader, log):
    timed_out = task("7", "TIMEOUT", log(bars(0, 175, 3600), age=120), time_limit=180)
    assert await needs(reader, timed_out) == [("Timed out", "sweep 7", "needed 1h, limit 3m", "requeue")]


async def test_an_allocation_with_no_step_for_long_is_idle(reader):
    now = time.time()
    allocation = task("7", batch=False, gpus=4, started=now - 7200)
    assert await needs(reader, allocation, task("7.0", started=now - 7000)) == []
    idle = await needs(reader, allocation, task("7.0", "COMPLETED", started=now - 7000, ended=now - 3610))
    assert idle == [("Idle for 1h", "sweep 7", "holds 4 GPUs, and nothing is running", "cancel")]


async def test_gpus_over_the_cap_point_at_the_latest_tasks(readers):
    tasks = [task(f"7_{index}", gpus=4, started=1000 + index) for index in range(3)]
    found = await needs(readers(Profile(max_gpus=8)), *tasks, gpus_in_use=12)
    assert found == [("Over the GPU cap", "sweep 7_2", "12 in use, cap 8", None)]


async def test_a_jobs_name_stays_plain_text(reader, log):
    [(_, subject, _, _)] = await needs(reader, task("7", "FAILED", log(CRASH), name="a\x1b[2J\nb"))
    assert subject == r"a\x1b[2J\nb 7"


async def test_a_job_whose_step_moves_is_not_stalled(reader, log):
    job, step = task("7", log=log("starting\n", age=290)), task("7.0", log=log(bars(0, 290, 400)))
    assert await needs(reader, job, step) == []


async def test_a_failed_step_in_its_jobs_log_is_listed_once(reader, log):
    path = log(CRASH)
    await needs(reader, task("7", "FAILED", path), task("7.0", "FAILED", path, shares_log=True))
    assert [concern.task_ids for concern in reader.concerns] == [("7",)]
    assert cause(reader, "7.0") == "gpu_oom"


async def test_steps_that_share_a_log_do_not_read_it_again(reader, log, requests):
    path = log(bars(0, 290, 400))
    await needs(reader, task("7", log=path), *(task(f"7.{step}", log=path, shares_log=True) for step in range(5)))
    assert requests == [1]


async def test_stdout_and_stderr_are_read_together(reader, log):
    out, err = log("{'loss': 0.5, 'learning_rate': 0.1, 'epoch': 0.1}\nERROR: a\n"), log(CRASH)
    await needs(reader, task("7", "FAILED", out, stderr=str(err)))
    reading = reader.readings["7"]
    assert (reading.progress.done, reading.progress.metrics["loss"]) == (3, 0.5)
    assert [finding.path for finding in reading.findings] == [str(out), str(err)]
    assert reading.diagnosis.finding.path == str(err)


async def test_a_suspended_task_is_not_stalled_nor_when_it_wakes(reader, log):
    suspended = task("7", "SUSPENDED", log(bars(0, 10, 400), age=250))
    assert await needs(reader, suspended) == []
    assert await needs(reader, structs.replace(suspended, state="RUNNING", suspended=250)) == []


async def test_a_log_that_cannot_be_read_keeps_its_progress_and_is_no_stall(reader, log):
    path = log(bars(0, 10, 400), age=250)
    running = task("7", log=path)
    await needs(reader, running)
    path.unlink()
    path.mkdir()
    assert await needs(reader, running) == []
    assert reader.readings["7"].progress.done == 10
    assert "Not a regular file" in reader.readings["7"].problem


async def test_a_log_that_a_later_job_overwrote_is_not_evidence(reader, log):
    now = time.time()
    await needs(reader, task("70707", "FAILED", log(CRASH), started=now - 9000, ended=now - 8000, exit_code=2))
    assert reader.readings["70707"].diagnosis.evidence == "Slurm recorded FAILED with exit code 2"
    assert "another time" in reader.readings["70707"].problem


@pytest.mark.parametrize("rewrite", [write, append])
async def test_a_requeued_task_starts_afresh(reader, log, rewrite):
    path = log(CRASH, age=120)
    await needs(reader, task("7", "FAILED", path))
    assert await needs(reader, task("7", "PENDING", path, restarts=1)) == []
    assert "7" not in reader.readings
    again = task("7", log=path, restarts=1, started=time.time() - 5)
    assert await needs(reader, again) == []
    rewrite(path, "step 1/400 loss 2.0\n")
    assert await needs(reader, again) == []
    assert (reader.readings["7"].findings, reader.readings["7"].progress.done) == ((), 1)


async def test_a_second_attempt_that_fails_in_the_same_words_is_diagnosed(reader, log):
    path, now = log(CRASH, age=120), time.time()
    await needs(reader, task("7", "FAILED", path))
    write(path, CRASH)
    await needs(reader, task("7", "FAILED", path, restarts=1, started=now - 5, ended=now))
    assert cause(reader, "7") == "gpu_oom"


async def test_a_running_task_that_outlives_an_error_is_cleared(reader, log):
    path = log(lines("step {}/400 loss 2.0", (1, 2)) + traceback("OSError: flaky"))
    running = task("7", log=path)
    assert (await needs(reader, running))[0] == ("Crashed", "sweep 7", "OSError: flaky · still running", None)
    append(path, "step 300/400 loss 1.0\n")
    assert await needs(reader, running) == []
    assert reader.readings["7"].error_count == 1


async def test_a_dismissal_holds_in_another_instance_but_not_for_a_new_failure(readers, log):
    first, second = task("7_0", "FAILED", log(CRASH)), task("7_1", "FAILED", log(CRASH))
    here, there = readers(), readers()
    await needs(here, first)
    await here.dismiss(here.concerns[0])
    assert here.concerns == ()
    assert await needs(there, first) == []
    await needs(there, first, second)
    assert [concern.task_ids for concern in there.concerns] == [("7_1",)]


async def test_the_focused_log_is_read_on_every_tick(reader, log, monkeypatch):
    monkeypatch.setattr(log_schedule, "TURN", 3600)
    seen, unseen = log(""), log("")
    jobs = queue(task("7_0", log=seen), task("7_1", log=unseen))
    await reader.read_all(jobs)
    before = reader.readings
    append(seen, "ERROR: x\n")
    append(unseen, "ERROR: x\n")
    await tick_until(reader, jobs, lambda: reader.readings["7_0"].findings, focus="7_0")
    assert not reader.readings["7_1"].findings
    assert not before["7_0"].findings  # another thread may be holding it


async def test_a_talking_log_is_only_skimmed_until_it_errs_or_has_rested(reader, log, monkeypatch, clock):
    monkeypatch.setattr(log_schedule, "TURN", 0)
    monkeypatch.setattr(reader_module, "REST", 100)
    calm, erring = log("step 1/9\n"), log("step 1/9\n")
    jobs = queue(task("7_0", log=calm), task("7_1", log=erring))
    await reader.read_all(jobs)
    append(calm, "step 2/9\n")
    append(erring, "step 2/9\nERROR: x\n")
    await tick_until(reader, jobs, lambda: reader.readings["7_1"].findings)
    assert [reader.readings[name].progress.done for name in ("7_0", "7_1")] == [1, 2]
    clock.advance(100)
    await tick_until(reader, jobs, lambda: reader.readings["7_0"].progress.done == 2)


async def test_a_quiet_log_is_looked_at_less_often_unless_it_is_on_screen(reader, log, requests, monkeypatch):
    monkeypatch.setattr(log_schedule, "TURN", 0)
    quiet = log("hello\n", age=20)
    suspect = log("hello\n", age=45)  # of a stall, which must be told on time
    jobs = queue(task("7_0", log=quiet), task("7_1", log=suspect))
    await reader.read_all(jobs)
    await tick_until(reader, jobs, lambda: requests[1:])
    assert requests == [2, 1]
    append(quiet, "ERROR: x\n")
    await tick_until(reader, jobs, lambda: reader.readings["7_0"].findings, focus="7_0")


async def test_many_logs_take_turns_with_the_failed_first(reader, log, requests):
    running = [task(f"7_{index}", log=log("ERROR: x\n")) for index in range(250)]
    jobs = queue(*running, task("7_250", "FAILED", log(CRASH)))
    await tick_until(reader, jobs, lambda: cause(reader, "7_250") == "gpu_oom")
    assert len(requests) == 1
    await tick_until(reader, jobs, lambda: all(reading.findings for reading in reader.readings.values()))
    assert max(requests) <= 100


async def test_all_logs_are_read_in_one_request_and_ended_ones_only_once(reader, log, requests):
    jobs = queue(*(task(f"7_{index}", "COMPLETED" if index else "RUNNING", log("")) for index in range(300)))
    await reader.read_all(jobs)
    await reader.read_all(jobs)
    assert requests == [300, 1]


async def test_a_task_that_one_pass_leaves_out_is_read_later(reader, log, monkeypatch):
    monkeypatch.setattr(reader_module, "AT_ONCE", 1)
    older = task("7_0", "FAILED", log(CRASH, age=200), ended=time.time() - 200, exit_code=1)
    jobs = queue(older, task("7_1", "FAILED", log(CRASH)))
    await reader.read_all(jobs)
    assert [concern.note for concern in reader.concerns][1:] == ["exit code 1 · 1 log not read"]
    await tick_until(reader, jobs, lambda: cause(reader, "7_0") == "gpu_oom")


async def test_the_middle_of_a_large_log_is_searched_in_the_background(reader, log):
    jobs = queue(task("7", log=log("ERROR: early\n" + "step 9/400 loss 2.0\n" * 200_000)))
    await tick_until(reader, jobs, lambda: reader.readings.get("7") and reader.readings["7"].findings)
    assert reader.readings["7"].problem == ""


async def test_a_job_that_leaves_the_list_is_forgotten(reader, log):
    await needs(reader, task("7", "FAILED", log(CRASH)), task("8", log=log("")))
    assert await needs(reader) == []
    assert reader.readings == {}


async def test_a_task_is_named_by_its_whole_id(reader, log):
    [(_, subject, _, _)] = await needs(reader, task("7_3", "FAILED", log(CRASH)), task("8_3", "PENDING"))
    assert subject == "sweep 7_3"


@pytest.mark.parametrize(
    ("error", "guessed", "blamed"),
    [
        ("ModuleNotFoundError: No module named 'torch'", True, True),
        ("KeyError: 'DATA_ROOT'", True, True),
        ("KeyError: 'loss'", True, False),
        ("ModuleNotFoundError: No module named 'torch'", False, False),
    ],
)
async def test_a_rerun_that_lacks_a_module_or_variable_blames_a_guessed_environment(
    link, tmp_path, error, guessed, blamed
):
    log = write(tmp_path / "log", f'Traceback (most recent call last):\n  File "a.py", line 1\n{error}\n', age=120)
    jobs = queue(task("73", "FAILED", log, exit_code=1))
    origin = Origin(kind="rerun", parent="22", made=1000, guessed_environment=guessed)
    reader = Reader(cluster_on(link))
    await reader.read_all(jobs)

    reader.set_lineage(Lineage.of({"73": origin}, jobs.jobs))
    await reader.read_all(jobs)

    assert ("environment of 22" in reader.verdicts.by_task["73"].advice) is blamed
    assert ("another environment" in reader.concerns[0].note) is blamed


async def test_a_job_of_512_ranks_stays_within_the_budget_of_files(reader, log, requests):
    texts = [CRASH if rank == 400 else bars(0, 3, 400) for rank in range(512)]
    logs = tuple(LogFile(str(log(text)), found=True, rank=rank) for rank, text in enumerate(texts))
    jobs = queue(task("7", logs=logs), task("7.0", logs=logs, shares_log=True), task("8", "FAILED", log(CRASH)))
    await tick_until(reader, jobs, lambda: cause(reader, "8"), focus="7")
    assert not cause(reader, "7")
    await tick_until(reader, jobs, lambda: cause(reader, "7"), focus="7")
    assert reader.readings["7"].diagnosis.finding.path == logs[400].path
    assert max(requests) <= 100


async def test_unrelated_crashes_get_a_line_each_and_are_dismissed_alone(reader, log):
    errors = [f"{name}: {word} is wrong" for name in ("ValueError", "KeyError") for word in ("a", "b", "c", "d")]
    same = [f"IndexError: /data/s{index}.bin has no row {index}" for index in range(3)]
    failed = [task(f"{20 + n}", "FAILED", log(traceback(error), 120)) for n, error in enumerate(errors + same)]
    await reader.read_all(queue(*failed))
    assert [len(concern.task_ids) for concern in reader.concerns] == [3] + [1] * 8
    assert {concern.note for concern in reader.concerns[1:]} == set(errors)

    await reader.dismiss(reader.concerns[0])
    assert len(reader.concerns) == 8


async def test_a_node_is_not_named_without_healthy_siblings_elsewhere(reader, log):
    failed = [task(f"{20 + n}", "FAILED", log(traceback("KeyError: 1"), 120), nodes="node1") for n in range(5)]
    for healthy, named in [([], False), (["node1"], False), (["node1", "node2"], False), (["node2"], True)]:
        siblings = [task(f"{30 + n}", "COMPLETED", nodes=node) for n, node in enumerate(healthy)]
        await reader.read_all(queue(*failed, *siblings))
        assert ("all on node1" in reader.concerns[0].note) is named


async def test_where_no_rule_fits_the_lines_that_no_healthy_sibling_wrote_are_shown(reader, log):
    start, end = "Run 3 on /data/3, Mon 10:00\nreading the mesh\n", "Job over at Tue 11:02\n"
    failed = task("12_1", "FAILED", log(f"{start}cell 41 folds over\n{end}", 120), exit_code=3)
    await reader.read_all(queue(failed, task("12_0", "RUNNING")))
    assert reader.readings["12_1"].diagnosis.evidence.endswith("Job over at Tue 11:02")

    healthy = task("12_0", "COMPLETED", log(f"{start.replace('3', '14')}solved\n{end.replace('Tue', 'Wed')}", 120))
    await reader.read_all(queue(failed, healthy))
    assert [finding.line for finding in reader.readings["12_1"].diagnosis.unusual] == ["cell 41 folds over"]
    assert [(concern.title, concern.note) for concern in reader.concerns] == [("Failed", "cell 41 folds over")]


async def test_a_workflows_failed_rule_leads_to_its_own_log(reader, log, tmp_path):
    own = write(tmp_path / "align.log", traceback("ModuleNotFoundError: No module named 'pysam'"), 120)
    report = "Error in rule align:\n    jobid: 1\n    log: align.log (check log file(s) for error details)\n"
    await reader.read_all(queue(task("7", "FAILED", log(report, 120), exit_code=1, work_dir=str(tmp_path))))
    diagnosis = reader.readings["7"].diagnosis
    assert (diagnosis.cause, diagnosis.finding.path) == ("missing_module", str(own))


def outcomes(reader, jobs):
    return [reader.verdicts.by_task.get(each.id, BY_RECORD[each.phase]).outcome for each in jobs.jobs[0].tasks]


async def test_a_task_is_unchecked_until_its_logs_have_been_found_and_read(reader, log):
    jobs = queue(task("7_0", "COMPLETED", log("fine\n")), task("7_1", "COMPLETED", log(CRASH)))
    reader.set_whole_jobs(jobs.jobs, located={"7_0"})
    await reader.read_all(jobs)
    assert outcomes(reader, jobs) == ["succeeded", "unchecked"] and "7_1" in reader.wanted
    reader.set_whole_jobs(jobs.jobs, located={"7_0", "7_1"})
    await reader.read_all(jobs)
    assert outcomes(reader, jobs) == ["succeeded", "failed"]
    assert +reader.verdicts.recounts["7"] == {"succeeded": 1, "failed": 1}


async def test_an_ended_task_is_read_once_and_its_verdict_outlasts_its_log(readers, log, requests):
    crashed = log(CRASH)
    jobs = queue(task("7_0", "COMPLETED", log("fine\n")), task("7_1", "COMPLETED", crashed))
    first, second, naming = readers(), readers(), readers()
    await first.read_all(jobs)
    crashed.unlink()
    await second.read_all(jobs)
    assert requests == [2] and second.verdicts.by_task == first.verdicts.by_task
    naming.named = {"7_1"}
    await naming.read_all(jobs)
    assert requests == [2, 1] and outcomes(naming, jobs) == ["succeeded", "failed"]


async def test_what_is_stored_is_not_used_for_other_rules_or_another_attempt(link, log):
    ended = task("7", "COMPLETED", log("mesh is bad\n"))
    settings = LogSettings(rules=(LogRule(pattern="is bad", cause=Cause.EXCEPTION),))
    again = structs.replace(ended, started=ended.started + 1, logs=task("7", "COMPLETED", log(CRASH)).logs)
    for config, own, outcome in [
        ({}, ended, "succeeded"),
        ({}, again, "failed"),
        ({"logs": settings}, ended, "doubtful"),
    ]:
        reader = Reader(cluster_on(link, **config))
        await reader.read_all(jobs := queue(own))
        assert outcomes(reader, jobs) == [outcome]


async def test_a_log_that_tasks_share_accuses_only_the_one_that_failed(reader, log):
    shared = log("starting\n" * 3 + CRASH)
    jobs = queue(*(task(f"7_{n}", "FAILED" if n == 3 else "COMPLETED", shared) for n in range(1, 5)))
    reader.set_whole_jobs(jobs.jobs, located=None)
    await reader.read_all(jobs)
    assert outcomes(reader, jobs) == ["succeeded", "succeeded", "failed", "succeeded"]
    assert reader.verdicts.by_task["7_3"].problem.cause == "gpu_oom" and "%a" in reader.verdicts.by_task["7_3"].advice


@pytest.mark.parametrize(("name", "outcome"), [("slurm-70707.out", "failed"), ("train.out", "doubtful")])
async def test_a_log_with_a_late_date_is_trusted_only_if_its_name_holds_the_jobs_id(reader, tmp_path, name, outcome):
    now = time.time()
    jobs = queue(task("70707", "COMPLETED", write(tmp_path / name, CRASH), started=now - 900, ended=now - 660))
    await reader.read_all(jobs)
    assert outcomes(reader, jobs) == [outcome]


async def test_timeouts_with_different_limits_get_no_figures(reader, log):
    tasks = [task(f"{7 + n}", "TIMEOUT", log(bars(0, 175, 3600)), time_limit=180 * (n + 1)) for n in range(2)]
    assert [note for _, _, note, _ in await needs(reader, *tasks)] == ["each needed more than its limit"]
