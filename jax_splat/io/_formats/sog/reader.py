"""Reads SOG versions 1 to 3.

Version 1 maps a byte into a range, and the others look it up in a codebook: all become tables here.
Version 3 has other rotations and opacities than version 2, and a third byte in its labels.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8

from jax_splat._base.constants import rest_size
from jax_splat.io._formats.advice import scenes_among
from jax_splat.io._formats.arrays import SceneArrays
from jax_splat.io._formats.comments import with_comments
from jax_splat.io._formats.json_fields import JsonFields
from jax_splat.io._formats.limits import MAX_DEGREE, check_expansion, loaded_bytes
from jax_splat.io._formats.quantization import between, from_smallest_three, logit_from_byte
from jax_splat.io._formats.sog.files import META_NAME, Archive, Folder, Texture
from jax_splat.io._scene_info import SceneInfo

# The alpha byte of a rotation is this plus the index of its largest component.
FIRST_QUAT_MODE = 252
PALETTE_ENTRIES_PER_ROW = 64
_DEGREE_OF_PALETTE_WIDTH = {PALETTE_ENTRIES_PER_ROW * rest_size(d): d for d in (1, 2, 3, 4)}
_BYTES = np.arange(256)
# Version 3 stores the square root of an opacity, and this byte for 1.
_OPAQUE_BYTE = 204


class SogReader:
    def __init__(self, path: Path) -> None:
        files = _files_at(path)
        self._path = path
        self._meta = meta = JsonFields(META_NAME, files.meta())
        self._version = _version(meta)
        groups = {"means": 2, "scales": 1, "quats": 1, "sh0": 1}
        if meta.has("shN") and meta.get("shN.bands") != 0:
            groups["shN"] = 2
        names = [name for group, size in groups.items() for name in meta.files(group, size)]
        self._textures = [Texture(name, files.read(name)) for name in names]
        self._palette = self._textures.pop(5) if "shN" in groups else None
        blind = [
            path for texture in meta.paths("blind") for path in meta.paths(f"{texture}.fields")
        ]
        unread = [str(meta.get(f"{field}.name")) for field in blind] + ["extras"] * meta.has(
            "extras"
        )
        info = SceneInfo(
            "sog",
            meta.integer("means.shape.0" if self._version == 1 else "count"),
            self._degree(),
            meta.get("antialias") is True or meta.get("model") == "antialiased",
            unread=tuple(unread),
            footprint="surfel" if meta.get("model") == "2dgs" else "projected",
        )
        self.info = with_comments(info, meta.strings("comments"))
        self._check_sizes(path.stat().st_size if isinstance(files, Archive) else None)

    def read(self) -> SceneArrays:
        mean_range = [self._meta.numbers(f"means.{end}", 3) for end in ("mins", "maxs")]
        scale_table = self._table("scales", 3)
        color_table = self._table("sh0", 4)
        if self._version == 2:
            color_table[:, 3] = logit_from_byte(_BYTES)
        if self._version == 3:
            color_table[:, 3] = (_BYTES / _OPAQUE_BYTE) ** 2
        decoded_quats = _from_exponential_map if self._version == 3 else _from_modes
        label_weights = 256 ** np.arange(max(2, self._version))
        palette = self._palette_entries()
        with ThreadPoolExecutor() as pool:
            images = list(pool.map(Texture.pixels, self._textures))

        scene = SceneArrays.empty(self.info)
        for rows, block in scene.blocks():
            low, high, scales, quats, colors, *labels = (image[rows] for image in images)
            logs = between(*mean_range, fraction=(low[:, :3] + 256.0 * high[:, :3]) / 65535)
            block.means[:] = np.sign(logs) * np.expm1(np.abs(logs))
            block.log_scales[:] = scale_table[scales[:, :3], range(3)]
            block.quats[:] = decoded_quats(quats)
            block.base[:] = color_table[colors[:, :3], range(3)]
            block.opacity_logits[:] = color_table[colors[:, 3], 3]
            for label in labels:
                entry = label[:, : len(label_weights)] @ label_weights
                np.take(palette, entry, axis=0, out=block.rest, mode="clip")
        if self._version == 3:
            scene.convert_opacities(self._path)
        return scene

    def _degree(self) -> int:
        if self._palette is None:
            return 0
        degree = _DEGREE_OF_PALETTE_WIDTH.get(self._palette.width)
        if degree is None or self._meta.get("shN.bands") not in (None, degree):
            raise ValueError(
                f"{self._palette.name!r} is {self._palette.width} pixels wide, but 1 to 4 "
                "bands of harmonics take 192, 512, 960 and 1,536: export the scene again."
            )
        return degree

    def _check_sizes(self, archive_bytes: int | None) -> None:
        first = self._textures[0]
        for texture in self._textures:
            if texture.width * texture.height < self.info.count:
                raise ValueError(
                    f"{texture.name!r} has {texture.width}×{texture.height} pixels, too few for "
                    f"{self.info.count:,} Gaussians: export the scene again."
                )
            if (texture.width, texture.height) != (first.width, first.height):
                raise ValueError(
                    f"{texture.name!r} and {first.name!r} differ in size, so they are not of one "
                    "scene: copy all its files again."
                )
        textures = self._textures + ([self._palette] if self._palette else [])
        check_expansion(
            max(loaded_bytes(self.info), sum(4 * t.width * t.height for t in textures)),
            archive_bytes or sum(texture.stored_bytes for texture in textures),
        )

    def _table(self, group: str, channels: int) -> Float[np.ndarray, "256 channels"]:
        """The value of each byte in each channel."""
        if self._version == 1:
            ends = [self._meta.numbers(f"{group}.{end}", channels) for end in ("mins", "maxs")]
            return between(*ends, fraction=_BYTES[:, None] / 255)
        codebook = self._meta.numbers(f"{group}.codebook", *range(1, 257))
        table = np.full((256, channels), np.nan)
        table[: len(codebook)] = codebook[:, None]
        if np.isnan(codebook[0]):
            # Older exporters wrote null here. PlayCanvas draws it one mean step below the next.
            table[0] = between(table[1], codebook[-1], fraction=np.array(-1 / 255))
        return table

    def _palette_entries(self) -> Float[np.ndarray, "entries K-1 3"]:
        """With a last entry of NaN, so that a label past the end makes a bad row."""
        if self._palette is None:
            return np.empty((0, 0, 3))
        entries = self._palette.pixels()[:, :3].reshape(-1, rest_size(self.info.degree), 3)
        kept = rest_size(min(self.info.degree, MAX_DEGREE))
        entries = entries[: self._meta.integer("shN.count", len(entries)), :kept]
        values = self._table("shN", 1).astype(np.float32)[entries, 0]
        return np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)], dtype=np.float32)


def _files_at(path: Path) -> Folder | Archive:
    if not path.is_dir():
        return Folder(path) if path.suffix.lower() == ".json" else Archive(path)
    for name in (META_NAME, "lod-meta.json"):
        if (path / name).is_file():
            return Folder(path / name)
    # The second is where the original trainer and most of its descendants write.
    inside = [*path.glob("*"), *path.glob("point_cloud/*/*")]
    if scenes := scenes_among(file.relative_to(path).as_posix() for file in inside):
        raise ValueError(f"it is a folder that holds {scenes}: pass the scene file itself.")
    raise ValueError(f"it is a folder with no {META_NAME}, so not a SOG scene: pass a scene file.")


def _version(meta: JsonFields) -> int:
    if meta.has("lodLevels"):
        raise ValueError(
            "it is the index of a streamed SOG scene: pass the folder of one of its chunks."
        )
    if not meta.has("means"):
        raise ValueError(f"it has no 'means', so it is not the {META_NAME} of a SOG scene.")
    version = meta.integer("version", 1)
    if version not in (1, 2, 3):
        raise ValueError(
            f"it is SOG version {version}, and only 1 to 3 can be read: "
            "convert it to PLY with splat-transform."
        )
    return version


def _from_exponential_map(pixels: UInt8[np.ndarray, "N 4"]) -> Float[np.ndarray, "N 4"]:
    """The colour is the rotation's axis, with a length of 1 for half a turn."""
    vectors = (pixels[:, :3] - 128.0) / 127 * (np.pi / 2)
    half_angles = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.hstack([np.cos(half_angles), vectors * np.sinc(half_angles / np.pi)])


def _from_modes(pixels: UInt8[np.ndarray, "N 4"]) -> Float[np.ndarray, "N 4"]:
    largest = pixels[:, 3].astype(int) - FIRST_QUAT_MODE
    quats = from_smallest_three(np.maximum(largest, 0), pixels[:, :3] / 127.5 - 1)
    quats[largest < 0] = np.nan
    return quats
