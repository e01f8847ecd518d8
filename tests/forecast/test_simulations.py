import os
import time

import pytest

from svigil.backend.config.logs import LogSettings
from svigil.backend.evidence.reading import HINT_WORDS, reading_of
from svigil.backend.logs.log import Log, sought
from svigil.backend.model.setup import Setup
from svigil.backend.probe.logs import scan
from tests.jobs import reading_when, submit
from tests.logs.simulations import (
    GROMACS_END,
    GROMACS_RESTART,
    GROMACS_START,
    LAMMPS,
    gromacs_head,
    gromacs_override,
    gromacs_steps,
    lammps_run,
)
from tests.monitor.queues import job, task
from tests.script.test_lammps_input import followed


@pytest.fixture
def glance(tmp_path):
    """What one look at a task's logs tells. A log may come with the seconds since it last changed."""

    def glance(*texts, inputs=(), ran=60, limit=180, state="RUNNING"):
        now = time.time()
        logs = []
        for number, given in enumerate(texts):
            text, age = (given, 0) if isinstance(given, str) else given
            path = tmp_path / f"{number}.log"
            path.write_text(text)
            os.utime(path, (now - age, now - age))
            logs.append(log := Log(str(path), LogSettings()))
            [[report]] = scan.read([log.request(1 << 18)], sought(LogSettings(), HINT_WORDS), 0)
            log.take(report, now, final=state != "RUNNING", hint_words=HINT_WORDS)
        setup = Setup(plans=tuple(followed(text).runs for text in inputs))
        ended = None if state == "RUNNING" else now
        own = task("7", state, logs[0].path, started=now - ran, ended=ended, time_limit=limit, setup=setup)
        return reading_of(job(own), own, logs, now=now)

    return glance


SCREEN = LAMMPS + lammps_run(0, 333_000)
LOG = LAMMPS + lammps_run(0, 333_000, "run ${steps}\nrun 5000000 # steps")


@pytest.mark.parametrize(
    ("logs", "inputs"), [([SCREEN, LOG], []), ([SCREEN], ["run 5000000"]), ([LOG], ["run 5000000"])]
)
def test_lammps_that_needs_15_minutes_of_3_will_time_out(glance, logs, inputs):
    reading = glance(*logs, inputs=inputs)
    assert (reading.outlook, reading.progress.total) == ("will_time_out", 5_000_000)
    assert reading.forecast.runtime == pytest.approx(900, rel=0.01)
    assert glance(*logs, inputs=inputs, limit=1200).outlook == "on_track"


FIRST = lammps_run(0, 50_000, "run 50000", took=9.5)
LONG_FIRST = lammps_run(0, 2_000_000, "run 2000000", took=360)  # it ends in the part of a log that is only sampled
LAMMPS_GOALS = {
    # name: (the log, the inputs, the steps that are left)
    "a run is yet to come": (lammps_run(0, 20_000, "run 50000"), ["run 50000\nrun 900000"], 930_000),
    "after a reset": (lammps_run(0, 20_000, "run 50000"), ["run 50000\nreset_timestep 0\nrun 900000"], 930_000),
    "the first of two alike": (lammps_run(0, 20_000, "run 50000"), ["run 50000\nclear\nrun 50000"], 80_000),
    "the second of two alike": (FIRST + lammps_run(0, 20_000, "run 50000"), ["run 50000\nclear\nrun 50000"], 30_000),
    "between two runs": (FIRST, ["run 50000\nrun 900000"], 900_000),
    "upto": (FIRST + lammps_run(50_000, 60_000, "run 900000 post no upto"), [], 840_000),
    "after a restart": (lammps_run(70_000, 80_000, "run 50000"), ["read_restart a\nrun 50000\nrun 100"], 40_100),
    "upto on the screen": (lammps_run(70_000, 80_000), ["read_restart a\nrun 900000 upto"], 820_000),
    "a large log": (LONG_FIRST + lammps_run(2_000_000, 5_000_000, "run 7000000"), ["run 2000000\nrun 7000000"], 4e6),
    "a large log with a reset and more columns": (
        LONG_FIRST + lammps_run(0, 1_900_000, "run 7000000", more="592.3"),
        ["run 2000000\nreset_timestep 0\nrun 7000000"],
        5_100_000,
    ),
    "one of several inputs": (lammps_run(0, 20_000, "run 50000"), ["run 70000\nrun 5", "run 50000\nrun 7"], 30_007),
    "an input that is not this run's": (lammps_run(0, 20_000, "run 50000"), ["run 70000\nrun 900000"], 30_000),
    # With these, any total would be a guess.
    "a restart on the screen": (lammps_run(70_000, 80_000), ["read_restart a\nrun 500000"], None),
    "several inputs on the screen": (lammps_run(0, 20_000), ["run 900000", "run ${unknown}"], None),
    "a minimization": (lammps_run(0, 2000, "minimize 0 0 9000 9000"), ["minimize 0 0 9000 9000\nrun 900000"], None),
    "past the end of its input": (lammps_run(0, 20_000), ["run 5000"], None),
}


