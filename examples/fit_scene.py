"""Fits Gaussians to pictures from several cameras, with optax."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

import jax_splat as js

STEPS = 200


def random_scene(seed: int, count: int, scale: float, opacity: float) -> js.Gaussians:
    random = np.random.default_rng(seed)
    return js.Gaussians.from_activated(
        means=random.uniform(-0.8, 0.8, (count, 3)),
        scales=scale * random.uniform(0.5, 1.5, (count, 3)),
        quats=random.normal(size=(count, 4)),
        opacities=np.full(count, opacity),
        colors=random.uniform(size=(count, 3)),
    )


def cameras_around(seed: int, count: int) -> js.Camera:
    outward = np.random.default_rng(seed).normal(size=(count, 3))
    eyes = 4 * outward / np.linalg.norm(outward, axis=-1, keepdims=True)
    return js.Camera.look_at(eyes, (0, 0, 0), (0, -1, 0), fov_degrees=40, height=48, width=48)


def pictures(scene: js.Gaussians, cameras: js.Camera) -> Float[Array, "V H W 3"]:
    return jax.vmap(js.render, in_axes=(None, 0))(scene, cameras).image


@jax.jit
def fit(scene: js.Gaussians, cameras: js.Camera, photos: Float[Array, "V H W 3"]) -> js.Gaussians:
    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, STEPS))

    def loss(scene: js.Gaussians) -> Float[Array, ""]:
        return jnp.mean((pictures(scene, cameras) - photos) ** 2)

    def step(_: int, carry: tuple[js.Gaussians, optax.OptState]) -> tuple:
        scene, state = carry
        updates, state = optimizer.update(jax.grad(loss)(scene), state)
        return eqx.apply_updates(scene, updates), state

    # No size depends on the data, so the whole loop is one program.
    state = optimizer.init(eqx.filter(scene, eqx.is_array))
    return jax.lax.fori_loop(0, STEPS, step, (scene, state))[0]


if __name__ == "__main__":
    truth = random_scene(seed=0, count=30, scale=0.15, opacity=0.9)
    start = random_scene(seed=1, count=200, scale=0.1, opacity=0.1)
    training, held_out = cameras_around(seed=2, count=12), cameras_around(seed=3, count=4)
    fitted = fit(start, training, pictures(truth, training))
    for name, scene in (("start", start), ("fitted", fitted)):
        error = jnp.mean((pictures(scene, held_out) - pictures(truth, held_out)) ** 2)
        print(f"{name}: held-out PSNR {-10 * jnp.log10(error):.1f} dB")
