"""The .splat files of antimatter15's viewer: 32 bytes per Gaussian, no header, no harmonics."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from jax_splat.io._formats import quantization
from jax_splat.io._formats.arrays import SceneArrays
from jax_splat.io._messages import clipped, no_room
from jax_splat.io._scene_info import SceneInfo

_ROW = np.dtype(
    [
        ("mean", "<f4", 3),
        ("scale", "<f4", 3),
        ("color", "u1", 3),
        ("opacity", "u1"),
        ("quat", "u1", 4),
    ]
)
_SAMPLED_ROWS = 1024


class SplatReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        count, surplus = divmod(path.stat().st_size, _ROW.itemsize)
        if surplus:
            raise ValueError(
                f"its size is not a multiple of {_ROW.itemsize} bytes, so it is cut short or not "
                "a .splat file: copy or export it again."
            )
        self.info = SceneInfo("splat", count, degree=0)
        # With no magic number, only the values can tell a scene from any other file.
        sample = np.fromfile(path, _ROW, min(count, _SAMPLED_ROWS))
        is_unit = np.abs(np.linalg.norm(_quats(sample), axis=1) - 1) < 0.05
        if np.mean(is_unit & (sample["scale"] >= 0).all(axis=1)) < 0.5:
            raise ValueError(
                "most of its rows hold no unit rotation or a negative scale, so it is not a "
                ".splat file: give it the suffix of its format."
            )

    def read(self) -> SceneArrays:
        scene = SceneArrays.empty(self.info)
        with self._path.open("rb") as file:
            for _, block in scene.blocks():
                rows = np.frombuffer(file.read(len(block.means) * _ROW.itemsize), _ROW)
                block.means[:] = rows["mean"]
                block.log_scales[:] = quantization.log_from_scale(rows["scale"])
                block.quats[:] = _quats(rows)
                block.opacity_logits[:] = quantization.logit_from_byte(rows["opacity"])
                block.base[:] = quantization.base_from_color(rows["color"] / 255)
        return scene


def write_splat(file: BinaryIO, scene: SceneArrays, info: SceneInfo) -> list[str]:
    if info.count == 0:
        raise ValueError("a .splat file cannot hold a scene with no Gaussians: use .ply.")
    for _, block in scene.blocks():
        rows = np.empty(len(block.means), _ROW)
        rows["mean"] = block.means
        rows["scale"] = quantization.scale_from_log(block.log_scales)
        rows["color"] = quantization.to_byte(255 * quantization.color_from_base(block.base))
        rows["opacity"] = quantization.byte_from_logit(block.opacity_logits)
        rows["quat"] = quantization.to_byte(128 * quantization.unit_quats(block.quats) + 128)
        file.write(rows.tobytes())
    notes = no_room(info, flag=info.antialias, harmonics=bool(scene.rest.any()))
    return notes + clipped(
        {
            "log-scales": quantization.log_scale_range(scene.log_scales),
            "colours": (quantization.color_from_base(scene.base), 0, 1),
        }
    )


def _quats(rows: np.ndarray) -> np.ndarray:
    return rows["quat"] / 128 - 1
