"""Notices pictures that were all taken from one spot, for which the mappers invent positions."""

import numpy as np
import pycolmap

from . import DATABASE, LEAST_POINTS

# A step of this share of the scene's distance shows depth, and this share of pairs may lack one.
_LEAST_PARALLAX, _ONLY_TURNS = 0.03, 0.97


def only_turns() -> bool:
    with pycolmap.Database.open(DATABASE) as database:
        cameras = {
            i.image_id: database.read_camera(i.camera_id) for i in database.read_all_images()
        }
        pairs, counts = database.read_two_view_geometry_num_inliers()
        pairs = [pair for pair, n in zip(pairs, counts, strict=True) if n >= 2 * LEAST_POINTS]
        turns = []
        for ids in map(pycolmap.pair_id_to_image_pair, pairs[:: len(pairs) // 500 + 1]):
            geometry = database.read_two_view_geometry(*ids)
            flat = pycolmap.TwoViewGeometryConfiguration.PLANAR_OR_PANORAMIC
            if is_turn := geometry.config == flat and geometry.H is not None:
                # A turn's homography is K·R·K⁻¹, for some focal length. A flat scene's is not.
                first, second = (_plausible_intrinsics(cameras[i]) for i in ids)
                skews = np.linalg.cond(np.linalg.inv(second) @ np.array(geometry.H) @ first)
                is_turn = skews.min() < 1 + _LEAST_PARALLAX
            turns.append(is_turn)
    return bool(turns) and bool(np.mean(turns) > _ONLY_TURNS)


def _plausible_intrinsics(camera: pycolmap.Camera) -> np.ndarray:
    x, y = camera.width / 2, camera.height / 2
    focals = np.geomspace(0.3, 3, 100) * max(camera.width, camera.height)
    return np.array([[[focal, 0, x], [0, focal, y], [0, 0, 1]] for focal in focals])
