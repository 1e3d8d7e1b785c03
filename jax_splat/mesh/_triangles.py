"""Marching cubes over sparse blocks, a chunk at a time, and the removal of stray pieces."""

import numpy as np
from jaxtyping import Float, Int
from rich.progress import Progress

from jax_splat.mesh._grid import BLOCK, Keys, cells_of, cube, keys_of

_CHUNK = 4  # Blocks along a chunk's side.
_SIDE = _CHUNK * BLOCK
# A distance of zero would put several vertices on its voxel, and leave triangles of no area.
_LEAST_DISTANCE = 1e-3

Triangles = tuple[Float[np.ndarray, "V 3"], Int[np.ndarray, "F 3"]]


def triangles(distances: Float[np.ndarray, "B 8 8 8"], keys: Keys, bar: Progress) -> Triangles:
    """Vertices in the grid, and faces."""
    vertices, faces, count = [np.zeros((0, 3))], [np.zeros((0, 3), np.int32)], 0
    chunks = cells_of(np.unique(keys_of(cells_of(keys) // _CHUNK)))
    for chunk in bar.track(chunks, description="Marching cubes"):
        if found := _marched(_volume(distances, keys, chunk)):
            vertices.append(found[0] + _SIDE * chunk)
            faces.append(found[1] + count)
            count += len(found[0])
    return _joined(np.concatenate(vertices), np.concatenate(faces))


def _volume(
    distances: Float[np.ndarray, "B 8 8 8"], keys: Keys, chunk: Int[np.ndarray, "3"]
) -> Float[np.ndarray, "side side side"]:
    """With the first voxels of the next chunks, and NaN where there is no block."""
    wanted = keys_of(_CHUNK * chunk + cube(_CHUNK + 1))
    rows = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    blocks = distances[rows]
    blocks[keys[rows] != wanted] = np.nan
    volume = blocks.transpose(0, 3, 1, 4, 2, 5).reshape(3 * [_SIDE + BLOCK])
    return volume[: _SIDE + 1, : _SIDE + 1, : _SIDE + 1]


def _marched(volume: Float[np.ndarray, "side side side"]) -> Triangles | None:
    from skimage.measure import marching_cubes

    volume = np.copysign(np.maximum(np.abs(volume), _LEAST_DISTANCE), volume)
    corners = [volume[x:, y:, z:][:_SIDE, :_SIDE, :_SIDE] for x, y, z in cube(2).reshape(-1, 3)]
    # False if any corner is NaN.
    is_cut = (np.min(corners, axis=0) < 0) & (np.max(corners, axis=0) > 0)
    if not is_cut.any():
        return None
    # scikit-image reads the mask at each cube's last corner.
    return marching_cubes(np.nan_to_num(volume), 0, mask=np.pad(is_cut, (1, 0)))[:2]


def _joined(vertices: Float[np.ndarray, "V 3"], faces: Int[np.ndarray, "F 3"]) -> Triangles:
    """Both chunks at a seam have its vertices, from the same numbers and so exactly alike."""
    seam = np.flatnonzero((vertices % _SIDE == 0).any(axis=1))
    _, first, group = np.unique(vertices[seam], axis=0, return_index=True, return_inverse=True)
    rows = np.arange(len(vertices), dtype=np.int32)
    rows[seam] = seam[first[group.ravel()]]
    return vertices.astype(np.float32), rows[faces]


def without_strays(
    vertices: Float[np.ndarray, "V 3"], faces: Int[np.ndarray, "F 3"], min_piece: float
) -> Triangles:
    """Keeps the pieces with `min_piece` of the largest one's faces, and the vertices in use."""
    from scipy.sparse import coo_array, csgraph

    ends = faces[:, :2].ravel(), faces[:, 1:].ravel()
    edges = coo_array((np.ones(len(ends[0]), bool), ends), shape=2 * (len(vertices),))
    pieces = csgraph.connected_components(edges, directed=False)[1][faces[:, 0]]
    sizes = np.bincount(pieces)
    faces = faces[sizes[pieces] >= min_piece * sizes.max()]
    is_used = np.zeros(len(vertices), bool)
    is_used[faces] = True
    return vertices[is_used], (np.cumsum(is_used, dtype=np.int32) - 1)[faces]
