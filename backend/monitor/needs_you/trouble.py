"""One task that needs the user."""

from typing import NamedTuple

from svigil.backend.model.jobs import Task
from svigil.backend.model.reading import Reading
from svigil.backend.model.verdict import Verdict


class Trouble(NamedTuple):
    task: Task
    reading: Reading
    verdict: Verdict

    @property
    def kind(self) -> str:
        return self.verdict.trouble

    @property
    def seconds(self) -> float:
        """How long it has been silent or idle."""
        return self.reading.silence.seconds if self.reading.silence else self.reading.idle_for
