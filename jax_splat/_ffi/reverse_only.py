"""A clear error for forward mode through a function that has a `jax.custom_vjp` of its own."""

import functools
from typing import Any, NoReturn, TypeVar

import equinox as eqx
import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

_Tree = TypeVar("_Tree")


def reverse_only(function: str, inputs: _Tree) -> _Tree:
    """`inputs` as they are."""
    marked = functools.partial(_mark_p.bind, function=function)
    return jax.tree.map(lambda x: marked(x) if eqx.is_inexact_array(x) else x, inputs)


def _same(value: Any, *, function: str) -> Any:
    return value


def _refuse(*_: Any, function: str) -> NoReturn:
    raise TypeError(
        f"{function} has no forward-mode derivative (jax.jvp, jax.jacfwd, jax.linearize): use "
        "reverse mode (jax.grad, jax.vjp), or map jax_splat.render over the cameras."
    )


# The identity on tangents. Reverse mode only transposes it, so it runs in forward mode alone.
_reverse_only_p = Primitive("jax_splat_reverse_only")
_reverse_only_p.def_abstract_eval(_same)
_reverse_only_p.def_impl(_refuse)
mlir.register_lowering(_reverse_only_p, _refuse)
ad.deflinear2(_reverse_only_p, lambda cotangent, _, function: [cotangent])
batching.primitive_batchers[_reverse_only_p] = _refuse

# Not a `jax.custom_jvp`, whose rule a `vmap` inside `grad` would map as forward mode does.
_mark_p = Primitive("jax_splat_mark")
_mark_p.def_abstract_eval(_same)
_mark_p.def_impl(_same)
mlir.register_lowering(_mark_p, lambda _, value, function: [value])
ad.defjvp(_mark_p, lambda tangent, _, function: _reverse_only_p.bind(tangent, function=function))
batching.defvectorized(_mark_p)
