"""The monitor's keys and layout, on the simulated cluster."""

import pytest

from svigil.backend.config import Config, config_dir
from svigil.themes.palette import load_palettes, starting_theme
from tests.tui.driver import demo

TROUBLES = (
    "GPU out of memory",
    "Loss is NaN",
    "Silent for",
    "Will time out",
    "Never starts",
    "Crashed",
    "15] · packed",
)


async def test_every_trouble_shows_with_no_key_and_its_evidence_with_one():
    async with demo() as user:
        await user.sees("simulated", "16/32", "1 step failed", "never starts: 812_3", "12 at a time", *TROUBLES)
        await user.press("1")
        await user.sees("logs/sweep-812_3.out", "▌torch.OutOfMemoryError", "812_3  failed")
        await user.press("1")
        await user.sees("logs/sweep-812_9.out")
        await user.press("d")
        await user.until(lambda: "GPU out of memory" not in user.screen)
        await user.press("c")
        await user.sees("Cancel 812_9")  # not the whole array


@pytest.mark.parametrize("size", [(80, 24), (60, 15)])
async def test_a_small_terminal_keeps_every_part(size):
    async with demo(size=size) as user:
        await user.sees("Needs you", "6 need you", "24 tasks", "finish", "logs/sweep-812_2.out", "/2000 [")
        await user.sees("r requeue  t trouble  v compare", "? help", "q quit")
        await user.press("tab", "tab", "z")
        await user.sees("evaluation at 200:")
        assert "Needs you" not in user.screen


async def test_the_footer_has_the_keys_for_what_is_selected():
    async def footer_after(*keys, starts):
        await user.press(*keys)
        await user.until(lambda: user.screen.splitlines()[-1].startswith(f" {starts}"))
        return user.screen.splitlines()[-1]

    async with demo() as user:
        await user.sees(*TROUBLES)
        assert "requeue" not in await footer_after("down", "down", starts="W why  m change  c cancel")
        assert "cancel" not in await footer_after("end", starts="p plot")
        await footer_after("4", starts="I inspect  d dismiss")
        assert "extend" not in await footer_after("1", starts="r requeue once fixed  d dismiss")
        await footer_after("enter", starts="n next error  / find")
        await footer_after("escape", "space", starts="c cancel 1 marked")


async def test_no_size_is_too_small_or_too_large():
    async with demo() as user:
        await user.sees(*TROUBLES)
        for size in [(1, 1), (12, 4), (30, 8), (300, 90), (120, 35)]:
            await user.pilot.resize_terminal(*size)
            await user.press("tab", "down")
        await user.sees(*TROUBLES)


async def test_keys_and_the_mouse_move_in_the_grid_and_the_log_follows():
    async with demo() as user:
        await user.sees(*TROUBLES)
        await user.press("l", "j")
        await user.sees("logs/sweep-812_12.out", "will time out")
        assert await user.pilot.click(user.board.grid, offset=(1, 3)), user.screen
        await user.sees("812_20  pending", "held back by the array's throttle")
        visited = []
        for _ in range(10):
            await user.press("t")
            visited.append(user.board.selection.task.id)
        assert visited == ["811.2", "813", "805", "812_3", "812_5", "812_7", "812_9", "812_11", "812_12", "812_15"]


async def test_the_cursor_stays_on_its_job_through_sorting_and_filtering():
    async with demo() as user:
        await user.sees("packed")
        await user.press("down")
        for order in ("by newest", "by name"):
            await user.press("s")
            await user.sees(order)
            assert user.board.selection.job.name == "packed"
        await user.type("fpending")
        await user.press("enter")
        await user.sees("filter: pending")
        assert [job.name for job in user.board.selection.jobs] == ["evaluate", "finetune", "sweep"]
        await user.press("escape")
        await user.sees("tokenize")


async def test_details_help_and_the_palette_open_and_close():
    async with demo(job="811.2") as user:
        await user.sees("811.2  run_c")
        await user.press("i")
        await user.sees("run_c-811.out", "1 GPU", "#SBATCH --job-name=packed")
        await user.press("escape", "?")
        await user.sees("Next troubled task", "stalled")
        await user.press("escape", "ctrl+p")
        await user.type("sort the")
        await user.sees("Sort the jobs")
        await user.press("enter")
        await user.sees("by newest")


async def test_a_remapped_key_works_and_shows_while_the_old_one_does_nothing():
    async with demo(Config(keys={"sort": "ctrl+o", "cancel": "x", "compare": "V"}, read_only=True)) as user:
        await user.sees("sweep", "V compare", "read-only")
        assert "cancel" not in user.screen.splitlines()[-1]
        await user.press("s", "ctrl+o", "x")
        await user.sees("by newest", "actions are off")


async def test_the_chosen_theme_is_remembered_and_may_be_the_users_own():
    (config_dir() / "themes").mkdir(parents=True)
    (config_dir() / "themes/mine.toml").write_text('dark = false\naccent = "#aa00aa"\n')
    async with demo() as user:
        for theme in ("light", "colorblind", "terminal", "mine"):
            await user.press("T")
            await user.sees("sweep")
            await user.until(lambda theme=theme: starting_theme(load_palettes(), None) == theme)
    async with demo() as user:
        assert (user.app.inks["accent"].color.name, user.app.inks[""].bgcolor.name) == ("#aa00aa", "#fafafa")


async def test_requeue_extend_and_cancel_work_on_the_simulated_cluster():
    async def act(*keys, plan):
        await user.press(*keys)
        await user.sees(plan)
        await user.press("y")
        await user.sees("enter close")
        await user.press("enter")

    async with demo() as user:
        await user.sees(*TROUBLES)
        await act("r", plan="requeuehold '812_[3,9,15]'")
        await user.until(lambda: "3 failed" not in user.screen and "Never starts" not in user.screen)
        await act("5", "e", plan="Raise the limit of 812_[11,12]")
        await user.until(lambda: "Will time out" not in user.screen)
        await act(
            "escape", "right", "home", "right", "right", "space", "right", "space", "c", plan="scancel '812_[2,4]'"
        )
        await user.sees("⊘ 2", "⊘ 4")


async def test_a_comma_can_be_bound_and_two_keys_can_be_swapped():
    async with demo(Config(keys={"zoom": ",", "cancel": "r", "requeue": "c"})) as user:
        await user.sees(*TROUBLES)
        await user.press("1", "r")
        await user.sees("Cancel 812_")
        await user.press("escape", "c")
        await user.sees("Requeue 812_")
        await user.press("escape", "tab", ",")
        await user.until(lambda: "Requeue 812_" not in user.screen and "Needs you" not in user.screen)
