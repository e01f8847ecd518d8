"""Finds the config file on this machine, and loads it."""

from pathlib import Path

from platformdirs.unix import Unix

from svigil.backend.config.files import read_toml
from svigil.backend.config.settings import Config

_DIRS = Unix("svigil")  # XDG on macOS too, so that one manual fits the laptop and the cluster


def config_dir() -> Path:
    return _DIRS.user_config_path


def load_config(path: Path | None = None) -> Config:
    """A file that the user named must exist; the default one need not."""
    default = config_dir() / "config.toml"
    return read_toml(path or default, Config) if path or default.exists() else Config()
