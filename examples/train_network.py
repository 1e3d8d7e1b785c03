"""Trains a network that predicts Gaussians in bfloat16, through `render_deferred`.

It sees one picture of each scene, and is scored on image, alpha, depth and normal in several views.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

import jax_splat as js

SCENES, VIEWS, SIDE = 4, 4, 24
COUNT = 32
STEPS = 200


class Predictor(eqx.Module):
    network: eqx.nn.MLP

    def __init__(self, key: PRNGKeyArray) -> None:
        self.network = eqx.nn.MLP(SIDE * SIDE * 3, COUNT * 14, width_size=64, depth=1, key=key)

    def __call__(self, picture: Float[Array, "H W 3"]) -> js.Gaussians:
        # The optimiser keeps float32 weights; the network runs on a bfloat16 copy.
        network = jax.tree.map(lambda x: jnp.bfloat16(x) if eqx.is_array(x) else x, self.network)
        rows = network(jnp.bfloat16(picture).ravel()).reshape(COUNT, 14)
        means, scales, quats, opacities, colors = jnp.split(rows, [3, 6, 10, 11], axis=1)
        return js.Gaussians.from_activated(
            # bfloat16 would snap positions to a grid that shows in a large picture.
            means=jnp.tanh(jnp.float32(means)),
            scales=0.4 * jax.nn.sigmoid(scales),
            quats=quats.at[:, 0].add(1),
            opacities=jax.nn.sigmoid(opacities[:, 0]),
            colors=jax.nn.sigmoid(colors),
        )


def coloured_discs(count: int = 3) -> js.Gaussians:
    random = np.random.default_rng(0)
    return js.Gaussians.from_activated(
        means=random.uniform(-0.5, 0.5, (SCENES, count, 3)),
        scales=np.tile([0.35, 0.25, 0.0], (SCENES, count, 1)),
        quats=random.normal(size=(SCENES, count, 4)),
        opacities=np.ones((SCENES, count)),
        colors=random.uniform(size=(SCENES, count, 3)),
    )


def cameras_around() -> js.Camera:
    angles = 2 * np.pi * np.arange(VIEWS) / VIEWS
    eyes = np.stack([3 * np.sin(angles), -np.ones(VIEWS), 3 * np.cos(angles)], axis=1)
    return js.Camera.look_at(eyes, (0, 0, 0), (0, -1, 0), fov_degrees=45, height=SIDE, width=SIDE)


def render_all(scenes: js.Gaussians, cameras: js.Camera) -> js.Rendering:
    """Every output has the leading axes [SCENES, VIEWS]."""

    def render_views(scene: js.Gaussians) -> js.Rendering:
        return js.render_deferred(scene, cameras, patch_size=12, depth="surface", normal=True)

    return jax.vmap(render_views)(scenes)


def losses(model: Predictor, cameras: js.Camera, truth: js.Rendering) -> dict[str, Array]:
    out = render_all(jax.vmap(model)(truth.image[:, 0]), cameras)
    assert out.depth is not None and truth.depth is not None
    assert out.normal is not None and truth.normal is not None
    # Depths and normals mean something only where there is a surface.
    return {
        "image": jnp.mean((out.image - truth.image) ** 2),
        "alpha": jnp.mean((out.alpha - truth.alpha) ** 2),
        "depth": 0.1 * jnp.mean(truth.alpha * jnp.abs(out.depth - truth.depth)),
        "normal": 0.1 * jnp.mean(truth.alpha * (1 - jnp.sum(out.normal * truth.normal, axis=-1))),
    }


@eqx.filter_jit
def train(
    model: Predictor, scenes: js.Gaussians, cameras: js.Camera
) -> tuple[Predictor, dict[str, Float[Array, " steps"]]]:
    truth = render_all(scenes, cameras)
    optimizer = optax.adam(optax.cosine_decay_schedule(3e-3, STEPS))
    weights, structure = eqx.partition(model, eqx.is_array)

    def total(weights: Predictor) -> tuple[Array, dict[str, Array]]:
        terms = losses(eqx.combine(weights, structure), cameras, truth)
        return jnp.stack(list(terms.values())).sum(), terms

    def step(carry: tuple[Predictor, optax.OptState], _: None) -> tuple:
        weights, state = carry
        gradients, terms = jax.grad(total, has_aux=True)(weights)
        updates, state = optimizer.update(gradients, state)
        return (eqx.apply_updates(weights, updates), state), terms

    (weights, _), history = jax.lax.scan(step, (weights, optimizer.init(weights)), length=STEPS)
    return eqx.combine(weights, structure), history


if __name__ == "__main__":
    model, history = train(Predictor(jax.random.key(0)), coloured_discs(), cameras_around())
    for name, values in jax.device_get(history).items():
        print(f"{name} loss: {values[0]:.5f} -> {values[-1]:.5f}")
