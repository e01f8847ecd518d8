from svigil.backend.errors import SvigilError
from svigil.tui.screens.pages import capacity, history
from tests.tui.driver import demo


async def refuse(*_):
    raise SvigilError("Slurm is away")


async def test_a_refresh_that_fails_leaves_the_last_answer_below_the_problem(monkeypatch):
    async with demo() as user:
        await user.app.push_screen(page := capacity.CapacityScreen(user.app.sessions[0]))
        await user.until(lambda: len(page.lines(80)) > 2)
        answer = page.lines(80)[1:]
        with monkeypatch.context() as patch:
            patch.setattr(capacity, "capacity", refuse)
            await user.press("R")
            await user.sees("Slurm is away")
        assert len(page.lines(80)) == len(answer) + 2
        await user.press("R")
        await user.until(lambda: len(page.lines(80)) == len(answer) + 1)


async def test_a_period_that_could_not_be_read_is_read_again_when_its_turn_comes(monkeypatch):
    asked = []

    def read(_, seconds):
        asked.append(seconds)
        return refuse()

    monkeypatch.setattr(history, "report_on_period", read)
    async with demo() as user:
        await user.app.push_screen(history.HistoryScreen(user.app.sessions[0], None))
        for count in range(1, 5):
            await user.until(lambda count=count: len(asked) == count)
            await user.sees("Slurm is away")
            await user.press("tab")
    assert asked[:4] == [*history.PERIODS, history.PERIODS[0]]
