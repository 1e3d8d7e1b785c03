"""Reads every splat primitive that a glTF's scene places, as one scene."""

import dataclasses
import functools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jax_splat._geometry.framing import gltf_from_scene
from jax_splat.io._formats.arrays import SceneArrays
from jax_splat.io._formats.axes import map_linearly
from jax_splat.io._formats.comments import with_comments
from jax_splat.io._formats.gltf import extension
from jax_splat.io._formats.gltf.container import Glb, checked_rows
from jax_splat.io._formats.gltf.nodes import placed_meshes
from jax_splat.io._formats.limits import MAX_DEGREE, check_expansion, loaded_bytes, survey_shift
from jax_splat.io._formats.quantization import log_from_scale
from jax_splat.io._messages import warn, warn_of_shift
from jax_splat.io._scene_info import SceneInfo

# Each costs a millisecond or so, however few Gaussians it has.
_MAX_PRIMITIVES = 2**14
# It packs single primitives, usually the triangles beside the Gaussians.
_DRACO = "KHR_draco_mesh_compression"
# Extensions that are followed here, or have no bearing on Gaussians.
_UNDERSTOOD = re.compile(
    f"{extension.NAME}|{_DRACO}|KHR_mesh_quantization|[A-Z]+_(materials|texture|lights)_.*"
)


class _Primitive(NamedTuple):
    path: str
    rows: int
    degree: int
    accessors: list[tuple[str, int]]  # Each with its width, in the order of `attribute_widths`.


class GltfReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._glb = Glb(path)
        fields = self._glb.fields
        for name in fields.strings("extensionsRequired"):
            if name != _DRACO:
                _refuse_compression(name)
        self._unread: dict[str, None] = {}
        self._parts = self._placed_primitives()
        count = sum(primitive.rows for primitive, _ in self._parts)
        if count == 0:
            raise ValueError(
                f"this glTF holds no Gaussians (no points with {extension.NAME}): pass one that a "
                "splatting tool exported."
            )
        degree = max(primitive.degree for primitive, _ in self._parts)
        info = SceneInfo("glb", count, degree, up="-y", unread=tuple(self._unread))
        info = with_comments(info, fields.strings(f"extras.{extension.COMMENTS}"))
        check_expansion(loaded_bytes(info), path.stat().st_size)
        self._scene_from_gltf = gltf_from_scene(info.up).T
        # A map places its tiles in the frame of the Earth.
        origins = np.array([matrix[:3, 3] for _, matrix in self._parts])
        self._shift = survey_shift(origins @ self._scene_from_gltf.T)
        self.info = dataclasses.replace(info, offset=info.offset + self._shift)

    def read(self) -> SceneArrays:
        scene = SceneArrays.empty(self.info)
        start = 0
        for primitive, matrix in self._parts:
            rows = scene.take(slice(start, start := start + primitive.rows))
            self._fill(rows, primitive)
            affine = self._scene_from_gltf @ matrix[:3]
            map_linearly(rows, affine[:, :3])
            rows.means[:] += affine[:, 3] - self._shift
        scene.convert_opacities(self._path)
        warn_of_shift(self._path, self._shift)
        required = self._glb.fields.strings("extensionsRequired")
        if name := next((name for name in required if not _UNDERSTOOD.fullmatch(name)), None):
            warn(self._path, f"it requires {name[:80]!r}, which is ignored, so it may look wrong.")
        for key, value in extension.PROPERTIES.items():
            paths = (f"{p.path}.extensions.{extension.NAME}.{key}" for p, _ in self._parts)
            if others := [x for x in map(self._glb.fields.get, paths) if x not in (None, value)]:
                warn(self._path, f"its {key} is {others[0]!r:.60}, but it is drawn as {value!r}.")
        return scene

    def _fill(self, rows: SceneArrays, primitive: _Primitive) -> None:
        glb = self._glb
        chosen = slice(None)
        if glb.fields.has(indices := f"{primitive.path}.indices"):
            vertices = glb.fields.integer(f"{primitive.accessors[0][0]}.count")
            chosen = checked_rows(glb.values(glb.accessor(indices), 1), vertices)
        rows.rest[:] = 0
        targets = [*rows[:3], rows.opacity_logits[:, None], rows.base, *rows.rest.swapaxes(0, 1)]
        for target, (accessor, width) in zip(targets, primitive.accessors, strict=False):
            target[:] = glb.values(accessor, width)[chosen]
        rows.log_scales[:] = log_from_scale(rows.log_scales)
        rows.quats[:] = np.roll(rows.quats, 1, axis=1)

    def _placed_primitives(self) -> list[tuple[_Primitive, Float[np.ndarray, "4 4"]]]:
        fields, parts = self._glb.fields, []
        primitives_of = functools.cache(self._primitives)
        for node, mesh, matrix in placed_meshes(fields):
            if not (primitives := primitives_of(mesh)):
                continue
            if not np.isfinite(matrix.astype(np.float32)).all():
                raise fields.wrong(node, "placed by finite numbers")
            if fields.has(f"{node}.extensions.EXT_mesh_gpu_instancing"):
                raise ValueError("it uses EXT_mesh_gpu_instancing: export a node for each copy.")
            parts += [(primitive, matrix) for primitive in primitives]
            if len(parts) > _MAX_PRIMITIVES:
                raise ValueError(
                    f"it places more than the limit of {_MAX_PRIMITIVES:,} primitives: join them."
                )
        return parts

    def _primitives(self, mesh: str) -> list[_Primitive]:
        fields = self._glb.fields
        paths = fields.paths(f"{mesh}.primitives")
        splats = [path for path in paths if fields.has(f"{path}.extensions.{extension.NAME}")]
        if len(splats) < len(paths):
            self._unread["other meshes"] = None
        return [self._primitive(path) for path in splats]

    def _primitive(self, path: str) -> _Primitive:
        glb, fields = self._glb, self._glb.fields
        # A packed primitive may hold plain values too, for readers such as this one.
        plain = (
            f"accessors.{fields.get(p)}.bufferView" for p in fields.paths(f"{path}.attributes")
        )
        if not all(map(fields.has, plain)):
            for owner in (path, f"{path}.extensions.{extension.NAME}"):
                for name in fields.keys(f"{owner}.extensions"):
                    _refuse_compression(name)
        if fields.integer(f"{path}.mode", extension.POINTS) != extension.POINTS:
            raise fields.wrong(f"{path}.mode", f"{extension.POINTS}, for points")
        names = fields.keys(f"{path}.attributes")
        prefixes = [extension.harmonic(d, 0).removesuffix("0") for d in range(MAX_DEGREE + 2)]
        degrees = (d for d, p in enumerate(prefixes) if any(name.startswith(p) for name in names))
        degree = max(degrees, default=0)
        widths = extension.attribute_widths(degree)
        if missing := [name for name in widths if name not in names]:
            raise ValueError(
                f"its Gaussians lack {missing[0]}, as in early drafts of the extension: export "
                "them again, or as PLY."
            )
        # COLOR_0 repeats the colours for viewers that draw plain points.
        self._unread |= dict.fromkeys(name for name in names if name not in [*widths, "COLOR_0"])
        accessors = [(glb.accessor(f"{path}.attributes.{name}"), n) for name, n in widths.items()]
        count, *others = {len(glb.stored(*accessor)) for accessor in accessors}
        if others:
            raise fields.wrong(f"{path}.attributes", "accessors of one count")
        if fields.has(f"{path}.indices"):
            check_expansion(loaded_bytes(SceneInfo("glb", count, 0)), self._path.stat().st_size)
            count = len(glb.stored(glb.accessor(f"{path}.indices"), 1))
        return _Primitive(path, count, degree, accessors)


def _refuse_compression(name: str) -> None:
    if "compression" in name:
        raise ValueError(
            f"it is packed with {name[:80]!r}, which cannot be read: export it without compression."
        )
