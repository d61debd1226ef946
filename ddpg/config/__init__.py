"""Settings: what they are (schema), and how they are read from files, presets and --set."""

from ddpg.config.reading import ConfigSource, load_config
from ddpg.config.schema import Config

__all__ = ["Config", "ConfigSource", "load_config"]
