"""Points on the rays of pixels, for a scene to start from."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jax_splat import Options
from jax_splat._geometry.extent import poses_of
from jax_splat._geometry.lenses import lens_of
from jax_splat.io import View


def points_on_rays(
    views: Sequence[View],
    chosen: Int[np.ndarray, " P"],
    shares: Float[np.ndarray, "P 2"],
    depths: Float[np.ndarray, " P"],
    options: Options,
) -> Float[np.ndarray, "P 3"]:
    """Each in its `chosen` view, at `shares` of that one's width and height.

    Distortion is left aside, since a rough place will do.
    """
    poses = poses_of([view.camera for view in views])
    intrinsics = [
        (v.camera.focal, v.camera.center, (v.camera.width, v.camera.height)) for v in views
    ]
    focal, center, size = np.array(jax.device_get(intrinsics))[chosen].transpose(1, 0, 2)
    places = (shares * size - center) / focal
    models = np.array([view.camera.model for view in views])[chosen]
    points = np.zeros((len(chosen), 3))
    for model in map(str, np.unique(models)):
        lens, own = lens_of(model), models == model
        points[own] = np.asarray(lens.ray(jnp.float32(places[own]))[0]) * depths[own, None]
        if not lens.is_central:
            points[own, :2] = places[own]
        if model == "fisheye" and not options.radial:  # Nothing behind it is drawn.
            points[own, 2] = np.abs(points[own, 2])
    return poses[chosen, :3, 3] + np.einsum("pij,pj->pi", poses[chosen, :3, :3], points)
