"""The manual's picture of a mesh: its colours, its shape and its normals, from a capture's camera.

python benchmarks/draw_mesh.py mesh.ply CAPTURE docs/images/mesh.jpg --view 11

It owes nothing to the renderer: each pixel shows the nearest of many points on the triangles.
"""

import argparse
import dataclasses

import numpy as np
import trimesh
from jaxtyping import Float
from PIL import Image

import jax_splat as js

_ROUNDS, _POINTS = 4, 1_000_000


def panels(mesh: trimesh.Trimesh, camera: js.Camera) -> Float[np.ndarray, "3 H W 3"]:
    pose, size = np.asarray(camera.camera_from_world), (camera.width, camera.height)
    depths = (mesh.triangles_center @ pose[2, :3] + pose[2, 3]).clip(1e-6)
    centers = np.asarray(camera.project(mesh.triangles_center))
    # About evenly over the picture.
    weights = mesh.area_faces / depths**2 * ((centers > -8) & (centers < np.add(size, 8))).all(1)
    nearest, shown = np.full(size[::-1], np.inf), np.full(size[::-1], -1)
    for seed in range(_ROUNDS):
        points, faces = trimesh.sample.sample_surface(mesh, _POINTS, weights, seed=seed)
        x, y = np.asarray(camera.project(points)).T
        rows = np.flatnonzero((x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1]))
        pixels, faces = (y[rows].astype(int), x[rows].astype(int)), faces[rows]
        np.minimum.at(nearest, pixels, depths[faces])
        wins = nearest[pixels] == depths[faces]
        shown[pixels[0][wins], pixels[1][wins]] = faces[wins]
    colors = mesh.visual.vertex_colors[mesh.faces[shown], :3].mean(axis=2) / 255
    # With x right, y up and z towards the camera, as in a normal map.
    normals = mesh.face_normals[shown] @ pose[:3, :3].T * [1, -1, -1]
    grey = 0.2 + 0.7 * (normals @ [[-0.48], [0.6], [0.64]]).clip(0).repeat(3, axis=-1)
    return np.where(shown[..., None] < 0, 1, np.stack([colors, grey, 0.5 + normals / 2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("mesh", "capture", "picture"):
        parser.add_argument(name)
    parser.add_argument("--view", type=int, default=0)
    flags = parser.parse_args()
    camera = js.io.load_capture(flags.capture).views[flags.view].camera
    side = min(camera.height, camera.width)  # The middle square is drawn.
    center = camera.center - np.array([camera.width - side, camera.height - side]) / 2
    camera = dataclasses.replace(camera, center=center, height=side, width=side)
    picture = np.hstack(panels(trimesh.load(flags.mesh, process=False), camera))
    Image.fromarray(np.uint8(np.rint(255 * picture))).save(flags.picture, quality=88)


if __name__ == "__main__":
    main()
