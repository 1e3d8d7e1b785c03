"""Writes SOG version 2, which every viewer reads, as one zip archive."""

import io
import json
import math
import zipfile
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO

import numpy as np
from jaxtyping import Float, Float32, Int, Num, UInt8
from PIL import Image

from jax_splat import __version__
from jax_splat.io._formats import quantization
from jax_splat.io._formats.arrays import SceneArrays
from jax_splat.io._formats.comments import comments_for
from jax_splat.io._formats.limits import MAX_COLOR, MAX_LOG_SCALE, least_stored_bytes
from jax_splat.io._formats.sog.codebook import quantized
from jax_splat.io._formats.sog.files import META_NAME
from jax_splat.io._formats.sog.palette import clustered
from jax_splat.io._formats.sog.reader import FIRST_QUAT_MODE, PALETTE_ENTRIES_PER_ROW
from jax_splat.io._messages import TOO_FAR_OUT, clipped, left_out
from jax_splat.io._scene_info import SceneInfo

_MAX_REST = 32
_MAX_WEBP_SIDE = 16_380  # A multiple of 4, as GPUs like their textures.
_POSITION_BITS = 16


def write_sog(file: BinaryIO, scene: SceneArrays, info: SceneInfo) -> list[str]:
    if not 0 < info.count <= _MAX_WEBP_SIDE**2:
        raise ValueError(f"a SOG holds 1 to {_MAX_WEBP_SIDE**2:,} Gaussians: use .ply.")
    is_near = ~scene.strays()
    notes = [] if is_near.all() else [left_out(is_near, TOO_FAR_OUT)]
    bounds, cells = _grid(scene.means[is_near])
    order = _morton_order(cells)
    scene, cells = scene.take(np.flatnonzero(is_near)[order]), cells[order]
    notes += _clip(scene) + _coarse_grid(bounds, scene)

    meta: dict[str, Any] = {"version": 2, "asset": {"generator": f"jax-splat {__version__}"}}
    meta["count"] = len(cells)
    if info.antialias:  # The specification has the first, and splat-transform the second.
        meta |= {"antialias": True, "model": "antialiased"}
    if info.footprint == "surfel":
        meta["model"] = "2dgs"
    if comments := comments_for(info):
        meta["comments"] = comments
    with ThreadPoolExecutor() as pool:
        images = _Images(pool, len(cells))
        meta["means"] = {"mins": bounds[0].tolist(), "maxs": bounds[1].tolist()}
        meta["means"]["files"] = [
            images.add("means_l", cells & 255),
            images.add("means_u", cells >> 8),
        ]
        meta |= _appearance(scene, images)
        contents = {name: image.result() for name, image in images.encoded.items()}
    contents[META_NAME] = json.dumps(meta).encode()
    # A very regular scene packs so well that load would take it for a damaged file.
    if (lack := least_stored_bytes(info) - sum(map(len, contents.values()))) > 0:
        contents["padding"] = bytes(lack)
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in contents.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return notes


class _Images:
    """Encodes each image on a thread, while the next is being made."""

    def __init__(self, pool: ThreadPoolExecutor, count: int) -> None:
        self._pool = pool
        self._width = 4 * math.ceil(math.sqrt(count) / 4)
        self._height = 4 * math.ceil(count / self._width / 4)
        self.encoded: dict[str, Future[bytes]] = {}

    def add(
        self, stem: str, pixels: Num[np.ndarray, "N channels"], size: tuple[int, int] | None = None
    ) -> str:
        image = np.zeros((*(size or (self._height, self._width)), pixels.shape[1]), np.uint8)
        image.reshape(-1, pixels.shape[1])[: len(pixels)] = pixels
        self.encoded[name := f"{stem}.webp"] = self._pool.submit(_webp, image)
        return name


def _webp(image: UInt8[np.ndarray, "H W channels"]) -> bytes:
    buffer = io.BytesIO()
    # `exact` keeps the colour of a transparent pixel.
    Image.fromarray(image).save(buffer, "WEBP", lossless=True, exact=True, quality=75, method=4)
    return buffer.getvalue()


