"""PlayCanvas's compressed PLY: four words per Gaussian, relative to the bounds of its chunk."""

from typing import BinaryIO

import numpy as np
from jaxtyping import Float, Integer

from jax_splat._base.constants import rest_size
from jax_splat.io._formats import quantization
from jax_splat.io._formats.arrays import SceneArrays
from jax_splat.io._formats.comments import comments_for, with_comments
from jax_splat.io._formats.limits import MAX_COLOR, MAX_DEGREE, MAX_LOG_SCALE
from jax_splat.io._formats.ply import layout
from jax_splat.io._formats.ply.elements import read_columns
from jax_splat.io._formats.ply.header import Header, header_bytes
from jax_splat.io._messages import TOO_FAR_OUT, clipped, left_out
from jax_splat.io._scene_info import SceneInfo

_CHUNK_ROWS = 256
_WORDS = ["packed_position", "packed_rotation", "packed_scale", "packed_color"]
# Three groups, each three lows and three highs. Older files lack the last.
_BOUNDS = [
    f"{end}_{axis}"
    for axes in (("x", "y", "z"), ("scale_x", "scale_y", "scale_z"), ("r", "g", "b"))
    for end in ("min", "max")
    for axis in axes
]
_VECTOR_BITS = (11, 10, 11)
_QUAT_BITS = (2, 10, 10, 10)
_COLOR_BITS = (8, 8, 8, 8)
_LEVELS = 2 ** np.array([_VECTOR_BITS, _VECTOR_BITS, _COLOR_BITS[:3]]) - 1
_QUAT_LEVELS = 2**10 - 1

# A byte stands for the middle of one of 256 bins over ±4, but the two ends are exact.
_REST_RANGE = 4
_REST_OF_BYTE = np.r_[0, np.arange(1.5, 255), 256] / 128 * _REST_RANGE - _REST_RANGE


def is_compressed(header: Header) -> bool:
    return "vertex" in header.elements and _WORDS[0] in header.elements["vertex"].properties


