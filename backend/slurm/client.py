"""Runs Slurm's commands, sparingly: one answer serves all of a user's instances."""

import re
import zlib
from collections.abc import Sequence
from math import inf
from typing import Any

from msgspec import Struct

from svigil.backend.errors import HostError, NoSlurmError, SlurmError
from svigil.backend.link import Lane, Link, Output
from svigil.backend.model.units import DAY, MINUTE
from svigil.backend.probe.host import installation
from svigil.backend.probe.host.commands import NOT_FOUND
from svigil.backend.slurm.features import Features
from svigil.backend.slurm.sharing import Answer as Answer
from svigil.backend.slurm.sharing import SharedQuery
from svigil.backend.slurm.values import text
from svigil.backend.store import Store

# What makes Slurm's commands answer the same for everyone. Not for sbatch or srun, which pass their environment on.
NEUTRAL: dict[str, Any] = {
    "unset": ["SQUEUE_", "SACCT_", "SINFO_", "SCANCEL_", "SCONTROL_", "SSTAT_", "SPRIO_", "SSHARE_", "SLURM_CLUSTERS"],
    "env": {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"},
}
TIMEOUT = 45  # seconds for a query
MOST_QUERIES = 32  # whose answers are kept. Some name their jobs, so there are ever new ones.
_NO_CLUSTER = "This machine is not part of a cluster: use --host ALIAS, or try `svigil demo`."
_ADVICE = {
    "Unable to contact slurm controller|Socket timed out|Zero Bytes|standby mode|Rate limit exceeded": (
        "The Slurm controller is down or busy; running jobs are not affected."
    ),
    "accounting storage is disabled": "This cluster keeps no history of ended jobs.",
    "persistent connection|PersistInit|talking to the database|connect to database": "Slurm's accounting is down.",
    "Too wide of a date range|exceeds size limit": "Ask for a shorter time with --since.",
    "Could not establish a configuration source|Unable to process configuration file": _NO_CLUSTER,
}


class Site(Struct, frozen=True):
    """What `scontrol show config` says."""

    settings: dict[str, str]

    @classmethod
    def parse(cls, config: str) -> "Site":
        return cls(dict(re.findall(r"^(\w+) += (.*)$", config, re.MULTILINE)))

    @property
    def name(self) -> str:
        return self.settings.get("ClusterName", "cluster")

    @property
    def features(self) -> Features:
        return Features(tuple(map(int, re.findall(r"\d+", self.settings.get("SLURM_VERSION", ""))[:3])))

    @property
    def has_accounting(self) -> bool:
        return self.settings.get("AccountingStorageType", "").endswith("slurmdbd")

    @property
    def filters_jobs(self) -> bool:
        """A plugin of the site's may change or refuse each submission and each update."""
        return any(text(self.settings.get(name, "")) for name in ("JobSubmitPlugins", "CliFilterPlugins"))

    def enforces(self, what: str) -> bool:
        """Of what accounting holds: "qos", which a user may name, or "limits"."""
        return what in self.settings.get("AccountingStorageEnforce", "").split(",")

    @property
    def min_job_age(self) -> int:
        """Seconds for which the controller remembers an ended job."""
        return int(self.settings.get("MinJobAge", "300").split()[0])

    @property
    def over_time(self) -> float:
        """Seconds for which a job may run past its time limit. A partition can have its own OverTimeLimit."""
        return over_time_in(self.settings.get("OverTimeLimit", "0"))

    @property
    def appends_to_logs(self) -> bool:
        """A job that gives no `--open-mode` adds to its log, and does not empty it."""
        return self.settings.get("JobFileAppend", "").lower() in ("1", "yes")

    @property
    def has_slingshot(self) -> bool:
        return self.settings.get("SwitchType", "").endswith("hpe_slingshot")

    @property
    def counts_page_cache(self) -> bool:
        """Slurm's figures for memory include cached files, as with cgroup v2, which autodetection is taken to find."""
        return (
            self.features.counts_page_cache
            and self.settings.get("JobAcctGatherType", "").endswith("cgroup")
            and self.settings.get("CgroupPlugin") != "cgroup/v1"
            and "no_file_cache" not in self.settings.get("JobAcctGatherParams", "").lower()
        )

    def is_private(self, kind: str) -> bool:
        """Whether PrivateData keeps "jobs" of others, or "nodes", from an ordinary user."""
        return kind in self.settings.get("PrivateData", "").split(",")


def over_time_in(setting: str) -> float:
    """An OverTimeLimit in seconds, from `10 min`, `10` or `UNLIMITED`."""
    minutes = setting.partition(" ")[0]
    return int(minutes) * MINUTE if minutes.isdecimal() else inf


def failure_of(argv: Sequence[str], output: Output) -> SlurmError | None:
    """Slurm's own words, and what they mean."""
    advice = next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, output.stderr)), "")
    # An old sacct exits with errno, which a failed query can leave at 0. That must not read as "no jobs".
    if output.status == 0 and (output.stdout or not advice or argv[0] not in ("squeue", "sacct")):
        return None
    # After the settings it pings the controllers, and fails without a word if a rate limit turns that away.
    if list(argv) == ["scontrol", "show", "config"] and re.search(r"(?m)^SLURM_VERSION ", output.stdout):
        return None
    if output.status == NOT_FOUND:
        return NoSlurmError(
            f"No Slurm here: {argv[0]} was not found",
            "Run svigil on a login host or with --host ALIAS, or try `svigil demo`.",
        )
    lines = output.stderr.strip().splitlines() or [f"exit status {output.status}"]
    said = re.sub(rf"^{re.escape(argv[0])}: (error: )?", "", lines[-1])
    return (NoSlurmError if advice == _NO_CLUSTER else SlurmError)(f"{argv[0]}: {said}", advice)


