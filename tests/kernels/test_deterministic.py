"""`Options(deterministic=True)` repeats every gradient bit for bit, and loses no accuracy."""

import functools

import expected
import jax
import numpy as np
import pytest
import scenes

import jax_splat as js

OPTIONS = js.Options(deterministic=True)
VIEW = scenes.View(options=OPTIONS)
INPUTS = scenes.random_inputs(0, 150, VIEW)

# Every Gaussian meets many patches, and the camera's gradient has more parts than one fold takes.
CROWDED = scenes.View(96, 128, OPTIONS)
CROWD = 1100


def crowd(**keywords):
    return scenes.random_inputs(1, CROWD, CROWDED, scale=0.4, logit=-5.0, **keywords)


def three_cameras(view):
    rng = np.random.default_rng(2)
    return jax.tree.map(lambda *x: np.stack(x), *(scenes.random_camera(rng, view) for _ in "abc"))


def assert_repeats(gradient, runs=5):
    first = gradient()
    assert all(np.any(leaf) for leaf in jax.tree.leaves(first))
    for _ in range(runs - 1):
        scenes.assert_identical(gradient(), first)


@pytest.mark.parametrize(
    ("draw", "view", "keywords"),
    [
        (scenes.draw, CROWDED, {"degree": 2}),
        (scenes.draw, CROWDED._replace(depth="center"), {"channels": 18}),
        (scenes.draw_in_two_steps, CROWDED._replace(depth="surface", normal=True), {}),
    ],
)
def test_gradients_repeat_and_are_the_usual_ones(draw, view, keywords):
    inputs = crowd(**keywords)
    seeds = scenes.cotangents(view, channels=len(inputs["background"]))

    @functools.partial(jax.jit, static_argnums=1)
    def gradient(inputs, view):
        return scenes.with_gradients(lambda x: draw(x, view), inputs, seeds)[1]

    assert_repeats(lambda: gradient(inputs, view))
    usual = gradient(inputs, view.having())
    scenes.assert_close(gradient(inputs, view), usual, scenes.SUMMATION_ERROR)


def test_statistics_of_a_probe_repeat():
    inputs, seeds = crowd(), scenes.cotangents(CROWDED)["image"]

    def loss(probe):
        scene, camera = scenes.gaussians(inputs), scenes.camera(inputs, CROWDED)
        return (js.render(scene, camera, probe=probe, options=OPTIONS).image * seeds).sum()

    gradient = jax.jit(jax.grad(loss))
    assert_repeats(lambda: vars(gradient(js.Probe.zeros(CROWD))))


def test_deferred_gradients_repeat():
    inputs = crowd() | three_cameras(CROWDED)
    seeds = scenes.cotangents(CROWDED, batch=(3,))["image"]

    def loss(x):
        scene, cameras = scenes.gaussians(x), scenes.camera(x, CROWDED)
        keywords = {"patch_size": 96, "background": x["background"], "options": OPTIONS}
        return (js.render_deferred(scene, cameras, **keywords).image * seeds).sum()

    gradient = jax.jit(jax.grad(loss))
    assert_repeats(lambda: gradient(inputs), runs=3)


def test_additive_gradients_repeat_without_being_asked():
    rng = np.random.default_rng(0)
    sigmas = np.hstack([rng.uniform(0.1, 0.5, (200, 2)), rng.uniform(-0.5, 0.5, (200, 1))])
    rows = {"coords": rng.uniform(-1, 1, (200, 2)), "colors": rng.uniform(size=(200, 3))}
    inputs = scenes.as_float32(rows | {"sigmas": sigmas})
    seeds = scenes.cotangents(CROWDED)["image"]

    def loss(x):
        image = js.render_additive(x["sigmas"], x["coords"], x["colors"], height=96, width=128)
        return (image * seeds).sum()

    gradient = jax.jit(jax.grad(loss))
    assert_repeats(lambda: gradient(inputs))


@pytest.mark.sanitizer
def test_order_of_the_views_changes_shared_colours_gradient_only_without_the_option():
    # This reorders the additions whatever the threads do.
    inputs, cameras = scenes.random_inputs(0, 150, VIEW, channels=5), three_cameras(VIEW)
    seeds = scenes.cotangents(VIEW, channels=5, batch=(3,))

    def gradient(view, step):
        ordered, cotangents = jax.tree.map(lambda x: x[::step], (cameras, seeds))

        def draw(colors):
            return jax.vmap(lambda c: scenes.draw(inputs | c | {"colors": colors}, view))(ordered)

        return scenes.with_gradients(draw, inputs["colors"], cotangents)[1]

    np.testing.assert_array_equal(gradient(VIEW, 1), gradient(VIEW, -1))
    assert np.any(gradient(VIEW.having(), 1) != gradient(VIEW.having(), -1))


