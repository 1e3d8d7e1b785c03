"""The additive sum, dense and in float64, and the inputs and calls that its tests share."""

import functools

import jax
import numpy as np
import scenes

import jax_splat as js

FIELDS = ("sigmas", "coords", "colors")
SIZE = (45, 70)  # Neither side is a whole number of tiles.
COUNT = 200


def positions(pixels):
    return np.linspace(-1, 1, pixels) if pixels > 1 else np.zeros(1)


def _weights(parameters, x, y, dmax):
    sigma_x, sigma_y, rho, center_x, center_y = parameters.T[:, :, None]
    dx, dy = x - center_x, y - center_y
    u, v = dx / sigma_x, dy / sigma_y
    is_near = (np.abs(dx.real) <= dmax) & (np.abs(dy.real) <= dmax)
    return is_near * np.exp(-(u * u - 2 * rho * u * v + v * v) / (2 * (1 - rho * rho)))


def dense(inputs, cotangent, dmax=100.0, size=SIZE):
    """The image and the gradients, which come from complex steps and so from no formula."""
    sigmas, coords, colors = (np.asarray(inputs[name]).astype(np.float64) for name in FIELDS)
    x, y = (grid.ravel() for grid in np.meshgrid(positions(size[1]), positions(size[0])))
    seeds = np.asarray(cotangent, np.float64).reshape(len(x), -1)
    parameters = np.concatenate([sigmas, coords], axis=1)
    weights, d_weights = _weights(parameters, x, y, dmax), colors @ seeds.T
    step = 1e-60
    slopes = np.stack(
        [
            np.sum(_weights(parameters + 1j * step * unit, x, y, dmax).imag * d_weights, 1) / step
            for unit in np.eye(5)
        ],
        axis=1,
    )
    gradients = {"sigmas": slopes[:, :3], "coords": slopes[:, 3:], "colors": weights @ seeds}
    return (weights.T @ colors).reshape(*size, -1), gradients


def random_inputs(seed, count=COUNT, channels=3, pixels=(0.3, 12), rho=0.9, size=SIZE):
    """σ is log-uniform between `pixels`. Some centres are outside, and colours have both signs."""
    random = np.random.default_rng(seed)
    per_pixel = 2 / np.maximum(np.array(size[::-1]) - 1, 1)
    sigmas = np.exp(random.uniform(*np.log(pixels), (count, 2))) * per_pixel
    return {
        "sigmas": np.float32(np.column_stack([sigmas, random.uniform(-rho, rho, count)])),
        "coords": np.float32(random.uniform(-1.1, 1.1, (count, 2))),
        "colors": np.float32(random.normal(size=(count, channels))),
    }


def random_cotangent(*shape):
    return np.float32(np.random.default_rng(99).normal(size=shape))


def draw(inputs, dmax=100.0, size=SIZE, **keywords):
    arrays = (inputs[name] for name in FIELDS)
    return js.render_additive(*arrays, height=size[0], width=size[1], dmax=dmax, **keywords)


@functools.partial(jax.jit, static_argnames=("size", "capacity"))
def draw_with_gradients(inputs, cotangent, dmax=100.0, size=SIZE, window=None, capacity=None):
    drawn = functools.partial(draw, dmax=dmax, size=size, window=window, capacity=capacity)
    image, pull_back = jax.vjp(drawn, inputs)
    return image, pull_back(cotangent)[0]


def assert_matches(got, wanted, tolerances=(scenes.OUTPUT_ERROR, scenes.GRADIENT_ERROR)):
    """Each column of a gradient is compared alone, since their sizes differ widely."""

    def columns(gradients):
        split = {f"{n}[{i}]": c for n in FIELDS[:2] for i, c in enumerate(gradients[n].T)}
        return split | {"colors": gradients["colors"]}

    got = jax.device_get(got)
    scenes.assert_close({"image": got[0]}, {"image": wanted[0]}, tolerances[0])
    scenes.assert_close(columns(got[1]), columns(wanted[1]), tolerances[1])


def assert_draws_as_dense(inputs, dmax=100.0, size=SIZE, **keywords):
    cotangent = random_cotangent(*size, inputs["colors"].shape[1])
    got = draw_with_gradients(inputs, cotangent, dmax, size, **keywords)
    assert_matches(got, dense(inputs, cotangent, dmax, size))
    return got
