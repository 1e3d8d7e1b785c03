"""Checks of user input, with errors that name the argument, what it got and what to do."""

import operator
from typing import Any

import jax
import jax.core
import jax.export
import jax.numpy as jnp
import numpy as np

MAX_SIDE = 16_384
MAX_VIEWS = 2**24
MAX_CHANNELS = 512

_FLOAT_TYPES = (jnp.float32, jnp.float16, jnp.bfloat16)

# An int is a required size. A string names a size that is free.
ShapeSpec = tuple[int | str, ...]


def as_leaf(value: Any) -> Any:
    """Turns NumPy arrays and nested lists into JAX arrays.

    Anything else passes through, so that a module can also hold `in_axes` or optax labels.
    """
    if isinstance(value, list | tuple):
        return jnp.asarray(value, dtype=jnp.float32)
    if isinstance(value, np.ndarray):
        return jnp.asarray(value)
    return value


def _shape_error(name: str, shape: tuple[int, ...], spec: ShapeSpec) -> ValueError:
    wanted = ", ".join(map(str, spec))
    return ValueError(f"{name} has shape {list(shape)}: pass an array of shape [{wanted}].")


def check_trailing_shape(name: str, value: Any, spec: ShapeSpec) -> None:
    """Allows any leading batch axes, and leaves that are not arrays."""
    if not isinstance(value, jax.Array):
        return
    if value.ndim < len(spec):
        raise _shape_error(name, value.shape, spec)
    for size, wanted in zip(value.shape[value.ndim - len(spec) :], spec, strict=True):
        if isinstance(wanted, int) and size != wanted:
            raise _shape_error(name, value.shape, spec)


def check_fixed(name: str, *sizes: Any) -> None:
    if any(map(jax.export.is_symbolic_dim, sizes)):
        raise TypeError(
            f"{name} has a symbolic size ({', '.join(map(str, sizes))}), but shapes must be fixed, "
            "since they size every buffer: export the function once for each shape."
        )


def kernel_operand(
    name: str, value: Any, spec: ShapeSpec, *, batch_of: str, dtype: Any = None
) -> jax.Array:
    """Returns `value` as an unbatched array that a kernel can read. Any float type by default."""
    array = as_leaf(value)
    if not isinstance(array, jax.Array):
        wanted = ", ".join(map(str, spec))
        raise TypeError(f"{name} is a {type(value).__name__}: pass an array of shape [{wanted}].")
    check_fixed(name, *array.shape)
    check_trailing_shape(name, array, spec)
    if array.ndim > len(spec):
        batch = " × ".join(map(str, array.shape[: array.ndim - len(spec)]))
        raise ValueError(
            f"{name} has shape {list(array.shape)}, so got {batch} {batch_of} where one is "
            f"expected: use jax.vmap to map over {batch_of}."
        )
    allowed = _FLOAT_TYPES if dtype is None else (dtype,)
    if array.dtype not in allowed:
        names = [np.dtype(kind).name for kind in allowed]
        raise TypeError(
            f"{name} is {array.dtype}, but the kernels take {' or '.join(names)}: "
            f"cast it with .astype(jnp.{names[0]})."
        )
    return array


def check_instance(name: str, value: Any, kind: type) -> None:
    if isinstance(value, kind):
        return
    remedy = f"pass a jax_splat.{kind.__name__}."
    if isinstance(value, list | tuple) and value and isinstance(value[0], kind):
        remedy = "pass one, or join them with jax_splat.stack and use jax.vmap."
    raise TypeError(f"{name} is a {type(value).__name__}: {remedy}")


def static_int(name: str, value: Any, low: int, high: int | None = None) -> int:
    """Returns `value` as a Python int within the given bounds."""
    check_fixed(name, value)
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"{name} is traced, but it fixes a shape: pass a Python int.")
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}: pass a Python int.") from None
    if number < low:
        raise ValueError(f"{name} is {number:,}: pass {low:,} or more.")
    if high is not None and number > high:
        raise ValueError(f"{name} is {number:,}, past the limit: pass at most {high:,}.")
    return number


def static_bool(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} is {value!r}: pass True or False.")
    return bool(value)
