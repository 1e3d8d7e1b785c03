"""`contributions` and `pick`, against the reference's weight of each Gaussian at each pixel."""

import functools

import expected
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes

import jax_splat as js
from jax_splat._ffi import native

VIEW = scenes.View(21, 35)
COUNT = 131
MOTION = {"world_from_part": np.eye(4)[None] * [1.2, 0.7, -1, 1], "parts": np.arange(COUNT) % 2}
CASES = {
    "plain": (VIEW, {}),
    "coarse window": (VIEW._replace(window=(-3, 9, 21, 35)).having(capacity=0), {}),
    "lens and motion": (VIEW.having(deterministic=True), {"distortion": scenes.RATIONAL} | MOTION),
    "rays": (VIEW.having(footprint="ray"), {"distortion": scenes.RATIONAL}),
    "surfels": (VIEW.having(footprint="surfel"), {}),
    "panorama": (VIEW._replace(model="equirectangular"), {"focal": [35 / (2 * np.pi), 7]}),
}


def inputs_for(view, more=(), seed=0):
    inputs = scenes.random_inputs(seed, COUNT, view, degree=1, scale=0.25, logit=1)
    if view.model == "equirectangular":
        inputs["camera_from_world"][2, 3] = -1.5
    return inputs | scenes.as_float32(dict(more))


def weigh(function, inputs, view, **keywords):
    how = {name: view.keywords()[name] for name in ("window", "options")}
    scene, camera = scenes.gaussians(inputs), scenes.camera(inputs, view)
    return function(scene, camera, motion=scenes.motion(inputs), **how, **keywords)


def assert_contributions(got, weighted):
    np.testing.assert_allclose(got.total, weighted.sum(axis=(0, 1)), rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(got.largest, weighted.max(axis=(0, 1), initial=0), atol=1e-5)
    np.testing.assert_array_equal(got.pixels, (weighted > 0).sum(axis=(0, 1)))


def assert_picks(got, weights, sure):
    indices, found = np.asarray(got.indices)[sure], np.asarray(got.weights)[sure]
    heaviest = -np.sort(-weights[sure])[:, : found.shape[1]]
    np.testing.assert_allclose(found, heaviest, atol=1e-5)
    np.testing.assert_array_equal(indices < 0, heaviest == 0)
    own = np.where(indices < 0, 0, np.take_along_axis(weights[sure], indices, axis=1))
    np.testing.assert_allclose(own, heaviest, atol=1e-6)


@pytest.mark.sanitizer
@pytest.mark.parametrize("case", CASES)
def test_weights_match_the_reference(case):
    view, more = CASES[case]
    inputs = inputs_for(view, more)
    weights, sure = expected.weights(inputs, view)
    assert (weights > 0).sum(axis=-1).max() > 10
    mask = np.float32(np.random.default_rng(0).uniform(-0.2, 1, sure.shape)) * sure
    assert_contributions(
        weigh(js.contributions, inputs, view, mask=mask), weights * mask[..., None]
    )
    for count in (1, 4, 10):
        assert_picks(weigh(js.pick, inputs, view, count=count), weights, sure)


def test_every_cpu_vector_width_matches_the_reference(on_cpu):
    inputs, kernels = inputs_for(VIEW), native.cpu()
    weights, sure = expected.weights(inputs, VIEW)
    try:
        for lanes in kernels.supported_lanes():
            kernels.use_lanes(lanes)
            got = weigh(js.contributions, inputs, VIEW, mask=sure)
            assert_contributions(got, weights * sure[..., None])
            assert_picks(weigh(js.pick, inputs, VIEW, count=10), weights, sure)
    finally:
        kernels.use_lanes(kernels.supported_lanes()[0])


def test_totals_with_no_mask_add_up_to_alpha():
    inputs = inputs_for(VIEW)
    total = weigh(js.contributions, inputs, VIEW).total.sum()
    np.testing.assert_allclose(total, scenes.draw(inputs, VIEW)["alpha"].sum(), rtol=1e-5)


def test_a_pixel_with_too_few_gaussians_is_padded():
    inputs = scenes.placed(VIEW, np.array([[5.5, 5.5]] * 2), [2, 1], 1.0)
    got = weigh(js.pick, inputs, VIEW, count=3)
    assert got.indices[5, 5].tolist() == [1, 0, -1]
    np.testing.assert_allclose(got.weights[5, 5], [0.5, 0.25, 0], atol=1e-6)
    assert got.indices[20, 30].tolist() == [-1, -1, -1]


@pytest.mark.parametrize("group_bytes", [1, 2**30])
def test_a_batch_gives_its_members_results(monkeypatch, group_bytes):
    monkeypatch.setenv("JAX_SPLAT_GROUP_BYTES", str(group_bytes))
    view, inputs = VIEW.having(deterministic=True), inputs_for(VIEW)
    poses = np.stack([inputs_for(view, seed=seed)["camera_from_world"] for seed in range(3)])
    masks = np.random.default_rng(0).uniform(size=(3, 21, 35)) < 0.5

    def both(pose, mask):
        own = inputs | {"camera_from_world": pose}
        return vars(weigh(js.contributions, own, view, mask=mask)) | vars(
            weigh(js.pick, own, view, count=5)
        )

    alone = jax.tree.map(lambda *x: np.stack(x), *map(jax.jit(both), poses, masks))
    scenes.assert_identical(jax.jit(jax.vmap(both))(poses, masks), alone)


def test_bad_rows_and_empty_scenes_weigh_nothing():
    inputs = inputs_for(VIEW)
    heaviest = int(weigh(js.contributions, inputs, VIEW).total.argmax())
    inputs["rest"][heaviest] = np.nan
    assert weigh(js.contributions, inputs, VIEW).pixels[heaviest] == 0
    assert np.all(weigh(js.pick, inputs, VIEW).indices != heaviest)
    empty = scenes.take_rows(inputs, slice(0))
    assert weigh(js.contributions, empty, VIEW).total.shape == (0,)
    assert np.all(weigh(js.pick, empty, VIEW).indices == -1)


def test_a_derivative_is_refused_only_where_it_is_used():
    inputs = inputs_for(VIEW)

    def total(means):
        return weigh(js.contributions, inputs | {"means": means}, VIEW).total

    with pytest.raises(TypeError, match=r"contributions has no derivative.*stop_gradient"):
        jax.grad(lambda x: total(x).sum())(inputs["means"])
    stopped = jax.jvp(lambda x: total(jax.lax.stop_gradient(x)), *[(inputs["means"],)] * 2)
    np.testing.assert_array_equal(stopped[1], 0)
    gradient = jax.grad(lambda x: jnp.sum(jax.lax.stop_gradient(total(x)) * x[:, 0]))
    np.testing.assert_allclose(gradient(inputs["means"])[:, 0], total(inputs["means"]), rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (functools.partial(js.contributions, mask=np.ones((35, 21))), r"mask.*\[21, 35\]"),
        (functools.partial(js.pick, count=0), "count is 0"),
        (functools.partial(js.pick, count=257), "at most 256"),
    ],
)
def test_wrong_arguments_are_explained(function, words):
    with pytest.raises(ValueError, match=words):
        weigh(function, inputs_for(VIEW), VIEW)
