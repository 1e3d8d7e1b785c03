"""Joins a forward and a backward kernel into an operation that `vmap` and `grad` understand.

`jax.custom_vjp` carries the residuals. Mapped on its own, it would build a gradient for every
camera and sum afterwards. So it sits under a primitive that takes up each `vmap` first and marks
shared operands with an axis of size 1, which lets the backward kernel do the sum.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding
from jaxtyping import Array

from jax_splat._ffi.kernel import (
    Kernel,
    batch_shape,
    call_kernel,
    check_batch,
    presence,
    present,
    put_back,
    result_aval,
    run_eagerly,
    vary_alike,
    with_batch_axis,
)
from jax_splat._sharding.explicit import batch_sharding, resharded, unsharded


@dataclasses.dataclass(frozen=True)
class Operation:
    """A pair of kernels, with shapes for one view.

    Forward takes the operands and gives the outputs, then the residuals. Backward takes the saved
    values, then the cotangents of the float outputs, and gives the operands' gradients. Any operand
    or output may be None.
    """

    forward: Kernel
    backward: Kernel
    float_outputs: tuple[jax.ShapeDtypeStruct | None, ...]
    other_outputs: tuple[jax.ShapeDtypeStruct, ...]
    residuals: tuple[jax.ShapeDtypeStruct, ...]
    saved_operands: tuple[int, ...]
    saved_outputs: tuple[int, ...]
    # Types to read the first operands in, which keep their own type for the gradient.
    stored_types: tuple[Any, ...] = ()
    # Operands from this position on exist only to get a gradient, so forward does not read them.
    first_unread: int | None = None

    @property
    def outputs(self) -> tuple[jax.ShapeDtypeStruct | None, ...]:
        return self.float_outputs + self.other_outputs

    def __call__(self, *operands: Array | None) -> list[Any]:
        call = _Call(self, presence(operands), batch_rank=0)
        outputs = _operation_p.bind(
            *vary_alike([unsharded(x) for x in present(operands)]), call=call
        )
        return put_back(outputs, presence(self.outputs))


@dataclasses.dataclass(frozen=True)
class _Call:
    """Its methods take and give only the operands and outputs that are present."""

    operation: Operation
    is_present: tuple[bool, ...]
    batch_rank: int

    def shapes(self, operands: Sequence[Any], specs: Sequence[Any]) -> list[Any]:
        batch = batch_shape(operands, self.batch_rank)
        check_batch(batch)
        return jax.tree.map(lambda s: jax.ShapeDtypeStruct(batch + s.shape, s.dtype), list(specs))

    def outputs(self, *operands: Array) -> list[Array]:
        return present(self._run(operands, self.operation.outputs))

    def forward(self, operands: Sequence[Array]) -> tuple[list[Any], list[Any]]:
        """The outputs, and what backward reads."""
        operation, slots = self.operation, self._slots(operands)
        values = self._run(operands, operation.outputs + operation.residuals)
        outputs, residuals = values[: len(operation.outputs)], values[len(operation.outputs) :]
        saved = [slots[i] for i in operation.saved_operands]
        return present(outputs), saved + [outputs[i] for i in operation.saved_outputs] + residuals

    def backward(
        self,
        wanted: Sequence[Any],
        saved: Sequence[Array | None],
        cotangents: Sequence[Any],
    ) -> tuple[Array | None, ...]:
        used = [None if isinstance(value, SymbolicZero) else value for value in cotangents]
        operands = [*saved, *put_back(used, presence(self.operation.float_outputs))]
        results = put_back(wanted, self.is_present)
        gradients = call_kernel(self.operation.backward, operands, results, self.batch_rank)
        pairs = zip(itertools.compress(gradients, self.is_present), wanted, strict=True)
        return tuple(None if g is None else resharded(g, aval.sharding) for g, aval in pairs)

    def _slots(self, operands: Sequence[Array]) -> list[Array | None]:
        pairs = itertools.zip_longest(
            put_back(operands, self.is_present), self.operation.stored_types
        )
        return [slot if dtype is None else slot.astype(dtype) for slot, dtype in pairs]

    def _run(self, operands: Sequence[Array], specs: Sequence[Any]) -> list[Array | None]:
        slots, results = self._slots(operands), self.shapes(operands, specs)
        # The results carry the batch's shape, but only operands can carry its sharding.
        read = slots[: self.operation.first_unread]
        if self._sharding(read) == self._sharding(slots):
            slots = read
        return call_kernel(self.operation.forward, slots, results, self.batch_rank)

    def _sharding(self, slots: Sequence[Array | None]) -> NamedSharding:
        return batch_sharding([jax.typeof(slot) for slot in present(slots)], self.batch_rank)


def _abstract_eval(*operands: Any, call: _Call) -> list[Any]:
    shapes = call.shapes(operands, present(call.operation.outputs))
    return [result_aval(operands, shape.shape, shape.dtype, call.batch_rank) for shape in shapes]


def _batch(
    operands: Sequence[Array], axes: Sequence[int | None], *, call: _Call
) -> tuple[Sequence[Array], list[int]]:
    call = dataclasses.replace(call, batch_rank=call.batch_rank + 1)
    outputs = _operation_p.bind(*with_batch_axis(operands, axes), call=call)
    return outputs, [0] * len(outputs)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, call: _Call) -> tuple[Any, Any]:
    varied = [
        i
        for i, tangent in enumerate(tangents)
        if not isinstance(tangent, ad.Zero) and jnp.issubdtype(primals[i].dtype, jnp.floating)
    ]
    wanted = [jax.typeof(primal) if i in varied else None for i, primal in enumerate(primals)]
    function = jax.custom_vjp(call.outputs)
    function.defvjp(
        lambda *operands: call.forward([operand.value for operand in operands]),
        functools.partial(call.backward, wanted),
        symbolic_zeros=True,
    )

    def of_varied(*values: Array) -> Sequence[Array]:
        replaced = dict(zip(varied, values, strict=True))
        return function(*(replaced.get(i, primal) for i, primal in enumerate(primals)))

    guarded = [_reverse_only_p.bind(tangents[i]) for i in varied]
    return jax.jvp(of_varied, [primals[i] for i in varied], guarded)


_operation_p = Primitive("jax_splat")
_operation_p.multiple_results = True
_operation_p.def_abstract_eval(_abstract_eval)
run_eagerly(_operation_p)
batching.primitive_batchers[_operation_p] = _batch
ad.primitive_jvps[_operation_p] = _jvp
mlir.register_lowering(
    _operation_p, mlir.lower_fun(lambda *operands, call: call.outputs(*operands))
)


def _refuse_forward_mode(*_: Any) -> NoReturn:
    raise TypeError(
        "jax-splat has no forward-mode derivative (jax.jvp, jax.jacfwd, jax.linearize): "
        "use reverse mode (jax.grad, jax.vjp, jax.jacrev)."
    )


# The identity on tangents. Reverse mode only transposes it, so it runs in forward mode alone.
_reverse_only_p = Primitive("jax_splat_reverse_only")
_reverse_only_p.def_abstract_eval(lambda tangent: tangent)
_reverse_only_p.def_impl(_refuse_forward_mode)
mlir.register_lowering(_reverse_only_p, _refuse_forward_mode)
ad.deflinear2(_reverse_only_p, lambda cotangent, _: [cotangent])
batching.primitive_batchers[_reverse_only_p] = _refuse_forward_mode
