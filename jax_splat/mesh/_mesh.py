"""A mesh, and its files."""

import dataclasses
import importlib.util
import os
from pathlib import Path

import numpy as np
from jaxtyping import Float32, Int32

from jax_splat._base.atomic import replacing
from jax_splat._base.colors import linear_from_srgb
from jax_splat._base.pixels import to_bytes
from jax_splat._geometry.framing import Axis, check_up, gltf_from_scene

_FORMATS = ("ply", "glb", "obj")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Mesh:
    """Triangles in the scene's frame.

    Attributes:
        faces: Rows of `vertices`, anticlockwise as seen from the cameras' side.
        colors: RGB from 0 to 1.
        voxel_size, max_depth: The two lengths that `extract` used, in the scene's units.
    """

    vertices: Float32[np.ndarray, "V 3"]
    faces: Int32[np.ndarray, "F 3"]
    colors: Float32[np.ndarray, "V 3"]
    voxel_size: float
    max_depth: float

    def __repr__(self) -> str:
        return f"<Mesh of {len(self.vertices):,} vertices and {len(self.faces):,} triangles>"


def save(path: str | os.PathLike[str], mesh: Mesh, *, up: Axis | None = None) -> None:
    """Writes .ply, .obj or .glb, whole or not at all.

    Args:
        up: The scene's axis that points up, by default "-y". A .glb, whose y is up, is turned to
            match, as by `js.io.save`. The other formats keep the scene's axes.
    """
    if not isinstance(mesh, Mesh):
        raise TypeError(f"mesh is a {type(mesh).__name__}: pass what js.mesh.extract gives.")
    kind = output_format(path)
    check_up(up)
    check_installed()
    import trimesh

    vertices, colors = mesh.vertices, mesh.colors
    if kind == "glb":
        vertices, colors = vertices @ gltf_from_scene(up).T, linear_from_srgb(colors)
    shape = trimesh.Trimesh(vertices, mesh.faces, vertex_colors=to_bytes(colors), process=False)
    # An OBJ's numbers have a fixed count of decimals, which would flatten a tiny scene.
    digits = {"digits": max(6, 3 - int(np.log10(mesh.voxel_size)))} if kind == "obj" else {}
    with replacing(Path(path)) as file:
        shape.export(file, kind, **digits)


def output_format(path: str | os.PathLike[str]) -> str:
    """The format that `save` would write under this name. Raises ValueError if there is none."""
    if (kind := Path(path).suffix.lower()[1:]) not in _FORMATS:
        raise ValueError(f"{path}: its suffix names no format of meshes: use .ply, .glb or .obj.")
    return kind


def check_installed() -> None:
    """Raises the ImportError that `extract` would, for a caller with slow work to do first."""
    packages = {"skimage": "scikit-image", "trimesh": "trimesh"}
    if missing := [name for key, name in packages.items() if not importlib.util.find_spec(key)]:
        raise ImportError(
            f'meshes need {" and ".join(missing)}: run pip install ".[mesh]" in '
            "jax-splat's source folder."
        )
