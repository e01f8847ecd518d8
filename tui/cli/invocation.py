"""The options that every command shares. Imports wait until they are needed, to keep `--help` quick."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from svigil.backend.cluster import Cluster
    from svigil.backend.config import Config
    from svigil.backend.link import Prompter

T = TypeVar("T")


@dataclass
class Invocation:
    """A command gets this with `@click.pass_obj`."""

    host: str | None = None
    ssh_config: str | None = None
    config_path: Path | None = None
    since: str | None = None
    read_only: bool = False
    recover: bool = False
    so_far: dict[str, Any] = field(default_factory=dict)  # what `--json` prints beside an error

    def add(self, **flags: str | bool | None) -> None:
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
        config = load_config(self.config_path)
        since = Duration(max(1, parse_duration(self.since) if self.since else config.since))
        return structs.replace(config, since=since, read_only=config.read_only or self.read_only)

    def cluster(self, prompter: Prompter | None = None, host: str | None = None) -> Cluster:
        from svigil.backend.cluster import Cluster
        from svigil.backend.link.routes import choose_profile, link_to

        label, profile = choose_profile(self.config, host or self.host, self.ssh_config)
        return Cluster(link_to(profile, prompter), self.config, profile, label)

    def run(self, work: Callable[[Cluster], Awaitable[T]]) -> T:
        """Do some work on the cluster, asking on the terminal for whatever the login needs."""
        import asyncio

        from svigil.tui.cli.prompts import terminal_prompter

        results: list[T] = []  # not returned through asyncio.run, which on 3.11 builds its repr, however large

        async def connected() -> None:
            cluster = self.cluster(terminal_prompter())
            try:
                results.append(await work(cluster))
            finally:
                await cluster.close()

        asyncio.run(connected())
        return results[0]
