"""The trainer's kernel: one step of Adam, in place, on the rows that are in use."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from jax_splat._ffi import native

_Rows = Float[Array, "N *row"]


class AdamStep(NamedTuple):
    """`number` counts from 1. Only the first `columns` numbers of a row are updated."""

    rate: ArrayLike
    first_decay: ArrayLike
    second_decay: ArrayLike
    epsilon: ArrayLike
    number: ArrayLike
    columns: ArrayLike = jnp.inf


class RestGradient(NamedTuple):
    """One view's gradient of `Harmonics.rest`, which the kernel finds from that of `base`."""

    d_base: Float[Array, "N 3"]
    means: Float[Array, "N 3"]
    camera_from_world: Float[Array, "4 4"]


def adam_rows(
    values: _Rows,
    firsts: _Rows | None,
    seconds: _Rows | None,
    gradient: _Rows | RestGradient,
    is_used: Bool[Array, " N"],
    step: AdamStep,
) -> tuple[_Rows, ...]:
    """The new values and moments, all float32. A number that would stop being finite is kept.

    With no moments, the values move by the rate times the gradient.
    """
    rate, first_decay, second_decay, epsilon, number, columns = map(jnp.float32, step)
    updated = {"values": values}
    if firsts is not None and seconds is not None:
        updated |= {"firsts": firsts, "seconds": seconds}
        # The corrections for starting from zero, moved onto the two constants.
        spread = jnp.sqrt(1 - second_decay**number)
        rate, epsilon = rate * spread / (1 - first_decay**number), epsilon * spread
    numbers = jnp.stack([rate, first_decay, second_decay, epsilon, columns])
    read = gradient._asdict() if isinstance(gradient, RestGradient) else {"gradient": gradient}
    operands = updated | read | {"is_used": is_used, "step": numbers}
    results = jax.ffi.ffi_call(
        native.versioned("adam"),
        [jax.typeof(values)] * len(updated),
        input_output_aliases={i: i for i in range(len(updated))},
        vmap_method="sequential",
    )(
        *operands.values(),
        operands=" ".join(operands),
        results=" ".join(f"new_{name}" for name in updated),
    )
    return tuple(results)