@pytest.mark.sanitizer
@pytest.mark.parametrize("draw", [scenes.draw, scenes.draw_in_two_steps])
def test_lens_that_views_share_gets_the_sum_of_their_gradients(draw):
    poses = three_cameras(VIEW)["camera_from_world"]
    inputs = scenes.random_inputs(0, CROWD, VIEW, scale=0.04) | {"camera_from_world": poses}
    seeds = scenes.cotangents(VIEW, batch=(3,))

    @functools.partial(jax.jit, static_argnums=0)
    def gradient(view):
        axes = dict.fromkeys(inputs) | {"camera_from_world": 0}
        return scenes.with_gradients(jax.vmap(lambda x: draw(x, view), (axes,)), inputs, seeds)[1]

    scenes.assert_close(gradient(VIEW), gradient(VIEW.having()), scenes.SUMMATION_ERROR)


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    ("view", "keywords"),
    [
        (VIEW, {"degree": 3}),
        (scenes.View(70, 70, OPTIONS), {"scale": 1.0}),  # A warp takes two tiles.
        (VIEW._replace(depth="center", window=(3, 5, 20, 30)), {"channels": 18}),
        (VIEW._replace(depth="surface"), {"channels": 1}),
        (VIEW._replace(depth="median", normal=True), {}),
    ],
)
def test_gradients_match_the_reference_at_any_scale_of_cotangent(view, keywords):
    inputs = scenes.random_inputs(0, 60, view, **keywords)
    wanted = expected.render(inputs, view)
    for scale in map(np.float32, (1, 1e-8, 1e4, 1e-24, 1e24)):
        seeds = {name: scale * value for name, value in wanted.cotangents.items()}
        got = scenes.draw_with_gradients(inputs, view, seeds)[1]
        unscaled = {name: value / scale for name, value in got.items()}
        scenes.assert_close(unscaled, wanted.gradients, scenes.GRADIENT_ERROR)


def assert_small_gradients_survive(inputs, seeds):
    """Checks the rows that nothing enormous reaches, and the green of every row."""
    wanted = expected.render(inputs, VIEW, seeds)
    got = jax.device_get(scenes.draw_with_gradients(inputs, VIEW, wanted.cotangents)[1])
    is_small = np.abs(wanted.gradients["opacity_logits"]) < 1e3
    assert 0.5 < is_small.mean() < 1

    def parts(gradients):
        rows = {name: gradients[name][is_small] for name in ("means", "quats", "colors")}
        return rows | {"green": gradients["colors"][:, 1]}

    scenes.assert_close(parts(got), parts(wanted.gradients), scenes.GRADIENT_ERROR)
    return got, wanted.gradients


def test_one_enormous_cotangent_costs_the_rest_no_accuracy():
    seeds = scenes.cotangents(VIEW)
    seeds["image"][18, 22, 0] = 1e20
    got, wanted = assert_small_gradients_survive(INPUTS, seeds)
    scenes.assert_close(got, wanted, scenes.GRADIENT_ERROR)


def test_one_enormous_colour_costs_the_rest_no_accuracy():
    # The last to be blended, since what lies behind such a colour is inexact in any mode.
    rng = np.random.default_rng(0)
    pixels = np.vstack([rng.uniform(0, 37, (59, 2)), [18, 18]])
    inputs = scenes.placed(VIEW, pixels, np.arange(2, 62), rng.uniform(0.7, 2, (60, 3)))
    inputs["colors"][-1, 0] = 1e20
    assert_small_gradients_survive(inputs, scenes.cotangents(VIEW))


@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
def test_cotangent_that_is_not_finite_spoils_the_same_gradients_as_usual(bad):
    seeds = scenes.cotangents(VIEW)
    seeds["image"][18, 22, 0] = bad
    got, usual = (scenes.draw_with_gradients(INPUTS, v, seeds)[1] for v in (VIEW, VIEW.having()))
    for name, value in got.items():
        assert not np.isfinite(value).all(), name
        np.testing.assert_array_equal(np.isfinite(value), np.isfinite(usual[name]), err_msg=name)


def test_empty_scene_gives_the_camera_no_gradient():
    inputs = scenes.take_rows(INPUTS, slice(0))
    gradients = scenes.draw_with_gradients(inputs, VIEW, scenes.cotangents(VIEW))[1]
    assert not any(np.any(gradients[name]) for name in scenes.CAMERA_FIELDS)


def test_plan_counts_the_integer_sums_and_a_probe():
    count = 2**20

    def bytes_per_gaussian(**keywords):
        return js.plan(count, 8, 8, **keywords).scratch_bytes / count

    assert bytes_per_gaussian(options=OPTIONS) == 3 * 48 + 2.5
    assert bytes_per_gaussian(probe=True) == 48
    assert bytes_per_gaussian(probe=True, depth="surface", options=OPTIONS) == 3 * 64 + 2.5
