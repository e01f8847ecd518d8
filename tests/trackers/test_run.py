import pytest

from svigil.backend.probe.trackers.points import KEPT
from svigil.backend.trackers.curves import Curves, joined
from svigil.backend.trackers.run import RunHistory, disagreement
from svigil.backend.trackers.wandb.hints import Hint, read_hints
from tests.forecast.synthetic import START, task


def run_of(config, count=10, **columns):
    run = RunHistory()
    curves = Curves()
    for name, value in {"loss": lambda i: 1 / (i + 1), **columns}.items():
        curves.add(name, [(i, START + i, value(i)) for i in range(count)])
    run.set_curves(curves, config)
    return run


@pytest.mark.parametrize(
    ("config", "columns", "expected"),
    [
        ({"max_steps": 100, "warmup_steps": 500}, {}, (9, 100, "step")),
        ({"max_steps": 1000, "logging_steps": 10}, {"train/global_step": lambda i: 10 * i}, (90, 1000, "step")),
        ({"max_iters": 1000, "log_interval": 10}, {}, (9, None, "step")),
        ({"max_steps": -1, "epochs": 20}, {"epoch": lambda i: i // 2}, (4, 20, "epoch")),
        ({"num_steps": 128, "total_timesteps": 10**6}, {"global_step": lambda i: 512 * i}, (4608, 10**6, "step")),
        ({"model.num_steps": 50, "eval.steps": 70}, {}, (9, None, "step")),
        ({"steps": 5}, {}, (9, None, "step")),
        ({}, {"step": lambda i: i % 4}, (9, None, "step")),
    ],
)
def test_the_total_is_taken_from_the_config_only_where_it_counts_the_same_thing(config, columns, expected):
    progress = run_of(config, **columns).trace.latest
    assert (progress.done, progress.total, progress.unit) == expected


def test_a_long_history_stays_small_and_evenly_spread():
    positions = [sample.position for sample in run_of({}, 20_000).trace.samples]
    assert len(positions) <= KEPT and (positions[0], positions[-1]) == (0, 19_999)
    assert all(any(start <= position < start + 1000 for position in positions) for start in range(0, 20_000, 1000))


@pytest.mark.parametrize(
    ("later", "steps"),
    [((4, 5), [1, 2, 3, 4, 5]), ((3, 4), [1, 2, 3, 4]), ((2,), [1, 2]), ((1, 2), [1, 2]), ((), [1, 2, 3])],
    ids=["from its end", "evaluating first", "from an earlier checkpoint", "afresh", "not begun"],
)
def test_a_later_part_of_a_run_replaces_the_earlier_from_its_first_step_on(later, steps):
    points = joined([[(step, 0, 1.0) for step in (1, 2, 3)], [(step, 0, 2.0) for step in later]])
    assert points == [(step, 0, 2.0 if step in later else 1.0) for step in steps]


def test_epochs_counted_from_zero_do_not_make_a_run_short():
    run = run_of({"epochs": 3}, 30, epoch=lambda i: i // 10)
    assert disagreement(task(state="COMPLETED"), run, "finished", START, "W&B") == ""


def test_a_job_that_outlives_its_failed_run_is_pointed_out_after_a_while():
    said = [disagreement(task(), run_of({}), "failed", START + seconds, "W&B") for seconds in (30, 300)]
    assert said == ["", "The job still runs, but its W&B run failed at step 9"]


def test_the_last_run_in_a_log_is_the_one_that_counts():
    lines = [
        "wandb: Run data is saved locally in /w/wandb/run-20240703_144325-first",
        "wandb: 🚀 View run at https://wandb.ai/team/tests/runs/first",
        "0: wandb: Run data is saved locally in /elsewhere/wandb/run-20240703_154325-second",
        "0: wandb: 🚀 View run bright-sun at: https://example.org/wandb/team/my%20tests/runs/second/workspace",
        "0: wandb: Find logs at: ./wandb/run-20240703_154325-second/logs",
    ]
    assert read_hints(lines, "/w") == Hint(
        "/elsewhere/wandb/run-20240703_154325-second",
        "https://example.org/wandb/team/my%20tests/runs/second",
        "team/my tests/second",
    )


def test_a_relative_folder_starts_at_the_jobs_own():
    line = "wandb: Find logs at: ./wandb/offline-run-20240703_154325-abc/logs"
    assert read_hints([line], "/w").folder == "/w/wandb/offline-run-20240703_154325-abc"


def test_parameters_keep_their_types_and_lose_their_secrets():
    harmless = {"lr": 0.01, "optimiser.name": "adam", "amp": True, "max_tokens": 512, "use_auth_token": True}
    secret = {
        "wandb.api_key": "0123abcd",
        "db.password": 1234,
        "hub": "hf_" + "Ab1" * 12,
        "store": "postgres://me:hunter2@db/runs",
        "header": "Bearer abcdef123456",
    }
    assert run_of(harmless | secret).parameters == harmless


def test_only_a_number_is_taken_for_the_total():
    assert run_of({"max_steps": "auto", "steps": True}, 2).trace.goal is None
