"""The calls to pycolmap, as a program that runs one stage in the work folder.

It has a process of its own because pycolmap aborts on a failed check, and can corrupt the heap of a
program that uses zlib. It imports nothing from jax_splat, since that would load JAX.
"""

import zlib  # noqa: F401  pycolmap corrupts the heap unless zlib is loaded before it.

DATABASE, IMAGES = "database.db", "images"
# A camera that sees fewer points may stand anywhere.
LEAST_POINTS = 15
