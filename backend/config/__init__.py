"""The config file: its keys, and how it is read."""

from svigil.backend.config.load import config_dir, load_config
from svigil.backend.config.profiles import Profile
from svigil.backend.config.settings import Config

__all__ = ["Config", "Profile", "config_dir", "load_config"]