class CompressedPlyReader:
    def __init__(self, header: Header) -> None:
        self._header = header
        vertex, chunk, sh = (header.elements.get(name) for name in ("vertex", "chunk", "sh"))
        assert vertex is not None
        if (
            chunk is None
            or chunk.count != _chunk_count(vertex.count)
            or (sh is not None and sh.count != vertex.count)
        ):
            raise ValueError(
                f"a compressed PLY of {vertex.count:,} Gaussians needs "
                f"{_chunk_count(vertex.count):,} chunk rows and as many sh rows as Gaussians, "
                "but its header disagrees: export the file again."
            )
        self._has_color_bounds = not chunk.properties.keys().isdisjoint(_BOUNDS[12:])
        self._rest_element = sh or vertex
        degree = layout.harmonics_degree(self._rest_element)
        expected = [(vertex, name, "uint32") for name in _WORDS]
        expected += [(self._rest_element, n, "uint8") for n in layout.rest_names(degree)]
        for element, name, dtype in expected:
            if name not in element.scalars or element.scalars[name].name != dtype:
                raise ValueError(
                    f"a compressed PLY needs a {dtype} property {name!r}: export the file again."
                )
        names = [*_BOUNDS, *_WORDS, *layout.rest_names(degree)]
        unread = layout.unread_names(header, dict.fromkeys(["chunk", "vertex", "sh"], names))
        info = SceneInfo("compressed-ply", vertex.count, degree, unread=unread)
        self.info = with_comments(info, header.comments)

    def read(self) -> SceneArrays:
        bounds = self._bounds()
        # float64 holds any word, and the NaN of a text line that cannot be read.
        words = read_columns(self._header, "vertex", _WORDS, np.float64)
        kept = rest_size(min(self.info.degree, MAX_DEGREE))
        names = layout.rest_names_by_coefficient(self.info.degree, kept)
        rest = read_columns(self._header, self._rest_element.name, names, np.uint8)

        scene = SceneArrays.empty(self.info)
        for rows, block in scene.blocks():
            position, rotation, scale, color = words[rows].astype(np.uint32).T
            rgba = quantization.unpack_bits(color, _COLOR_BITS)
            vectors = [quantization.unpack_bits(word, _VECTOR_BITS) for word in (position, scale)]
            fractions = np.stack([*vectors, rgba[:, :3]], axis=1) / _LEVELS
            ends = bounds[np.arange(rows.start, rows.stop) // _CHUNK_ROWS]
            values = quantization.between(ends[:, :, 0], ends[:, :, 1], fractions)
            values[np.isnan(words[rows, 0])] = np.nan
            block.means[:] = values[:, 0]
            block.log_scales[:] = values[:, 1]
            block.base[:] = quantization.base_from_color(values[:, 2])
            block.opacity_logits[:] = quantization.logit_from_byte(rgba[:, 3])
            quat = quantization.unpack_bits(rotation, _QUAT_BITS)
            others = 2 * quat[:, 1:] / _QUAT_LEVELS - 1
            block.quats[:] = quantization.from_smallest_three(quat[:, 0], others)
            block.rest[:] = _REST_OF_BYTE[rest[rows]].reshape(block.rest.shape)
        return scene

    def _bounds(self) -> Float[np.ndarray, "chunks 3 2 3"]:
        names = _BOUNDS if self._has_color_bounds else _BOUNDS[:12]
        stored = read_columns(self._header, "chunk", names)
        bounds = np.tile([0.0, 0, 0, 1, 1, 1], (len(stored), 3))
        bounds[:, : len(names)] = stored
        return bounds.reshape(-1, 3, 2, 3)


def write_compressed_ply(file: BinaryIO, scene: SceneArrays, info: SceneInfo) -> list[str]:
    is_near = ~scene.strays()
    order = np.flatnonzero(is_near)[_order_by_place(scene.means[is_near])]
    scene = scene.take(order)
    elements = [
        layout.uniform_element("chunk", _chunk_count(len(order)), _BOUNDS, "<f4"),
        layout.uniform_element("vertex", len(order), _WORDS, "<u4"),
    ]
    if info.degree:
        names = layout.rest_names(info.degree)
        elements.append(layout.uniform_element("sh", len(order), names, "u1"))
    file.write(header_bytes(comments_for(info), elements))
    packed = [_packed(block) for _, block in scene.blocks()]
    for element in zip(*packed, strict=True):
        file.writelines(element)
    notes = [] if is_near.all() else [left_out(is_near, TOO_FAR_OUT)]
    return notes + clipped(
        {
            "log-scales": (scene.log_scales, -MAX_LOG_SCALE, MAX_LOG_SCALE),
            "colours": (quantization.color_from_base(scene.base), -MAX_COLOR, MAX_COLOR),
            "harmonics": (scene.rest, -_REST_RANGE, _REST_RANGE),
        }
    )


def _packed(block: SceneArrays) -> tuple[bytes, bytes, bytes]:
    """The rows of the chunk, vertex and sh elements."""
    log_scales = np.clip(block.log_scales, -MAX_LOG_SCALE, MAX_LOG_SCALE)
    colors = np.clip(quantization.color_from_base(block.base), -MAX_COLOR, MAX_COLOR)
    values = np.stack([block.means, log_scales, colors], axis=1, dtype=np.float64)
    starts = np.arange(0, len(values), _CHUNK_ROWS)
    low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    chunk = np.arange(len(values)) // _CHUNK_ROWS
    levels = np.rint((values - low[chunk]) / np.where(high > low, high - low, 1)[chunk] * _LEVELS)
    largest, others = quantization.to_smallest_three(block.quats)
    quat = np.column_stack([largest, np.rint((others + 1) / 2 * _QUAT_LEVELS)])
    rgba = np.column_stack([levels[:, 2], quantization.byte_from_logit(block.opacity_logits)])
    words = [
        quantization.pack_bits(levels[:, 0], _VECTOR_BITS),
        quantization.pack_bits(quat, _QUAT_BITS),
        quantization.pack_bits(levels[:, 1], _VECTOR_BITS),
        quantization.pack_bits(rgba, _COLOR_BITS),
    ]
    rest = quantization.to_byte(np.floor(128 / _REST_RANGE * block.rest) + 128)
    return (
        np.stack([low, high], axis=2).astype("<f4").tobytes(),
        np.stack(words, axis=1).astype("<u4").tobytes(),
        rest.transpose(0, 2, 1).tobytes(),
    )


def _chunk_count(count: int) -> int:
    return -(-count // _CHUNK_ROWS)


def _order_by_place(means: Float[np.ndarray, "N 3"]) -> Integer[np.ndarray, " N"]:
    """Halves the longest side between chunks until each is a small box.

    Unlike a Morton curve this needs no grid, which a distant sky would make coarse.
    """
    order = np.arange(len(means))
    pending = [order]
    while pending:
        part = pending.pop()
        if len(part) <= _CHUNK_ROWS:
            continue
        axes = np.ascontiguousarray(means[part].T)
        split = _chunk_count(len(part)) // 2 * _CHUNK_ROWS
        part[:] = part[np.argpartition(axes[np.ptp(axes, axis=1).argmax()], split)]
        pending += [part[:split], part[split:]]
    return order
