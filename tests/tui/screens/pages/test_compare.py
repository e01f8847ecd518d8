from importlib import import_module
from types import SimpleNamespace

from svigil.tui.view.ranking import Line
from tests.tui.driver import demo


async def test_the_demos_sweep_is_ranked_filtered_and_its_losers_are_cancelled():
    async with demo(job="812", size=(80, 24)) as user:
        await user.sees("sweep")
        await user.press("v")
        await user.sees("val_loss ↓ best", "seed folded", "All 3 failures have bs=256", "at equal steps")
        assert next(line for line in user.screen.splitlines() if line.strip().startswith("1 ")).split()[1:4] == [
            "3e-4",
            "64",
            "adam",
        ]

        await user.sees("━━ 812_6, ")  # the cursor is on the winner, whichever run was read first

        await user.press("equals_sign")
        await user.sees("up to step")
        await user.press("equals_sign")
        await user.sees("at any step")
        await user.press("f", *"rate=1", "enter")
        await user.sees("No run has a parameter rate")
        await user.press("f", "ctrl+u", *"optimizer=sgd", "enter")
        await user.sees("optimizer=sgd · ", "64  sgd ")
        await user.press("space", "space", "c")

        await user.sees("Cancel 812_[2,4,8,10,14,16")


async def test_the_card_copies_its_paths_and_the_losers_are_pruned():
    async with demo(job="812") as user:
        await user.sees("sweep")
        await user.press("v")
        await user.sees("leading", "1 runs/812_6/version_0", "behind or diverged (frees")
        await user.press("1")
        await user.until(lambda: user.app.clipboard.endswith("/runs/812_6/version_0"))
        await user.press("4")
        await user.until(lambda: user.app.clipboard.startswith("python train.py"))
        await user.press("X")
        await user.sees(
            "Cancel 812_[", "812_5 lr=3e-3", "Judged by val_loss, where lower is better", "This frees", "y cancel"
        )
        await user.press("y")
        await user.sees("cancelled")


async def test_huge_and_tiny_losses_are_ranked_and_plotted(monkeypatch):
    floors = (1e308, 1.7e308, -1e308, 1e-320, float("inf"), float("nan"))
    story = import_module("svigil.backend.demo.story")
    monkeypatch.setattr(story, "_SETTINGS", [(lr, 64, "adam", floor) for lr, floor in enumerate(floors)])
    async with demo(job="812_6") as user:
        await user.sees("loss 1e+308")
        await user.press("p")
        await user.sees("× too large")
        await user.press("o", "L")
        await user.sees("others", "log scale")
        await user.press("escape", "v")
        await user.sees("24 runs", " 1e+308", "1.7e+308")


async def test_the_demos_hung_task_can_be_looked_into():
    async with demo(job="812_7") as user:
        await user.sees("812_7")
        await user.press("I")
        await user.sees("it is blocked on a file", "__getitem__ (data.py:41)")


def test_a_groups_last_is_a_mean_like_its_best():
    curves = ([(1, 3.0), (2, 1.0)], [(1, 2.0), (2, 4.0)], [])
    runs = [SimpleNamespace(curve=curve, best_step=step) for curve, step in zip(curves, (2, 1, None), strict=True)]
    line = Line(1, {}, runs, 1.5)
    assert (line.last, line.best_step) == (2.5, 1)
