import pytest

from svigil.backend.compare import metrics
from svigil.backend.compare.findings import findings
from svigil.backend.forecast.finish import finish_of
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.progress import Forecast
from svigil.backend.model.reading import Reading
from svigil.backend.model.snapshot import Snapshot
from svigil.backend.model.verdict import Outcome


@pytest.mark.parametrize(
    ("names", "first", "goal"),
    [
        (["epoch", "lr", "train/loss", "val/acc", "test/loss"], "val/acc", "max"),
        (["loss", "grad_norm", "eval_accuracy", "eval_loss", "eval_runtime"], "eval_loss", "min"),
        (["lr", "interval", "episode_reward"], "episode_reward", "max"),
        (
            ["Eval_MaxReturn", "Eval_StdReturn", "Eval_AverageReturn", "Train_AverageReturn"],
            "Eval_AverageReturn",
            "max",
        ),
        (["eval/max_reward", "eval/min_reward", "eval/episode_reward_mean"], "eval/episode_reward_mean", "max"),
        (["val_con_loss", "val_total", "val_kl_loss", "train_total"], "val_total", "min"),
        (["val/kl_loss", "val/total_loss"], "val/total_loss", "min"),
        (["best_val_loss", "val_loss_epoch", "val_ce_loss"], "val_loss_epoch", "min"),
        (["train_loss_step", "train_loss_epoch", "test_acc"], "train_loss_epoch", "min"),
    ],
)
def test_the_metric_and_its_direction(names, first, goal):
    assert (metrics.offered([names])[0], metrics.goal_of(first)) == (first, goal)


def runs(failed, fine):
    return [(Outcome.FAILED, {"bs": bs}) for bs in failed] + [(Outcome.SUCCEEDED, {"bs": bs}) for bs in fine]


def test_a_finding_needs_more_than_chance():
    assert findings(runs([256] * 3, [64] * 9)) == ["All 3 failures have bs=256, and no other run has."]
    assert findings(runs([256] * 2, [64] * 2)) == findings(runs([64] * 3, [64] * 8 + [256])) == []


def test_a_sweep_ends_when_its_waiting_tasks_have_had_their_turns():
    running = [
        Task(id=f"8_{n}", job_id="8", phase=Phase.RUNNING, started=start, time_limit=3600)
        for n, start in enumerate((0, 400))
    ]
    waiting = Task(id="8_[2-4]", job_id="8", spans=(range(2, 5),), time_limit=3600)
    readings = {task.id: Reading(forecast=Forecast(runtime=600)) for task in running}

    finish = finish_of([*running, waiting], Snapshot(cluster="c", taken_at=500, readings=readings))

    assert finish.seconds == 100 + 2 * 600 and "2 tasks at a time" in finish.assumption
    assert finish_of([*running, waiting], Snapshot(cluster="c", taken_at=500)) is None
