"""Reads accounting without gaps: in full once, and then in overlapping windows that all instances share.

The controller keeps what it could not hand to the database, and hands it in later under the original times. So after
an outage or a delay, the window stays open and the jobs concerned are read again a few times.
"""

from collections.abc import Sequence
from math import inf

from svigil.backend.errors import SlurmError
from svigil.backend.model.jobs import Task
from svigil.backend.model.units import DAY
from svigil.backend.slurm import values
from svigil.backend.slurm.client import Slurm
from svigil.backend.slurm.queue import sacct
from svigil.backend.slurm.queue.lost_timeouts import with_timeouts
from svigil.backend.slurm.queue.periods import is_too_long, shorter_period
from svigil.backend.slurm.queue.row_cache import RowCache, check_size
from svigil.backend.slurm.queue.site_rules import Graces

LAG = 60  # seconds by which accounting may ordinarily trail the controller
RECENT = 240  # the shortest window. A longer one is this times a power of four, so that it too can be shared.
RECHECKS = (10, 60, 240)
HISTORY_TIMEOUT = 180
# Unless states are named, sacct leaves out what was cancelled before it became eligible.
_EVERY_STATE = "PD,R,S,CA,CD,F,TO,NF,PR,BF,DL,OOM,RQ"


class SacctFeed:
    def __init__(self, slurm: Slurm, graces: Graces) -> None:
        self.exist = True
        self.whole_until = 0.0  # nothing before this, less LAG, is missing
        self.read_at = 0.0
        self.longest_period = inf  # until the site refuses one
        self._slurm = slurm
        self._graces = graces
        self._rows = RowCache()
        self._rechecks: list[float] = []

    @property
    def is_far_behind(self) -> bool:
        return self._slurm.link.now() - self.whole_until > min(DAY / 2, self.longest_period / 4 - LAG)

    @property
    def in_doubt(self) -> bool:
        return bool(self._rechecks)

    def doubt(self) -> None:
        self._rechecks = [self._slurm.link.now() + delay for delay in RECHECKS]

    def take_recheck(self) -> bool:
        """Whether one is due."""
        now = self._slurm.link.now()
        if is_due := self.in_doubt and self._rechecks[0] <= now:
            self._rechecks = [now + delay for delay in RECHECKS[len(RECHECKS) - len(self._rechecks) + 1 :]]
        return is_due

    def advance(self, moment: float) -> None:
        if not self.in_doubt:
            self.whole_until = max(self.whole_until, moment)

    async def of_last(self, seconds: float) -> list[Task]:
        """Or of as much of that time as the site allows."""
        fields = await sacct.available(self._slurm)
        while True:
            period = min(seconds, self.longest_period)
            try:
                output = await self._history(fields, *sacct.of_last(period), f"--state={_EVERY_STATE}")
            except SlurmError as error:
                self.longest_period = await shorter_period(self._slurm, period, error)
            else:
                return await with_timeouts(self._slurm, self._graces, sacct.parse(output, fields))

    async def of_jobs(self, job_ids: Sequence[str]) -> list[Task]:
        """Only the user's. Not by `--user`, which misses a job for some seconds after its start."""
        if not job_ids:
            return []
        fields = [*await sacct.available(self._slurm), "User"]
        user = (await self._slurm.link.host()).user
        tasks = []
        owner = user
        for row in values.rows(await self._history(fields, *sacct.of_jobs(job_ids)), fields):
            owner = row["User"] or owner  # a step has none, and follows its job
            if owner.lower() == user.lower() and (task := sacct.task_in(row)):  # the database may fold its case
                tasks.append(task)
        return await with_timeouts(self._slurm, self._graces, tasks)

    async def news(self, max_age: float) -> list[Task]:
        """The rows that have changed."""
        fields = await sacct.available(self._slurm)
        window = RECENT
        while window < self._slurm.link.now() - self.whole_until + LAG:
            window *= 4
        answer = await self._slurm.shared(sacct.command(fields, *sacct.of_last(window, pending_too=False)), max_age)
        if answer.error and is_too_long(answer.error):  # the next poll is then far behind, and reads the history
            self.longest_period = await shorter_period(self._slurm, window, answer.error)
        _, changed = self._rows.parse(answer.checked(), len(fields), lambda row: sacct.parse(row, fields))
        self.read_at = answer.asked_at
        return await with_timeouts(self._slurm, self._graces, changed)

    async def _history(self, fields: Sequence[str], *filters: str) -> str:
        output = await self._slurm.ask(sacct.command(fields, *filters), timeout=HISTORY_TIMEOUT)
        check_size(output, len(fields))
        return output
