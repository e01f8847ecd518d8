"""The built-in profile of Isambard, whose rules can cost a user their account."""

import os
import re

from msgspec import structs

from svigil.backend.config import Config, Profile
from svigil.backend.config.table import Duration
from svigil.backend.errors import InputError
from svigil.backend.model.units import DAY

NAME = "isambard"
LANDMARK = "/tools/brics"  # a folder that its hosts have
RULES = Profile(
    max_time=Duration(DAY),
    poll_floor=Duration(60),
    renew="clifton auth",
    end_with_certificate=True,
    scratch="$SCRATCHDIR",
    project="$PROJECTDIR",
)
AI = structs.replace(RULES, max_gpus=32, cpus_per_gpu=72)
_HOST = re.compile(r"\.isambard(\.ac\.uk)?$", re.IGNORECASE)
_WITHOUT_GH200 = re.compile(r"\.(3|macs3?)\.isambard$", re.IGNORECASE)


def names(ssh_config: str | None) -> list[str]:
    return [NAME] if os.path.isdir(LANDMARK) else list(_projects(_aliases(ssh_config)).values())


def recognise(config: Config, label: str | None, profile: Profile) -> tuple[str, Profile] | None:
    """If the cluster is Isambard: a short label, and the user's own settings laid over the built-in ones."""
    if not profile.host or (profile.host == NAME and label not in config.clusters):
        if os.path.isdir(LANDMARK):
            own = config.clusters.get(label or NAME, Profile())
            return label or NAME, _over(AI, structs.replace(own, host=None))
        if label != NAME:
            return None
    aliases = _aliases(profile.ssh_config)
    projects = _projects(aliases)
    host = profile.host or NAME
    if host not in aliases:
        host = _only(projects) if host == NAME else {short: alias for alias, short in projects.items()}.get(host, host)
    if label != NAME and not any(map(_HOST.search, [host, *aliases.get(host, [])])):
        return None
    if label not in config.clusters:
        label = NAME if list(projects) == [host] else projects.get(host, host)
        if (own := config.clusters.get(NAME, Profile())).host in (None, host):
            profile = structs.replace(own, ssh_config=profile.ssh_config)
        elif label == NAME:
            label = projects[host]
    return label or NAME, _over(RULES if _WITHOUT_GH200.search(host) else AI, structs.replace(profile, host=host))


def _aliases(ssh_config: str | None) -> dict[str, list[str]]:
    from svigil.backend.link.ssh.aliases import SshConfig

    return SshConfig(ssh_config).aliases


def _projects(aliases: dict[str, list[str]]) -> dict[str, str]:
    """The aliases that clifton writes, like `a1b.aip2.isambard`, each with its short name."""
    ours = (alias for alias in aliases if alias.endswith(f".{NAME}") and not alias.startswith("jump."))
    return {alias: alias.removesuffix(f".{NAME}") for alias in ours}


def _only(projects: dict[str, str]) -> str:
    if not projects:
        raise InputError(
            "Your ssh config has no alias like PROJECT.aip2.isambard",
            "Run `clifton auth`, then `clifton ssh-config write`.",
        )
    if len(projects) > 1:
        raise InputError(
            f"Your ssh config has several Isambard aliases: {', '.join(projects)}",
            f"Give one to --host, or as `host` under [clusters.{NAME}] in the config.",
        )
    return next(iter(projects))


def _over(built_in: Profile, own: Profile) -> Profile:
    """The pace and the certificate's lifetime are the site's policy, and cannot be loosened."""
    chosen = {key: value for key, value in structs.asdict(own).items() if value != getattr(Profile(), key)}
    return structs.replace(built_in, **{**chosen, "poll_floor": max(own.poll_floor, built_in.poll_floor)})
