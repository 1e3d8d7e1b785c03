"""A probe's gradient holds each Gaussian's statistics on the screen."""

import functools

import expected
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
import scenes

import jax_splat as js

VIEW = scenes.View(21, 38)
COUNT = 40
INPUTS = scenes.random_inputs(0, COUNT, VIEW, scale=0.2)


def draw(inputs, probe, view, in_two_steps=False):
    keywords = view.keywords() | {"background": inputs["background"], "probe": probe}
    if in_two_steps:
        splats = scenes.project(inputs, view)
        out = js.rasterize(splats, height=view.height, width=view.width, **keywords)
    else:
        out = js.render(scenes.gaussians(inputs), scenes.camera(inputs, view), **keywords)
    return scenes.pictures(out, view.depth)


@functools.partial(jax.jit, static_argnames=("view", "in_two_steps"))
def probed(inputs, view, cotangents, in_two_steps=False):
    """The outputs, the inputs' gradients and the statistics."""
    probe = js.Probe.zeros(len(inputs["means"]))
    outputs, pull_back = jax.vjp(lambda x, p: draw(x, p, view, in_two_steps), inputs, probe)
    gradients, statistics = pull_back(cotangents)
    return outputs, gradients, vars(statistics)


@jax.jit
def pixel_parts(splats, background, pixels, cotangents, settings):
    """Each pixel's part of the gradient of the 2D means."""

    def loss(means, pixel, seeds):
        outputs = reference.blend(splats | {"means": means}, background, pixel[None], settings)
        return sum(jnp.sum(outputs[name][0] * seed) for name, seed in seeds.items())

    return jax.vmap(jax.grad(loss), (None, 0, 0))(splats["means"], pixels, cotangents)


def expected_statistics(inputs, view, wanted):
    splats, _ = expected.project(inputs, view)
    at = np.nonzero(wanted.compared)
    pixels = np.stack(at, axis=1) + (view.window or (0, 0))[:2]
    seeds = {name: np.float64(value[at]) for name, value in wanted.cotangents.items()}
    with expected.float64():
        background = np.float64(inputs["background"])
        parts = np.asarray(pixel_parts(splats, background, pixels, seeds, expected._settings(view)))
    absolute = np.abs(parts).sum(axis=0)
    sigmas_squared = 2 * np.log(np.maximum(splats["opacities"] / reference.MIN_ALPHA, 1))
    radii = np.sqrt(sigmas_squared * splats["variances"].max(axis=1)) * absolute.any(axis=1)
    return {"means": parts.sum(axis=0), "absolute_means": absolute, "radii": radii}


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    ("view", "scale", "in_two_steps"),
    [
        (VIEW, 0.2, False),
        (scenes.View(70, 70), 1.5, False),  # Large enough that a warp takes two tiles.
        (VIEW._replace(depth="center", window=(3, 5, 15, 30)), 0.2, True),
        (VIEW._replace(depth="surface"), 0.2, False),
        (VIEW._replace(depth="median", normal=True), 0.2, True),
        (VIEW._replace(normal=True), 0.2, False),
    ],
)
def test_statistics_match_the_reference_and_leave_other_gradients_alone(view, scale, in_two_steps):
    inputs = scenes.random_inputs(0, COUNT, view, scale=scale)
    wanted = expected.render(inputs, view)
    statistics = expected_statistics(inputs, view, wanted)
    assert np.count_nonzero(statistics["radii"]) > COUNT / 3
    for deterministic in (False, True):
        chosen = view.having(deterministic=deterministic)
        outputs, gradients, got = probed(inputs, chosen, wanted.cotangents, in_two_steps)
        expected.assert_matches(outputs, gradients, wanted)
        scenes.assert_close(got, statistics, scenes.GRADIENT_ERROR)


def test_hidden_culled_and_invalid_gaussians_get_zeros():
    pixels = np.tile([19.0, 10.0], (6, 1))
    sigmas = np.array([300, 300, 300, 1, 1, 1])[:, None]
    inputs = scenes.placed(VIEW, pixels, [1, 2, 3, 4, 5, 6], sigmas, opacities=0.98)
    inputs["means"][4, 2] = -1
    inputs["colors"][5] = np.nan
    for value in probed(inputs, VIEW, scenes.cotangents(VIEW))[2].values():
        assert np.all(value[:2] != 0)
        np.testing.assert_array_equal(value[3:], 0)


