"""What a step should draw."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from jax_splat import Camera
from jax_splat._base.pickles import set_state


class Target(eqx.Module):
    """Posed photos. `step` takes them with a leading axis of views, and a loss gets one view.

    Attributes:
        photo: uint8, or floats from 0 to 1. Four channels are RGBA with straight alpha, unless the
            scene has four too. A loss or a model gets floats, composited over the background.
        mask: False for the pixels to ignore.
        index: The photo's place among the training views, for what is learned about each. One
            that is out of range makes the loss NaN, and so halts the run. None for a held-out view.
        extra: Any arrays that a loss or a model of your own needs, with the same leading axis.
        depth: The photo's depth map, as `render` measures depth, and 0 where it is unknown.
        background: The colour behind the scene and the photo. If it is None, the recipe's is used.
        lens: The number of the photo's physical camera, if lenses or shutters are learned.
    """

    camera: Camera
    photo: Shaped[Array, "*V H W C"]
    mask: Bool[Array, "*V H W"] | None = None
    index: Int[Array, "*V"] | None = None
    extra: Any = None
    depth: Float[Array, "*V H W"] | None = None
    background: Float[Array, "*V 3"] | None = None
    lens: Int[Array, "*V"] | None = None

    __setstate__ = set_state


def has_alpha(target: Target, channels: int) -> bool:
    """For a scene or a picture of so many channels."""
    return target.photo.shape[-1] == 4 != channels


def alpha_of(target: Target) -> Float[Array, "*V H W 1"]:
    return unit_range(target.photo[..., 3:])


def composited(target: Target, background: Float[Array, "*V 3"], channels: int) -> Target:
    if has_alpha(target, channels):
        alpha = alpha_of(target)
        photo = (
            alpha * unit_range(target.photo[..., :3]) + (1 - alpha) * background[..., None, None, :]
        )
    else:
        photo = unit_range(target.photo)
    if target.mask is not None and target.photo.dtype != jnp.uint8:
        # A NaN under the mask would leave the loss alone, but not its gradient.
        photo = jnp.where(target.mask[..., None] | jnp.isfinite(photo), photo, 0)
    return dataclasses.replace(target, photo=photo, background=background)


def check_targets(targets: Target) -> None:
    if not isinstance(targets, Target):
        raise TypeError(f"targets is a {type(targets).__name__}: pass a jax_splat.train.Target.")
    camera, shape = targets.camera, targets.photo.shape
    views = camera.camera_from_world.shape[:-2]
    if len(views) != 1:
        raise ValueError(
            "targets.camera needs one leading axis of views, even for a single view: "
            "use jax_splat.stack([camera])."
        )
    size = (*views, camera.height, camera.width)
    if shape[:-1] != size:
        raise ValueError(
            f"targets.photo has shape {list(shape)}: pass {list(size)} and an axis of channels."
        )
    if not (targets.photo.dtype == jnp.uint8 or jnp.issubdtype(targets.photo.dtype, jnp.floating)):
        raise TypeError(f"targets.photo is {targets.photo.dtype}: pass uint8 or floats.")
    _check_optional("mask", targets.mask, jnp.bool_, size)
    _check_optional("index", targets.index, jnp.integer, views)
    _check_optional("lens", targets.lens, jnp.integer, views)
    _check_optional("depth", targets.depth, jnp.floating, size)
    _check_optional("background", targets.background, jnp.floating, (*views, 3))
    for leaf in jax.tree.leaves(targets.extra):
        if jnp.shape(leaf)[:1] != views:
            raise ValueError(
                f"targets.extra has an array of shape {list(jnp.shape(leaf))}: give each a leading "
                f"axis of {views[0]} view(s), and let the loss close over what they share."
            )


def _check_optional(name: str, array: Array | None, kind: type, shape: tuple[int, ...]) -> None:
    if array is None:
        return
    is_array = hasattr(array, "dtype")
    if not (is_array and array.shape == shape and jnp.issubdtype(array.dtype, kind)):
        found = f"{array.dtype}{list(array.shape)}" if is_array else f"a {type(array).__name__}"
        raise ValueError(
            f"targets.{name} is {found}: pass an array of {kind.__name__}{list(shape)}."
        )


def unit_range(values: Array) -> Array:
    return jnp.float32(values) / 255 if values.dtype == jnp.uint8 else jnp.float32(values)
