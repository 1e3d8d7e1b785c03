"""The point under the pointer. None of it needs viser."""

import dataclasses

import numpy as np
import pytest
from viewer_scene import MEANS, blobs, camera

import jax_splat as js
from jax_splat.viewer._frames import FrameRequest
from jax_splat.viewer._surface import surface_under

VIEW = camera(1, 300, 500, fov_degrees=60)
LENSES = {
    "pinhole": VIEW,
    "fisheye": dataclasses.replace(VIEW, model="fisheye", distortion=[0.2, 0, 0, 0]),
    "orthographic": dataclasses.replace(VIEW, model="orthographic", focal=[90.0, 90.0]),
}


def under(scene, lens, pixel):
    request = FrameRequest(np.asarray(VIEW.camera_from_world), 1, 300, 500, "Colour", LENSES[lens])
    pointer = tuple(np.asarray(pixel) / (300, 500))
    return surface_under(scene, request, pointer, js.Options(radial=lens == "fisheye"))


@pytest.mark.parametrize("lens", LENSES)
def test_the_pixel_of_a_mean_gives_that_mean_and_an_empty_one_nothing(lens):
    for mean, pixel in zip(MEANS[:3], LENSES[lens].project(MEANS[:3]), strict=True):
        np.testing.assert_allclose(under(blobs(), lens, pixel), mean, atol=0.01)
    assert under(blobs(), lens, (300, 500)) is None


def test_a_faint_tilted_disc_is_hit_away_from_its_middle_and_through_a_haze():
    means = [[0, 0, 0], [2, 0.6, 1], [9, 9, 9], [9, 9, 9]]
    scales, quats = np.tile([0.3, 0.3, 1e-4], (4, 1)), np.tile([1.0, 0, 0, 0], (4, 1))
    scene = js.Gaussians.from_activated(means, scales, quats, [0.4, 0.1, 1, 1], np.ones((4, 3)))
    point = np.array([0.15, 0.1, 0])
    np.testing.assert_allclose(under(scene, "pinhole", VIEW.project(point)), point, atol=0.02)
