"""From a depth map to points."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jax_splat._camera import Camera
from jax_splat._geometry.lenses import lens_of
from jax_splat._options import Options


def points_at(
    depth: Float[Array, "*maps H W"], camera: Camera, options: Options
) -> Float[Array, "*maps H W 3"]:
    """In the camera's frame, for a depth as `render` measures it. NaN where a pixel has none."""
    if not lens_of(camera.model).is_central:
        rows, columns = jnp.indices((camera.height, camera.width)) + 0.5
        across = (jnp.stack([columns, rows], axis=-1) - camera.center) / camera.focal
        along = jnp.sqrt(depth**2 - jnp.sum(across**2, axis=-1)) if options.radial else depth
        return jnp.stack(jnp.broadcast_arrays(across[..., 0], across[..., 1], along), axis=-1)
    rays = camera.rays()
    unit = depths_of(rays, camera, options)
    return rays * (depth / jnp.where(unit > 0, unit, jnp.nan))[..., None]


def depths_of(
    points: Float[Array, "*points 3"], camera: Camera, options: Options
) -> Float[Array, "*points"]:
    """Of points in the camera's frame."""
    is_radial = options.radial or camera.model == "equirectangular"
    return jnp.linalg.norm(points, axis=-1) if is_radial else points[..., 2]