def test_values_of_a_probe_change_nothing():
    spoiled = jax.tree.map(lambda leaf: leaf + np.nan, js.Probe.zeros(COUNT))
    scenes.assert_identical(draw(INPUTS, spoiled, VIEW), scenes.draw(INPUTS, VIEW))


@pytest.mark.parametrize("maps_cameras", [True, False])
def test_mapped_probe_gets_each_view_and_shared_probe_their_sum(maps_cameras):
    rng = np.random.default_rng(1)
    cameras = [scenes.random_camera(rng, VIEW) if maps_cameras else {} for _ in range(3)]
    seeds = [scenes.cotangents(VIEW, seed) for seed in range(3)]
    alone = [probed(INPUTS | c, VIEW, s)[2] for c, s in zip(cameras, seeds, strict=True)]
    cameras, seeds, alone = (
        jax.tree.map(lambda *x: np.stack(x), *items) for items in (cameras, seeds, alone)
    )

    def statistics(probe, axis):
        mapped = jax.jit(jax.vmap(lambda c, p: draw(INPUTS | c, p, VIEW), (0, axis), axis_size=3))
        return vars(jax.vjp(lambda p: mapped(cameras, p), probe)[1](seeds)[0])

    scenes.assert_close(statistics(js.Probe.zeros(COUNT, 3), 0), alone, scenes.SUMMATION_ERROR)
    if maps_cameras:  # Or there is only one view.
        sums = {name: value.sum(axis=0) for name, value in alone.items()}
        scenes.assert_close(statistics(js.Probe.zeros(COUNT), None), sums, scenes.SUMMATION_ERROR)


@pytest.mark.parametrize("in_two_steps", [False, True])
def test_compiled_gradient_does_not_take_a_probe_as_input(in_two_steps):
    def loss(inputs, probes):
        draw_each = jax.vmap(lambda probe: draw(inputs, probe, VIEW, in_two_steps)["image"])
        return draw_each(probes).sum()

    def argument_bytes(views):
        lowered = jax.jit(jax.grad(loss, 1)).lower(INPUTS, js.Probe.zeros(COUNT, views))
        return lowered.compile().memory_analysis().argument_size_in_bytes

    assert argument_bytes(5) == argument_bytes(2) > 0


def test_vmap_of_a_gradient_over_probes_alone_gives_each_the_statistics():
    gradient = jax.grad(lambda probe: draw(INPUTS, probe, VIEW)["image"].sum())
    alone = vars(jax.jit(gradient)(js.Probe.zeros(COUNT)))
    got = vars(jax.jit(jax.vmap(gradient))(js.Probe.zeros(COUNT, 2)))
    wanted = {name: np.stack([value] * 2) for name, value in alone.items()}
    scenes.assert_close(got, wanted, scenes.SUMMATION_ERROR)


def test_probe_that_is_not_differentiated_takes_no_scratch():
    view = VIEW._replace(depth="surface")
    inputs = scenes.random_inputs(0, 10_000, view)

    def temporary_bytes(probe):
        gradient = jax.jit(jax.grad(lambda x, p: draw(x, p, view)["surface"].sum()))
        return gradient.lower(inputs, probe).compile().memory_analysis().temp_size_in_bytes

    assert temporary_bytes(js.Probe.zeros(10_000)) == temporary_bytes(None)


@pytest.mark.parametrize(
    ("probe", "channels", "error", "words"),
    [
        (lambda: np.zeros(COUNT), 3, TypeError, "pass a jax_splat.Probe"),
        (lambda: js.Probe.zeros(COUNT + 1), 3, ValueError, r"probe.means has shape \[41, 2\]"),
        (lambda: js.Probe.zeros(COUNT, 2), 3, ValueError, "use jax.vmap to map over probes"),
        (lambda: js.Probe.zeros(COUNT), 4, ValueError, "needs 3 channels, but colors has 4"),
        (lambda: js.Probe.zeros(-1), 3, ValueError, "count is -1"),
    ],
)
def test_unusable_probe_is_refused(probe, channels, error, words):
    with pytest.raises(error, match=words):
        draw(scenes.random_inputs(0, COUNT, VIEW, channels=channels), probe(), VIEW)
