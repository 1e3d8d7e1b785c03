"""The primitive for one custom call, of an operation or of a derivative.

Every operand and result has the same number of leading batch axes, each full or of size 1. An
operand is shared along an axis of size 1, and a result is summed along it.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.interpreters import partial_eval as pe
from jaxtyping import Array

from jax_splat._base.checks import MAX_VIEWS, check_fixed
from jax_splat._ffi import native
from jax_splat._ffi.rounding import GEOMETRY, saturated
from jax_splat._ffi.table import Attributes, gradient_name, scratch_bytes
from jax_splat._sharding.explicit import Results, Shape, batch_sharding, on_own_views, sharding_of

# Equal to kMaxBatchRank in kernels/stages/batch.h.
_MAX_BATCH_RANK = 8


@dataclasses.dataclass(frozen=True)
class _Kernel:
    """All that is static about a call: its handler, and the names of its buffers in order."""

    target: str
    attributes: Attributes
    operands: tuple[str, ...]
    results: tuple[str, ...]
    optional: frozenset[str]  # The results that the handler can do without.

    def rounded(self, name: str, result: Array, dtype: Any) -> Array:
        saturates = dict(self.attributes).get("normal") and name in map(gradient_name, GEOMETRY)
        return saturated(result, dtype) if saturates else result.astype(dtype)


def call_kernel(
    target: str,
    attributes: Attributes,
    operands: Mapping[str, Array],
    results: Mapping[str, Any],
    batch_rank: int,
    optional: Iterable[str] = (),
) -> dict[str, Array]:
    """`results` have a shape and a dtype. A buffer that is left out costs nothing."""
    values = _kernel_p.bind(
        *vary_alike(list(operands.values())),
        kernel=_Kernel(target, attributes, tuple(operands), tuple(results), frozenset(optional)),
        results=tuple((result.shape, result.dtype) for result in results.values()),
        batch_rank=batch_rank,
    )
    return dict(zip(results, values, strict=True))


def batch_shape(arrays: Sequence[Any], batch_rank: int) -> Shape:
    for array in arrays:
        check_fixed("the batch", *array.shape[:batch_rank])
    return np.broadcast_shapes(*(array.shape[:batch_rank] for array in arrays))


def vary_alike(operands: Sequence[Array]) -> list[Array]:
    """Inside `shard_map`, makes each operand vary over every mesh axis that any of them does.

    The transpose of that cast is what sums a shared operand's gradient over the devices.
    """
    varying = [jax.typeof(operand).manual_axis_type.varying for operand in operands]
    union = frozenset().union(*varying)
    return [
        operand if axes == union else jax.lax.pcast(operand, tuple(union - axes), to="varying")
        for operand, axes in zip(operands, varying, strict=True)
    ]


def result_aval(operands: Sequence[Any], shape: Shape, dtype: Any, batch_rank: int) -> Any:
    """A result that varies over the mesh, and whose batch is sharded, as its operands."""
    sharding = sharding_of(shape, batch_sharding(operands, batch_rank))
    return operands[0].update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)


def with_batch_axis(operands: Sequence[Array], axes: Sequence[int | None]) -> list[Array]:
    """Moves the mapped axis to the front, where operands that are not mapped get size 1."""
    return [
        jnp.expand_dims(operand, 0) if axis is None else jnp.moveaxis(operand, axis, 0)
        for operand, axis in zip(operands, axes, strict=True)
    ]


def run_eagerly(primitive: Primitive) -> None:
    """Makes a primitive work outside `jit`, by compiling it alone."""

    @functools.partial(jax.jit, static_argnums=0)
    def compiled(parameters: Attributes, *operands: Array) -> Sequence[Array]:
        return primitive.bind(*operands, **dict(parameters))

    def run(*operands: Array, **parameters: Any) -> Sequence[Array]:
        with jax.disable_jit(False):
            return compiled(tuple(parameters.items()), *operands)

    primitive.def_impl(run)


def set_dead_code_rule(primitive: Primitive, rule: Callable[[Sequence[bool], Any], Any]) -> None:
    # Newer versions of JAX pass the live inputs too, between the used outputs and the equation.
    pe.dce_rules[primitive] = lambda used, *others: rule(used, others[-1])


def narrowed(
    equation: Any, used: Sequence[bool], kept: Sequence[bool], **parameters: Any
) -> tuple[list[bool], Any]:
    """What a rule for dead code gives. XLA itself keeps every result of a custom call."""
    if not any(used):
        return [False] * len(equation.invars), None
    outputs = list(itertools.compress(equation.outvars, kept))
    equation = equation.replace(outvars=outputs, params=equation.params | parameters)
    return [True] * len(equation.invars), equation


def _abstract_eval(*operands: Any, kernel: _Kernel, results: Results, batch_rank: int) -> list[Any]:
    avals = [result_aval(operands, shape, dtype, batch_rank) for shape, dtype in results]
    check_batch(batch_shape([*operands, *avals], batch_rank))
    return avals


def check_batch(batch: Shape) -> None:
    if math.prod(batch) > MAX_VIEWS or sum(size > 1 for size in batch) > _MAX_BATCH_RANK:
        raise ValueError(
            f"vmap asks for a batch of shape {list(batch)}, past the limit of {MAX_VIEWS:,} views "
            f"on {_MAX_BATCH_RANK} axes: render it in parts with jax.lax.map."
        )


def _batch(
    operands: Sequence[Array],
    axes: Sequence[int | None],
    *,
    kernel: _Kernel,
    results: Results,
    batch_rank: int,
) -> tuple[Sequence[Array], list[int]]:
    # Each result gets the full axis, which keeps vmap(grad(f)) apart for each example.
    operands = with_batch_axis(operands, axes)
    size = batch_shape(operands, 1)
    values = _kernel_p.bind(
        *operands,
        kernel=kernel,
        results=tuple((size + shape, dtype) for shape, dtype in results),
        batch_rank=batch_rank + 1,
    )
    return values, [0] * len(values)


def _lower(
    platform: str, ctx: Any, *operands: Any, kernel: _Kernel, results: Any, batch_rank: int
) -> Sequence[Any]:
    views = math.prod(batch_shape([*ctx.avals_in, *ctx.avals_out], batch_rank))
    if views == 0:
        zeros = mlir.lower_fun(lambda *_: [jnp.zeros(shape, dtype) for shape, dtype in results])
        return zeros(ctx, *operands)
    if any((batch := batch_sharding(ctx.avals_in, batch_rank)).spec):

        def run(own: Sequence[Array], shares: Results) -> Sequence[Array]:
            return _kernel_p.bind(
                *vary_alike(own), kernel=kernel, results=shares, batch_rank=batch_rank
            )

        def run_whole(*whole: Array) -> list[Array]:
            sums = zip(
                kernel.results, on_own_views(run, whole, results, batch), results, strict=True
            )
            return [kernel.rounded(name, value, dtype) for name, value, (_, dtype) in sums]

        return mlir.lower_fun(run_whole)(ctx, *operands)
    native.require(platform)
    # Scratch is an extra result that nothing reads, so XLA reuses its memory at once.
    buffers = zip(kernel.operands + kernel.results, [*ctx.avals_in, *ctx.avals_out], strict=True)
    batches = {name: aval.shape[:batch_rank] for name, aval in buffers}
    size = scratch_bytes(kernel.target, kernel.attributes, batches)
    scratch = [jax.core.ShapedArray((size,), np.uint8)] if size else []
    values = jax.ffi.ffi_lowering(native.versioned(kernel.target))(
        ctx.replace(avals_out=[*ctx.avals_out, *scratch]),
        *operands,
        batch_rank=np.int64(batch_rank),
        operands=" ".join(kernel.operands),
        results=" ".join(kernel.results),
        **dict(kernel.attributes),
    )
    return list(values)[: len(results)]


def _drop_unread(used: Sequence[bool], equation: Any) -> tuple[list[bool], Any]:
    kernel, results = equation.params["kernel"], equation.params["results"]
    kept = [
        is_used or name not in kernel.optional
        for name, is_used in zip(kernel.results, used, strict=True)
    ]
    kernel = dataclasses.replace(kernel, results=tuple(itertools.compress(kernel.results, kept)))
    return narrowed(
        equation, used, kept, kernel=kernel, results=tuple(itertools.compress(results, kept))
    )


def refuse_second_derivative(*_: Any, **__: Any) -> NoReturn:
    raise TypeError(
        "jax-splat has first derivatives only, but this asks for a second one (jax.hessian, or "
        "grad of grad): wrap the inner derivative in jax.lax.stop_gradient, or use "
        "Gauss-Newton's JᵀJ."
    )


_kernel_p = Primitive("jax_splat_kernel")
_kernel_p.multiple_results = True
_kernel_p.def_abstract_eval(_abstract_eval)
run_eagerly(_kernel_p)
batching.primitive_batchers[_kernel_p] = _batch
set_dead_code_rule(_kernel_p, _drop_unread)
ad.primitive_jvps[_kernel_p] = refuse_second_derivative
for _platform in ("cpu", "cuda"):
    mlir.register_lowering(_kernel_p, functools.partial(_lower, _platform), platform=_platform)
