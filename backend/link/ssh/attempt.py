"""One try at logging in: its questions to the user, and its deadline, which waits for them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from svigil.backend.errors import LinkError
from svigil.backend.link.transport import Prompter, UnansweredError

AFTER_ANSWER = 90  # the answer may have sent a push to a phone
FOR_ANSWER = 600


class LoginAttempt:
    def __init__(self, prompter: Prompter | None) -> None:
        self.prompter = prompter
        self.asked = False
        self.unanswered: str | None = None  # the question that was declined, or that nobody could be asked
        self._deadline: asyncio.Timeout | None = None
        self._awaits_approval = False

    @asynccontextmanager
    async def within(self, seconds: float, host: str) -> AsyncIterator[None]:
        self._awaits_approval = False
        try:
            async with asyncio.timeout(seconds) as self._deadline:
                yield
        except TimeoutError:
            if self._awaits_approval:
                raise UnansweredError(f"The login to {host} was not approved in time") from None
            raise LinkError(f"ssh: no answer from {host}: Connection timed out") from None
        finally:
            self._deadline = None

    def await_approval(self) -> None:
        """The server may now ring the user's phone without a word, and must not be made to do so all night."""
        self._awaits_approval = True
        self._extend(AFTER_ANSWER)

    async def ask(self, question: str, secret: bool) -> str | None:
        """Once one question has gone unanswered, no more are asked."""
        if self.unanswered is not None:
            return None
        self.unanswered = question
        if not self.prompter:
            return None
        self.asked = True
        self._extend(FOR_ANSWER)
        answer = await self.prompter(question, secret)
        self._extend(AFTER_ANSWER)
        if answer is not None:
            self.unanswered = None
        return answer

    def _extend(self, seconds: float) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + seconds)
