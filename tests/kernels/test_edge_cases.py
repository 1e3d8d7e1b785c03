"""Scenes and cameras at the ends of their ranges."""

import expected
import numpy as np
import pytest
import scenes
from reference import ROW_FIELDS

VIEW = scenes.View()
COUNT = 131


def assert_shows_only_background(inputs):
    cotangents = scenes.cotangents(VIEW)
    outputs, gradients = scenes.draw_with_gradients(inputs, VIEW, cotangents)
    image = np.broadcast_to(inputs["background"], (VIEW.height, VIEW.width, 3))
    scenes.assert_identical(outputs, {"image": image, "alpha": np.zeros(image.shape[:2])})
    wanted = {name: np.zeros_like(value) for name, value in inputs.items()}
    wanted["background"] = cotangents["image"].sum(axis=(0, 1), dtype=float)
    scenes.assert_close(gradients, wanted, scenes.SUMMATION_ERROR)
    stats = scenes.render(inputs, VIEW).stats
    assert (stats.visible, stats.invalid, stats.wanted_capacity) == (0, 0, 0)


@pytest.mark.parametrize("degree", [pytest.param(None, marks=pytest.mark.sanitizer), 3])
def test_no_gaussians_leave_the_background(degree):
    assert_shows_only_background(scenes.random_inputs(0, 0, VIEW, degree=degree))


@pytest.mark.parametrize(
    "change",
    [
        {"means": [0, 0, -2]},
        {"means": [0, 0, 0]},
        {"means": [0, 0, 0.009]},
        {"means": [0, 0, 2e10]},
        {"means": [50, 0, 2]},
        {"means": [0, -1e9, 2]},
        {"opacity_logits": -5.6},
    ],
    ids=["behind", "at the eye", "too near", "too far", "beside", "far above", "too faint"],
)
def test_gaussians_out_of_sight_leave_the_background(change):
    inputs = scenes.placed(VIEW, np.full((COUNT, 2), 20.0), 2.0, 3.0)
    for name, value in change.items():
        inputs[name][:] = value
    assert_shows_only_background(inputs)


@pytest.mark.parametrize("size", [(1, 1), (17, 33), (33, 17), (1, 70), (70, 1), (32, 64)])
def test_odd_image_sizes_match_the_reference(size):
    view = scenes.View(*size)
    expected.assert_renders_as_reference(scenes.random_inputs(1, COUNT, view, logit=-1), view)


@pytest.mark.parametrize("size", [(2, 16_384), (16_384, 2)])
def test_far_end_of_the_longest_image_is_drawn(size):
    view = scenes.View(*size)
    # Both spots and the focal length are exact in float32, which is coarse this far out.
    spots = np.array([[1.25, 0.75], [view.width - 1.25, view.height - 0.75]])
    inputs = scenes.placed(view, spots, [1, 2], [2, 3, 1], focal=2.0**14)
    ends = np.zeros(size, bool)
    ends[:16, :16] = ends[-16:, -16:] = True
    wanted = expected.render(inputs, view, only=ends)
    outputs, gradients = scenes.draw_with_gradients(inputs, view, wanted.cotangents)
    expected.assert_matches(outputs, gradients, wanted)
    assert not np.asarray(outputs["alpha"])[~ends].any()


def test_equal_depths_are_drawn_in_index_order():
    rng = np.random.default_rng(2)
    pixels, sigmas = rng.uniform(0, 40, (COUNT, 2)), rng.uniform(1, 5, (COUNT, 3))
    inputs = scenes.placed(VIEW, pixels, rng.choice([2, 3], COUNT), sigmas, opacities=0.7)
    expected.assert_renders_as_reference(inputs, VIEW)


def test_near_and_far_are_inclusive():
    view = VIEW.having(near=1.0, far=2.0)
    one, two = np.float32([1, 2])
    depths = [np.nextafter(one, 0 * one), one, two, np.nextafter(two, 2 * two)]
    pixels = np.array([[5.5, 5.5], [15.5, 5.5], [25.5, 5.5], [35.5, 5.5]])
    alpha = scenes.draw(scenes.placed(view, pixels, depths, 1.0), view)["alpha"]
    np.testing.assert_allclose(np.asarray(alpha)[5, 5::10], [0, 0.5, 0.5, 0], rtol=1e-5)


@pytest.mark.parametrize("center", [(-30, 20), (70, 60)])
def test_principal_point_may_lie_outside_the_image(center):
    inputs = scenes.random_inputs(3, COUNT, VIEW, spread=1.5, scale=0.3)
    inputs["center"][:] = center
    wanted = expected.assert_renders_as_reference(inputs, VIEW)
    assert wanted.outputs["alpha"].mean() > 0.1


def test_gaussians_centred_past_each_edge_use_the_clamped_jacobian():
    pixels = np.array([[-20, 10], [70, 20], [15, -18], [30, 60], [-15, -15], [62, 55]], float)
    sigmas = np.random.default_rng(4).uniform(8, 20, (6, 3))
    inputs = scenes.placed(VIEW, pixels, 2 + np.arange(6), sigmas)
    inputs["quats"] = np.random.default_rng(4).standard_normal((6, 4), np.float32)
    wanted = expected.assert_renders_as_reference(inputs, VIEW)
    assert wanted.gradients["colors"].all()


@pytest.mark.parametrize("max_alpha", [0.999, 1.0])
def test_infinite_logits_mean_opacity_one_and_zero(max_alpha):
    view = VIEW.having(max_alpha=max_alpha)
    inputs = scenes.random_inputs(5, COUNT, view)
    inputs["opacity_logits"][:20] = np.inf
    inputs["opacity_logits"][20:40] = -np.inf
    expected.assert_renders_as_reference(inputs, view)
    assert scenes.render(inputs, view).stats.invalid == 0


