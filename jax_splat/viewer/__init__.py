"""A viewer in the browser. Importing this package does not need viser; starting a viewer does."""

from jax_splat.viewer._viewer import Viewer, check_installed

__all__ = ["Viewer", "check_installed"]
