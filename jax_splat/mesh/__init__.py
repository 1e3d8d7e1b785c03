"""Triangle meshes of scenes. Importing this package needs no extra; making or saving one does."""

from jax_splat.mesh._extract import extract
from jax_splat.mesh._mesh import Mesh, check_installed, output_format, save

__all__ = ["Mesh", "check_installed", "extract", "output_format", "save"]
