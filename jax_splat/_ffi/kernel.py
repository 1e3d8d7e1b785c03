"""The primitive for one custom call, forward or backward.

Every operand and result has the same number of leading batch axes, each full or of size 1. An
operand is shared along an axis of size 1, and a result is summed along it.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from jax_splat._base.checks import MAX_VIEWS
from jax_splat._ffi import native
from jax_splat._sharding.explicit import Results, Shape, batch_sharding, on_own_views, sharding_of

Attributes = tuple[tuple[str, Any], ...]

# Equal to kMaxBatchRank in kernels/common/batch.h.
_MAX_BATCH_RANK = 8


@dataclasses.dataclass(frozen=True)
class Kernel:
    """A handler and all that is static about a call to it."""

    target: str
    attributes: Attributes
    # From the number of views and each result's batch size (0 if absent). Unlike a closure, it
    # must compare equal to its like, or every eager call would compile again.
    scratch_bytes: Callable[[int, Sequence[int]], int] | None


@dataclasses.dataclass(frozen=True)
class _Bound:
    """A kernel, and which of its buffers one call has."""

    kernel: Kernel
    has_operand: tuple[bool, ...]
    has_result: tuple[bool, ...]

    def attributes(self) -> dict[str, Any]:
        present = {"operands": _as_bits(self.has_operand), "results": _as_bits(self.has_result)}
        return dict(self.kernel.attributes) | present

    def scratch_bytes(self, views: int, result_items: Sequence[int]) -> int:
        if self.kernel.scratch_bytes is None:
            return 0
        items = put_back(result_items, self.has_result)
        return self.kernel.scratch_bytes(views, [count or 0 for count in items])


def call_kernel(
    kernel: Kernel,
    operands: Sequence[Array | None],
    results: Sequence[jax.ShapeDtypeStruct | None],
    batch_rank: int,
) -> list[Array | None]:
    """Runs a kernel. An operand or result that is None is left out, and costs nothing."""
    values = _kernel_p.bind(
        *vary_alike(present(operands)),
        bound=_Bound(kernel, presence(operands), presence(results)),
        results=tuple((result.shape, result.dtype) for result in present(results)),
        batch_rank=batch_rank,
    )
    return put_back(values, presence(results))


def presence(items: Sequence[Any]) -> tuple[bool, ...]:
    return tuple(item is not None for item in items)


def present(items: Sequence[Any]) -> list[Any]:
    return [item for item in items if item is not None]


def put_back(items: Sequence[Any], is_present: Sequence[bool]) -> list[Any]:
    """Undoes `present`."""
    remaining = iter(items)
    return [next(remaining) if here else None for here in is_present]


def batch_shape(arrays: Sequence[Any], batch_rank: int) -> Shape:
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


def _as_bits(flags: Sequence[bool]) -> np.int64:
    return np.int64(sum(flag << slot for slot, flag in enumerate(flags)))


def _abstract_eval(*operands: Any, bound: _Bound, results: Results, batch_rank: int) -> list[Any]:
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
    bound: _Bound,
    results: Results,
    batch_rank: int,
) -> tuple[Sequence[Array], list[int]]:
    # Each result gets the full axis, which keeps vmap(grad(f)) apart for each example.
    operands = with_batch_axis(operands, axes)
    size = batch_shape(operands, 1)
    values = _kernel_p.bind(
        *operands,
        bound=bound,
        results=tuple((size + shape, dtype) for shape, dtype in results),
        batch_rank=batch_rank + 1,
    )
    return values, [0] * len(values)


def _lower(
    platform: str, ctx: Any, *operands: Any, bound: _Bound, results: Any, batch_rank: int
) -> Sequence[Any]:
    views = math.prod(batch_shape([*ctx.avals_in, *ctx.avals_out], batch_rank))
    if views == 0:
        zeros = mlir.lower_fun(lambda *_: [jnp.zeros(shape, dtype) for shape, dtype in results])
        return zeros(ctx, *operands)
    if any((batch := batch_sharding(ctx.avals_in, batch_rank)).spec):

        def run(own: Sequence[Array], shares: Results) -> Sequence[Array]:
            return _kernel_p.bind(
                *vary_alike(own), bound=bound, results=shares, batch_rank=batch_rank
            )

        return mlir.lower_fun(lambda *whole: on_own_views(run, whole, results, batch))(
            ctx, *operands
        )
    native.require(platform)
    # Scratch is an extra result that nothing reads, so XLA reuses its memory at once.
    scratch_bytes = bound.scratch_bytes(views, [math.prod(s[:batch_rank]) for s, _ in results])
    scratch = [jax.core.ShapedArray((scratch_bytes,), np.uint8)] if scratch_bytes else []
    values = jax.ffi.ffi_lowering(native.versioned(bound.kernel.target))(
        ctx.replace(avals_out=[*ctx.avals_out, *scratch]),
        *operands,
        batch_rank=np.int64(batch_rank),
        **bound.attributes(),
    )
    return list(values)[: len(results)]


def _refuse_second_derivative(*_: Any, **__: Any) -> NoReturn:
    raise TypeError(
        "jax-splat has first derivatives only, but this asks for a second one (jax.hessian, or "
        "grad of grad): wrap the inner gradient in jax.lax.stop_gradient, or use finite "
        "differences."
    )


_kernel_p = Primitive("jax_splat_kernel")
_kernel_p.multiple_results = True
_kernel_p.def_abstract_eval(_abstract_eval)
run_eagerly(_kernel_p)
batching.primitive_batchers[_kernel_p] = _batch
ad.primitive_jvps[_kernel_p] = _refuse_second_derivative
for _platform in ("cpu", "cuda"):
    mlir.register_lowering(_kernel_p, functools.partial(_lower, _platform), platform=_platform)
