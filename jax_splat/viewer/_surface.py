"""Finds the point of a scene that lies under the pointer."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

import jax_splat as js
from jax_splat._geometry.framing import Vector
from jax_splat._geometry.unprojection import points_at
from jax_splat.viewer._frames import SIZES, FrameRequest


def surface_under(
    scene: js.Gaussians, request: FrameRequest, pointer: tuple[float, float], options: js.Options
) -> Vector | None:
    """`pointer` runs from 0 to 1 across and down the window. None if nothing is drawn there."""
    size = np.array(SIZES[-1])
    pixel = np.clip(pointer * size, 0, size - 1).astype(np.int32)
    point = np.asarray(_point_seen(scene, request.camera(len(SIZES) - 1), pixel, options))
    if not np.isfinite(point).all():
        return None
    return np.linalg.solve(request.camera_from_world, np.append(point, 1))[:3]


@jax.jit
def _point_seen(
    scene: js.Gaussians, camera: js.Camera, pixel: Int[Array, "2"], options: js.Options
) -> Float[Array, "3"]:
    """In the camera's frame, or NaN.

    The heaviest Gaussian gives the depth. A mean depth would float between surfaces at an edge, and
    a median one is missing where the scene is faint.
    """
    window = js.Window(pixel[1], pixel[0], 1, 1)
    row = js.pick(scene, camera, window=window, options=options).indices.reshape(1)
    own = js.select(scene, jnp.where(row < 0, scene.count, row))
    out = js.render(own, camera, depth="surface", window=window, options=options)
    assert out.depth is not None
    depth = jnp.where(out.alpha[0, 0] > 0, out.depth[0, 0], jnp.nan)
    one_pixel = dataclasses.replace(camera, center=camera.center - pixel, height=1, width=1)
    return points_at(depth[None, None], one_pixel, options)[0, 0]
