"""From what the user typed to a profile, and from a profile to a link."""

from msgspec import structs

from svigil.backend.config import Config, Profile
from svigil.backend.errors import LinkError
from svigil.backend.link.link import Link
from svigil.backend.link.transport import LocalTransport, Prompter


def choose_profile(config: Config, host: str | None, ssh_config: str | None) -> tuple[str | None, Profile]:
    """The cluster's label (None: Slurm's own name for it) and profile. `host` is a profile's name or an ssh alias."""
    label = host or config.default_cluster
    profile = config.clusters.get(label or "") or Profile(host=label)
    return label, structs.replace(profile, ssh_config=ssh_config or profile.ssh_config)


def link_to(profile: Profile, prompter: Prompter | None = None) -> Link:
    """Without a prompter, a login that needs an answer fails instead."""
    if profile.host:
        raise LinkError("No ssh transport")
    return Link(LocalTransport())
