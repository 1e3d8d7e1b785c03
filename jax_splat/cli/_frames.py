"""Renders many views of one scene in groups whose memory is bounded."""

import functools
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

import jax_splat as js
from jax_splat._base.pixels import to_bytes
from jax_splat.cli._pictures import Frame

_GROUP_BYTES = 2**29
# Image and alpha as floats, once more for the conversion, and the bytes that it gives.
_BYTES_PER_PIXEL = 36


def render_frames(
    scene: js.Gaussians,
    cameras: js.Camera,
    background: Float[np.ndarray, "3"] | None,
    options: js.Options,
) -> Iterator[Frame]:
    """One frame for each camera: RGB, or RGBA if there is no background."""
    count = len(cameras.focal)
    plan = js.plan(scene.count, cameras.height, cameras.width, gradient=False, options=options)
    view_bytes = plan.scratch_bytes + _BYTES_PER_PIXEL * cameras.height * cameras.width
    groups = math.ceil(count / max(1, _GROUP_BYTES // view_bytes))
    size = math.ceil(count / groups)
    for start in range(0, count, size):
        # The last group repeats its last camera, so that every group runs the same program.
        take = functools.partial(jnp.take, indices=start + np.arange(size), axis=0, mode="clip")
        frames = _render_group(scene, jax.tree.map(take, cameras), background, options)
        yield from np.asarray(frames)[: count - start]


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0, None, None))
def _render_group(
    scene: js.Gaussians,
    camera: js.Camera,
    background: Float[Array, "3"] | None,
    options: js.Options,
) -> UInt8[Array, "H W C"]:
    out = js.render(scene, camera, background=background, options=options)
    if background is not None:
        return to_bytes(out.image)
    # Picture files hold colours that are not multiplied by alpha.
    alpha = out.alpha[..., None]
    return to_bytes(jnp.concatenate([out.image / jnp.where(alpha > 0, alpha, 1), alpha], axis=-1))
