"""The values in an SPZ file. Its axes are right, up, back; ours are right, down, forward."""

import dataclasses
import math
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Bool, Float, UInt8

from jax_splat.io._formats import quantization
from jax_splat.io._formats.arrays import SceneArrays
from jax_splat.io._formats.axes import flip
from jax_splat.io._formats.spz import container
from jax_splat.io._messages import TOO_FAR_OUT, clipped, left_out, no_room
from jax_splat.io._scene_info import SceneInfo

# Version 4 holds the same values, but fewer viewers read it.
_WRITTEN_VERSION = 3
_USUAL_FRACTION_BITS = 12
_MAX_FRACTION_BITS = 23
_MAX_FIXED = 2**23 - 1
_COLOR_SCALE = 0.15
_LOG_SCALE_OF_BYTE = np.arange(256) / 16 - 10
# The largest component's index, then a sign and a magnitude for each of the others.
_QUAT_BITS = (2, 1, 9, 1, 9, 1, 9)
_QUAT_LEVELS = 2**9 - 1

_AXES_EXTENSION = 0xADBE0003
_RIGHT_UP_BACK, _RIGHT_DOWN_FORWARD = 4, 6

_Bytes = UInt8[np.ndarray, "N row_bytes"]


class SpzReader:
    def __init__(self, path: Path, *, ply_axes: bool = False) -> None:
        self._path = path
        self._usual_axes = _RIGHT_DOWN_FORWARD if ply_axes else _RIGHT_UP_BACK
        self._header = container.read_header(path)
        self.info = self._header.info
        if self._header.flags & container.HAS_EXTENSIONS:
            kinds = container.read_contents(path, self._header).extensions
            unread = [f"extension {kind:#x}" for kind in kinds if kind != _AXES_EXTENSION]
            self.info = dataclasses.replace(self.info, unread=tuple(unread))

    def read(self) -> SceneArrays:
        header = self._header
        contents = container.read_contents(self._path, header)
        axes = int.from_bytes(contents.extensions.get(_AXES_EXTENSION, b"")[:4], "little")
        signs = _axis_signs(axes or self._usual_axes)
        streams = [
            np.frombuffer(stream, np.uint8).reshape(header.rows, size)
            for stream, size in zip(contents.streams, header.row_bytes, strict=True)
        ]
        scene = SceneArrays.empty(self.info)
        for rows, block in scene.blocks():
            means, opacities, colors, scales, quats, rest = (stream[rows] for stream in streams)
            block.means[:] = _decoded_fixed(means) / 2**header.fraction_bits
            block.log_scales[:] = _LOG_SCALE_OF_BYTE[scales]
            block.quats[:] = np.roll(_decoded_xyzw(quats), 1, axis=1)
            block.opacity_logits[:] = quantization.logit_from_byte(opacities[:, 0])
            block.base[:] = (colors / 255 - 0.5) / _COLOR_SCALE
            block.rest[:] = (rest[:, : block.rest[0].size] / 128 - 1).reshape(block.rest.shape)
            flip(block, signs)
        return scene


def write_spz(
    file: BinaryIO, scene: SceneArrays, info: SceneInfo, *, ply_axes: bool = False
) -> list[str]:
    size = scene.typical_size()
    fraction_bits, fits = _fixed_point_layout(scene.means, size)
    notes = []
    if not fits.all():
        notes.append(left_out(fits, TOO_FAR_OUT))
    if 2.0**-fraction_bits > size or not (
        _LOG_SCALE_OF_BYTE[0] <= math.log(size) <= _LOG_SCALE_OF_BYTE[-1]
    ):
        notes.append(
            f"this format cannot represent Gaussians of size {size:.2g} at these coordinates: "
            "centre and scale the scene with jax_splat.transform, or use .ply."
        )
    notes += no_room(info)
    darkest, brightest = quantization.color_from_base(np.array([-0.5, 0.5]) / _COLOR_SCALE)
    # A surfel's thickness becomes the least that there is, which is no loss.
    log_scales = scene.log_scales[:, : 2 if info.footprint == "surfel" else 3]
    notes += clipped(
        {
            "log-scales": (log_scales, _LOG_SCALE_OF_BYTE[0], _LOG_SCALE_OF_BYTE[-1]),
            "colours": (quantization.color_from_base(scene.base), darkest, brightest),
            "harmonics": (scene.rest, -1, 1),
        }
    )

    streams: list[list[bytes]] = [[] for _ in range(6)]
    for rows, block in scene.blocks():
        kept = block.take(fits[rows])
        if not ply_axes:
            flip(kept, _axis_signs(_RIGHT_UP_BACK))
        for stream, values in zip(streams, _encoded(kept, fraction_bits), strict=True):
            stream.append(values.tobytes())
    flags = container.ANTIALIASED if info.antialias else 0
    header = container.Header(_WRITTEN_VERSION, int(fits.sum()), info.degree, fraction_bits, flags)
    container.write_gzip(file, header, [piece for stream in streams for piece in stream])
    return notes


