"""The ray and surfel footprints, and the variance of depth, against the reference."""

import dataclasses

import expected
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes

import jax_splat as js

VIEW = scenes.View(21, 35)
FULL = VIEW._replace(depth="surface", normal=True, variance=True)
COUNT = 70
OPTICS = {"distortion": scenes.RATIONAL, "shutter": scenes.SHUTTER}
MOTION = {
    "world_from_part": np.eye(4) + 0.2 * np.random.default_rng(0).normal(size=(3, 4, 4)),
    "parts": np.arange(COUNT) % 4,
}
TRACED = pytest.mark.parametrize("footprint", ["ray", "surfel"])


def inputs_for(view, more=(), seed=0, **keywords):
    inputs = scenes.random_inputs(seed, COUNT, view, scale=0.25, **keywords)
    if view.model == "equirectangular":
        inputs["focal"][:] = view.width / (2 * np.pi), view.height / np.pi
        inputs["camera_from_world"][2, 3] = -1
    return inputs | scenes.as_float32(dict(more))


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    ("view", "more", "colors"),
    [
        (VIEW.having(footprint="ray"), {}, {"degree": 2}),
        (VIEW.having(footprint="surfel", deterministic=True), {}, {}),
        (FULL.having(footprint="ray", deterministic=True), OPTICS | MOTION, {"degree": 1}),
        (FULL._replace(model="equirectangular").having(footprint="surfel"), {}, {}),
        (FULL._replace(model="orthographic").having(footprint="surfel"), {}, {}),
        (
            VIEW._replace(model="fisheye", depth="median", window=(3, -2, 17, 30)).having(
                footprint="surfel", radial=True, capacity=0, max_alpha=0.7
            ),
            {"distortion": scenes.FISHEYE},
            {"channels": 11},
        ),
        (FULL._replace(depth="center", normal=False).having(footprint="ray", radial=True), {}, {}),
    ],
)
def test_pictures_and_gradients_match_the_reference(view, more, colors):
    wanted = expected.assert_renders_as_reference(inputs_for(view, more, **colors), view)
    assert wanted.outputs["alpha"].mean() > 0.1


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    "view", [FULL, FULL._replace(model="equirectangular", depth="center", normal=False)]
)
def test_the_variance_of_projected_depths_matches_the_reference(view):
    wanted = expected.assert_renders_as_reference(inputs_for(view), view)
    assert wanted.outputs[f"{view.depth}_variance"].mean() > 0.01


@pytest.mark.parametrize("footprint", ["projected", "ray"])
def test_the_variance_of_two_close_layers_far_away_does_not_cancel(footprint):
    view = VIEW._replace(depth="center", variance=True).having(footprint=footprint)
    inputs = scenes.placed(view, np.array([[17.5, 10.5]] * 2), [1000, 1000.0625], 5)
    got = scenes.render(inputs, view).depth_variance
    # The weights are 1/2 and 1/4.
    assert got[10, 17] == pytest.approx(0.0625**2 * 2 / 9, rel=1e-4)
    assert got.min() == 0


def test_every_cpu_vector_width_matches():
    view = FULL.having(footprint="surfel")
    inputs = inputs_for(view, {"distortion": scenes.RATIONAL})
    expected.assert_every_cpu_vector_width_matches(inputs, view, expected.render(inputs, view))


@TRACED
def test_a_picture_is_the_same_with_any_outputs_capacity_and_window(footprint):
    view = VIEW.having(footprint=footprint)
    inputs = inputs_for(view)
    whole = scenes.render(inputs, view).image
    others = FULL._replace(window=(3, 5, 11, 27)).having(footprint=footprint, capacity=0)
    np.testing.assert_array_equal(scenes.render(inputs, others).image, whole[3:14, 5:32])


@pytest.mark.sanitizer
@TRACED
def test_a_lens_that_is_held_fixed_gives_the_same_picture_and_gradients(footprint):
    view = VIEW._replace(model="fisheye").having(footprint=footprint)
    inputs, seeds = inputs_for(view), scenes.cotangents(view)
    rows = {name: x for name, x in inputs.items() if name in scenes.ROW_FIELDS}
    got = jax.jit(
        lambda x, lens: scenes.with_gradients(lambda x: scenes.draw(lens | x, view), x, seeds)
    )(rows, inputs)
    outputs, gradients = scenes.draw_with_gradients(inputs, view, seeds)
    scenes.assert_close(got[0], outputs, scenes.OUTPUT_ERROR)
    scenes.assert_close(got[1], {name: gradients[name] for name in rows}, scenes.GRADIENT_ERROR)


@pytest.mark.sanitizer
def test_cameras_that_share_a_lens_add_up_its_gradient():
    view = VIEW.having(footprint="ray")
    inputs = inputs_for(view, {"distortion": scenes.RATIONAL})
    poses = np.stack([inputs_for(view, seed=seed)["camera_from_world"] for seed in range(3)])
    seeds = scenes.cotangents(view)

    def together(inputs):
        return jax.vmap(lambda pose: scenes.draw(inputs | {"camera_from_world": pose}, view))(poses)

    batch = jax.tree.map(lambda x: np.stack([x] * 3), seeds)
    got = jax.jit(lambda x: scenes.with_gradients(together, x, batch))(inputs)
    alone = [
        scenes.draw_with_gradients(inputs | {"camera_from_world": p}, view, seeds) for p in poses
    ]
    outputs, gradients = jax.tree.map(lambda *leaves: np.stack(leaves), *alone)
    del gradients["camera_from_world"], got[1]["camera_from_world"]
    scenes.assert_same_run(got, (outputs, jax.tree.map(lambda x: x.sum(axis=0), gradients)))


