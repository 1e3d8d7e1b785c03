"""Lets the trainer's types be arguments and results of `jax.export`."""

import contextlib

import jax.export
import optax

from jax_splat._ffi.export import prepare_for_export
from jax_splat.train._densify.strategy import Moment
from jax_splat.train._state import Parameters, State
from jax_splat.train._target import Target


def register_types() -> None:
    prepare_for_export([Parameters, State, Target])
    register = jax.export.register_namedtuple_serialization
    register(Moment, serialized_name="jax_splat.Moment")
    # A state holds Adam's. The type is optax's, so the program may have registered it already.
    with contextlib.suppress(ValueError):
        register(optax.ScaleByAdamState, serialized_name="optax.ScaleByAdamState")
