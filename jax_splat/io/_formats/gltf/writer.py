"""Writes one splat primitive of float32 attributes, turned so that y is up."""

from typing import Any, BinaryIO

import numpy as np
from jaxtyping import UInt8

from jax_splat import __version__
from jax_splat._base.colors import linear_from_srgb
from jax_splat._geometry.framing import gltf_from_scene
from jax_splat.io._formats import quantization
from jax_splat.io._formats.arrays import SceneArrays
from jax_splat.io._formats.axes import map_linearly
from jax_splat.io._formats.comments import comments_for
from jax_splat.io._formats.gltf import container, extension
from jax_splat.io._messages import clipped
from jax_splat.io._scene_info import SceneInfo

_CODES = {np.dtype(name): code for code, name in container.COMPONENT_TYPES.items()}
_VERTEX_BUFFER = 34962


def write_glb(file: BinaryIO, scene: SceneArrays, info: SceneInfo) -> list[str]:
    if info.count == 0:
        raise ValueError("a .glb file cannot hold a scene with no Gaussians: use .ply.")
    scene = SceneArrays(*(field.copy() for field in scene))
    scene.quats[:] = quantization.unit_quats(scene.quats)
    # Turned here and not by its node, since not every reader follows nodes.
    map_linearly(scene, gltf_from_scene(info.up))
    columns = [
        scene.means,
        quantization.scale_from_log(scene.log_scales),
        np.roll(scene.quats, -1, axis=1),
        1 / (1 + np.exp(-scene.opacity_logits[:, None])),
        scene.base,
        *scene.rest.swapaxes(0, 1),
    ]
    arrays = dict(zip(extension.attribute_widths(info.degree), columns, strict=True))
    arrays["COLOR_0"] = _point_colors(scene)
    document = _document(arrays)
    if comments := comments_for(info):
        document["extras"] = {extension.COMMENTS: comments}
    container.write_start(file, document, document["buffers"][0]["byteLength"])
    for array in arrays.values():
        file.write(array.tobytes())
    return clipped({"log-scales": quantization.log_scale_range(scene.log_scales)})


def _point_colors(scene: SceneArrays) -> UInt8[np.ndarray, "N 4"]:
    """For viewers without the extension, which take them to be linear."""
    linear = linear_from_srgb(np.clip(quantization.color_from_base(scene.base), 0, 1))
    alpha = quantization.byte_from_logit(scene.opacity_logits)
    return np.column_stack([quantization.to_byte(255 * linear), alpha])


def _document(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    views, accessors, size = [], [], 0
    for name, array in arrays.items():
        accessor = {
            "bufferView": len(views),
            "componentType": _CODES[array.dtype],
            "count": len(array),
            "type": container.TYPE_OF_WIDTH[array.shape[1]],
        }
        if name == "POSITION":
            accessor |= {"min": array.min(axis=0).tolist(), "max": array.max(axis=0).tolist()}
        if name == "COLOR_0":
            accessor["normalized"] = True
        accessors.append(accessor)
        views.append(
            {"buffer": 0, "byteOffset": size, "byteLength": array.nbytes, "target": _VERTEX_BUFFER}
        )
        size += array.nbytes
    primitive = {
        "attributes": {name: index for index, name in enumerate(arrays)},
        "mode": extension.POINTS,
        "extensions": {extension.NAME: extension.PROPERTIES},
    }
    return {
        "asset": {"version": "2.0", "generator": f"jax-splat {__version__}"},
        "extensionsUsed": [extension.NAME],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": size}],
    }
