"""Joins an operation's kernels into a function that `vmap`, `grad` and `jvp` understand.

`jax.custom_vjp` carries the residuals. Mapped on its own, it would build a gradient for every
camera and sum afterwards. So it sits under a primitive that takes up each `vmap` first and marks
shared operands with an axis of size 1, which lets the backward kernel do the sum.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from jax_splat._ffi.call import Arrays, Call, Operation
from jax_splat._ffi.kernel import (
    narrowed,
    result_aval,
    run_eagerly,
    set_dead_code_rule,
    vary_alike,
    with_batch_axis,
)
from jax_splat._ffi.linear import output_tangents
from jax_splat._ffi.table import Role
from jax_splat._sharding.explicit import unsharded


def run(operation: Operation, inputs: Mapping[str, Array | None]) -> Arrays:
    """Gives the outputs. An input that is None is left out."""
    given = {name: unsharded(x) for name, x in inputs.items() if x is not None}
    call = Call(operation, tuple(given), batch_rank=0)
    outputs = _operation_p.bind(*vary_alike(list(given.values())), call=call)
    return dict(zip(operation.having(Role.OUTPUT), outputs, strict=True))


def _abstract_eval(*operands: Any, call: Call) -> list[Any]:
    shapes = call.shapes(operands, Role.OUTPUT).values()
    return [result_aval(operands, shape.shape, shape.dtype, call.batch_rank) for shape in shapes]


def _batch(
    operands: Sequence[Array], axes: Sequence[int | None], *, call: Call
) -> tuple[Sequence[Array], list[int]]:
    outputs = _operation_p.bind(*with_batch_axis(operands, axes), call=call.batched())
    return outputs, [0] * len(outputs)


def _drop_unread(used: Sequence[bool], equation: Any) -> tuple[list[bool], Any]:
    call = equation.params["call"]
    is_used = dict(zip(call.operation.having(Role.OUTPUT), used, strict=True))
    kept = tuple(
        b for b in call.operation.buffers if not b.roles & Role.OPTIONAL or is_used[b.name]
    )
    call = dataclasses.replace(call, operation=dataclasses.replace(call.operation, buffers=kept))
    outputs = call.operation.having(Role.OUTPUT)
    return narrowed(equation, used, [name in outputs for name in is_used], call=call)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, call: Call) -> tuple[Any, Any]:
    inputs = dict(zip(call.names, primals, strict=True))
    # A constant is passed on as it is, not through `stop_gradient`. So a second derivative that
    # reaches it also reaches the kernels, which refuse.
    constants = call.operation.having(Role.CONSTANT)
    varied = {
        name: tangent
        for name, tangent in zip(call.names, tangents, strict=True)
        if not (isinstance(tangent, ad.Zero) or name in constants)
        and jnp.issubdtype(inputs[name].dtype, jnp.floating)
    }
    if not varied:
        outputs = _operation_p.bind(*primals, call=call)
        return outputs, [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in outputs]
    function = _with_custom_vjp(call, {name: jax.typeof(inputs[name]) for name in varied})

    def of_varied(*values: Array) -> tuple[list[Array], Arrays]:
        results = function(*(inputs | dict(zip(varied, values, strict=True))).values())
        return [results[name] for name in call.operation.float_outputs], results

    _, linear, results = jax.linearize(of_varied, *map(inputs.get, varied), has_aux=True)
    found = output_tangents(call, linear, call.saved(inputs | results), varied)
    outputs = {name: results[name] for name in call.operation.having(Role.OUTPUT)}
    return list(outputs.values()), [
        found[name] if name in found else ad.Zero(jax.typeof(x).to_tangent_aval())
        for name, x in outputs.items()
    ]


def _with_custom_vjp(call: Call, wanted: dict[str, Any]) -> Any:
    """From the operands to the outputs and residuals."""

    def backward(saved: Arrays, cotangents: dict[str, Any]) -> tuple[Array | None, ...]:
        given = {name: cotangents[name] for name in call.operation.float_outputs}
        used = {name: x for name, x in given.items() if not isinstance(x, SymbolicZero)}
        return tuple(map(call.backward(wanted, saved, used).get, call.names))

    function = jax.custom_vjp(lambda *operands: call.forward(operands)[0])
    function.defvjp(
        lambda *operands: call.forward([operand.value for operand in operands]),
        backward,
        symbolic_zeros=True,
    )
    return function


_operation_p = Primitive("jax_splat")
_operation_p.multiple_results = True
_operation_p.def_abstract_eval(_abstract_eval)
run_eagerly(_operation_p)
batching.primitive_batchers[_operation_p] = _batch
set_dead_code_rule(_operation_p, _drop_unread)
ad.primitive_jvps[_operation_p] = _jvp
mlir.register_lowering(
    _operation_p, mlir.lower_fun(lambda *operands, call: call.outputs(*operands))
)
