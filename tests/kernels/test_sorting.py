"""Every Gaussian of a long list is blended in its place.

Each is a faint dot on one pixel's centre, so its weight is its opacity times the transmittance of
the dots before it. The gradient of its colour is that weight, and one swap changes it by 0.4%.
"""

import functools

import jax
import numpy as np
import pytest
import scenes

VIEW = scenes.View(70, 100)
DOTS_PER_PIXEL = 1500  # Leaves T above 4e-4, so that no pixel stops.
ULP = 2.0**-22  # Of a float32 between 2 and 4.


def with_outliers(depths):
    depths[[3, -3]] = 1e9, 0.02
    return depths


DEPTHS = {
    "uniform": lambda rng, count: rng.uniform(1, 9, count),
    "all magnitudes": lambda rng, count: 10 ** rng.uniform(-1.9, 9, count),
    "falling": lambda rng, count: np.linspace(9, 1, count),
    "equal": lambda rng, count: np.full(count, 2.0),
    "three values": lambda rng, count: rng.choice([1.0, 2.5, 700.0], count),
    "equal with outliers": lambda rng, count: with_outliers(np.full(count, 2.0)),
    "cluster with outliers": lambda rng, count: with_outliers(
        2 + ULP * rng.integers(0, count // 3, count)
    ),
    "nested clusters": lambda rng, count: with_outliers(
        2 + ULP * rng.integers(0, 2 ** rng.choice([2, 9, 16, 22], count))
    ),
}


def dots(count, depths, corners=((32, 32),)):
    """Inputs and weights, for dots on as few pixels as will do, in the cells at `corners`."""
    rng = np.random.default_rng(count)
    spot_count = max(-(-count // DOTS_PER_PIXEL), len(corners))
    within = np.stack(np.divmod(rng.permutation(1024)[:spot_count], 32), axis=-1)
    spots = np.resize(corners, (spot_count, 2)) + within + 0.5
    spot_of = rng.permutation(count) % spot_count
    opacities = rng.uniform(0.0042, 0.0052, count)
    inputs = scenes.placed(
        VIEW, spots[spot_of], DEPTHS[depths](rng, count), 0.01, opacities=opacities
    )
    order = np.argsort(inputs["means"][:, 2], kind="stable")
    weights = np.zeros(count)
    for spot in range(spot_count):
        rows = order[spot_of[order] == spot]
        weights[rows] = -np.diff(np.cumprod(1 - opacities[rows]), prepend=1)
    return inputs, weights


@functools.partial(jax.jit, static_argnames="view")
def blend_weights(inputs, view=VIEW):
    """Also the sum of the red channel, which shows the forward pass's order."""

    def red(colors):
        dark = inputs | {"colors": colors, "background": np.zeros(3, np.float32)}
        return scenes.draw(dark, view)["image"][..., 0].sum()

    total, gradient = jax.value_and_grad(red)(inputs["colors"])
    return total, gradient[:, 0]


def assert_weights(got, inputs, weights):
    np.testing.assert_allclose(got[1], weights, rtol=5e-4)
    np.testing.assert_allclose(got[0], weights @ inputs["colors"][:, 0], rtol=2e-5)


@pytest.mark.parametrize("count", [1, 2, 33, 128, 257, 1025, 2048, 2049, 4096, 4097, 20_001])
def test_lists_of_any_length_are_in_depth_order(count):
    inputs, weights = dots(count, "uniform")
    assert_weights(blend_weights(inputs), inputs, weights)


@pytest.mark.parametrize("depths", DEPTHS)
@pytest.mark.parametrize("count", [257, 2048, 4097, 20_001, 150_000])
def test_any_spread_of_depths_is_sorted_with_ties_by_index(count, depths):
    inputs, weights = dots(count, depths)
    assert_weights(blend_weights(inputs), inputs, weights)


@pytest.mark.sanitizer
def test_several_long_lists_in_each_view_of_a_batch_are_sorted():
    names = ["uniform", "equal with outliers", "nested clusters"]
    cases = [dots(10_001, name, corners=((0, 0), (64, 32))) for name in names]
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *(inputs for inputs, _ in cases))
    totals, gradients = jax.device_get(jax.vmap(blend_weights)(batch))
    for index, (inputs, weights) in enumerate(cases):
        assert_weights((totals[index], gradients[index]), inputs, weights)


@pytest.mark.parametrize(
    ("count", "depths"),
    [
        pytest.param(5000, "cluster with outliers", marks=pytest.mark.sanitizer),
        (5000, "three values"),
        (110_000, "uniform"),
        (110_000, "nested clusters"),
    ],
)
def test_lists_of_coarsened_cells_are_sorted(count, depths):
    inputs, weights = dots(count, depths, corners=((0, 0), (64, 0), (32, 32)))
    # A black veil behind everything is in every cell, so only a single cell fits the capacity.
    veil = scenes.placed(VIEW, np.array([[50.0, 35.0]]), 2e9, 500.0)
    veil["colors"][:] = 0
    veiled = {
        name: np.concatenate([value, veil[name]]) if name in scenes.ROW_FIELDS else value
        for name, value in inputs.items()
    }
    total, gradient = jax.device_get(blend_weights(veiled, VIEW.having(capacity=0)))
    assert_weights((total, gradient[:-1]), inputs, weights)
    assert gradient[-1] > 1000
