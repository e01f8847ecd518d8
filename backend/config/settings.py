"""The top level of the config file, and how the file is found and loaded."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import field
from platformdirs.unix import Unix

from svigil.backend.config.files import read_toml
from svigil.backend.config.logs import LogSettings
from svigil.backend.config.notify import NotifySettings
from svigil.backend.config.profiles import Profile
from svigil.backend.config.submit import CheckSettings, EstimateSettings
from svigil.backend.config.table import Duration, Table, about
from svigil.backend.config.usage import UsageSettings
from svigil.backend.config.wandb import WandbSettings
from svigil.backend.model.units import DAY


class Config(Table, frozen=True):
    default_cluster: Annotated[str | None, about("The profile or ssh alias to use without `--host`.")] = None
    since: Annotated[Duration, about("How long ended jobs stay in the list.")] = Duration(DAY)
    stall_after: Annotated[
        Duration | None,
        about("Silence that counts as a stall. Unset: a minute or more, by the task's own rhythm."),
    ] = None
    read_only: Annotated[bool, about("Disable every action, like `--read-only`.")] = False
    look_inside: Annotated[
        Literal["on-request", "when-silent", "never"],
        about("When svigil may read a running job's processes, in one short step of its own."),
    ] = "on-request"
    theme: Annotated[str | None, about("A built-in theme or one of your own. Unset: the last one chosen.")] = None
    glyphs: Annotated[Literal["auto", "unicode", "ascii"], about("`auto` follows the locale.")] = "auto"
    keys: Annotated[dict[str, str], about('Other keys for actions, as in `cancel = "x"`.')] = field(
        default_factory=dict
    )
    logs: LogSettings = LogSettings()
    wandb: WandbSettings = WandbSettings()
    notify: NotifySettings = NotifySettings()
    check: CheckSettings = CheckSettings()
    estimate: EstimateSettings = EstimateSettings()
    usage: UsageSettings = UsageSettings()
    clusters: dict[str, Profile] = field(default_factory=dict)


def config_dir() -> Path:
    return Unix("svigil").user_config_path  # XDG on macOS too, so that one manual fits the laptop and the cluster


def load_config(path: Path | None = None) -> Config:
    """A file that the user named must exist; the default one need not."""
    default = config_dir() / "config.toml"
    return read_toml(path or default, Config) if path or default.exists() else Config()
