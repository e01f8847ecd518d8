"""Each use of Textual's private names, on a bare app, so that an upgrade of Textual fails here first."""

import asyncio
import inspect

import pytest
from textual.events import Key

from svigil.tui.textual_private import GuardedApp, GuardedScreen, XTermParser, owner_of, write_to_terminal


class Bare(GuardedApp):
    def __init__(self):
        super().__init__()
        self.bugs = []

    def handle_bug(self, error):
        self.bugs.append(type(error).__name__)

    def key_a(self):
        raise KeyError


class Cover(GuardedScreen):
    def ignores(self, message):
        return isinstance(message, Key) and message.key == "i"

    def key_s(self):
        raise IndexError

    key_i = key_s


async def test_errors_of_keys_and_workers_reach_the_app_and_it_goes_on():
    async def work():
        raise ValueError

    async with (app := Bare()).run_test() as pilot:
        await pilot.press("a", "a")
        await app.push_screen(Cover())
        await pilot.press("s", "i", "s")
        app.run_worker(work())
        await pilot.pause()
    assert app.bugs == ["KeyError", "KeyError", "IndexError", "IndexError", "WorkerFailed"]


async def test_the_first_recorded_error_fails_the_test():
    with pytest.raises(KeyError):  # noqa: PT012
        async with (app := Bare()).run_test():
            app.fail_test(KeyError())
            app.fail_test(IndexError())


async def test_an_abort_prints_its_report_and_exits_with_1(capsys):
    async with (app := Bare()).run_test():
        app.abort("the report")
    assert app.return_code == 1 and "the report" in capsys.readouterr().err


async def test_a_covered_screen_closes_with_its_result():
    results = []
    async with (app := Bare()).run_test() as pilot:
        await app.push_screen(below := Cover(), results.append)
        await app.push_screen(above := Cover())
        below.dismiss_covered("done")
        await pilot.pause()
        assert (results, app.screen_stack[1:], below.is_attached) == (["done"], [above], False)


async def test_work_that_never_began_is_closed():
    async with (app := Bare()).run_test() as pilot:
        app.run_worker(work := asyncio.sleep(0)).cancel()
        await pilot.pause()
        assert inspect.getcoroutinestate(work) == inspect.CORO_CLOSED


async def test_a_timer_has_an_owner():
    async with (app := Bare()).run_test():
        assert owner_of(app.screen.set_timer(60)) is app.screen


async def test_an_escape_sequence_reaches_the_driver(monkeypatch):
    written = []
    async with (app := Bare()).run_test():
        monkeypatch.setattr(app._driver, "write", written.append)
        write_to_terminal(app, "\x1b]2;title\x07")
        assert written == ["\x1b]2;title\x07"]


def test_the_parser_turns_input_into_keys():
    parser = XTermParser()
    assert [event.key for event in (*parser.feed("j\x1b[A"), *parser.tick())] == ["j", "up"]
