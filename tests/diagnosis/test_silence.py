"""When a silence is told, and why. The logs are real files, and the clock is given."""

import time

import pytest
from msgspec import structs

from svigil.backend.evidence.reading import Surroundings, reading_of
from svigil.backend.model.observations import Siblings
from svigil.backend.model.progress import Progress, Sample, Trace, TrackedRun
from svigil.backend.model.setup import Flow, Setup
from svigil.backend.model.silence import Activity
from tests.logs.samples import bars, lines, read
from tests.monitor.queues import job, task

IDLE = Activity(0)
BUSY = Activity(2)
PYTHON = Setup(buffers=True)
WAITS = "srun: Job 7 step creation temporarily disabled, retrying (Requested nodes are busy)\n"


def steps(last, total=5000, gap=0.2, pause_at=None, pause=0):
    """With a timestamp on each line."""
    clock = (step * gap + (pause if pause_at and step > pause_at else 0) for step in range(1, last + 1))
    stamps = (f"{time.strftime('%Y-%m-%d %H:%M:%S', time.gmtime(at))},{int(at % 1 * 1000):03}" for at in clock)
    return "".join(f"{stamp} step {step}/{total} loss 0.5\n" for step, stamp in enumerate(stamps, 1))


def after(seconds, text, activity, own_steps=(), spinning="", worked=600, run=None, siblings=Siblings(), **fields):  # noqa: B008
    log = read(text)
    running = task("7", log=log.path, started=log.changed_at - worked, time_limit=10**6, **fields)
    around = Surroundings(steps=own_steps, spinning=spinning, siblings=siblings, activity=lambda *_: activity)
    return reading_of(
        job(running), running, [log], now=log.changed_at + seconds, run=run and run(log.changed_at), around=around
    )


