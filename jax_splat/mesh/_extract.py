"""`extract`: from a scene to a mesh."""

import math
from collections.abc import Sequence

import jax
import numpy as np

import jax_splat as js
from jax_splat._base.arguments import argument, check_range
from jax_splat._base.checks import check_instance
from jax_splat._base.progress import progress_bar
from jax_splat.io import Capture
from jax_splat.mesh._fusion import fuse, paint
from jax_splat.mesh._grid import Grid
from jax_splat.mesh._mesh import Mesh, check_installed
from jax_splat.mesh._survey import survey
from jax_splat.mesh._triangles import triangles, without_strays
from jax_splat.mesh._views import Views

_DEFAULT_OPTIONS = js.Options()


def extract(
    scene: js.Gaussians,
    views: Capture | Sequence[js.Camera] | js.Camera | None = None,
    *,
    voxel_size: float | None = None,
    max_depth: float | None = None,
    min_piece: float = 0.01,
    options: js.Options = _DEFAULT_OPTIONS,
    progress: bool = False,
) -> Mesh:
    """Fuses the median depths of some views into a coloured triangle mesh.

    Args:
        views: A capture in the scene's frame, or cameras in a list or a stack. By default, cameras
            look at the scene from all around.
        voxel_size: In the world's units. Voxels grow outside the sphere of the cameras. By default
            the median width of a pixel on the surface, or more if the scene would take too many.
        max_depth: A view adds no surface beyond this. By default 5 times the median depth.
        min_piece: Pieces with less than this share of the largest one's triangles are removed.
        options: With a capture, `near` and `far` count in its extent, as in training.
        progress: Shows a bar on a terminal.
    """
    check_installed()
    check_instance("scene", scene, js.Gaussians)
    check_instance("options", options, js.Options)
    check_range("min_piece", min_piece, 0, 1)
    for name, length in (("voxel_size", voxel_size), ("max_depth", max_depth)):
        if length is not None and not 0 < length < math.inf:
            raise ValueError(f"{argument(name)} is {length}: pass a finite length above 0.")
    if scene.means.ndim != 2:
        raise ValueError(f"means has shape {list(scene.means.shape)}: pass one scene, [N, 3].")
    if not isinstance(scene.colors, js.Harmonics) and scene.colors.shape[-1] != 3:
        raise ValueError(f"colors has {scene.colors.shape[-1]} channels: a mesh takes RGB.")
    seen = Views.of(jax.device_put(scene), views, options, voxel_size)
    with progress_bar(hidden=not progress) as bar:
        grid, keys, max_depth = survey(seen, voxel_size, max_depth, bar)
        distances = fuse(seen.drawn(bar, "Fusing"), grid, keys, max_depth)
        positions, faces = triangles(distances, keys, bar)
        del distances
        if not len(faces):
            raise ValueError(
                f"the views agree on no surface at voxels of {grid.voxel_size:.3g}: pass a smaller "
                f"{argument('voxel_size')}, or a scene that is trained further."
            )
        positions, faces = without_strays(positions, faces, min_piece)
        positions = jax.device_put(positions)
        colors = paint(seen.drawn(bar, "Colouring"), grid, positions, max_depth)
    vertices = np.array(jax.jit(Grid.to_world)(grid, positions), np.float32)
    return Mesh(vertices, faces, colors, float(grid.voxel_size), float(max_depth))
