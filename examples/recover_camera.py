"""Recovers the pose and the focal length of a camera from its picture of a known scene."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

import jax_splat as js

STEPS = 600


def corrected(camera: js.Camera, correction: Float[Array, "7"]) -> js.Camera:
    """Six numbers move the camera. The last zooms, as a logarithm, so it has a like scale."""
    moved = camera.moved(correction[:6])
    return eqx.tree_at(lambda c: c.focal, moved, moved.focal * jnp.exp(correction[6]))


@jax.jit
def recover(scene: js.Gaussians, guess: js.Camera, photo: Float[Array, "H W 3"]) -> js.Camera:
    optimizer = optax.adam(optax.cosine_decay_schedule(0.02, STEPS), b2=0.99)

    def loss(correction: Float[Array, "7"]) -> Float[Array, ""]:
        return jnp.mean((js.render(scene, corrected(guess, correction)).image - photo) ** 2)

    def step(_: int, carry: tuple[Float[Array, "7"], optax.OptState]) -> tuple:
        correction, state = carry
        update, state = optimizer.update(jax.grad(loss)(correction), state)
        return optax.apply_updates(correction, update), state

    start = jnp.zeros(7, jnp.float32)
    correction, _ = jax.lax.fori_loop(0, STEPS, step, (start, optimizer.init(start)))
    return corrected(guess, correction)


if __name__ == "__main__":
    # The scene is deep: in a flat one, stepping closer and zooming in look the same.
    means, colors = np.random.default_rng(0).uniform(size=(2, 150, 3))
    scene = js.Gaussians.from_activated(
        3 * means - 1.5, jnp.full((150, 3), 0.1), jnp.ones((150, 4)), jnp.full(150, 0.6), colors
    )
    up = (0, -1, 0)
    truth = js.Camera.look_at((0.3, -0.2, -3), (0, 0, 0), up, fov_degrees=60, height=64, width=64)
    guess = js.Camera.look_at((0, 0, -3.3), (0.1, 0, 0), up, fov_degrees=52, height=64, width=64)
    found = recover(scene, guess, js.render(scene, truth).image)
    for name, camera in (("truth", truth), ("guess", guess), ("found", found)):
        x, y, z = np.linalg.inv(camera.camera_from_world)[:3, 3]
        print(f"{name}: at ({x:.3f}, {y:.3f}, {z:.3f}), focal length {camera.focal[0]:.2f}")
