"""The PLY files that 3DGS trainers write: one vertex per Gaussian, values as they are optimised."""

import contextlib
import dataclasses
import itertools
from typing import BinaryIO

import numpy as np
from jaxtyping import Num

from jax_splat._base.constants import rest_size
from jax_splat.io._formats.arrays import SceneArrays
from jax_splat.io._formats.comments import comments_for, with_comments
from jax_splat.io._formats.limits import MAX_DEGREE, survey_shift
from jax_splat.io._formats.ply import dialects, layout
from jax_splat.io._formats.ply.elements import column_indices, read_blocks
from jax_splat.io._formats.ply.header import Element, Header, header_bytes
from jax_splat.io._formats.quantization import base_from_color
from jax_splat.io._messages import warn, warn_of_shift
from jax_splat.io._scene_info import SceneInfo

_MEANS = ["x", "y", "z"]
_NORMALS = ["nx", "ny", "nz"]
_SCALES = ["scale_0", "scale_1", "scale_2"]
_QUATS = ["rot_0", "rot_1", "rot_2", "rot_3"]
_BASE = ["f_dc_0", "f_dc_1", "f_dc_2"]
_RGB = ["red", "green", "blue"]
# splat-transform writes it where opacities pass 1, and it wins over the logit.
_LINEAR_OPACITY = "opacity_linear"


class PlyReader:
    def __init__(self, header: Header) -> None:
        self._header = header = dialects.without_prefixes(header)
        self._vertex = _gaussian_element(header)
        scalars = self._vertex.scalars
        degree = layout.harmonics_degree(self._vertex)
        self._has_rgb = _BASE[0] not in scalars and _RGB[0] in scalars
        self._is_flat = _SCALES[2] not in scalars
        self._has_logits = _LINEAR_OPACITY not in scalars
        fields = [
            _MEANS,
            _SCALES[:2] + _SCALES[:1] if self._is_flat else _SCALES,
            _QUATS,
            ["opacity" if self._has_logits else _LINEAR_OPACITY],
            _RGB if self._has_rgb else _BASE,
            layout.rest_names_by_coefficient(degree, rest_size(min(degree, MAX_DEGREE))),
            [name for name in scalars if name.lower() == "filter_3d"][:1],
        ]
        *self._columns, self._filter = (
            np.array(column_indices(self._vertex, names), int) for names in fields
        )
        _check_not_quantized(self._vertex)
        first = _first_rows(header)
        is_precise = header.is_ascii or scalars["x"].name == "float64"
        self._shift = survey_shift(first[:, self._columns[0]]) if is_precise else np.zeros(3)
        read = [*itertools.chain(*fields), *layout.rest_names(degree), "opacity"]
        # Most trainers write normals of zero, which are no loss.
        read += [n for i, n in enumerate(scalars) if n in _NORMALS and not first[:, i].any()]
        unread = layout.unread_names(header, {"vertex": read})
        info = SceneInfo("ply", self._vertex.count, degree, offset=self._shift, unread=unread)
        if self._is_flat:
            info = dataclasses.replace(info, footprint="surfel")
        self.info = with_comments(info, header.comments)

    def read(self) -> SceneArrays:
        scene = SceneArrays.empty(self.info)
        filters = np.empty((self.info.count, len(self._filter)), np.float32)
        start = 0
        for block in read_blocks(self._header, "vertex"):
            rows = slice(start, start + len(block))
            self._fill(scene.take(rows), block)
            filters[rows] = block[:, self._filter]
            start = rows.stop
        self._convert(scene)
        if filters.size:
            for rows, block in scene.blocks():
                log_scales = block.log_scales[:, : 3 - self._is_flat]
                dialects.apply_3d_filter(log_scales, block.opacity_logits, filters[rows, 0])
        return scene

    def _fill(self, rows: SceneArrays, block: np.ndarray) -> None:
        if self._shift.any():
            block = block.astype(np.float64)
            block[:, self._columns[0]] -= self._shift
        block = block.astype(np.float32, copy=False)
        for field, columns in zip(rows, self._columns, strict=True):
            # Only with a mode other than "raise" does take write straight into `out`.
            np.take(block, columns, axis=1, out=field.reshape(len(block), -1), mode="clip")

    def _convert(self, scene: SceneArrays) -> None:
        """From the values as stored to what `Gaussians` holds, in place."""
        path = self._header.path
        if names := dialects.activated_fields(scene, has_logits=self._has_logits):
            warn(
                path,
                f"its {' and '.join(names)} look already activated, but were kept as the "
                "logarithms and logits that a PLY holds: if the picture is a blur or a fog, export "
                "them before exp and sigmoid, or pass them to Gaussians.from_activated.",
            )
        if self._has_rgb:
            dtype = self._vertex.scalars[_RGB[0]]
            white = 1 if dtype.kind == "f" else 65535 if dtype.name == "uint16" else 255
            scene.base[:] = base_from_color(scene.base / white)
        if not self._has_logits:
            scene.convert_opacities(path)
        if self._is_flat:
            scene.flatten()
            warn(path, "it has two scales, as in 2DGS: loaded as flat Gaussians, or surfels.")
        warn_of_shift(path, self._shift)


def write_ply(file: BinaryIO, scene: SceneArrays, info: SceneInfo) -> list[str]:
    # The order of the original trainer, unused normals included: some viewers assume it.
    rest = layout.rest_names(info.degree)
    names = [*_MEANS, *_NORMALS, *_BASE, *rest, "opacity", *_SCALES, *_QUATS]
    vertex = layout.uniform_element("vertex", info.count, names, "<f4")
    file.write(header_bytes(comments_for(info), [vertex]))
    for _, block in scene.blocks():
        columns = [block.means, np.zeros_like(block.means), block.base]
        columns += [block.rest[:, :, channel] for channel in range(3)]
        columns += [block.opacity_logits[:, None], block.log_scales, block.quats]
        file.write(np.concatenate(columns, axis=1, dtype="<f4").tobytes())
    return []


def _first_rows(header: Header) -> Num[np.ndarray, "rows properties"]:
    with contextlib.closing(read_blocks(header, "vertex")) as blocks:
        return next(blocks, np.empty((0, len(header.elements["vertex"].scalars))))


def _gaussian_element(header: Header) -> Element:
    vertex = header.elements.get("vertex")
    if vertex is None:
        raise ValueError("it has no vertex element, so no Gaussians: pass a trained scene.")
    if vertex.properties.keys() & {*_SCALES, *_QUATS}:
        return vertex
    faces = [header.elements[name] for name in ("face", "tristrips") if name in header.elements]
    kind = "a mesh" if any(face.count for face in faces) else "a plain point cloud"
    raise ValueError(
        f"it is {kind}, not a scene of Gaussians (it has no scale_0 or rot_0): "
        "pass the PLY file that a splatting trainer wrote."
    )


def _check_not_quantized(vertex: Element) -> None:
    for name, dtype in vertex.scalars.items():
        needs_range = name in (*_SCALES, *_QUATS, *_BASE, "opacity", _LINEAR_OPACITY)
        if (needs_range or name.startswith("f_rest_")) and dtype.kind == "u":
            raise ValueError(
                f"its property {name!r} is {dtype.name}, a quantization with no stated range: "
                "export the file again with float properties."
            )
