"""An operation's derivative, as one primitive that is linear in the inputs' tangents.

Evaluated, it runs the tangent kernels. Transposed, it runs the backward pass of the
`jax.custom_vjp`, which has no forward mode of its own.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from jax_splat._ffi.call import Arrays, Call
from jax_splat._ffi.kernel import (
    narrowed,
    refuse_second_derivative,
    result_aval,
    set_dead_code_rule,
    with_batch_axis,
)
from jax_splat._ffi.table import Role


@dataclasses.dataclass(frozen=True)
class _Derivative:
    """Its operands are the saved buffers, the tangents, and then the leaves of `linearized`."""

    call: Call
    saved: tuple[str, ...]
    varied: tuple[str, ...]
    outputs: tuple[str, ...]  # Of the float outputs, those whose tangents are read.
    linearized: Any  # The tree of what `jax.linearize` gave, or None once that no longer fits.

    def split(self, operands: Sequence[Any]) -> tuple[Arrays, dict[str, Any], list[Array]]:
        rest = iter(operands)
        saved, tangents = ({n: next(rest) for n in names} for names in (self.saved, self.varied))
        return saved, tangents, list(rest)


def output_tangents(call: Call, linearized: Callable, saved: Arrays, tangents: Arrays) -> Arrays:
    """`linearized` is the `jax.custom_vjp`'s, from `tangents` to those of the float outputs."""
    leaves, tree = jax.tree.flatten(linearized)
    outputs = tuple(call.operation.float_outputs)
    derivative = _Derivative(call, tuple(saved), tuple(tangents), outputs, tree)
    found = _linear_p.bind(*saved.values(), *tangents.values(), *leaves, derivative=derivative)
    return dict(zip(outputs, found, strict=True))


def _evaluate(*operands: Array, derivative: _Derivative) -> list[Array]:
    return derivative.call.tangents(*derivative.split(operands)[:2], derivative.outputs)


def _abstract_eval(*operands: Any, derivative: _Derivative) -> list[Any]:
    call, own = derivative.call, operands[: len(derivative.saved + derivative.varied)]
    shapes = map(call.shapes(own, Role.OUTPUT).__getitem__, derivative.outputs)
    return [result_aval(own, shape.shape, shape.dtype, call.batch_rank) for shape in shapes]


def _transpose(cotangents: Sequence[Any], *operands: Any, derivative: _Derivative) -> list[Any]:
    saved, tangents, leaves = derivative.split(operands)
    if any(map(ad.is_undefined_primal, [*saved.values(), *leaves])):
        refuse_second_derivative()
    names = derivative.call.operation.float_outputs
    given = zip(derivative.outputs, cotangents, strict=True)
    used = {name: x for name, x in given if not isinstance(x, ad.Zero)}
    wanted = {name: x.aval for name, x in tangents.items() if ad.is_undefined_primal(x)}
    if not used:
        gradients = {}
    elif derivative.linearized is None or len(wanted) < len(tangents):
        gradients = derivative.call.backward(wanted, saved, used)
    else:
        linearized = derivative.linearized.unflatten(leaves)

        def to_used(*inputs: Array) -> Arrays:
            return {n: x for n, x in zip(names, linearized(*inputs), strict=True) if n in used}

        transposed = jax.linear_transpose(to_used, *wanted.values())
        gradients = dict(zip(wanted, transposed(used), strict=True))
    return [None] * len(saved) + list(map(gradients.get, tangents)) + [None] * len(leaves)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, derivative: _Derivative) -> Any:
    d_saved, d_tangents, d_leaves = derivative.split(tangents)
    if not all(isinstance(x, ad.Zero) for x in [*d_saved.values(), *d_leaves]):
        refuse_second_derivative()
    saved, _, leaves = derivative.split(primals)
    moving = *saved.values(), *map(ad.instantiate_zeros, d_tangents.values()), *leaves
    return [_linear_p.bind(*operands, derivative=derivative) for operands in (primals, moving)]


def _batch(
    operands: Sequence[Array], axes: Sequence[int | None], *, derivative: _Derivative
) -> tuple[Sequence[Array], list[int]]:
    own = len(derivative.saved + derivative.varied)
    derivative = dataclasses.replace(derivative, call=derivative.call.batched(), linearized=None)
    outputs = _linear_p.bind(*with_batch_axis(operands[:own], axes[:own]), derivative=derivative)
    return outputs, [0] * len(outputs)


def _drop_unread(used: Sequence[bool], equation: Any) -> tuple[list[bool], Any]:
    derivative = equation.params["derivative"]
    outputs = tuple(itertools.compress(derivative.outputs, used))
    return narrowed(
        equation, used, used, derivative=dataclasses.replace(derivative, outputs=outputs)
    )


_linear_p = Primitive("jax_splat_linear")
_linear_p.multiple_results = True
_linear_p.def_impl(_evaluate)
_linear_p.def_abstract_eval(_abstract_eval)
ad.primitive_transposes[_linear_p] = _transpose
ad.primitive_jvps[_linear_p] = _jvp
batching.primitive_batchers[_linear_p] = _batch
set_dead_code_rule(_linear_p, _drop_unread)
mlir.register_lowering(_linear_p, mlir.lower_fun(_evaluate))
