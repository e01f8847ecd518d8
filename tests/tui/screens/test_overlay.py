"""Keys that come too early, too quickly or too late."""

import asyncio
import inspect
from functools import partial

import pytest
from rich.style import Style
from textual.events import Click
from textual.widgets import OptionList

from svigil.backend.compare.sweep import Sweep
from svigil.backend.config import Config
from svigil.backend.demo import simulated_cluster
from svigil.tui.screens.base import Dialog
from svigil.tui.screens.dialogs.choice import ChoiceScreen
from svigil.tui.screens.dialogs.prompt import PromptScreen
from svigil.tui.screens.registry import SCREENS
from svigil.tui.session import Session
from tests.tui.driver import demo

MOVES = ["up", "space", "enter", "pageup", "c", "ctrl+end", "r", "pagedown", "down", "left", "end", "k", "j", "up"]


def depth(user):
    """How many screens lie above the monitor."""
    return len(user.app.screen_stack) - 2


async def test_the_cursor_keys_do_nothing_in_a_table_that_a_filter_has_emptied():
    async with demo(job="812") as user:
        await user.sees("sweep")
        await user.press("v")
        await user.sees("━━ 812_6, ")
        await user.press("f", *"lr>99", "enter")
        await user.sees("0 runs")
        await user.press(*MOVES)
        await user.press("f", "ctrl+u", "enter")
        await user.sees("24 runs", "━━ 812_6, ")


async def test_the_cursor_keys_do_nothing_before_the_table_has_loaded(monkeypatch):
    monkeypatch.setattr(Sweep, "refresh", lambda *_: asyncio.Event().wait())
    async with demo(job="812") as user:
        await user.sees("sweep")
        await user.press("v", *MOVES)
        await user.sees("Compare", "Reading…")


@pytest.mark.parametrize(("page", "left"), [([], 0), (["v"], 1)])
async def test_a_question_that_is_answered_three_times_closes_only_itself(page, left):
    async with demo(job="812") as user:
        await user.sees("sweep")
        await user.press(*page, "f")
        await user.burst("enter", "enter", "enter")
        await user.until(lambda: depth(user) <= left)
        await user.pilot.pause()
        assert depth(user) == left


async def test_the_palette_runs_a_command_once_however_often_it_is_chosen():
    async with demo() as user:
        await user.sees("sweep")
        await user.press("colon", *"Journal of")
        await user.until(lambda: "Journal of actions" in user.screen and "Zoom" not in user.screen)
        await user.burst(*["enter"] * 6)
        await user.sees("has not acted")
        assert depth(user) == 1


async def test_the_page_keys_do_nothing_in_a_list_that_has_no_room():
    async with demo(size=(3, 2)) as user:
        await user.app.push_screen(ChoiceScreen("Which", ["one", "two"]))
        await user.press("pagedown", "pageup", "escape")
        await user.burst("colon", "pagedown", "pageup")
        await user.press("pagedown", "escape")
        await user.until(lambda: depth(user) == 0)


async def test_a_click_on_a_command_that_the_search_has_just_removed_does_nothing():
    async with demo() as user:
        await user.press("colon")
        await user.sees("Ask Slurm now")
        commands = user.app.screen.query_one(OptionList)
        commands.post_message(Click(commands, 1, 1, 0, 0, 1, False, False, False, style=Style(meta={"option": 3})))
        commands.clear_options()
        await user.pilot.pause()
        assert depth(user) == 1


async def test_work_that_is_cancelled_before_it_begins_leaves_nothing_to_warn_of():
    async with demo() as user:
        await user.app.push_screen(dialog := ChoiceScreen("Which", ["one"]))
        dialog.run_worker(work := asyncio.sleep(0))
        dialog.dismiss()
        await user.until(lambda: inspect.getcoroutinestate(work) == inspect.CORO_CLOSED, timeout=30)


async def test_a_dialog_that_closes_under_a_password_prompt_leaves_the_prompt_open():
    results = []
    async with demo() as user:
        await user.app.push_screen(below := ChoiceScreen("Which", ["one"]), results.append)
        await user.app.push_screen(PromptScreen("Password:", True), results.append)
        below.dismiss("one")
        await user.press("p", "w", "enter")
        await user.until(lambda: len(results) == 2)
        assert (results, depth(user), below.is_attached) == (["one", "pw"], 0, False)


async def test_any_screen_can_be_closed_before_it_has_its_widgets():
    async with demo(job="812_2") as user:
        await user.sees("812_2")
        openers = [
            *(partial(user.board.action_open, name) for name in SCREENS),
            partial(user.board.action_act, "requeue"),
            partial(user.app.push_screen, PromptScreen("Password:", True)),
            user.app.action_command_palette,
        ]
        for open_screen in openers:
            open_screen()
            screen = user.app.screen
            screen.dismiss()
            await user.until(lambda screen=screen: not screen.is_attached)
        assert depth(user) == 0


async def test_a_prompt_that_opens_as_the_user_quits_is_no_error():
    async with demo() as user:
        await user.sees("sweep")
        user.app.push_screen(PromptScreen("Password:", True))
        user.app.exit()
    assert user.app.return_code == 0


async def test_a_page_that_opens_as_the_cluster_is_switched_goes_with_the_old_cluster():
    with simulated_cluster(Config()) as (cluster, simulation):
        async with demo(others={"other": lambda: Session(lambda _: cluster, simulation=simulation)}) as user:
            await user.sees("sweep")
            old = user.board
            await user.press("C")
            user.app.screen.dismiss("other")
            old.action_help()
            await user.until(lambda: not old.is_attached, timeout=30)
            await user.sees("sweep")
            assert depth(user) == 0


async def test_a_dialogs_work_ends_before_its_widgets_go():
    class Busy(Dialog):
        def body(self):
            return ()

        def on_mount(self):
            self.worker = self.run_worker(self.keep_retitling)

        async def keep_retitling(self):
            while True:
                self.set_title("Busy")
                await asyncio.sleep(0)

    async with demo() as user:
        await user.app.push_screen(busy := Busy(""))
        await user.sees("Busy")
        busy.dismiss()
        await user.until(lambda: busy.worker.is_finished)
        assert busy.worker.is_cancelled and not user.app.bug_reports
