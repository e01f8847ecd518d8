"""Tests wait on conditions, never on the clock."""

import asyncio
import inspect
import time


def until(condition, timeout=60, every=0.2):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for: {_source(condition)}"
        time.sleep(every)
    return value


async def eventually(condition, timeout=60, every=0.05):
    """Like `until`, while the event loop keeps running. The condition may be a coroutine function."""
    deadline = time.monotonic() + timeout
    while not (value := await found if inspect.isawaitable(found := condition()) else found):
        assert time.monotonic() < deadline, f"gave up waiting for: {_source(condition)}"
        await asyncio.sleep(every)
    return value


def _source(function):
    try:
        return inspect.getsource(function).strip()
    except (OSError, TypeError):
        return repr(function)
