"""Lets the trainer's types be arguments and results of `jax.export`."""

import contextlib

import jax.export
import optax

from jax_splat._ffi.export import prepare_for_export
from jax_splat.train._appearance import Appearance
from jax_splat.train._densify.strategy import Moment
from jax_splat.train._model import PerGaussian
from jax_splat.train._state import Parameters, State
from jax_splat.train._target import Target


def register_types() -> None:
    # JAX comes to a state's parameters before its optimiser's state.
    prepare_for_export([Parameters], on_use=_register_adam)
    prepare_for_export([Appearance, PerGaussian, State, Target])
    jax.export.register_namedtuple_serialization(Moment, serialized_name="jax_splat.Moment")


def _register_adam() -> None:
    """As late as can be: JAX takes one registration of a type, and the program may have its own."""
    with contextlib.suppress(ValueError):
        jax.export.register_namedtuple_serialization(
            optax.ScaleByAdamState, serialized_name="optax.ScaleByAdamState"
        )