def _fixed_point_layout(
    means: Float[np.ndarray, "N 3"], size: float
) -> tuple[int, Bool[np.ndarray, " N"]]:
    """Bits after the binary point, and the rows that then fit.

    Range is bought with precision until steps reach half a typical Gaussian. Past that, up to 1%
    of the rows are given up first.
    """
    reach = np.abs(means).max(axis=1)
    if len(reach) == 0:
        return _USUAL_FRACTION_BITS, np.ones(0, bool)
    all_fit, most_fit = (
        math.floor(math.log2(_MAX_FIXED / max(float(extent), 0.5)))
        for extent in np.quantile(reach, [1, 0.99], method="lower")
    )
    if most_fit < 0:
        raise ValueError(
            f"the scene reaches past ±{_MAX_FIXED:,}, which is all that SPZ holds: "
            "centre it with jax_splat.transform, or use .ply."
        )
    coarsest = max(0, math.ceil(math.log2(2 / size)))
    wanted = min(max(_USUAL_FRACTION_BITS, coarsest + 2), _MAX_FRACTION_BITS)
    bits = min(wanted, all_fit if all_fit >= min(coarsest, most_fit) else most_fit)
    return bits, reach <= _MAX_FIXED / 2**bits


def _encoded(block: SceneArrays, fraction_bits: int) -> list[np.ndarray]:
    fixed = np.rint(block.means * 2.0**fraction_bits).astype("<i4", order="C")
    largest, others = quantization.to_smallest_three(np.roll(block.quats, -1, axis=1))
    signed = np.stack([others < 0, np.rint(np.abs(others) * _QUAT_LEVELS)], axis=-1)
    return [
        fixed[..., None].view(np.uint8)[..., :3],
        quantization.byte_from_logit(block.opacity_logits),
        quantization.to_byte(255 * (_COLOR_SCALE * block.base + 0.5)),
        quantization.to_byte(16 * (block.log_scales - _LOG_SCALE_OF_BYTE[0])),
        quantization.pack_bits(np.column_stack([largest, signed.reshape(-1, 6)]), _QUAT_BITS),
        quantization.to_byte(128 * block.rest + 128),
    ]


def _decoded_fixed(stored: _Bytes) -> Float[np.ndarray, "N 3"]:
    low, middle, high = np.moveaxis(stored.reshape(-1, 3, 3), -1, 0)
    return low + 2.0**8 * middle + 2.0**16 * high.view(np.int8)


def _decoded_xyzw(stored: _Bytes) -> Float[np.ndarray, "N 4"]:
    if stored.shape[1] == 3:
        return quantization.completed_quats(np.full(len(stored), 3), stored / 127.5 - 1)
    fields = quantization.unpack_bits(stored.view("<u4")[:, 0], _QUAT_BITS)
    others = (1 - 2 * fields[:, 1::2]) * fields[:, 2::2] / _QUAT_LEVELS
    return quantization.from_smallest_three(fields[:, 0], others)


def _axis_signs(code: int) -> Float[np.ndarray, "3"]:
    """-1 for each axis that points against ours. `code - 1` has bits for right, up and forward."""
    if code > 8:
        raise ValueError(
            f"it is stored with y and z exchanged (coordinate system {code}), which cannot be "
            "read: export it with SPZ's default axes."
        )
    right, up, forward = (bool((code - 1) >> bit & 1) for bit in range(3))
    return np.where([right, not up, forward], 1, -1).astype(np.float32)
