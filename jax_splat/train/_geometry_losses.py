"""How far a rendering's geometry is from a depth map, and from being one surface."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jax_splat import Gaussians, Options, Rendering
from jax_splat._geometry.unprojection import points_at
from jax_splat.train._slots import mean_of_used
from jax_splat.train._ssim import masked_mean
from jax_splat.train._target import Target

# What a map's values are: depth, or depth or inverse depth up to a scale and a shift.
DEPTH_KINDS = "metric", "relative", "disparity"
# Keeps a division by a vanishing length or spread finite, and its derivative too.
_TINY = 1e-12
# As a share of the depth. Below it the root of a variance is rounded off, to keep its slope finite.
_LEAST_SPREAD = 1e-4
# A wider spread is mostly an outline before a far background, which must not be walled over.
_WIDE_SPREAD = 0.01


def depth_loss(rendering: Rendering, target: Target, *, kind: str = "metric") -> Float[Array, ""]:
    """The mean of `|depth − map| / map` over one view's unmasked pixels of known depth.

    A pixel on which nothing is drawn counts as 1.

    Args:
        kind: A "relative" map first gets the scale and shift that give it the rendering's mean and
            spread, and the error is a share of that mean. For a "disparity" map, the same is done
            with the inverse of the rendering's depth.
    """
    check_depth_kind("kind", kind)
    depth = _output(rendering, "depth", 'depth="surface"')
    if target.depth is None or target.depth.shape != depth.shape:
        found = None if target.depth is None else f"of shape {list(target.depth.shape)}"
        raise ValueError(f"target.depth is {found}: pass a depth map of shape {list(depth.shape)}.")
    is_known = _unmasked(target, jnp.isfinite(target.depth) & (target.depth > 0))
    given, is_drawn = jnp.where(is_known, target.depth, 1), depth > 0
    depth = jnp.where(is_drawn, depth, 1)
    if kind == "metric":
        errors = jnp.abs(depth - given) / given
    else:
        own, spread = _standardized(
            1 / depth if kind == "disparity" else depth, is_known & is_drawn
        )
        # Or a flat scene, which fits every map, would have the least loss.
        spread = jax.lax.stop_gradient(spread)
        errors = spread * jnp.abs(own - _standardized(given, is_known & is_drawn)[0])
    return _mean(jnp.where(is_drawn, errors, 1), is_known)


def depth_variance_loss(rendering: Rendering, target: Target) -> Float[Array, ""]:
    """Draws the Gaussians on each ray together: a mean over one view's unmasked pixels.

    With `s = √depth_variance / depth`, a pixel counts `alpha·0.01·log(1 + s/0.01)`. Neither alpha
    nor depth gets a gradient from it directly, so it neither fades the scene nor pushes it away.
    """
    variance = _output(rendering, "depth_variance", "depth_variance=True")
    depth = _output(rendering, "depth", 'depth="surface"')
    alpha, depth = jax.lax.stop_gradient((rendering.alpha, depth))
    shares = jnp.maximum(variance, 0) / jnp.where(depth > 0, depth, jnp.inf) ** 2
    spreads = jnp.sqrt(shares + _LEAST_SPREAD**2) - _LEAST_SPREAD
    return _mean(alpha * _WIDE_SPREAD * jnp.log1p(spreads / _WIDE_SPREAD), target.mask)


def normal_loss(
    rendering: Rendering,
    target: Target,
    *,
    options: Options = Options(),  # noqa: B008  It is frozen.
) -> Float[Array, ""]:
    """The mean of `alpha·(1 − cos)` between one view's normals and those of its rendered depth.

    The latter come from the four neighbours of a pixel, which counts as 0 unless all are drawn and
    unmasked. Neither alpha nor the camera gets a gradient from it directly.

    Args:
        options: Those of the rendering, which say whether its depth is radial.
    """
    depth = _output(rendering, "depth", 'depth="surface"')
    normals = _output(rendering, "normal", "normal=True")[1:-1, 1:-1]
    alpha, camera, fixed = jax.lax.stop_gradient((rendering.alpha, target.camera, depth))
    has_point = jnp.all(jnp.isfinite(points_at(fixed, camera, options)), axis=-1)
    has_point = _unmasked(target, has_point & (depth > 0))
    points = points_at(jnp.where(has_point, depth, 1), camera, options)
    points = jnp.where(has_point[..., None], points, 0)

    def neighbors(array: Array) -> tuple[Array, ...]:
        return array[:-2, 1:-1], array[2:, 1:-1], array[1:-1, :-2], array[1:-1, 2:]

    is_used = jnp.all(jnp.stack([has_point[1:-1, 1:-1], *neighbors(has_point)]), axis=0)
    above, below, left, right = neighbors(points)
    # In pixel footprints, so that the world's unit does not matter.
    unit = jnp.where(has_point, fixed, 1)[1:-1, 1:-1, None] / camera.width
    facing = jnp.cross((below - above) / unit, (right - left) / unit)
    cosines = jnp.sum(normals * facing, -1) * jax.lax.rsqrt(jnp.sum(facing**2, -1) + _TINY)
    errors = jnp.where(is_used, alpha[1:-1, 1:-1] * (1 - cosines), 0)
    return jnp.sum(errors) / jnp.maximum(jnp.sum(_unmasked(target, jnp.ones_like(has_point))), 1)


def mean_thickness(scene: Gaussians) -> Float[Array, ""]:
    """Of the used slots: the least of each one's scales."""
    return mean_of_used(scene, jnp.exp(jnp.min(scene.log_scales, axis=1)))


def check_depth_kind(name: str, kind: object) -> None:
    if kind not in DEPTH_KINDS:
        raise ValueError(f"{name} is {kind!r}: pass {' or '.join(DEPTH_KINDS)}.")


def _standardized(
    values: Float[Array, "H W"], mask: Bool[Array, "H W"]
) -> tuple[Float[Array, "H W"], Float[Array, ""]]:
    """With a mean of 0 and a mean size of 1, and that size as a share of their mean before."""
    mean = jnp.where(jnp.any(mask), _mean(values, mask), 1)
    centered = values / mean - 1
    spread = _mean(jnp.abs(centered), mask) + 1e-6  # What rounding leaves of a flat map.
    return centered / spread, spread


def _mean(values: Float[Array, "H W"], mask: Bool[Array, "H W"] | None) -> Float[Array, ""]:
    return masked_mean(values[..., None], mask)


def _unmasked(target: Target, pixels: Bool[Array, "H W"]) -> Bool[Array, "H W"]:
    return pixels if target.mask is None else pixels & target.mask


def _output(rendering: Rendering, name: str, keyword: str) -> Array:
    if (output := getattr(rendering, name)) is None:
        raise ValueError(f"the rendering has no {name}: pass {keyword} to render or to the Recipe.")
    if rendering.alpha.ndim != 2:
        raise ValueError("the rendering has batch axes: pass one view, and use jax.vmap for more.")
    return output
