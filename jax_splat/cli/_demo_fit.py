"""The demo's fit: Adam on a cloud of grey Gaussians, a few pictures at a time."""

from collections.abc import Iterator

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

import jax_splat as js

Pictures = Float[Array, "V H W 4"]

_BACKGROUND = (0.07, 0.08, 0.11)
_VIEWS_PER_STEP = 2
_RATES = {"means": 1e-2, "log_scales": 4e-2, "quats": 3e-2, "opacity_logits": 1e-1, "colors": 3e-2}
_LAST_RATE = 0.03  # As a share of the first.


@jax.jit
def render_views(scene: js.Gaussians, cameras: js.Camera) -> Pictures:
    """Colour and alpha. Without alpha, a fit could hide Gaussians in the background's colour."""
    out = jax.vmap(lambda camera: js.render(scene, camera, background=_BACKGROUND))(cameras)
    return jnp.concatenate([out.image, out.alpha[..., None]], axis=-1)


@jax.jit
def mean_psnr(pictures: Pictures, truth: Pictures) -> Float[Array, ""]:
    errors = jnp.mean((pictures - truth)[..., :3] ** 2, axis=(1, 2, 3))
    return jnp.mean(-10 * jnp.log10(errors))


def grey_cloud(count: int, radius: float) -> js.Gaussians:
    """Faint Gaussians spread evenly through a ball. They know nothing of the scene."""
    random = np.random.default_rng(0)
    outward = random.normal(size=(count, 3))
    lengths = radius * random.random((count, 1)) ** (1 / 3)
    leaves = (
        outward * lengths / np.linalg.norm(outward, axis=1, keepdims=True),
        np.full((count, 3), 0.4 * radius / count ** (1 / 3)),
        random.normal(size=(count, 4)),
        np.full(count, 0.05),
        np.full((count, 3), 0.5),
    )
    return js.Gaussians.from_activated(*(leaf.astype(np.float32) for leaf in leaves))


def fit(
    scene: js.Gaussians, cameras: js.Camera, pictures: Pictures, steps: int
) -> Iterator[js.Gaussians]:
    """Yields the scene after each step."""
    optimizer = optax.chain(
        optax.scale_by_adam(b2=0.99, eps=1e-15),
        optax.scale_by_learning_rate(optax.cosine_decay_schedule(1.0, steps, _LAST_RATE)),
    )
    rates = js.Gaussians(**_RATES)

    @jax.jit
    def step(
        scene: js.Gaussians, state: optax.OptState, pictures: Pictures, views: Int[Array, " B"]
    ) -> tuple[js.Gaussians, optax.OptState]:
        batch, wanted = jax.tree.map(lambda leaf: leaf[views], (cameras, pictures))
        gradient = jax.grad(lambda s: jnp.mean(jnp.abs(render_views(s, batch) - wanted)))(scene)
        updates, state = optimizer.update(gradient, state)
        scene = eqx.apply_updates(scene, jax.tree.map(jnp.multiply, rates, updates))
        # A scene file cannot hold a colour below zero.
        return eqx.tree_at(lambda s: s.colors, scene, replace_fn=lambda c: c.clip(0, 1)), state

    random = np.random.default_rng(0)
    state = optimizer.init(eqx.filter(scene, eqx.is_array))
    for _ in range(steps):
        views = random.choice(len(pictures), _VIEWS_PER_STEP, replace=False)
        scene, state = step(scene, state, pictures, views)
        yield jax.block_until_ready(scene)