def test_alpha_of_exactly_one_stops_the_pixel_and_keeps_gradients_finite():
    view = VIEW.having(max_alpha=1.0)
    inputs = scenes.placed(view, np.array([[20.5, 10.5]] * 2), [1, 2], 2.0)
    inputs["opacity_logits"][1] = np.inf
    outputs, gradients = scenes.draw_with_gradients(inputs, view, scenes.cotangents(view))
    assert outputs["alpha"][10, 20] == pytest.approx(0.5)
    assert all(np.isfinite(gradient).all() for gradient in gradients.values())


@pytest.mark.parametrize("antialias", [False, True])
def test_discs_lines_and_points_match_the_reference(antialias):
    view = VIEW.having(antialias=antialias)
    inputs = scenes.random_inputs(6, COUNT, view)
    inputs["log_scales"][:60, 0] = -np.inf
    inputs["log_scales"][20:60, 2] = -np.inf
    inputs["log_scales"][40:60, 1] = -np.inf
    expected.assert_renders_as_reference(inputs, view)
    assert scenes.render(inputs, view).stats.invalid == 0


def test_without_blur_gaussians_match_the_reference():
    view = VIEW.having(blur=0.0)
    expected.assert_renders_as_reference(scenes.random_inputs(7, COUNT, view, scale=0.2), view)


def test_without_blur_a_point_draws_nothing():
    view = VIEW.having(blur=0.0)
    inputs = scenes.placed(view, np.full((COUNT, 2), 10.5), 2.0, 1.0)
    inputs["log_scales"][:] = -np.inf
    outputs, gradients = scenes.draw_with_gradients(inputs, view, scenes.cotangents(view))
    assert not np.any(outputs["alpha"])
    assert not any(np.any(gradients[name]) for name in ROW_FIELDS if name in inputs)


@pytest.mark.parametrize("norm", [1e-12, 1e12])
def test_quaternions_may_have_any_norm(norm):
    inputs = scenes.random_inputs(8, COUNT, VIEW)
    inputs["quats"] *= np.float32(norm)
    expected.assert_renders_as_reference(inputs, VIEW)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("middle", [0, 1500], ids=["centred", "centred far outside"])
def test_needle_thousands_of_pixels_long_matches_the_reference(middle, antialias):
    view = scenes.View(600, 800).having(antialias=antialias)
    angle = 0.6
    along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    mean = np.array([400, 300]) + middle * along
    inputs = scenes.placed(view, mean[None], 2.0, [2000, 0.4, 0.2], opacities=0.9, focal=1024.0)
    inputs["quats"][0] = [np.cos(angle / 2), 0, 0, np.sin(angle / 2)]
    centres = np.stack(np.indices((view.height, view.width))[::-1], axis=-1) + 0.5
    band = np.abs((centres - mean) @ across) < 3

    # Float32 places a line this long to about 2e-4 pixels, whatever the formulas.
    wanted = expected.render(inputs, view, only=band, rounding=5e-3)
    outputs, gradients = scenes.draw_with_gradients(inputs, view, wanted.cotangents)
    expected.assert_matches(outputs, gradients, wanted, tolerances=(5e-4, 5e-3))
    assert (wanted.outputs["alpha"].max(axis=0) > 0.1).all()
    assert not np.asarray(outputs["alpha"])[~band].any()


@pytest.mark.parametrize("channels", [3, 5])
def test_infinite_cotangents_on_empty_pixels_reach_no_gaussian(channels):
    view = VIEW._replace(depth="center", normal=True)
    inputs = scenes.random_inputs(0, 30, view, channels=channels, scale=0.05)
    cotangents = scenes.cotangents(view, channels=channels)
    outputs, wanted = scenes.draw_with_gradients(inputs, view, cotangents)
    is_empty = np.asarray(outputs["alpha"]) == 0
    assert 0.1 < is_empty.mean() < 0.9
    for cotangent in cotangents.values():
        cotangent[is_empty] = np.inf
    _, got = scenes.draw_with_gradients(inputs, view, cotangents)
    del got["background"], wanted["background"]
    scenes.assert_close(got, wanted, scenes.SUMMATION_ERROR)


@pytest.mark.sanitizer
def test_a_splat_that_only_stops_pixels_still_hides_those_behind_it_from_the_gradient():
    # The third is added to no pixel, so a walk that passed over it would reach the fourth.
    view, opacities = scenes.View(8, 8), [0.98, 0.9, 0.998, 0.5]
    inputs = scenes.placed(
        view, np.full((4, 2), 3.0), [1, 2, 3, 4], [60, 90, 70], opacities=opacities
    )
    gradients = expected.assert_renders_as_reference(inputs, view).gradients
    assert gradients["colors"][1].all() and not gradients["colors"][2:].any()


@pytest.mark.sanitizer
def test_a_far_dense_object_whose_rim_stays_open_matches_the_reference():
    view, rng = scenes.View(16, 24), np.random.default_rng(3)
    pixels = np.array([9, 7]) + rng.uniform(-4, 4, (500, 2))
    sigmas = rng.uniform(0.05, 0.6, (500, 3))
    inputs = scenes.placed(view, pixels, rng.uniform(1, 9, 500), sigmas, opacities=0.93)
    alpha = expected.assert_renders_as_reference(inputs, view).outputs["alpha"]
    # In this tile most pixels have stopped, and splats still reach the others.
    assert 16 < np.sum(alpha[4:8, 8:16] > 0.999) < 32
