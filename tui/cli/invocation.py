"""The options that every command shares. Imports wait until they are needed, to keep `--help` quick."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from svigil.backend.errors import InputError, SvigilError

if TYPE_CHECKING:
    from svigil.backend.cluster import Cluster
    from svigil.backend.config import Config
    from svigil.backend.link import Prompter

T = TypeVar("T")
USER = click.Option(["--user", "users"], metavar="NAME", multiple=True, help="Show this colleague's jobs.")
ACCOUNT = click.Option(["--account", "accounts"], metavar="NAME", multiple=True, help="Show this account's jobs.")


@dataclass
class Invocation:
    """A command gets this with `@click.pass_obj`."""

    hosts: tuple[str, ...] = ()
    all_clusters: bool = False
    ssh_config: str | None = None
    config_path: Path | None = None
    since: str | None = None
    read_only: bool = False
    recover: bool = False
    users: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    so_far: dict[str, Any] = field(default_factory=dict)  # what `--json` prints beside an error

    def add(self, **flags: object) -> None:
        """Flags that were given after the command rather than before it."""
        vars(self).update({name: value for name, value in flags.items() if value})

    @property
    def cluster_flags(self) -> list[str]:
        """For a command that is suggested, since another cluster may have a job with the same id."""
        flags = {"--host": self.host, "--ssh-config": self.ssh_config, "--config": self.config_path}
        return [word for flag, value in flags.items() if value for word in (flag, str(value))]

    @cached_property
    def config(self) -> Config:
        """The config file, with the flags laid over it."""
        import logging

        from msgspec import structs

        from svigil.backend.config import load_config
        from svigil.backend.config.table import Duration
        from svigil.backend.model.units import parse_duration

        logging.getLogger("svigil").addHandler(logging.NullHandler())  # or warnings would land on the screen
        logging.getLogger("asyncio").setLevel(logging.ERROR)  # It warns of each write to a link that has just broken.
        config = load_config(self.config_path)
        since = Duration(max(1, parse_duration(self.since) if self.since else config.since))
        return structs.replace(config, since=since, read_only=config.read_only or self.read_only)

    @property
    def chosen(self) -> list[str | None]:
        """A host for each cluster. None is the default one."""
        if not self.all_clusters and not self.hosts[1:]:
            return [*self.hosts] or [None]
        from svigil.backend.link.routes import cluster_names

        known = cluster_names(self.config, self.ssh_config) if self.all_clusters else []
        if not known and not self.hosts:
            raise InputError("The config names no cluster", "Add each under [clusters.NAME], or give it with --host.")
        return list(dict.fromkeys(map(self.label_of, [*self.hosts, *known])))

    @property
    def host(self) -> str | None:
        host, *others = self.chosen
        if others:
            raise InputError("This command works on one cluster at a time", "Give one --host.")
        return host

    def choose(self, hosts: Iterable[str | None]) -> None:
        self.hosts = tuple(filter(None, hosts))
        self.all_clusters = False

    def label_of(self, host: str | None) -> str | None:
        from svigil.backend.link.routes import choose_profile

        return choose_profile(self.config, host, self.ssh_config)[0]

    def cluster(self, prompter: Prompter | None = None, host: str | None = None) -> Cluster:
        return self._cluster_at(host or self.host, prompter)

    def _cluster_at(self, host: str | None, prompter: Prompter | None) -> Cluster:
        from svigil.backend.cluster import Cluster
        from svigil.backend.link.routes import choose_profile, link_to

        label, profile = choose_profile(self.config, host, self.ssh_config)
        return Cluster(link_to(profile, prompter), self.config, profile, label)

    def run(self, work: Callable[[Cluster], Awaitable[T]]) -> T:
        """Do some work on the cluster, asking on the terminal for whatever the login needs."""
        [result] = self.run_on_each({self.host: work}).values()
        if isinstance(result, SvigilError):
            raise result
        return result

    def run_on_each(
        self, work: Mapping[str | None, Callable[[Cluster], Awaitable[T]]]
    ) -> dict[str | None, T | SvigilError]:
        """By host, all at the same time. Only their questions take turns."""
        import asyncio

        from svigil.tui.cli.prompts import terminal_prompter

        # Not returned through asyncio.run, which on 3.11 builds its repr, however large.
        results: dict[str | None, T | SvigilError] = {}
        ask = terminal_prompter()
        turn = asyncio.Lock()

        async def connected(host: str | None) -> None:
            async def ask_in_turn(question: str, secret: bool) -> str | None:
                assert ask
                async with turn:
                    return await ask(f"{host}: {question}" if len(work) > 1 else question, secret)

            cluster = self._cluster_at(host, ask and ask_in_turn)
            try:
                results[host] = await work[host](cluster)
            except SvigilError as error:
                results[host] = error
            finally:
                await cluster.close()

        async def everywhere() -> None:
            first, *others = work
            beside = [asyncio.create_task(connected(host)) for host in others]
            await connected(first)  # in the main task, which is the one that Ctrl-C cancels
            await asyncio.gather(*beside)

        asyncio.run(everywhere())
        return {host: results[host] for host in work}
