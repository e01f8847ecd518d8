"""When a login may be tried again."""

import math
from collections.abc import Callable

from svigil.backend import clock
from svigil.backend.errors import LinkError
from svigil.backend.link.transport import RefusedError, UnansweredError

# The first pause and the longest, in seconds. It doubles with each failure of the same kind.
PAUSES = {LinkError: (1, 60), RefusedError: (120, 1800), UnansweredError: (math.inf, math.inf)}
FLAPS = 10  # a link that drops this often within FLAP_WINDOW waits too
FLAP_WINDOW = 60


class Backoff:
    """The wall clock is used, since time asleep counts."""

    def __init__(self, credentials: Callable[[], object]) -> None:
        self.failure: LinkError | None = None
        self._credentials = credentials
        self._tried: object = None
        self._pause = 0.0
        self._since = -math.inf
        self._drops: list[float] = []

    def check(self) -> None:
        """Raise the last failure again if it is too soon."""
        now = clock.now()
        if self.failure and abs(now - self._since) < self._pause and self._credentials() == self._tried:
            raise self.failure.with_traceback(None)
        if len(self._drops) == FLAPS and abs(now - self._drops[0]) < FLAP_WINDOW:
            raise LinkError("The link to the login host keeps dropping")

    def failed(self, failure: LinkError) -> None:
        first, longest = PAUSES[type(failure)]
        self._pause = min(longest, self._pause * 2) if type(failure) is type(self.failure) else first
        self.failure = failure
        self._since = clock.now()
        self._tried = self._credentials()

    def succeeded(self) -> None:
        self.failure = None

    def dropped(self) -> None:
        self._drops = [*self._drops, clock.now()][-FLAPS:]

    def waive(self) -> None:
        self._since = -math.inf
        self._drops = []
