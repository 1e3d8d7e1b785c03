"""The trainer's kernel: one step of Adam, in place, on the rows that are in use."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from jax_splat._ffi import native

_Rows = Float[Array, "N *row"]
_NAMES = {
    "operands": "values firsts seconds gradient is_used step",
    "results": "new_values new_firsts new_seconds",
}


class AdamStep(NamedTuple):
    """`number` counts from 1. Only the first `columns` numbers of a row are updated."""

    rate: ArrayLike
    first_decay: ArrayLike
    second_decay: ArrayLike
    epsilon: ArrayLike
    number: ArrayLike
    columns: ArrayLike = jnp.inf


def adam_rows(
    values: _Rows,
    firsts: _Rows,
    seconds: _Rows,
    gradient: _Rows,
    is_used: Bool[Array, " N"],
    step: AdamStep,
) -> tuple[_Rows, _Rows, _Rows]:
    """The new values and moments, all float32. A number that would stop being finite is kept."""
    rate, first_decay, second_decay, epsilon, number, columns = map(jnp.float32, step)
    # The corrections for starting from zero, moved onto the two constants.
    spread = jnp.sqrt(1 - second_decay**number)
    rate, epsilon = rate * spread / (1 - first_decay**number), epsilon * spread
    numbers = jnp.stack([rate, first_decay, second_decay, epsilon, columns])
    values, firsts, seconds = jax.ffi.ffi_call(
        native.versioned("adam"),
        [jax.typeof(values)] * 3,
        input_output_aliases={0: 0, 1: 1, 2: 2},
        vmap_method="sequential",
    )(values, firsts, seconds, gradient, is_used, numbers, **_NAMES)
    return values, firsts, seconds
