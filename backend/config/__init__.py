"""The config file: its keys, and how it is read."""

from svigil.backend.config.profiles import Profile
from svigil.backend.config.settings import Config, config_dir, load_config

__all__ = ["Config", "Profile", "config_dir", "load_config"]
