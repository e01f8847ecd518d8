import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from svigil.backend.forecast.forecast import assess
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Estimate, Outlook, Pauses, Prior, Progress, Sample, Trace
from svigil.backend.model.setup import Setup
from tests.forecast.synthetic import START, accuracy, task, trace

HOUR = 3600


def judge(seen, running=None, estimate=None, silent=0, longest_pause=0, **options):
    moved_at = seen.reached_at if seen else START
    pauses = {"longest_pause": longest_pause}
    return assess(running or task(), seen, estimate, now=moved_at + silent, moved_at=moved_at, **pauses, **options)


def steady(steps, pace=1.0, first=0, at=0.0):
    return [(first + i, at + i * pace) for i in range(1, steps + 1)]


def with_pauses(steps, every, seconds):
    return [(i, i + i // every * seconds) for i in range(0, steps + 1, 5)]


def test_the_forecast_is_within_five_percent_once_a_fifth_has_run():
    medians = {method: typical for method, (typical, _) in accuracy(range(40), 0.2).items()}
    ours = medians.pop("svigil")
    assert ours < 0.05 and all(ours < other for other in medians.values())


@pytest.mark.parametrize("steps", [1, 2, 3, 25])
def test_a_run_that_fits_is_on_track_from_its_first_step(steps):
    assert judge(trace(steady(steps), 400, rate=1.0))[1] is Outlook.ON_TRACK


def test_a_run_that_cannot_fit_is_told_the_limit_that_would_do():
    forecast, outlook = judge(trace(steady(25), 2000, rate=1.0))
    assert outlook is Outlook.WILL_TIME_OUT
    assert (forecast.rate, forecast.runtime, forecast.enough_limit) == (1, 2000, 64 * 60)
    assert forecast.needed_rate == pytest.approx(1975 / 575)


def test_a_run_with_little_to_spare_is_at_risk():
    assert judge(trace(steady(100), 580))[1] is Outlook.AT_RISK


def test_one_line_with_its_own_rate_is_enough_for_a_verdict():
    assert judge(trace([(252, 252)], 2000, rate=1.0))[1] is Outlook.WILL_TIME_OUT


def test_a_slow_first_step_raises_no_alarm():
    forecast, outlook = judge(trace([(0, 0), (1, 90)], 400, rate=1 / 90))
    assert outlook is None and forecast.runtime is None and not forecast.settled


def test_compilation_is_left_out_of_the_rate_but_not_of_the_runtime():
    forecast, outlook = judge(trace([(0, 0), *steady(10, at=120)], 400))
    assert (forecast.rate, forecast.runtime, outlook) == (1, 520, Outlook.ON_TRACK)


def test_a_second_compilation_some_steps_in_is_left_out_too():
    assert judge(trace(steady(10) + steady(90, first=10, at=70), 400))[0].rate == pytest.approx(1)


@pytest.mark.parametrize("steps", [300, 350, 395])
def test_recurring_pauses_count_the_same_wherever_in_the_cycle_the_run_is(steps):
    assert judge(trace(with_pauses(steps, 100, 25), 9000))[0].rate == pytest.approx(0.8)


def test_a_single_pause_can_put_a_run_at_risk_but_not_doom_it():
    assert judge(trace(with_pauses(120, 100, 60), 450))[1] is Outlook.AT_RISK


@pytest.mark.parametrize("lead_in", [[], [(0, 0)], [(i * 4000, i) for i in range(10)]], ids=["none", "leap", "replay"])
def test_a_resumed_run_gets_no_credit_for_the_steps_before_its_checkpoint(lead_in):
    forecast, outlook = judge(trace(lead_in + steady(30, first=40_000, at=10), 50_000))
    assert (forecast.rate, forecast.runtime, outlook) == (1, 10_010, Outlook.WILL_TIME_OUT)


def test_a_lasting_slowdown_replaces_the_earlier_pace():
    assert judge(trace(steady(600) + steady(200, 2, first=600, at=600), 9000))[0].rate == pytest.approx(0.5, rel=0.03)


def test_many_steps_within_one_tick_of_the_clock_are_timed_right():
    points = [(i, float(i // 30)) for i in range(900)]
    assert judge(trace(points, 9000))[0].rate == pytest.approx(30, rel=0.02)


def test_the_wait_between_attempts_in_an_appended_log_is_no_pause():
    seen = trace(steady(500, at=-9000) + steady(50, first=500, at=5), 900)
    assert judge(seen, task(restarts=1))[0].rate == 1


def test_a_log_without_times_is_judged_by_the_mean_since_the_start():
    untimed = [(i, None) for i in range(101)]
    outlooks = [judge(trace(untimed, goal, reached_at=START + 100))[1] for goal in (400, 900, 9000)]
    assert outlooks == [Outlook.ON_TRACK, Outlook.AT_RISK, Outlook.WILL_TIME_OUT]


def test_a_step_is_held_to_what_is_left_of_its_job():
    seen, step = trace(steady(20, at=300), 400), task("7.1", step=1, started=START + 300)
    forecast, outlook = judge(seen, step, allocation=task())
    assert (forecast.runtime, outlook) == (700, Outlook.WILL_TIME_OUT)


def test_a_task_that_timed_out_says_how_long_it_needed():
    forecast, outlook = judge(trace(steady(600), 2000), task(state="TIMEOUT", ended=START + 601), silent=HOUR)
    assert (forecast.runtime, outlook) == (2000, None)


def test_without_a_total_there_is_a_rate_but_no_verdict():
    forecast, outlook = judge(trace(steady(50)))
    assert (forecast.rate, forecast.runtime, outlook) == (1, None, None)


def test_only_the_users_own_total_outranks_the_logs():
    seen, guess = trace(steady(50), 400), Estimate(total=5000, source="")
    assert judge(seen, estimate=guess)[0].goal == 400
    assert judge(seen, estimate=structs.replace(guess, firm=True))[0].goal == 5000
    assert judge(trace(steady(50)), estimate=guess)[0].goal == 5000


def test_a_run_with_no_time_limit_is_on_track():
    forecast, outlook = judge(trace(steady(50), 10**6), task(limit=None))
    assert (forecast.needed_rate, outlook) == (None, Outlook.ON_TRACK)


def test_a_task_that_prints_no_progress_has_no_forecast():
    assert judge(None, silent=60) == (None, None)


def test_a_warning_signal_is_the_deadline():
    warned = structs.replace(task(limit=HOUR), setup=Setup(warning_signal=12, warning_time=900))
    seen = trace(steady(600), 3000)
    assert judge(seen, task(limit=HOUR))[1] is Outlook.ON_TRACK
    forecast, outlook = judge(seen, warned)
    assert (outlook, forecast.deadline) == (Outlook.WILL_TIME_OUT, 2700)


def test_a_task_that_continues_itself_needs_more_legs_and_no_more_time():
    forecast, outlook = judge(trace(steady(600), 12_000), task(limit=HOUR), continues=True)
    assert (outlook, forecast.legs, forecast.enough_limit) == (Outlook.ON_TRACK, 3, None)


def test_a_run_will_time_out_only_if_all_of_its_range_is_over_the_limit():
    verdicts = [judge(trace(steady(100), goal)) for goal in (605, 700)]
    assert [(forecast.range[0] > 600, outlook) for forecast, outlook in verdicts] == [
        (False, Outlook.AT_RISK),
        (True, Outlook.WILL_TIME_OUT),
    ]


def test_the_range_narrows_with_evidence_and_the_limit_to_ask_for_covers_it():
    early, late = (judge(trace(steady(steps, 100), 2000), task(limit=HOUR * 90))[0] for steps in (5, 1500))
    assert early.range[0] < late.range[0] < 200_000 < late.range[1] < early.range[1] <= early.enough_limit


def test_a_run_that_keeps_slowing_down_is_expected_to_go_on():
    ends = [(i, i + i * i / 2000) for i in range(1001)]  # its last step takes twice as long as its first
    forecast, _ = judge(trace(ends[:401], 1000))
    assert forecast.runtime == pytest.approx(1500, rel=0.04) and forecast.range[1] > 1500


def test_one_step_down_in_pace_foretells_no_other():
    forecast, _ = judge(trace(steady(300) + steady(200, 2, first=300, at=300), 1000))
    assert forecast.runtime == pytest.approx(1700, rel=0.02)


def test_finished_siblings_tell_of_the_pauses_before_the_first_one_comes():
    sibling, _ = judge(trace(with_pauses(1000, 200, 100), 1000), task(state="COMPLETED", ended=START + 1500))
    known = Estimate(source="", prior=Prior(sibling.rate, sibling.pauses, "1 finished sibling"))
    running = task(limit=1200)
    forecast, outlook = judge(trace(steady(100), 1000), running, known)
    assert forecast.runtime == pytest.approx(1500, rel=0.05) and "pauses of 1 finished sibling" in forecast.basis
    assert outlook is Outlook.AT_RISK
    assert judge(trace(steady(300), 1000), running, known)[0].runtime == 1000  # this one makes none
    assert judge(trace(with_pauses(210, 200, 100), 1000), running, known)[0].rate == pytest.approx(2 / 3, rel=0.05)


def test_a_prior_forecasts_a_run_in_its_first_step_but_raises_no_alarm():
    known = Estimate(source="", prior=Prior(1, Pauses(), "earlier run 3"))
    forecast, _ = judge(trace([(0, 0), (1, 90)], 400, rate=1 / 90), estimate=known)
    assert (forecast.runtime, forecast.basis) == (489, "as in earlier run 3")
    assert judge(trace([(0, 0), (1, 90)], 4000, rate=1 / 90), estimate=known)[1] is None


def test_a_bar_that_took_some_seconds_to_reach_its_checkpoint_gives_no_rate_either():
    assert judge(trace([(0, 0), (1600, 5)], 3200, rate=320))[0].runtime is None


numbers = st.integers(0, 10**7) | st.sampled_from([0, 1, 2, 0.5, 1e15])


@given(st.lists(st.tuples(numbers, st.none() | numbers), min_size=1, max_size=30), numbers, numbers, st.booleans())
def test_any_trace_gives_finite_figures(points, goal, rate, ordered):
    if ordered:
        points = list(zip(sorted(p for p, _ in points), sorted(t or 0 for _, t in points), strict=True))
    forecast, _ = judge(trace(points, goal, rate, reached_at=START + 100))
    figures = (forecast.rate, forecast.runtime, forecast.needed_rate, forecast.enough_limit) if forecast else ()
    assert not (forecast and forecast.runtime) or forecast.range[0] <= forecast.runtime <= forecast.range[1]
    assert all(0 <= figure < math.inf for figure in figures if figure is not None)


def test_a_run_that_only_its_silence_makes_late_has_no_forecast_until_it_counts_as_stalled():
    forecast, outlook = judge(trace(steady(10), 400), silent=240)
    assert (forecast.runtime, outlook) == (None, None)


def test_a_bar_that_has_just_leapt_to_a_checkpoint_gives_no_rate():
    samples = (Sample(0, 0), Sample(101, 0), Sample(102, 1))
    trace = Trace(
        latest=Progress(done=102, total=600, fraction=0.17, rate=41.2), samples=samples, goal=600, reached_at=10
    )
    task = Task(id="1", job_id="1", state="RUNNING", phase=Phase.RUNNING, started=0.5, time_limit=600)

    forecast, _ = assess(task, trace, None, now=10, moved_at=10, longest_pause=0)

    assert not (forecast and forecast.runtime)