@pytest.mark.parametrize(
    ("text", "activity", "threshold", "reason", "action"),
    [
        (steps(120), IDLE, 60, "stuck", "requeue"),
        (steps(120), BUSY, 100, "unknown", "inspect"),
        (steps(120), Activity(), 60, "unknown", "inspect"),
        (steps(120), Activity(0, 5e6), 600, "unknown", "inspect"),
        (steps(33, gap=10), IDLE, 300, "stuck", "requeue"),
        (steps(120, pause_at=70, pause=150), IDLE, 450, "stuck", "requeue"),
        (steps(120, pause_at=70, pause=1000), IDLE, 3000, "stuck", "requeue"),
        (steps(120) + "Evaluating...\n", BUSY, 600, "unknown", "inspect"),
        (steps(120) + "Saving checkpoint to out/\n", IDLE, 600, "stuck", "requeue"),
        (steps(500), BUSY, 600, "unknown", "inspect"),
        (steps(3), IDLE, 600, "stuck", "requeue"),
        (steps(47, total=47), IDLE, 60, "finished", "cancel"),
        (steps(47, total=47), BUSY, 600, "unknown", "inspect"),
        ("Serving on port 8888\n", IDLE, 600, "unknown", "inspect"),
        ("starting\n" + WAITS, IDLE, 60, "step_waiting", "cancel"),
        ("starting\n" + WAITS, BUSY, 600, "unknown", "inspect"),
        (WAITS + "srun: Step created for job 7\n", IDLE, 600, "unknown", "inspect"),
        ("Initializing distributed: GLOBAL_RANK: 0, MEMBER: 1/2\n", IDLE, 600, "stuck", "cancel"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else None,
)
def test_the_threshold_and_the_reason_follow_the_evidence(text, activity, threshold, reason, action):
    before = after(threshold * 0.95, text, activity)
    assert before.silence is None and before.outlook != "stalled"
    reading = after(threshold * 1.05, text, activity)
    assert (reading.silence.reason, reading.silence.action, reading.outlook) == (reason, action, "stalled")
    assert not (reading.forecast and reading.forecast.runtime)


def epochs(count, pause=0):
    """Epochs of ten steps of a second, by the log's own clock."""
    places = [(epoch, step) for epoch in range(1, count + 1) for step in range(1, 11)]
    stamps = [time.strftime("%H:%M:%S", time.gmtime(n + (epoch - 1) * pause)) for n, (epoch, _) in enumerate(places)]
    return "".join(f"{at} epoch {e}/50 step {step}/10 loss 0.5\n" for at, (e, step) in zip(stamps, places, strict=True))


def epoch_bars(count):
    return "".join(bars(0, 10, 10, f"Epoch {epoch}/50") + "\n" for epoch in range(1, count + 1))


@pytest.mark.parametrize(
    ("text", "worked", "activity", "siblings", "threshold"),
    [
        (epochs(3), 40, IDLE, Siblings(), 60),
        (epochs(3), 40, BUSY, Siblings(), 100),
        (epoch_bars(3), 40, IDLE, Siblings(), 60),
        (lines("epoch {}/50 loss 0.5", (1, 2, 3)), 40, IDLE, Siblings(), 60),
        (epochs(3, pause=99), 240, IDLE, Siblings(), 300),
        (epoch_bars(3), 230, IDLE, Siblings(), 300),
        (epochs(2), 30, IDLE, Siblings(), 600),
        (epochs(2), 30, IDLE, Siblings(epoch_pause=2), 60),
        (epochs(2), 30, BUSY, Siblings(epoch_pause=2), 600),
        (epochs(3), 40, IDLE, Siblings(longest_pause=400), 1200),
        (epochs(5), 60, BUSY, Siblings(), 600),
    ],
    ids=[
        "it passed two epoch ends at once",
        "and now spins",
        "with bars",
        "with a line for each epoch",
        "it paused at both",
        "its bars leave room for pauses",
        "it has passed only one",
        "but its siblings passed theirs at once",
        "and yet it may evaluate",
        "a sibling has paused for long",
        "many programs do more at the fifth",
    ],
)
def test_a_run_and_its_siblings_say_how_long_it_pauses_between_epochs(text, worked, activity, siblings, threshold):
    early, late = (after(threshold * share, text, activity, worked=worked, siblings=siblings) for share in (0.9, 1.1))
    assert (early.silence, late.outlook) == (None, "stalled")


def test_under_srun_a_bar_that_stops_after_a_short_first_epoch_is_told_if_nothing_works():
    text, srun = bars(0, 8, 8, "Epoch 1/5") + "\n", Setup(flow=Flow(programs=1, program_names=frozenset({"srun"})))
    assert after(300, text, IDLE, worked=10, setup=srun).outlook == "stalled"
    assert after(590, text, BUSY, worked=10, setup=srun).silence is None
    assert after(590, text, IDLE, worked=10).silence is None


def test_the_steps_of_an_earlier_program_say_nothing_of_this_ones_pauses():
    text = lines("step {}/40 loss 0.5", [*range(1, 41), *range(1, 9)])
    assert after(590, text, BUSY, worked=10, setup=Setup(flow=Flow(programs=3))).silence is None


def saving_after(places, last):
    return "".join(f"step {n}/500 loss 0.5\n" + "Saving to out/\n" * (n in places) for n in range(1, last + 1))


def test_a_pause_that_ranks_announce_one_after_another_is_still_the_first_of_its_kind():
    assert after(590, saving_after((31, 32, 33), 33), IDLE, worked=10).silence is None
    assert after(66, saving_after((8, 19, 33), 33), IDLE, worked=10).outlook == "stalled"


def test_under_srun_a_pause_is_announced_also_by_the_line_before_the_last_step():
    srun = Setup(flow=Flow(programs=1, program_names=frozenset({"srun"})))
    text = steps(120).replace("\n1970-01-01 00:00:24", "\nSaving to out/\n1970-01-01 00:00:24")
    assert after(590, text, IDLE, setup=srun).silence is None
    assert after(590, text, IDLE).outlook == after(590, steps(120), IDLE, setup=srun).outlook == "stalled"


def test_a_finished_loop_is_not_the_end_of_a_script_with_several_programs():
    several = Setup(flow=Flow(programs=2))
    assert after(590, steps(47, total=47), IDLE, setup=several).silence is None
    assert after(610, steps(47, total=47), IDLE, setup=several).silence.action == "inspect"


def tracked(lag):
    def run(wrote_at):
        samples = tuple(Sample(step, wrote_at - (120 - step) * 0.2) for step in range(1, 121))
        trace = Trace(latest=Progress(done=120), samples=samples, reached_at=wrote_at)
        return TrackedRun(source="TensorBoard", location="runs/a", trace=trace, moved_at=wrote_at, lag=lag)

    return run


def test_a_trackers_lag_excuses_a_silence_only_where_no_log_shows_the_loop():
    assert after(61, steps(120), IDLE, run=tracked(140)).silence.seconds == pytest.approx(61)
    assert after(190, "starting\n", IDLE, run=tracked(140)).silence is None
    assert after(210, "starting\n", IDLE, run=tracked(140)).silence.seconds == pytest.approx(210)


@pytest.mark.parametrize(("text", "seconds"), [(epochs(2), 20), (steps(33, gap=60), 180)])
def test_no_rate_outlives_the_line_that_is_due(text, seconds):
    before = after(seconds * 0.9, text, IDLE, worked=2000)
    assert before.outlook == "on_track" and before.forecast.rate and before.progress.rate
    late = after(seconds * 1.1, text, IDLE, worked=2000)
    assert (late.outlook, late.silence, late.forecast.rate, late.progress.rate) == (None, None, None, None)


def test_a_metric_named_like_a_pause_announces_none():
    assert after(61, steps(120).replace("loss 0.5", "loss 0.5 eval loss: 0.7"), IDLE).silence.reason == "stuck"


@pytest.mark.parametrize("text", ["", "job starts\n", lines("step {}/90000 loss 0.5", range(1000, 2000))[:8200]])
def test_a_python_that_buffers_is_not_stalled_while_it_works(text):
    reading = after(601, text, BUSY, setup=PYTHON)
    assert (reading.silence.reason, reading.silence.action) == ("buffered", None)
    assert reading.outlook != "stalled" and "PYTHONUNBUFFERED=1" in reading.silence.advice
    assert after(601, text, IDLE, setup=PYTHON).silence.action == "inspect"


@pytest.mark.parametrize("text", [steps(33), bars(0, 133, 400)])
def test_a_python_whose_lines_do_come_is_not_called_buffered(text):
    assert after(601, text, BUSY, setup=PYTHON).silence.reason == "unknown"


def test_a_silence_is_not_told_before_its_cpu_time_is_known_unless_that_takes_too_long():
    assert after(45, steps(120), None).quiet_since and not after(20, steps(120), None).quiet_since
    assert after(70, steps(120), None).silence is None
    assert after(190, steps(120), None).silence.reason == "unknown"


def test_a_dead_rank_is_one_whose_step_still_runs():
    text = "srun: error: node2: task 2: Exited with exit code 1\n"
    step = task("7.0", shares_log=True)
    silence = after(61, text, BUSY, [step]).silence
    assert (silence.reason, silence.culprit.rank, silence.culprit.node) == ("dead_rank", 2, "node2")
    failed = task("7.0", "FAILED", shares_log=True)
    assert after(61, text, BUSY, [failed, structs.replace(step, id="7.1")]).silence is None


@pytest.mark.parametrize(
    ("text", "activity", "reason"),
    [
        (steps(120), BUSY, "stuck"),
        (steps(120) + "Saving\n", BUSY, "unknown"),
        (steps(120), Activity(2, 5e6), "unknown"),
    ],
    ids=["midway", "while a rank saves", "while data moves"],
)
def test_spinning_gpus_are_evidence_but_earn_no_offer_to_stop(text, activity, reason):
    silence = after(700, text, activity, spinning="2 GPUs fully busy").silence
    assert (silence.reason, silence.action) == (reason, "inspect") and "2 GPUs fully busy" in silence.evidence
