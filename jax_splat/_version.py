"""The version of jax-splat, equal to the one in pyproject.toml."""

__version__ = "0.2.0"
