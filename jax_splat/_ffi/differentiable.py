"""Joins a forward and a backward kernel into an operation that `vmap` and `grad` understand.

`jax.custom_vjp` carries the residuals. Mapped on its own, it would build a gradient for every
camera and sum afterwards. So it sits under a primitive that takes up each `vmap` first and marks
shared operands with an axis of size 1, which lets the backward kernel do the sum.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding
from jaxtyping import Array

from jax_splat._ffi.kernel import (
    batch_shape,
    call_kernel,
    check_batch,
    narrowed,
    result_aval,
    run_eagerly,
    set_dead_code_rule,
    vary_alike,
    with_batch_axis,
)
from jax_splat._ffi.table import Attributes, Buffer, Role, gradient_name
from jax_splat._sharding.explicit import batch_sharding, resharded, unsharded


@dataclasses.dataclass(frozen=True)
class Operation:
    """A forward and a backward kernel, and the table of their buffers."""

    name: str
    attributes: Attributes
    buffers: tuple[Buffer, ...]
    # Types to read some inputs in, which keep their own type for the gradient.
    stored_types: tuple[tuple[str, Any], ...] = ()

    def having(self, roles: Role) -> dict[str, Buffer]:
        return {buffer.name: buffer for buffer in self.buffers if buffer.roles & roles}

    def __call__(self, inputs: Mapping[str, Array | None]) -> dict[str, Array]:
        """Gives the outputs. An input that is None is left out."""
        given = {name: unsharded(x) for name, x in inputs.items() if x is not None}
        call = _Call(self, tuple(given), batch_rank=0)
        outputs = _operation_p.bind(*vary_alike(list(given.values())), call=call)
        return dict(zip(self.having(Role.OUTPUT), outputs, strict=True))


@dataclasses.dataclass(frozen=True)
class _Call:
    """Its methods take the operands in the order of `names`, and give outputs in the table's."""

    operation: Operation
    names: tuple[str, ...]
    batch_rank: int

    def shapes(self, operands: Sequence[Any], roles: Role) -> dict[str, jax.ShapeDtypeStruct]:
        batch = batch_shape(operands, self.batch_rank)
        check_batch(batch)
        buffers = self.operation.having(roles).items()
        return {name: jax.ShapeDtypeStruct(batch + b.shape, b.dtype) for name, b in buffers}

    def outputs(self, *operands: Array) -> list[Array]:
        values = self._run_forward(operands, Role.OUTPUT)
        return [values[name] for name in self.operation.having(Role.OUTPUT)]

    def forward(self, operands: Sequence[Array]) -> tuple[list[Array], dict[str, Array]]:
        """The outputs, and what backward reads."""
        values = self._run_forward(operands, Role.OUTPUT | Role.RESIDUALS)
        saved = {name: values[name] for name in self.operation.having(Role.SAVED) if name in values}
        return [values[name] for name in self.operation.having(Role.OUTPUT)], saved

    def backward(
        self, wanted: dict[str, Any], saved: dict[str, Array], cotangents: Sequence[Any]
    ) -> tuple[Array | None, ...]:
        """`wanted` has the type of each input that gets a gradient."""
        outputs = zip(self.operation.having(Role.OUTPUT), cotangents, strict=True)
        used = {
            gradient_name(name): cotangent
            for name, cotangent in outputs
            if not isinstance(cotangent, SymbolicZero) and cotangent.dtype != jax.dtypes.float0
        }
        results = {gradient_name(name): aval for name, aval in wanted.items()}
        pictures = {n for n, b in self.operation.having(Role.OUTPUT).items() if b.dtype.kind == "f"}
        read = {n: x for n, x in saved.items() if n not in pictures or gradient_name(n) in used}
        found = self._run("backward", read | used, results)
        gradients = {n: resharded(found[gradient_name(n)], a.sharding) for n, a in wanted.items()}
        return tuple(map(gradients.get, self.names))

    def _run_forward(self, operands: Sequence[Array], roles: Role) -> dict[str, Array]:
        """The inputs, and the buffers with these roles."""
        inputs = dict(zip(self.names, operands, strict=True))
        inputs |= {name: inputs[name].astype(dtype) for name, dtype in self.operation.stored_types}
        unread = self.operation.having(Role.UNREAD)
        read = {name: value for name, value in inputs.items() if name not in unread}
        # The results carry the batch's shape, but only operands can carry its sharding.
        if self._sharding(read) != self._sharding(inputs):
            read = inputs
        return inputs | self._run("forward", read, self.shapes(operands, roles))

    def _run(
        self, way: str, operands: dict[str, Array], results: dict[str, Any]
    ) -> dict[str, Array]:
        target, attributes = f"{self.operation.name}_{way}", self.operation.attributes
        optional = self.operation.having(Role.OPTIONAL)
        return call_kernel(target, attributes, operands, results, self.batch_rank, optional)

    def _sharding(self, operands: dict[str, Array]) -> NamedSharding:
        return batch_sharding([jax.typeof(x) for x in operands.values()], self.batch_rank)


def _abstract_eval(*operands: Any, call: _Call) -> list[Any]:
    shapes = call.shapes(operands, Role.OUTPUT).values()
    return [result_aval(operands, shape.shape, shape.dtype, call.batch_rank) for shape in shapes]


def _batch(
    operands: Sequence[Array], axes: Sequence[int | None], *, call: _Call
) -> tuple[Sequence[Array], list[int]]:
    call = dataclasses.replace(call, batch_rank=call.batch_rank + 1)
    outputs = _operation_p.bind(*with_batch_axis(operands, axes), call=call)
    return outputs, [0] * len(outputs)


def _drop_unread(used: Sequence[bool], equation: Any) -> tuple[list[bool], Any]:
    call = equation.params["call"]
    outputs = call.operation.having(Role.OUTPUT).values()
    dropped = [
        b
        for b, is_used in zip(outputs, used, strict=True)
        if b.roles & Role.OPTIONAL and not is_used
    ]
    buffers = tuple(buffer for buffer in call.operation.buffers if buffer not in dropped)
    call = dataclasses.replace(call, operation=dataclasses.replace(call.operation, buffers=buffers))
    return narrowed(equation, used, [buffer not in dropped for buffer in outputs], call=call)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, call: _Call) -> tuple[Any, Any]:
    # A constant is passed on as it is, not through `stop_gradient`. So a second derivative that
    # reaches it also reaches the kernels, which refuse.
    constants = call.operation.having(Role.CONSTANT)
    varied = [
        i
        for i, (name, primal, tangent) in enumerate(zip(call.names, primals, tangents, strict=True))
        if not (isinstance(tangent, ad.Zero) or name in constants)
        and jnp.issubdtype(primal.dtype, jnp.floating)
    ]
    if not varied:
        outputs = _operation_p.bind(*primals, call=call)
        return outputs, [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in outputs]
    wanted = {call.names[i]: jax.typeof(primals[i]) for i in varied}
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
set_dead_code_rule(_operation_p, _drop_unread)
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
