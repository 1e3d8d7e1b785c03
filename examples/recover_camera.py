"""Recovers the pose and the focal length of a camera from its picture of a known scene.

Levenberg-Marquardt uses the picture's Jacobian, and BFGS and Adam only a loss's gradient. It needs
`pip install optimistix`. For a pose alone, `jax_splat.train.align` does all this in one call.
"""

import dataclasses
import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import optimistix as optx
from jaxtyping import Array, Float, Int

import jax_splat as js

MAX_STEPS = 600
SOLVERS = {
    "Levenberg-Marquardt": optx.LevenbergMarquardt(rtol=1e-4, atol=1e-4),
    "BFGS": optx.BFGS(rtol=1e-5, atol=1e-5),
    "Adam": optx.OptaxMinimiser(
        optax.adam(optax.cosine_decay_schedule(0.02, MAX_STEPS), b2=0.99), rtol=1e-5, atol=1e-5
    ),
}


def corrected(camera: js.Camera, correction: Float[Array, "7"]) -> js.Camera:
    """Six numbers move the camera. The last zooms, as a logarithm, so it has a like scale."""
    return dataclasses.replace(
        camera.moved(correction[:6]), focal=camera.focal * jnp.exp(correction[6])
    )


@eqx.filter_jit
def recover(
    solver: str, scene: js.Gaussians, guess: js.Camera, photo: Float[Array, "H W 3"]
) -> tuple[js.Camera, Int[Array, ""]]:
    def residuals(correction: Float[Array, "7"], _: None) -> Float[Array, "H W 3"]:
        # Scaled so that their squares add up to a mean, which keeps BFGS's first step short.
        return (js.render(scene, corrected(guess, correction)).image - photo) / photo.size**0.5

    # A GPU would round the solvers' matrix products to 10 bits.
    with jax.default_matmul_precision("highest"):
        solution = optx.least_squares(
            residuals, SOLVERS[solver], jnp.zeros(7), max_steps=MAX_STEPS, throw=False
        )
    return corrected(guess, solution.value), solution.stats["num_steps"]


def described(camera: js.Camera) -> str:
    x, y, z = np.asarray(camera.position)
    return f"at ({x:.3f}, {y:.3f}, {z:.3f}) with focal length {camera.focal[0]:.2f}"


if __name__ == "__main__":
    # The scene is deep: in a flat one, stepping closer and zooming in look the same.
    means, colors = np.random.default_rng(0).uniform(size=(2, 150, 3))
    scene = js.Gaussians.from_activated(
        3 * means - 1.5, jnp.full((150, 3), 0.1), jnp.ones((150, 4)), jnp.full(150, 0.6), colors
    )
    look_at = functools.partial(js.Camera.look_at, up=(0, -1, 0), height=64, width=64)
    truth = look_at((0.3, -0.2, -3), (0, 0, 0), fov_degrees=60)
    guess = look_at((0, 0, -3.3), (0.1, 0, 0), fov_degrees=52)
    print(f"The truth is {described(truth)}, and the guess {described(guess)}.")
    photo = js.render(scene, truth).image
    found = {solver: recover(solver, scene, guess, photo) for solver in SOLVERS}
    for solver, (camera, steps) in found.items():
        print(f"{solver} ends {described(camera)}, after {steps} steps.")
