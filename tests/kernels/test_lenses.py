"""Every lens draws as the reference does, with distortion, a shutter and radial depth."""

import expected
import jax
import numpy as np
import pytest
import scenes
from scipy.spatial.transform import Rotation

import jax_splat as js
from jax_splat._geometry.lenses import LENSES

PANORAMA = scenes.View(24, 48, model="equirectangular")


@pytest.mark.parametrize("model", LENSES)
def test_pictures_and_gradients_match_the_reference(model):
    view = scenes.View(model=model, depth="surface", normal=True)
    wanted = expected.assert_renders_as_reference(
        scenes.random_inputs(0, 131, view, degree=1), view
    )
    assert wanted.outputs["alpha"].mean() > 0.1


@pytest.mark.parametrize(
    ("model", "radial", "optics"),
    [
        ("pinhole", False, {"distortion": scenes.RATIONAL, "shutter": scenes.SHUTTER}),
        ("pinhole", True, {"distortion": scenes.RATIONAL[:5]}),
        ("fisheye", True, {"distortion": scenes.FISHEYE, "shutter": scenes.SHUTTER}),
    ],
)
def test_distortion_shutter_and_radial_depth_match_the_reference(model, radial, optics):
    view = scenes.View(model=model, depth="surface", normal=True).having(radial=radial)
    inputs = scenes.random_inputs(1, 131, view, degree=1, spread=1.4, scale=0.2)
    expected.assert_renders_as_reference(inputs | scenes.as_float32(optics), view)


def test_a_shutter_that_turns_by_more_than_a_radian_matches_the_reference():
    view = scenes.View(depth="surface", normal=True)
    inputs = scenes.random_inputs(1, 131, view, degree=1)
    optics = {"distortion": scenes.RATIONAL, "shutter": [0.2, 0, 0, 0, 1.3, 0]}
    inputs["means"] *= [0.6]
    expected.assert_renders_as_reference(inputs | scenes.as_float32(optics), view)


def around(seed, view, count=131, **keywords):
    """Gaussians on every side of a camera whose picture spans a whole turn."""
    inputs = scenes.random_inputs(seed, count, view, scale=0.15, **keywords)
    inputs["camera_from_world"][:3, 3] = 0
    inputs["means"] *= 1 + 0.7 / np.linalg.norm(inputs["means"], axis=1, keepdims=True)
    focal = [view.width / (2 * np.pi), view.height / np.pi]
    return inputs | scenes.as_float32({"focal": focal, "center": [view.width / 2, view.height / 2]})


def test_a_radial_fisheye_sees_past_a_right_angle():
    view = scenes.View(40, 40, model="fisheye", depth="surface", normal=True).having(radial=True)
    inputs = around(2, view, degree=1) | {"focal": np.float32([7.5, 7.5])}
    alpha = expected.assert_renders_as_reference(inputs, view).outputs["alpha"]
    angles = np.hypot(*np.indices((40, 40)) - 19.5) / 7.5
    assert alpha[angles > 2].mean() > 0.2


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    ("changes", "channels", "focal_share"),
    [
        ({"depth": "median", "normal": True}, 3, 1),
        ({"depth": "center", "window": (3, 29, 20, 24)}, 3, 1),
        ({"options": js.Options(capacity=0, deterministic=True)}, 5, 1),
        ({}, 3, 0.3),  # The picture holds three turns.
        ({}, 3, 1.7),
    ],
)
def test_panoramas_match_the_reference(changes, channels, focal_share):
    view = PANORAMA._replace(width=80, **changes)
    inputs = around(3, view, channels=channels)
    inputs["focal"][0] *= focal_share
    wanted = expected.assert_renders_as_reference(inputs, view)
    if focal_share < 1:
        expected.assert_every_cpu_vector_width_matches(inputs, view, wanted)


def test_a_panorama_wraps_through_the_two_steps():
    view = PANORAMA._replace(depth="surface")
    inputs = around(3, view)
    wanted = expected.render(inputs, view)
    draw = jax.jit(lambda x: scenes.draw_in_two_steps(x, view))
    expected.assert_matches(*scenes.with_gradients(draw, inputs, wanted.cotangents), wanted)


