"""Draws a scene from each of a capture's cameras, with few compilations whatever their sizes."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
from jaxtyping import Float

import jax_splat as js
from jax_splat._base.pixels import to_bytes
from jax_splat._base.progress import progress_bar
from jax_splat._base.text import printable
from jax_splat._geometry.extent import extent_of, in_world_units
from jax_splat._geometry.padding import PaddedSize, padded_size_of_each
from jax_splat.cli._frames import render_frames
from jax_splat.cli._pictures import Destination, Frame


def render_capture(
    load: Callable[["js.io.Capture"], js.Gaussians],
    capture: "js.io.Capture",
    destination: Destination,
    color: Float[np.ndarray, "3"] | None,
    options: js.Options,
    overwrite: bool,
) -> None:
    cameras = [view.camera for view in capture.views]
    height, width = _largest_size(cameras)
    destination.check(height=height, width=width, transparent=color is None, overwrite=overwrite)
    # The near plane of training, which hides the same Gaussians.
    options = dataclasses.replace(options, radial=capture.needs_radial)
    options = in_world_units(options, extent_of(cameras, capture.points))
    is_file = bool(destination.path.suffix)
    frames = _follow(load(capture), cameras, color, options, one_size=is_file)
    with progress_bar() as bar:
        destination.write(iter(bar.track(frames, len(cameras), description="Rendering")))
    print(f"Wrote {printable(destination.path)}: {len(cameras):,} of the capture's views")


def _largest_size(cameras: Sequence[js.Camera]) -> tuple[int, int]:
    return max(camera.height for camera in cameras), max(camera.width for camera in cameras)


def _follow(
    scene: js.Gaussians,
    cameras: Sequence[js.Camera],
    background: Float[np.ndarray, "3"] | None,
    options: js.Options,
    *,
    one_size: bool,
) -> Iterator[Frame]:
    """With `one_size`, as an animation needs, smaller pictures get a margin of background."""
    largest, sizes = _largest_size(cameras), padded_size_of_each(cameras)
    frames = {
        size: render_frames(scene, _stacked(cameras, size), background, options)
        for size in set(sizes)
    }
    for camera, size in zip(cameras, sizes, strict=True):
        frame = next(frames[size])[: camera.height, : camera.width]
        yield _centred(frame, *largest, background) if one_size else frame


def _stacked(cameras: Sequence[js.Camera], size: PaddedSize) -> js.Camera:
    padded = [
        dataclasses.replace(cameras[i], height=size.height, width=size.width) for i in size.members
    ]
    # On the host, since XLA is slow to compile a stack of thousands.
    return jax.tree.map(lambda *leaves: np.stack(leaves), *jax.device_get(padded))


def _centred(
    frame: Frame, height: int, width: int, background: Float[np.ndarray, "3"] | None
) -> Frame:
    margin = 0 if background is None else to_bytes(background)
    padded = np.full((height, width, frame.shape[2]), margin, np.uint8)
    top, left = (height - frame.shape[0]) // 2, (width - frame.shape[1]) // 2
    padded[top : top + frame.shape[0], left : left + frame.shape[1]] = frame
    return padded
