"""What users learn beside the scene: the interface, and how a state holds it."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from jax_splat import Gaussians, Rendering
from jax_splat._base.checks import as_leaf
from jax_splat.train._target import Target


class Model(eqx.Module):
    """Anything to learn beside the scene. Subclass it, and override what you need.

    Its float arrays are trained. Its methods are pure, and get one view at a time.
    """

    def before_render(self, scene: Gaussians, target: Target) -> tuple[Gaussians, Target]:
        """Returns the scene to render, and the target with the camera to render it from.

        `scene` has a row for every slot. The free ones stay invisible whatever is done to them.
        """
        return scene, target

    def after_render(self, rendering: Rendering, target: Target) -> Rendering:
        """Returns the rendering that the loss or the score gets."""
        return rendering

    def penalty(self) -> Float[Array, ""]:
        """Returns a term that is added to the loss, once in each step."""
        return jnp.float32(0)


class PerGaussian(eqx.Module):
    """An array of a `Model` with a row for each Gaussian, which goes wherever its Gaussian does.

    Start it with the rows of the starting scene, or with one row for all.
    """

    value: Shaped[Array, "N *row"]

    def __init__(self, value: Shaped[ArrayLike, "N *row"]) -> None:
        self.value = as_leaf(value)


class _Constant(eqx.Module):
    value: Any = eqx.field(static=True)


def packed(model: Model | None) -> Any:
    """With static nodes for its functions and Python numbers, which `jax.jit` must not trace."""
    if model is not None and not isinstance(model, Model):
        raise TypeError(
            f"model is a {type(model).__name__}: pass an instance of a subclass of "
            "jax_splat.train.Model, which may hold it as a field."
        )
    return jax.tree.map(lambda leaf: leaf if _is_array(leaf) else _Constant(leaf), model)


def unpacked(arrays: Any) -> Model | None:
    return _map_nodes(_Constant, lambda constant: constant.value, arrays)


def trained(arrays: Any) -> Any:
    """What an optimiser sees of a packed model: its float arrays, and None for the rest."""
    return eqx.filter(unpacked(arrays), eqx.is_inexact_array)


def nodes_of(kind: type, tree: Any) -> list[Any]:
    nodes = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, kind))
    return [node for node in nodes if isinstance(node, kind)]


def map_per_gaussian(change: Callable[[Any], Any], tree: Any) -> Any:
    """Changes the array of each `PerGaussian`, in the order of `nodes_of`."""
    return _map_nodes(PerGaussian, lambda node: jax.tree.map(change, node), tree)


def with_rows(model: Any, count: int, remedy: str) -> Any:
    """Each `PerGaussian` with `count` rows, if it has that many or one."""

    def repeated(rows: Array) -> Array:
        if jnp.shape(rows)[:1] not in ((1,), (count,)):
            raise ValueError(
                f"a PerGaussian has shape {list(jnp.shape(rows))}, and the scene has {count:,} "
                f"Gaussians: {remedy}."
            )
        return rows if len(rows) == count else jnp.repeat(rows, count, axis=0)

    return map_per_gaussian(repeated, model)


def padded_rows(model: Any, count: int, devices: int = 1) -> Any:
    """Repeats each device's last row: zeros would be a NaN to a model that normalises its rows."""

    def padded(rows: Array) -> Array:
        shares = rows.reshape(devices, len(rows) // devices, *rows.shape[1:])
        widths = [(0, 0), (0, (count - len(rows)) // devices)] + [(0, 0)] * (rows.ndim - 1)
        return jax.lax.collapse(jnp.pad(shares, widths, mode="edge"), 0, 2)

    return map_per_gaussian(padded, model)


def _is_array(leaf: Any) -> bool:
    return eqx.is_array(leaf) or isinstance(leaf, jax.ShapeDtypeStruct)


def _map_nodes(kind: type, change: Callable[[Any], Any], tree: Any) -> Any:
    return jax.tree.map(
        lambda node: change(node) if isinstance(node, kind) else node,
        tree,
        is_leaf=lambda node: isinstance(node, kind),
    )
