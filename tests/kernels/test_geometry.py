"""Depths and normals of scenes whose geometry is known, and of degenerate Gaussians."""

import expected
import jax
import numpy as np
import pytest
import scenes
from scipy.spatial.transform import Rotation

MODELS = ("pinhole", "orthographic", "fisheye")
TILT = Rotation.from_rotvec([0.5, -0.6, 0.2])
COUNT = 9


def view_of(model, depth="surface"):
    return scenes.View(model=model, depth=depth, normal=True).having(blur=0.0)


def scene(seed, view):
    return scenes.random_inputs(seed, COUNT, view, spread=0.7, scale=0.3, logit=2)


def draw(inputs, view):
    return jax.device_get(scenes.draw_with_gradients(inputs, view, scenes.cotangents(view)))


def tilted_disc(view, log_thickness):
    """The inputs, and the disc's middle and the normal of its near side in the camera's frame."""
    inputs = scene(0, view)
    pose = np.float64(inputs["camera_from_world"])
    in_world = Rotation.from_matrix(pose[:3, :3]).inv() * TILT
    inputs["opacity_logits"][:] = [3, *[-30] * (COUNT - 1)]
    inputs["means"][0] = [0.3, -0.2, 0.1]
    inputs["quats"][0] = in_world.as_quat(scalar_first=True)
    inputs["log_scales"][0] = [np.log(0.5), np.log(0.3), log_thickness]
    return inputs, (pose @ [*inputs["means"][0], 1])[:3], -TILT.as_matrix()[:, 2]


@pytest.mark.parametrize("log_thickness", [-12, -80, -np.inf])
@pytest.mark.parametrize("model", MODELS)
def test_flat_tilted_gaussian_has_its_planes_normal(model, log_thickness):
    view = view_of(model)
    inputs, _, normal = tilted_disc(view, log_thickness)
    outputs, gradients = draw(inputs, view)
    drawn = outputs["alpha"] > 0
    assert 50 < drawn.sum() < drawn.size
    np.testing.assert_allclose(outputs["normal"], drawn[..., None] * normal, atol=2e-6)
    assert not outputs["surface"][~drawn].any()
    assert all(np.isfinite(value).all() for value in gradients.values())


@pytest.mark.parametrize(("depth", "least_alpha"), [("surface", 0), ("median", 0.5)])
def test_flat_tilted_gaussian_has_its_planes_depth_in_an_orthographic_camera(depth, least_alpha):
    view = view_of("orthographic", depth)
    inputs, middle, normal = tilted_disc(view, -np.inf)
    outputs, _ = draw(inputs, view)
    pixels = np.stack(np.meshgrid(np.arange(view.width), np.arange(view.height)), axis=-1) + 0.5
    across = (pixels - inputs["center"]) / inputs["focal"] - middle[:2]
    plane = middle[2] - across @ normal[:2] / normal[2]
    drawn = outputs["alpha"] > least_alpha
    assert np.ptp(plane[drawn]) > 0.3
    np.testing.assert_allclose(outputs[depth], drawn * plane, rtol=scenes.OUTPUT_ERROR)


@pytest.mark.parametrize("model", MODELS)
def test_discs_of_no_thickness_match_the_reference(model):
    view = view_of(model)
    inputs = scene(1, view)
    inputs["log_scales"][np.arange(6), np.arange(6) % 3] = -np.inf
    expected.assert_renders_as_reference(inputs, view)


def test_lines_and_points_have_normals_that_match_the_reference():
    view = view_of("pinhole").having(blur=2.0)
    inputs = scene(2, view)
    inputs["log_scales"][:3] = -np.inf
    inputs["log_scales"][3:6, :2] = -np.inf
    expected.assert_renders_as_reference(inputs, view)


@pytest.mark.parametrize("offset", [0, 1e-30, 1e-7, 1e-4, 1e-2, 0.2])
def test_fisheye_is_exact_on_its_axis_and_beside_it(offset):
    view = view_of("fisheye")
    inputs = scene(3, view) | {"camera_from_world": np.eye(4, dtype=np.float32)}
    inputs["means"] = np.float32(inputs["means"] * offset + np.outer(np.arange(3, 12), [0, 0, 1]))
    inputs["opacity_logits"][:] = -0.5
    expected.assert_renders_as_reference(inputs, view)


def test_fisheye_draws_out_to_a_right_angle():
    view = view_of("fisheye")
    inputs = scene(4, view) | scenes.as_float32({"camera_from_world": np.eye(4), "focal": [9, 9]})
    angles, turns = np.radians(np.linspace(60, 89, COUNT)), np.arange(COUNT)
    outward = np.sin(angles) * np.array([np.cos(turns), np.sin(turns)])
    inputs["means"] = np.float32(3 * np.vstack([outward, np.cos(angles)]).T)
    wanted = expected.assert_renders_as_reference(inputs, view)
    assert wanted.gradients["colors"].all()