class Slurm:
    def __init__(self, link: Link, poll_floor: float = 0) -> None:
        self.link = link
        self.poll_floor = poll_floor
        self.store = Store(link, self._cluster_folder)
        self.known_site: Site | None = None
        self._site_as_of = 0.0
        self._changed_at = 0.0  # when Slurm may last have been upgraded, which outdates the facts from before
        self._stands_alone = False  # it is known to be in no federation
        self._queries: dict[str, SharedQuery] = {}

    @property
    def sharing_problem(self) -> HostError | None:
        """Why the latest query could not be shared."""
        latest = max(self._queries.values(), key=lambda query: query.latest.asked_at, default=None)
        return latest.problem if latest else None

    async def run(self, argv: Sequence[str], **options: Any) -> Output:
        return await self.link.run(argv, **NEUTRAL, **options)

    async def ask(self, argv: Sequence[str], timeout: float = TIMEOUT) -> str:
        """A command's output now, for this instance alone."""
        output = await self.run(argv, timeout=timeout)
        if error := failure_of(argv, output):
            raise error
        return output.stdout

    async def shared(self, argv: Sequence[str], max_age: float) -> Answer:
        """An answer no older than `max_age`, whichever instance asked for it. Every timed query goes through here.

        The profile's floor holds unless `max_age` is 0, which is for a person's request or the check of an action.
        """
        return await self._shared(self.store, argv, max_age and max(max_age, self.poll_floor))

    async def fact(self, argv: Sequence[str]) -> str:
        """Output that hardly ever changes: asked for once a day and after an upgrade, and outlasting an outage."""
        return (await self._fact(self.store, argv)).stdout

    async def site(self) -> Site:
        return self.known_site or await self._read_site()

    async def notice_upgrade(self, controller_failed_at: float) -> None:
        """Read the site's settings again if Slurm's programs have been replaced, or the controller has been away.

        The first is told by a file's date, so the controller gets no request while all is well.
        """
        installed_at = await self.link.remote(installation.installed_at, Lane.COMMAND, 5)("scontrol")
        self._changed_at = max(self._changed_at, installed_at, controller_failed_at)
        if self._site_as_of < self._changed_at:
            await self._read_site()

    async def _read_site(self) -> Site:
        # Until this answers the cluster has no name, so the answer is filed under the login host's.
        answer = await self._fact(self.store.beside(self._host_folder), ["scontrol", "show", "config"])
        self._site_as_of = answer.answered_at or 0
        self.known_site = Site.parse(answer.stdout)
        return self.known_site

    async def _fact(self, store: Store, argv: Sequence[str]) -> Answer:
        answer = await self._shared(store, argv, min(DAY, max(1e-3, self.link.now() - self._changed_at)))
        if answer.failure and (answer.answered_at or 0) <= self._changed_at:
            answer = await self._shared(store, argv, max(self.poll_floor, 5))
        if answer.answered_at is None:
            answer.checked()
        return answer

    async def learn_of_federation(self) -> None:
        """One of each squeue's three requests asks whether there is one. Once a day is enough."""
        answer = await self.shared(["scontrol", "show", "federation"], DAY)
        self._stands_alone = not answer.failure and not answer.stdout.strip()

    def _cheapest(self, argv: Sequence[str]) -> Sequence[str]:
        return [*argv, "--local"] if argv[0] == "squeue" and self._stands_alone else argv

    async def _cluster_folder(self) -> str:
        return f"cluster-{(await self.site()).name}"  # on a login host it lies beside `local`, a name it may have

    async def _host_folder(self) -> str:
        host = await self.link.host()
        return f"login-{host.hostname}-{_digest([host.slurm_conf])}"

    async def _shared(self, store: Store, argv: Sequence[str], max_age: float) -> Answer:
        await store.root()  # connects, which sets the clock
        key = f"{argv[0]}-{_digest(argv)}"
        query = self._queries.pop(key, None) or SharedQuery(store, key, lambda: self.ask(self._cheapest(argv)))
        self._queries[key] = query  # The one that was used last goes to the end.
        if len(self._queries) > MOST_QUERIES:
            del self._queries[next(iter(self._queries))]
        return await query.answer(max_age)


def _digest(words: Sequence[str]) -> str:
    return f"{zlib.crc32(ascii(list(words)).encode()):08x}"
