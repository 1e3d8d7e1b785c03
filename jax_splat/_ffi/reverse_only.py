"""A clear error for forward mode through a function that has a `jax.custom_vjp` of its own."""

import functools
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

import equinox as eqx
import jax
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

_Tree = TypeVar("_Tree")


def reverse_only(function: str, inputs: _Tree) -> _Tree:
    """`inputs` as they are."""
    return jax.tree.map(lambda x: _marked(function, x) if eqx.is_inexact_array(x) else x, inputs)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _marked(function: str, value: Array) -> Array:
    return value


def _mark(function: str, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Any]:
    if isinstance(tangents[0], SymbolicZero):
        return primals[0], tangents[0]
    return primals[0], _reverse_only_p.bind(tangents[0], function=function)


def _refuse(*_: Any, function: str) -> NoReturn:
    raise TypeError(
        f"{function} has no forward-mode derivative (jax.jvp, jax.jacfwd, jax.linearize): use "
        "reverse mode (jax.grad, jax.vjp), or map jax_splat.render over the cameras."
    )


_marked.defjvp(_mark, symbolic_zeros=True)

# The identity on tangents. Reverse mode only transposes it, so it runs in forward mode alone.
_reverse_only_p = Primitive("jax_splat_reverse_only")
_reverse_only_p.def_abstract_eval(lambda tangent, function: tangent)
_reverse_only_p.def_impl(_refuse)
mlir.register_lowering(_reverse_only_p, _refuse)
ad.deflinear2(_reverse_only_p, lambda cotangent, _, function: [cotangent])
batching.defvectorized(_reverse_only_p)
