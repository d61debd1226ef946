"""Settings: what they are (schema), how they are read (reading), and their form inside the product (frozen)."""

from ddpg.config.frozen import FrozenConfig
from ddpg.config.reading import ConfigSource, load_config
from ddpg.config.schema import Config

__all__ = ["Config", "ConfigSource", "FrozenConfig", "load_config"]
