"""Draws a scene from each of a capture's cameras, with few compilations whatever their sizes."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jaxtyping import Float

import jax_splat as js
from jax_splat._base.pixels import to_bytes
from jax_splat.cli._frames import render_frames
from jax_splat.cli._pictures import Frame

# With more than this, every picture is cut from the top left corner of one canvas.
_MAX_SIZES = 4


def largest_size(cameras: Sequence[js.Camera]) -> tuple[int, int]:
    return max(camera.height for camera in cameras), max(camera.width for camera in cameras)


def follow(
    scene: js.Gaussians,
    cameras: Sequence[js.Camera],
    background: Float[np.ndarray, "3"] | None,
    options: js.Options,
    *,
    one_size: bool,
) -> Iterator[Frame]:
    """With `one_size`, as an animation needs, smaller pictures get a margin of background."""
    largest, sizes = largest_size(cameras), [(camera.height, camera.width) for camera in cameras]
    canvases = sizes if len(set(sizes)) <= _MAX_SIZES else [largest] * len(sizes)
    keys = [(camera.model, *canvas) for camera, canvas in zip(cameras, canvases, strict=True)]
    groups = collections.defaultdict(list)
    for camera, key in zip(cameras, keys, strict=True):
        groups[key].append(dataclasses.replace(camera, height=key[1], width=key[2]))
    frames = {
        key: render_frames(scene, _stacked(group), background, options)
        for key, group in groups.items()
    }
    for key, (height, width) in zip(keys, sizes, strict=True):
        frame = next(frames[key])[:height, :width]
        yield _centred(frame, *largest, background) if one_size else frame


def _stacked(cameras: list[js.Camera]) -> js.Camera:
    # On the host, since XLA is slow to compile a stack of thousands.
    return jax.tree.map(lambda *leaves: np.stack(leaves), *jax.device_get(cameras))


def _centred(
    frame: Frame, height: int, width: int, background: Float[np.ndarray, "3"] | None
) -> Frame:
    margin = 0 if background is None else to_bytes(background)
    canvas = np.full((height, width, frame.shape[2]), margin, np.uint8)
    top, left = (height - frame.shape[0]) // 2, (width - frame.shape[1]) // 2
    canvas[top : top + frame.shape[0], left : left + frame.shape[1]] = frame
    return canvas
