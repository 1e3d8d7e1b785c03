"""An operation's buffers, as kernels/binding/tables.h lists them."""

import dataclasses
import enum
import functools
from typing import Any

import numpy as np

from jax_splat._ffi import native

Attributes = tuple[tuple[str, Any], ...]


class Role(enum.Flag):
    """Equal to `Role` in kernels/binding/table.h, which explains them."""

    INPUT = 0
    OUTPUT = 1
    RESIDUALS = 2
    SAVED = 4
    CONSTANT = 8
    UNREAD = 16
    OPTIONAL = 32


@dataclasses.dataclass(frozen=True)
class Buffer:
    """The shape is for one view. An input that is listed as float32 may be half precision."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    roles: Role

    @property
    def is_input(self) -> bool:
        return not self.roles & (Role.OUTPUT | Role.RESIDUALS)


def gradient_name(name: str) -> str:
    return f"d_{name}"


@functools.lru_cache(256)
def describe(
    operation: str, attributes: Attributes, has_window: bool
) -> tuple[tuple[Buffer, ...], int]:
    """The buffers, and the capacity that was chosen for the one in `attributes`."""
    batches = {"window": ()} if has_window else {}
    rows, capacity = native.cpu().describe(f"{operation}_forward", _numbers(attributes), batches)
    buffers = (Buffer(name, tuple(s), np.dtype(dtype), Role(r)) for name, s, dtype, r in rows)
    return tuple(buffers), capacity


def scratch_bytes(target: str, attributes: Attributes, batches: dict[str, tuple[int, ...]]) -> int:
    """For a call that has these buffers, with these batch shapes."""
    rank = {"batch_rank": len(next(iter(batches.values())))}
    return native.cpu().scratch_bytes(target, _numbers(attributes) | rank, batches)


def _numbers(attributes: Attributes) -> dict[str, float]:
    return {name: float(value) for name, value in attributes}