def test_turning_a_panorama_by_whole_pixels_rolls_it():
    inputs = around(4, PANORAMA)
    turn = np.eye(4, dtype=np.float32)
    turn[:3, :3] = Rotation.from_rotvec([0, 2 * np.pi * 13 / 48, 0]).as_matrix()
    turned = inputs | {"camera_from_world": turn @ inputs["camera_from_world"]}
    first, second = (scenes.draw(x, PANORAMA)["image"] for x in (inputs, turned))
    assert first.std() > 0.1
    np.testing.assert_allclose(second, np.roll(first, 13, axis=1), atol=1e-4)


@pytest.mark.parametrize(
    ("model", "distortion"),
    [("pinhole", [-0.4, 0, 0, 0]), ("pinhole", [-0.5, 0.04, 0, 0]), ("fisheye", [-0.3, 0, 0, 0])],
)
def test_nothing_comes_back_from_beyond_the_fold(model, distortion):
    """The second lens turns again further out, where its Jacobian is as that of a sound one."""
    view = scenes.View(model=model).having(radial=True)
    inputs = around(5, view, count=2000) | scenes.as_float32({"distortion": distortion})
    inputs["focal"][:] = 20
    points = inputs["means"] @ inputs["camera_from_world"][:3, :3].T
    angles = np.arctan2(np.hypot(*points[:, :2].T), points[:, 2])
    k1, k2 = distortion[:2]
    radius = np.sqrt(min(root for root in np.roots([5 * k2, 3 * k1, 1]) if root > 0))
    fold = np.arctan(radius) if model == "pinhole" else radius
    np.testing.assert_array_equal(
        scenes.project(inputs | {"opacity_logits": np.ones(2000, np.float32)}, view).radii[:, 0]
        > 0,
        angles < fold,
    )


@pytest.mark.parametrize("model", ["pinhole", "fisheye"])
def test_zero_coefficients_and_a_still_shutter_change_nothing(model):
    view = scenes.View(model=model)
    inputs = scenes.random_inputs(6, 131, view, spread=2.5, scale=0.4)
    zeros = scenes.as_float32({"distortion": np.zeros(4), "shutter": np.zeros(6)})
    scenes.assert_close(scenes.draw(inputs | zeros, view), scenes.draw(inputs, view), 1e-5)


@pytest.mark.parametrize("model", ["pinhole", "fisheye", "equirectangular"])
def test_poles_the_back_axis_and_the_centre_are_finite(model):
    view = PANORAMA._replace(model=model, depth="surface", normal=True).having(radial=True, near=0)
    axes = np.concatenate([np.eye(3), -np.eye(3), np.zeros((1, 3))])
    means = np.concatenate([axes + nudge for nudge in (0, 1e-30, 1e-12, 1e-7, 1e-5)])
    inputs = around(7, view, count=len(means), degree=1, logit=3)
    inputs |= scenes.as_float32({"means": means, "camera_from_world": np.eye(4)})
    outputs, gradients = scenes.draw_with_gradients(inputs, view, scenes.cotangents(view))
    assert all(np.isfinite(x).all() for x in [*outputs.values(), *gradients.values()])


def test_a_mean_on_the_plane_of_a_radial_pinhole_is_culled_and_not_invalid():
    view = scenes.View().having(radial=True)
    inputs = scenes.placed(view, np.zeros((3, 2)), 1, 1.0)
    inputs["means"][:] = [[1, 0, 0], [1, 0, 1e-20], [1, 0, -1]]
    stats = scenes.render(inputs, view).stats
    assert (stats.visible, stats.invalid) == (0, 0)


def test_a_gaussian_on_a_pole_covers_the_whole_top_row():
    inputs = around(7, PANORAMA, count=1)
    inputs |= scenes.as_float32(
        {"means": [[0, -1, 0]], "camera_from_world": np.eye(4), "opacity_logits": [4]}
    )
    alpha = scenes.draw(inputs, PANORAMA)["alpha"]
    assert alpha[0].min() > 0.3
    assert alpha[12:].max() == 0


def test_cameras_of_one_batch_have_their_own_coefficients_and_shutters():
    view = scenes.View()
    inputs = scenes.random_inputs(8, 131, view)
    members = [
        inputs | scenes.as_float32({"distortion": [k, 0, 0.01, 0], "shutter": k * scenes.SHUTTER})
        for k in (-0.6, 0.2)
    ]
    scenes.assert_batch_runs_as_its_members(members, view, view)
