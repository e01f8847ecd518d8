"""Drives the real app as a user would: keys in, text on the screen out."""

import asyncio
from contextlib import asynccontextmanager

from textual import events

from svigil.backend.config import Config
from svigil.backend.model.ids import JobRef
from svigil.tui.app import Svigil
from svigil.tui.session import Session
from tests.waiting import eventually


class User:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def board(self):
        """The monitor's own screen, whatever lies above it."""
        return self.app.screen_stack[1]

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def burst(self, *keys):
        """Press the keys as a terminal delivers them from quick fingers: all before the first has had its effect."""
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await self.pilot.pause()

    async def type(self, text):
        await self.pilot.press(*text)

    async def sees(self, *texts, timeout=90):
        await self.until(lambda: all(text in self.screen for text in texts), timeout, f"never saw {texts}")

    async def until(self, condition, timeout=90, complaint=""):
        try:
            value = await eventually(lambda: condition() or self.app.return_code is not None, timeout, every=0.1)
            assert self.app.return_code is None, "the app has ended"
            return value
        except AssertionError as error:
            raise AssertionError(f"{complaint or error}\n{self.screen}") from None


@asynccontextmanager
async def monitor(connect, job=None, size=(120, 35), interval=1, others=None, beside=(), **options):
    """`connect` makes the Cluster, as `lab.cluster` does. It polls each `interval` seconds; None is the real pace."""
    session = Session(lambda _: connect(), [JobRef.parse(job)] if job else [], interval=interval, **options)
    app = None
    try:
        app = Svigil([session, *beside], others)
        async with app.run_test(size=size, notifications=True) as pilot:
            yield User(app, pilot)
    finally:
        for each in app.sessions if app else [session]:
            await asyncio.to_thread(each.close)


@asynccontextmanager
async def demo(config=None, **options):
    """The monitor on the simulated cluster, which needs no lab."""
    from svigil.backend.demo import simulated_cluster

    with simulated_cluster(config or Config()) as (cluster, simulation):
        async with monitor(lambda: cluster, simulation=simulation, **options) as user:
            yield user
