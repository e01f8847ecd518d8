"""The clock behind the fixture `clock`. It moves only this process's time, and neither the probe's nor asyncio's."""

import time


class DrivenClock:
    """It runs like the system's clock until a test moves it."""

    def __init__(self):
        self._stopped_at = None
        self._wall_ahead = self._monotonic_ahead = 0

    def time(self):
        return (time.time() if self._stopped_at is None else self._stopped_at) + self._wall_ahead

    def monotonic(self):
        return time.monotonic() + self._monotonic_ahead

    def advance(self, seconds):
        self._wall_ahead += seconds
        self._monotonic_ahead += seconds

    def suspend(self, seconds):
        """Pass the time as a sleeping laptop does, on the wall clock alone."""
        self._wall_ahead += seconds

    def hurry(self, seconds):
        """Pass the time on the monotonic clock alone, so that what is due after an interval happens sooner."""
        self._monotonic_ahead += seconds

    def stop_at(self, moment):
        """Hold the wall clock at that moment. Intervals still pass, so work that is due after one still gets done."""
        self._stopped_at, self._wall_ahead = moment, 0
