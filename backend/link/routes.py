"""From what the user typed to a profile, and from a profile to a link."""

import os
import re
from contextlib import suppress

from msgspec import structs

from svigil.backend.config import Config, Profile
from svigil.backend.errors import InputError
from svigil.backend.link import isambard
from svigil.backend.link.link import Link
from svigil.backend.link.transport import LocalTransport, Prompter


def choose_profile(config: Config, host: str | None, ssh_config: str | None) -> tuple[str | None, Profile]:
    """The cluster's label (None: Slurm's own name for it) and profile. `host` is a profile's name or an ssh alias."""
    label = host or config.default_cluster
    if label and label not in config.clusters:  # a cluster's rules hold under its alias too, and in any case
        by_alias = {profile.host.lower(): name for name, profile in reversed(config.clusters.items()) if profile.host}
        by_name = {name.lower(): name for name in (isambard.NAME, *config.clusters)}
        label = (by_name | by_alias).get(label.lower(), label)
    profile = config.clusters.get(label or "") or Profile(host=label)
    ssh_config = ssh_config or profile.ssh_config
    profile = structs.replace(profile, ssh_config=ssh_config and os.path.expanduser(ssh_config))
    if profile.host:
        _check_arguments(profile.host, profile.ssh_config)
    return isambard.recognise(config, label, profile) or (label, profile)


def _check_arguments(host: str, ssh_config: str | None) -> None:
    """Left to ssh, these mistakes would pass for an outage, and be waited out."""
    if re.search(r"^-|\s", host):
        raise InputError(f"{host!r} is not an ssh alias", "Give the one word that you give to ssh, such as me@hpc.")
    if ssh_config and ssh_config != "none" and not os.path.exists(ssh_config):
        raise InputError(f"There is no ssh config {ssh_config}", "Check --ssh-config, or `ssh_config` in the profile.")


def cluster_names(config: Config, ssh_config: str | None = None) -> list[str]:
    """What the user can switch between. Each is a `host` for `choose_profile`, and the label that it returns."""
    names = [*config.clusters, *filter(None, [config.default_cluster]), *isambard.names(ssh_config)]
    labels = []
    hosts = set()
    for name in names:
        with suppress(InputError):  # a name that stands for several aliases, each of which is listed
            label, profile = choose_profile(config, name, ssh_config)
            if name in config.clusters or profile.host not in hosts:
                labels.append(label or name)
            hosts.add(profile.host)
    return labels


def link_to(profile: Profile, prompter: Prompter | None = None) -> Link:
    """Without a prompter, a login that needs an answer fails instead."""
    if not profile.host:
        return Link(LocalTransport(), setup=profile.setup)
    from svigil.backend.link.ssh.transport import SshTransport

    return Link(SshTransport(profile.host, profile, prompter), setup=profile.setup)
