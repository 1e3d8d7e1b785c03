"""A scene as float32 NumPy arrays on the host: what readers fill and writers take."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.core import Tracer
from jaxtyping import Bool, Float32

from jax_splat import Gaussians, Harmonics
from jax_splat._base.constants import rest_size
from jax_splat.io._formats.limits import MAX_DEGREE
from jax_splat.io._formats.quantization import base_from_color, logit_from_opacity
from jax_splat.io._messages import warn
from jax_splat.io._scene_info import SceneInfo

# JAX on the CPU adopts memory with this alignment, and copies any other.
_ALIGNMENT = 64
# Bounds the temporaries of every format. A multiple of a compressed PLY's chunk.
_BLOCK_ROWS = 2**14
_STRAY_RADII = 256
# More are part of the scene, and fill a compressed PLY's chunk of their own.
_MOST_STRAYS = 255
# The thickness of a surfel: nothing, yet finite.
_FLAT_LOG_SCALE = -20.0


class SceneArrays(NamedTuple):
    means: Float32[np.ndarray, "N 3"]
    log_scales: Float32[np.ndarray, "N 3"]
    quats: Float32[np.ndarray, "N 4"]
    opacity_logits: Float32[np.ndarray, " N"]
    base: Float32[np.ndarray, "N 3"]
    rest: Float32[np.ndarray, "N K-1 3"]

    @classmethod
    def empty(cls, info: SceneInfo) -> "SceneArrays":
        shapes = [(3,), (3,), (4,), (), (3,), (rest_size(min(info.degree, MAX_DEGREE)), 3)]
        return cls(*(_aligned_empty(info.count, *shape) for shape in shapes))

    @classmethod
    def from_gaussians(cls, gaussians: Gaussians) -> "SceneArrays":
        if any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(gaussians)):
            raise ValueError("the scene is traced: save it outside jax.jit, grad and vmap.")
        colors = gaussians.colors
        if isinstance(colors, Harmonics):
            base, rest = colors.base, colors.rest
        elif colors.shape[-1] == 3:
            base = base_from_color(np.asarray(colors, np.float32))
            rest = np.empty((gaussians.count, 0, 3))
        else:
            raise ValueError(
                f"colors has {colors.shape[-1]} channels, but scene files hold RGB: "
                "pass [N, 3] colors or Harmonics."
            )
        shapes = (gaussians.means, gaussians.log_scales, gaussians.quats, gaussians.opacity_logits)
        scene = cls(*(np.asarray(field, np.float32) for field in (*shapes, base, rest)))
        if [field.ndim for field in scene] != [2, 2, 2, 1, 2, 3]:
            raise ValueError(
                "a file holds one scene, but this is a batch: "
                "pick one with jax.tree.map(lambda leaf: leaf[i], scenes)."
            )
        return scene

    def to_gaussians(self) -> Gaussians:
        *geometry, base, rest = (jax.device_put(field, may_alias=True) for field in self)
        return Gaussians(*geometry, colors=Harmonics(base, rest))

    @property
    def degree(self) -> int:
        return math.isqrt(self.rest.shape[1] + 1) - 1

    def typical_size(self) -> float:
        """The median of each Gaussian's longest axis: the detail that positions must resolve."""
        longest = np.clip(self.log_scales.max(axis=1), -20, 20)
        return math.exp(np.median(longest)) if len(longest) else 1.0

    def strays(self) -> Bool[np.ndarray, " N"]:
        """A few rows so far out that a grid of positions would be too coarse for the rest."""
        if len(self.means) == 0:
            return np.zeros(0, bool)
        middle = np.quantile(self.means, 0.5, axis=0, method="lower").astype(np.float64)
        distances = np.abs(self.means - middle).max(axis=1)
        radius = max(np.quantile(distances, 0.99, method="lower"), 4 * self.typical_size())
        is_far = distances > _STRAY_RADII * radius
        return is_far & (np.count_nonzero(is_far) <= _MOST_STRAYS)

    def convert_opacities(self, path: Path) -> None:
        """For readers that have put plain opacities into `opacity_logits`."""
        opacities = self.opacity_logits
        if count := np.count_nonzero(opacities > 1):
            warn(
                path,
                f"{count:,} of {len(opacities):,} Gaussians have an opacity over 1, as merged ones "
                "do: it was clipped to 1, so they lose their solid core and look thinner.",
            )
        opacities[:] = logit_from_opacity(opacities)

    def flatten(self) -> None:
        """Into surfels, in place."""
        self.log_scales[:, 2] = _FLAT_LOG_SCALE

    def take(self, rows: slice | np.ndarray) -> "SceneArrays":
        return SceneArrays(*(field[rows] for field in self))

    def blocks(self) -> Iterator[tuple[slice, "SceneArrays"]]:
        """Views of consecutive rows, each with its place in the whole."""
        for start in range(0, len(self.means), _BLOCK_ROWS):
            rows = slice(start, min(start + _BLOCK_ROWS, len(self.means)))
            yield rows, self.take(rows)

    def usable_rows(self) -> Bool[np.ndarray, " N"]:
        """False where the renderer would count a row as invalid from every view."""
        usable = np.ones(len(self.means), bool)
        for rows, block in self.blocks():
            # An infinite logit and a log-scale of -inf are valid.
            tests = [np.isfinite(f) for f in (block.means, block.quats, block.base, block.rest)]
            tests += [block.log_scales < np.inf, ~np.isnan(block.opacity_logits)]
            for passed in tests:
                if not passed.all():
                    usable[rows] &= passed.reshape(len(passed), -1).all(axis=1)
            # Four bools read as one integer: far faster than any() along a short axis.
            usable[rows] &= np.not_equal(block.quats, 0, order="C").view(np.uint32)[:, 0] != 0
        return usable

    def compacted(self, keep: Bool[np.ndarray, " N"]) -> "SceneArrays":
        """Moves the kept rows to the front, in place."""
        end = 0
        for rows, block in self.blocks():
            kept = block if keep[rows].all() else block.take(keep[rows])
            for field, values in zip(self, kept, strict=True):
                field[end : end + len(values)] = values
            end += len(kept.means)
        return self.take(slice(end))


def _aligned_empty(*shape: int) -> Float32[np.ndarray, "..."]:
    size = 4 * math.prod(shape)
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(np.float32).reshape(shape)