@pytest.mark.parametrize(("log", "inputs", "left"), LAMMPS_GOALS.values(), ids=LAMMPS_GOALS)
def test_lammps_has_the_rest_of_its_input_to_do(glance, log, inputs, left):
    trace = glance(LAMMPS + log, inputs=inputs).trace
    assert (trace.goal and trace.goal - trace.samples[-1].position) == left


@pytest.mark.parametrize("first", [0, 900_000])
def test_the_time_of_earlier_runs_does_not_make_the_present_one_look_slow(glance, first):
    log = LAMMPS + lammps_run(0, 900_000, "run 900000", took=9000) + lammps_run(first, first + 60_000, "run 500000")
    reading = glance(log, ran=9600, limit=16_000)
    assert (reading.outlook, reading.forecast.rate) == ("on_track", pytest.approx(100, rel=0.01))


def test_the_turns_of_a_loop_tell_its_rate(glance):
    turns = (lammps_run(n * 5000, n * 5000 + 5000, "run 5000", took=50 + n / 1000) for n in range(40))
    log = LAMMPS + "".join(turns) + lammps_run(200_000, 204_000, "run 5000")
    looped = ["variable i loop 100\nlabel top\nrun 5000\nnext i\njump SELF top"]
    assert glance(log, inputs=looped, ran=2040, limit=6000).outlook == "on_track"
    assert glance(log, inputs=looped, ran=2040, limit=3000).outlook == "will_time_out"


def test_a_task_that_has_completed_is_not_held_to_its_input(glance):
    assert not glance(LAMMPS + FIRST, inputs=["run 50000\nrun 900000"], state="COMPLETED").shortfall


def test_a_timeout_is_offered_the_time_for_all_its_runs(glance):
    reading = glance(
        LAMMPS + lammps_run(0, 18_000, "run 50000"), inputs=["run 50000\nrun 310000"], ran=180, state="TIMEOUT"
    )
    assert reading.forecast.runtime == pytest.approx(3600, rel=0.01)


STEPS = GROMACS_START + gromacs_steps(0, 20_000)
RESTARTED = STEPS + GROMACS_RESTART
GROMACS_TOTALS = {
    "nsteps": ([gromacs_head(500_000) + STEPS], 500_000),
    "init-step": ([gromacs_head(500_000, first=7000) + gromacs_steps(7000, 20_000)], 507_000),
    "-nsteps": ([gromacs_head(500_000) + gromacs_override(90_000) + STEPS], 90_000),
    "a restart": (
        [gromacs_head(500_000) + gromacs_override(20_000) + RESTARTED + gromacs_steps(20_000, 30_000)],
        500_000,
    ),
    "a restart with -nsteps": (
        [gromacs_head(500_000) + RESTARTED + gromacs_override(90_000) + gromacs_steps(20_000, 30_000)],
        110_000,
    ),
    "a run that was extended": (
        [
            "900000 steps,   1800.0 ps (continuing from step 20000,     40.0 ps).\n",
            gromacs_head(20_000) + RESTARTED + gromacs_steps(20_000, 30_000),
        ],
        900_000,
    ),
    "a new run after one that was restarted": (
        ["90000 steps,   180.0 ps (continuing from step 1000,     2.0 ps).\n", gromacs_head(500_000) + STEPS],
        500_000,
    ),
    # With these, any total would be wrong.
    "an extension that no log tells": ([gromacs_head(20_000) + RESTARTED + gromacs_steps(20_000, 30_000)], None),
    "no end": ([gromacs_head(-1) + STEPS], None),
    "no end by -nsteps": ([gromacs_head(500_000) + gromacs_override(-1) + STEPS], None),
    "a minimization": ([gromacs_head(50_000, integrator="steep") + STEPS], None),
    "a rerun": ([gromacs_head(500_000, "-rerun a.xtc") + STEPS], None),
}