def _appearance(scene: SceneArrays, images: _Images) -> dict[str, Any]:
    """Everything but the positions."""
    largest, others = quantization.to_smallest_three(scene.quats)
    quats = np.column_stack(
        [quantization.to_byte(127.5 * others + 127.5), FIRST_QUAT_MODE + largest]
    )
    meta: dict[str, Any] = {"quats": {"files": [images.add("quats", quats)]}}
    weights = _importance(scene)
    # An axis counts by its length beside the Gaussian's longest.
    shares = np.exp(scene.log_scales - scene.log_scales.max(axis=1, keepdims=True))
    codebook, scales = quantized(scene.log_scales, weights[:, None] * shares)
    meta["scales"] = {"codebook": codebook.tolist(), "files": [images.add("scales", scales)]}
    codebook, colors = quantized(scene.base, weights[:, None])
    colors = np.column_stack([colors, quantization.byte_from_logit(scene.opacity_logits)])
    meta["sh0"] = {"codebook": codebook.tolist(), "files": [images.add("sh0", colors)]}
    if scene.degree == 0:
        return meta
    palette, labels = clustered(scene.rest.reshape(len(weights), -1), weights)
    labels_name = images.add("shN_labels", np.column_stack([labels & 255, labels >> 8, 0 * labels]))
    codebook, entries = quantized(palette, np.ones((1, 1)))
    rows = math.ceil(len(palette) / PALETTE_ENTRIES_PER_ROW)
    size = rows, PALETTE_ENTRIES_PER_ROW * scene.rest.shape[1]
    files = [images.add("shN_centroids", entries.reshape(-1, 3), size), labels_name]
    harmonics = {"count": len(palette), "bands": scene.degree, "codebook": codebook.tolist()}
    return meta | {"shN": harmonics | {"files": files}}


def _importance(scene: SceneArrays) -> Float[np.ndarray, " N"]:
    """How much an error in each row shows. Area is damped, so that a sky cannot take it all."""
    log_area = scene.log_scales.sum(axis=1) - scene.log_scales.min(axis=1)
    opacities = np.maximum(quantization.byte_from_logit(scene.opacity_logits), 1) / 255
    return opacities * np.exp(np.clip(log_area - np.median(log_area), -8, 8) / 2)


def _clip(scene: SceneArrays) -> list[str]:
    """In place."""
    notes = clipped(
        {
            "log-scales": (scene.log_scales, -MAX_LOG_SCALE, MAX_LOG_SCALE),
            "colours": (quantization.color_from_base(scene.base), -MAX_COLOR, MAX_COLOR),
            "harmonics": (scene.rest, -_MAX_REST, _MAX_REST),
        }
    )
    scene.log_scales.clip(-MAX_LOG_SCALE, MAX_LOG_SCALE, out=scene.log_scales)
    scene.base.clip(
        *quantization.base_from_color(np.array([-MAX_COLOR, MAX_COLOR])), out=scene.base
    )
    scene.rest.clip(-_MAX_REST, _MAX_REST, out=scene.rest)
    return notes


def _grid(
    means: Float32[np.ndarray, "N 3"],
) -> tuple[Float[np.ndarray, "2 3"], Int[np.ndarray, "N 3"]]:
    """The bounds of the positions' signed logarithms, and each row's cell between them."""
    logs = np.sign(means) * np.log1p(np.abs(means), dtype=np.float64)
    low, high = bounds = np.stack([logs.min(axis=0), logs.max(axis=0)])
    fractions = (logs - low) / np.where(high > low, high - low, 1)
    return bounds, np.rint(fractions * (2**_POSITION_BITS - 1)).astype(np.int32)


def _coarse_grid(bounds: Float[np.ndarray, "2 3"], scene: SceneArrays) -> list[str]:
    steps = (
        (bounds[1] - bounds[0]) / 2**_POSITION_BITS * (1 + np.median(np.abs(scene.means), axis=0))
    )
    if steps.max() <= (size := scene.typical_size()):
        return []
    return [
        f"this format places Gaussians of size {size:.2g} only to within {steps.max():.2g}: "
        "centre the scene with jax_splat.transform, split it, or use .ply."
    ]


def _morton_order(cells: Int[np.ndarray, "N 3"]) -> Int[np.ndarray, " N"]:
    """Makes neighbours in space neighbours in the images, which then pack well."""
    levels = np.arange(2**_POSITION_BITS)
    spread = sum((levels >> bit & 1) << 3 * bit for bit in range(_POSITION_BITS))
    return np.argsort(np.take(spread, cells) @ [1, 2, 4], kind="stable")
