"""Fits a sum of 2D Gaussians to a small picture, with optax, and draws it at 2.5 times the size.

python examples/fit_image.py [OUTPUT.png]
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from PIL import Image

import jax_splat as js

SIDE, LARGE_SIDE = 96, 240
GRID = 48  # Gaussians along each side.
STEPS = 300

Parameters = dict[str, Float[Array, "N _"]]


def flower(side: int) -> Float[Array, "side side 3"]:
    """A picture that can be made at any size, so that the enlargement has a truth to meet."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, side)] * 2)
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    picture = np.array([0.1, 0.25, 0.4]) + 0.1 * y[..., None]
    for petals, size, color in [
        (7, 0.75, (0.2, 0.6, 0.4)),
        (9, 0.55, (0.95, 0.4, 0.45)),
        (5, 0.32, (1.0, 0.9, 0.8)),
        (0, 0.1, (0.95, 0.7, 0.1)),
    ]:
        edge = size * (1 + 0.22 * np.cos(petals * (angle + radius)))
        cover = 0.5 + 0.5 * np.tanh(60 * (edge - radius))[..., None]
        picture += cover * (np.array(color) * (1 - 0.3 * radius[..., None]) - picture)
    return jnp.asarray(picture, jnp.float32)


def draw(parameters: Parameters, side: int) -> Float[Array, "side side 3"]:
    # All in units of the grid's spacing, so that one learning rate suits them. A Gaussian far
    # thinner than a pixel could hide between the samples, so σ and ρ are bounded.
    spacing = 2 / (GRID - 1)
    sigmas = spacing * (0.3 + jax.nn.sigmoid(parameters["sizes"]))
    shapes = jnp.concatenate([sigmas, 0.85 * jnp.tanh(parameters["leans"])], axis=1)
    coords = spacing * parameters["places"] - 1
    return js.render_additive(shapes, coords, parameters["colors"] / 4, height=side, width=side)


@jax.jit
def fit(picture: Float[Array, "side side 3"]) -> Parameters:
    start = {
        "places": jnp.stack(jnp.meshgrid(*[jnp.arange(float(GRID))] * 2), axis=-1).reshape(-1, 2),
        "sizes": jnp.zeros((GRID**2, 2)),
        "leans": jnp.zeros((GRID**2, 1)),
        "colors": jax.image.resize(picture, (GRID, GRID, 3), "linear").reshape(-1, 3),
    }
    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, STEPS))

    def loss(parameters: Parameters) -> Float[Array, ""]:
        return jnp.mean((draw(parameters, len(picture)) - picture) ** 2)

    def step(_: int, carry: tuple[Parameters, optax.OptState]) -> tuple:
        parameters, state = carry
        updates, state = optimizer.update(jax.grad(loss)(parameters), state)
        return optax.apply_updates(parameters, updates), state

    return jax.lax.fori_loop(0, STEPS, step, (start, optimizer.init(start)))[0]


if __name__ == "__main__":
    small, truth = flower(SIDE), flower(LARGE_SIDE)
    large = draw(fit(small), LARGE_SIDE)
    print(f"PSNR at 2.5 times the size: {-10 * jnp.log10(jnp.mean((large - truth) ** 2)):.1f} dB")
    panels = np.hstack([jax.image.resize(small, large.shape, "nearest"), large, truth])
    output = sys.argv[1] if len(sys.argv) > 1 else "fit_image.png"
    Image.fromarray(np.round(255 * panels.clip(0, 1)).astype(np.uint8)).save(output)
    print(f"wrote {output}: the picture, the enlargement and the truth")
