"""Turns on XLA's optimisations, which the tests otherwise go without."""

import contextlib

import jax

_FLAG = "jax_disable_most_optimizations"


@contextlib.contextmanager
def optimized():
    """A function that has been compiled before stays as it is."""
    before = jax.config.values[_FLAG]
    jax.config.update(_FLAG, False)
    try:
        yield
    finally:
        jax.config.update(_FLAG, before)