@TRACED
def test_the_two_steps_draw_as_one_and_count_bad_rows_once(footprint):
    view = FULL.having(footprint=footprint)
    inputs = inputs_for(view, MOTION, degree=1)
    inputs["means"][4], inputs["quats"][5], inputs["opacity_logits"][6] = np.nan, 0, 30
    inputs["world_from_part"][2] = np.nan
    seeds = scenes.cotangents(view)
    two = jax.jit(
        lambda x: scenes.with_gradients(lambda x: scenes.draw_in_two_steps(x, view), x, seeds)
    )
    (outputs, gradients), wanted = two(inputs), scenes.draw_with_gradients(inputs, view, seeds)
    scenes.assert_close(outputs, wanted[0], scenes.OUTPUT_ERROR)
    scenes.assert_close(gradients, wanted[1], scenes.SUMMATION_ERROR)
    stats = scenes.rasterize(scenes.project(inputs, view), None, view).stats
    assert stats.invalid == scenes.render(inputs, view).stats.invalid == 19


def test_rasterize_refuses_what_it_would_ignore():
    view = VIEW.having(footprint="ray")
    splats = scenes.project(inputs_for(view), view)
    for given, how, message in [
        (splats, VIEW, "not of the projected footprint"),
        (scenes.project(inputs_for(view), VIEW), view, "not of the ray footprint"),
        (dataclasses.replace(splats, means=jnp.zeros((COUNT, 2))), view, "splats.means is set"),
        (splats, view._replace(height=5), "camera has 21 and 35"),
    ]:
        with pytest.raises(ValueError, match=message):
            scenes.rasterize(given, None, how)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"footprint": "disc"}, "pass one of 'projected', 'ray', 'surfel'"),
        ({"footprint": "ray", "antialias": True}, "no antialiasing"),
        ({"footprint": "surfel", "blur": 1.0}, "no blur"),
    ],
)
def test_options_that_cannot_work_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        js.Options(**keywords)


@pytest.mark.parametrize("depth", [None, "median"])
def test_a_variance_needs_a_mean(depth):
    with pytest.raises(ValueError, match='pass depth="surface" or "center"'):
        scenes.render(inputs_for(VIEW), FULL._replace(depth=depth))


@pytest.mark.sanitizer
@pytest.mark.parametrize(("footprint", "radial"), [("ray", False), ("surfel", True)])
def test_a_probe_has_the_gradient_of_shifting_each_footprint(footprint, radial):
    view = VIEW._replace(depth="surface").having(footprint=footprint, radial=radial)
    inputs = scenes.take_rows(inputs_for(view), [0])
    inputs["means"][:], inputs["opacity_logits"][:] = 0, 1
    if radial:
        # On the axis, the pinhole that agrees with the lens at the mean is the camera.
        inputs["camera_from_world"][:2, 3] = 0
    scene, camera = scenes.gaussians(inputs), scenes.camera(inputs, view)
    weights = scenes.cotangents(view)["image"]

    def losses(center, probe):
        moved = dataclasses.replace(camera, center=center)
        return (js.render(scene, moved, probe=probe, **view.keywords()).image * weights).sum(
            axis=-1
        )

    probe = js.Probe.zeros(1)
    got = jax.jit(jax.grad(lambda p: losses(camera.center, p).sum()))(probe)
    by_pixel = jax.jit(jax.jacfwd(losses))(camera.center, None)
    np.testing.assert_allclose(got.means[0], by_pixel.sum(axis=(0, 1)), rtol=1e-3)
    np.testing.assert_allclose(got.absolute_means[0], abs(by_pixel).sum(axis=(0, 1)), rtol=1e-3)
    assert 3 < got.radii[0] < 30


@TRACED
def test_half_precision_draws_as_its_values_do_in_single(footprint):
    view = VIEW.having(footprint=footprint)
    inputs = inputs_for(view, degree=1)
    halves = {name: np.float16(x) for name, x in inputs.items() if name in scenes.ROW_FIELDS}
    seeds = scenes.cotangents(view)
    got = scenes.draw_with_gradients(inputs | halves, view, seeds)
    wanted = scenes.draw_with_gradients(inputs | scenes.as_float32(halves), view, seeds)
    scenes.assert_identical(got[0], wanted[0])
    assert got[1]["log_scales"].dtype == np.float16
    scenes.assert_close(got[1], wanted[1], 1e-3)


@pytest.mark.parametrize("footprint", ["ray", "surfel"])
@pytest.mark.parametrize("model", ["pinhole", "equirectangular"])
def test_degenerate_gaussians_give_finite_pictures_and_gradients(model, footprint):
    view = FULL._replace(model=model).having(footprint=footprint)
    inputs = scenes.take_rows(inputs_for(view), np.arange(8))
    inputs |= scenes.as_float32({"camera_from_world": np.eye(4), "center": [17.5, 10.5]})
    inputs["quats"][:] = [1, 0, 0, 0]
    inputs["quats"][0] = [1, 1, 0, 0]  # A surfel that is edge on, along a row of pixels.
    inputs["means"][:] = [0, 0, 2]
    inputs["means"][5:] = [[0, 2, 0], [0, 0, 0], [0.3, 0, 0.02]]
    flat = -np.inf
    inputs["log_scales"][:5] = [[0, 0, flat], [flat, 0, 0], [flat, flat, 0], [flat] * 3, [9, 9, 9]]
    outputs, gradients = scenes.draw_with_gradients(inputs, view, scenes.cotangents(view))
    assert outputs["alpha"].max() > 0.1
    for name, value in (outputs | gradients).items():
        assert np.isfinite(value).all(), name
