"""The encodings that several compact formats share."""

import math

import numpy as np
from jaxtyping import Float, Integer, Num, UInt8, UInt32

from jax_splat._base.constants import FIRST_HARMONIC

# Keeps the logits of opacities 0 and 1 finite, so that a loaded scene can be trained further.
_OPACITY_MARGIN = 1e-6
# Where scales are stored as they are, these bounds keep them and their logarithms finite.
_LEAST_SCALE, _MOST_SCALE = np.finfo(np.float32).tiny, np.finfo(np.float32).max
# Row i lists the components of a quaternion other than i.
_OTHERS = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])


def base_from_color(color: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return (color - 0.5) / FIRST_HARMONIC


def color_from_base(base: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return base * FIRST_HARMONIC + 0.5


def to_byte(values: Float[np.ndarray, "*shape"]) -> UInt8[np.ndarray, "*shape"]:
    return np.rint(np.clip(values, 0, 255)).astype(np.uint8)


def logit_from_opacity(opacity: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    fraction = np.clip(opacity, _OPACITY_MARGIN, 1 - _OPACITY_MARGIN, dtype=np.float64)
    return np.log(fraction / (1 - fraction))


def logit_from_byte(opacity: Integer[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return logit_from_opacity(opacity / 255)


def byte_from_logit(logit: Float[np.ndarray, "*shape"]) -> UInt8[np.ndarray, "*shape"]:
    return to_byte(127.5 + 127.5 * np.tanh(logit / 2))


def log_from_scale(scales: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return np.log(np.where(scales == 0, _LEAST_SCALE, scales))


def scale_from_log(log_scales: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return np.minimum(np.exp(log_scales), _MOST_SCALE)


def log_scale_range(log_scales: Float[np.ndarray, "N 3"]) -> tuple[np.ndarray, float, float]:
    """For `clipped`, beside `scale_from_log`. A scale that underflows to 0 is no loss."""
    least, most = math.log(_LEAST_SCALE), math.log(_MOST_SCALE)
    return np.maximum(log_scales, least), least, most


def between(low: np.ndarray, high: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    return low + (high - low) * fraction


def unpack_bits(
    words: UInt32[np.ndarray, " N"], widths: tuple[int, ...]
) -> Integer[np.ndarray, "N fields"]:
    """Splits words into fields of these widths, highest first."""
    return (words[:, None] >> _shifts(widths)) & (2 ** np.array(widths) - 1)


def pack_bits(
    fields: Num[np.ndarray, "N fields"], widths: tuple[int, ...]
) -> UInt32[np.ndarray, " N"]:
    return (fields.astype(np.int64) << _shifts(widths)).sum(axis=1).astype("<u4")


def _shifts(widths: tuple[int, ...]) -> Integer[np.ndarray, " fields"]:
    return sum(widths) - np.cumsum(widths)


def unit_quats(quats: Float[np.ndarray, "N 4"]) -> Float[np.ndarray, "N 4"]:
    # In float64 the square of any float32 is finite and not zero.
    wide = quats.astype(np.float64)
    return wide / np.linalg.norm(wide, axis=1, keepdims=True)


def to_smallest_three(
    quats: Float[np.ndarray, "N 4"],
) -> tuple[Integer[np.ndarray, " N"], Float[np.ndarray, "N 3"]]:
    """The index of the largest component, made positive, and the others scaled to [-1, 1]."""
    unit = unit_quats(quats)
    largest = np.abs(unit).argmax(axis=1)
    sign = np.sign(np.take_along_axis(unit, largest[:, None], axis=1))
    return largest, math.sqrt(2) * sign * np.take_along_axis(unit, _OTHERS[largest], axis=1)


def from_smallest_three(
    largest: Integer[np.ndarray, " N"], others: Float[np.ndarray, "N 3"]
) -> Float[np.ndarray, "N 4"]:
    return completed_quats(largest, others / math.sqrt(2))


def completed_quats(
    missing: Integer[np.ndarray, " N"], others: Float[np.ndarray, "N 3"]
) -> Float[np.ndarray, "N 4"]:
    """Unit quaternions from three components each; the missing one is not negative."""
    remainder = np.sqrt(np.maximum(0, 1 - np.sum(others**2, axis=1, keepdims=True)))
    quats = np.repeat(remainder, 4, axis=1)
    np.put_along_axis(quats, _OTHERS[missing], others, axis=1)
    return quats