@pytest.mark.parametrize(("logs", "total"), GROMACS_TOTALS.values(), ids=GROMACS_TOTALS)
def test_gromacs_has_the_total_of_its_present_run(glance, logs, total):
    assert glance(*logs).trace.goal == total


def test_the_steps_of_earlier_jobs_do_not_make_gromacs_look_fast(glance):
    screen = "100000 steps,   200.0 ps (continuing from step 20000,     40.0 ps).\n"
    reading = glance(screen, gromacs_head(100_000) + RESTARTED + gromacs_steps(20_000, 26_000))
    assert (reading.outlook, reading.forecast.rate) == ("will_time_out", pytest.approx(100, rel=0.01))


def test_the_time_of_an_equilibration_does_not_make_gromacs_look_slow(glance):
    equilibration = gromacs_head(20_000) + STEPS + GROMACS_END
    reading = glance((equilibration, 200), gromacs_head(500_000) + STEPS, ran=9000, limit=16_000)
    assert (reading.outlook, reading.forecast.rate) == ("on_track", pytest.approx(100, rel=0.01))


def test_a_checkpoints_date_tells_the_rate(glance):
    log = gromacs_head(500_000) + STEPS + "Writing checkpoint, step 20700 at Sat Mar  1 10:15:00 2025\n"
    assert glance(log + gromacs_steps(21_000, 23_000), ran=5000).forecast.rate == 23


@pytest.mark.parametrize(
    ("log", "last_words"),
    [
        (gromacs_head(5_000_000, "-maxh 0.5") + STEPS, "Step 20000: Run time exceeded 0.495 hours, will terminate"),
        (
            LAMMPS + lammps_run(0, 20_000, "timer timeout 0:30:00 every 100\nrun 5000000"),
            "Wall time limit reached\nTotal wall time: 0:30:00",
        ),
        (
            LAMMPS + lammps_run(0, 20_000, "fix 9 all halt 100 tlimit > 1800\nrun 5000000"),
            "Fix halt condition for fix-id 9 met\nTotal wall time: 0:30:00",
        ),
    ],
    ids=["maxh", "timer", "halt"],
)
def test_a_simulation_that_stops_itself_in_time_is_not_accused(glance, log, last_words):
    assert glance(log, limit=1800).outlook is None
    assert glance(log, limit=900).outlook == "will_time_out"
    assert glance(log, state="COMPLETED").shortfall
    assert not glance(f"{log}{last_words}\n" + "statistics\n" * 40, state="COMPLETED").shortfall


async def test_a_jobs_input_and_the_log_that_it_names_are_found(lab):
    lab.write("settings.in", "log melt.txt\nvariable steps equal 1000*${thousands}\n")
    lab.write("in.melt", "include settings.in\nrun 50000\nrun ${steps}\n")
    lab.write("written", LAMMPS + lammps_run(0, 20_000, "run 50000"))
    lab.write("lmp", "cat written > melt.txt; sleep 300")
    job_id = submit(lab, "sh lmp -var thousands 900000 -in in.melt -screen none", "-t3")
    reading = await reading_when(lab, job_id, lambda now: now.outlook == "will_time_out" and now.trace.goal > 50_000)
    assert (reading.trace.goal, reading.main_log) == (900_050_000, f"{lab.work}/melt.txt")
