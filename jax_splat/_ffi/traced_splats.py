"""The two steps for the ray and surfel footprints, whose splats are still Gaussians in space.

`project` culls and shades them. `rasterize` draws what is left as a scene with plain colours.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jax_splat._base.checks import check_instance, kernel_operand
from jax_splat._camera import Camera
from jax_splat._gaussians import Gaussians
from jax_splat._motion import Motion
from jax_splat._options import Options
from jax_splat._results import Splats

_FLAT_FIELDS = ("means", "conics", "depths", "depth_slopes", "normals", "period")
_BELOW_ONE = 1 - 2**-24


def with_ellipsoids(
    splats: Splats, gaussians: Gaussians, camera: Camera, motion: Motion | None
) -> Splats:
    def own(field: Array) -> Array:
        return jnp.where(splats.radii[:, :1] > 0, jnp.asarray(field, jnp.float32), 0)

    return dataclasses.replace(
        splats,
        **dict.fromkeys(_FLAT_FIELDS),
        world_means=own(gaussians.means),
        log_scales=own(gaussians.log_scales),
        quats=own(gaussians.quats),
        camera=camera,
        motion=motion,
    )


def check_footprint(splats: Splats, options: Options) -> None:
    check_instance("splats", splats, Splats)
    check_instance("options", options, Options)
    if (splats.camera is None) != (options.footprint == "projected"):
        raise ValueError(
            f"these splats are not of the {options.footprint} footprint: pass the same options to "
            "project and rasterize."
        )
    given = [name for name in _FLAT_FIELDS if getattr(splats, name) is not None]
    if splats.camera is not None and given:
        raise ValueError(
            f"splats.{given[0]} is set, but the {options.footprint} footprint is no ellipse in the "
            "picture: change world_means, log_scales or quats, or pass a Probe for gradients in "
            "pixels."
        )


def scene_of(splats: Splats, size: tuple[int, int]) -> tuple[Gaussians, Bool[Array, " N"]]:
    """Also gives the rows that are not to be drawn, which it makes bad rows."""
    camera = splats.camera
    assert camera is not None
    if size != (camera.height, camera.width):
        raise ValueError(
            f"height and width are {size[0]} and {size[1]}, but the splats' camera has "
            f"{camera.height} and {camera.width}: pass those, and a window for a part."
        )
    operand = functools.partial(kernel_operand, batch_of="sets of splats")
    means = operand("splats.world_means", splats.world_means, ("N", 3))
    count = len(means)
    opacities = operand("splats.opacities", splats.opacities, (count,)).astype(jnp.float32)
    radii = operand("splats.radii", splats.radii, (count, 2), dtype=jnp.int32)
    is_drawn = (radii > 0).all(axis=1) & ~(opacities <= 0)
    log_scales, quats, colors = (
        operand(f"splats.{name}", getattr(splats, name), (count, row))
        for name, row in {"log_scales": 3, "quats": 4, "colors": "C"}.items()
    )

    # An opacity of 1 keeps its gradient.
    inside = jnp.where(is_drawn, opacities, 0.5)
    inside += jax.lax.stop_gradient(jnp.minimum(inside, _BELOW_ONE) - inside)
    logits = jnp.where(is_drawn, jax.scipy.special.logit(inside), jnp.nan)
    return Gaussians(means, log_scales, quats, logits, colors), ~is_drawn
