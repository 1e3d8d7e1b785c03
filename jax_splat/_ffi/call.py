"""An operation's kernels, and one call of them with some of its inputs."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import NamedSharding
from jaxtyping import Array

from jax_splat._ffi.kernel import batch_shape, call_kernel, check_batch
from jax_splat._ffi.table import Attributes, Buffer, Role, gradient_name
from jax_splat._sharding.explicit import batch_sharding, resharded

Arrays = dict[str, Array]


@dataclasses.dataclass(frozen=True)
class Operation:
    """A forward kernel, those of its derivatives, and the table of their buffers."""

    name: str
    attributes: Attributes
    buffers: tuple[Buffer, ...]
    # Types to read some inputs in, which keep their own type for the gradient.
    stored_types: tuple[tuple[str, Any], ...] = ()
    has_derivatives: bool = True

    def having(self, roles: Role) -> dict[str, Buffer]:
        return {buffer.name: buffer for buffer in self.buffers if buffer.roles & roles}

    @property
    def float_outputs(self) -> list[str]:
        return [name for name, b in self.having(Role.OUTPUT).items() if b.dtype.kind == "f"]


@dataclasses.dataclass(frozen=True)
class Call:
    """Its methods take the operands in the order of `names`."""

    operation: Operation
    names: tuple[str, ...]
    batch_rank: int

    def batched(self) -> "Call":
        return dataclasses.replace(self, batch_rank=self.batch_rank + 1)

    def shapes(self, operands: Sequence[Any], roles: Role) -> dict[str, jax.ShapeDtypeStruct]:
        batch = batch_shape(operands, self.batch_rank)
        check_batch(batch)
        buffers = self.operation.having(roles).items()
        return {name: jax.ShapeDtypeStruct(batch + b.shape, b.dtype) for name, b in buffers}

    def outputs(self, *operands: Array) -> list[Array]:
        """In the table's order."""
        values = self._run_forward(operands, self.shapes(operands, Role.OUTPUT))
        return [values[name] for name in self.operation.having(Role.OUTPUT)]

    def forward(self, operands: Sequence[Array]) -> tuple[Arrays, Arrays]:
        """The outputs and residuals, and what backward reads."""
        is_saved = self.operation.having(Role.SAVED)
        residuals = {
            n: x for n, x in self.shapes(operands, Role.RESIDUALS).items() if n in is_saved
        }
        results = self.shapes(operands, Role.OUTPUT) | residuals
        values = self._run_forward(operands, results)
        return {name: values[name] for name in results}, self.saved(values)

    def saved(self, values: Arrays) -> Arrays:
        return {name: values[name] for name in self.operation.having(Role.SAVED) if name in values}

    def backward(self, wanted: dict[str, Any], saved: Arrays, cotangents: Arrays) -> Arrays:
        """`wanted` has the type of each input that gets a gradient. No cotangent means zero."""
        self._check_derivatives()
        read = self._inputs(saved) | {name: saved[name] for name in cotangents if name in saved}
        results = {gradient_name(name): aval for name, aval in wanted.items()}
        found = self._run("backward", read | _as_derivatives(cotangents), results)
        return {n: resharded(found[gradient_name(n)], a.sharding) for n, a in wanted.items()}

    def tangents(self, saved: Arrays, tangents: Arrays, outputs: Sequence[str]) -> list[Array]:
        self._check_derivatives()
        read = self._inputs(saved)
        if unsaved := self.operation.having(Role.RESIDUALS).keys() - read.keys():
            shapes = self.shapes(list(read.values()), Role.OUTPUT | Role.RESIDUALS)
            no_pictures = {n: x for n, x in shapes.items() if x.dtype.kind != "f"}
            read |= {
                n: x for n, x in self._run("forward", read, no_pictures).items() if n in unsaved
            }
        shapes = self.shapes([*saved.values(), *tangents.values()], Role.OUTPUT)
        results = _as_derivatives({name: shapes[name] for name in outputs})
        return list(self._run("tangent", read | _as_derivatives(tangents), results).values())

    def _check_derivatives(self) -> None:
        if not self.operation.has_derivatives:
            raise TypeError(
                f"jax_splat.{self.operation.name} has no derivative: pass its arguments through "
                "jax.lax.stop_gradient."
            )

    def _inputs(self, saved: Arrays) -> Arrays:
        """All but the pictures."""
        return {n: x for n, x in saved.items() if n not in self.operation.float_outputs}

    def _run_forward(self, operands: Sequence[Array], results: dict[str, Any]) -> Arrays:
        """The inputs, and the results."""
        inputs = dict(zip(self.names, operands, strict=True))
        inputs |= {name: inputs[name].astype(dtype) for name, dtype in self.operation.stored_types}
        unread = self.operation.having(Role.UNREAD)
        read = {name: value for name, value in inputs.items() if name not in unread}
        # The results carry the batch's shape, but only operands can carry its sharding.
        if self._sharding(read) != self._sharding(inputs):
            read = inputs
        return inputs | self._run("forward", read, results)

    def _run(self, way: str, operands: Arrays, results: dict[str, Any]) -> Arrays:
        target, attributes = f"{self.operation.name}_{way}", self.operation.attributes
        optional = self.operation.having(Role.OPTIONAL)
        return call_kernel(target, attributes, operands, results, self.batch_rank, optional)

    def _sharding(self, operands: Arrays) -> NamedSharding:
        return batch_sharding([jax.typeof(x) for x in operands.values()], self.batch_rank)


def _as_derivatives(values: dict[str, Any]) -> dict[str, Any]:
    return {gradient_name(name): value for name, value in values.items()}
