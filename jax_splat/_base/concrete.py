"""Tells known values from traced ones, so that known ones can be checked even inside `jax.jit`."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array


def is_concrete(value: object) -> bool:
    """Whether nothing in this array or tree is traced."""
    return not any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(value))


def as_array(value: object, dtype: type | None = None) -> Array | np.ndarray:
    """NumPy unless traced."""
    return np.asarray(value, dtype) if is_concrete(value) else jnp.asarray(value, dtype)
