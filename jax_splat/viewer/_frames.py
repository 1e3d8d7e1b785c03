"""Draws frames at a few fixed sizes, whose programs are compiled ahead.

The page stretches a frame over its whole canvas. So a frame of any size fits a window of any
shape, if its two focal lengths undo that stretch.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, UInt8

import jax_splat as js
from jax_splat._base.pixels import to_bytes

Mode = Literal["Colour", "Depth", "Normal", "Alpha"]
MODES: tuple[Mode, ...] = get_args(Mode)
# Width and height. An index into this is a level.
SIZES = ((320, 200), (640, 400), (1280, 800), (1920, 1200), (2560, 1600))

# The grey of the farthest depths, which sets them apart from empty pixels.
_FAR_GREY = 0.15
_DEPTH_SIGMAS = 2.0


class FrameRequest(NamedTuple):
    """What a tab asks to see. The field of view is vertical, in radians."""

    camera_from_world: Float[np.ndarray, "4 4"]
    fov: float
    width: int
    height: int
    mode: Mode

    @property
    def level(self) -> int:
        """The smallest size that has a pixel for each of the window's, or else the largest."""
        covers = [width >= self.width and height >= self.height for width, height in SIZES]
        return covers.index(True) if any(covers) else len(SIZES) - 1


@dataclasses.dataclass(frozen=True)
class Style:
    background: Float[np.ndarray, "3"]
    options: js.Options

    @classmethod
    def checked(cls, background: ArrayLike | Sequence[float], options: js.Options) -> "Style":
        color = np.array(background, np.float32)
        if color.shape != (3,) or not np.isfinite(color).all():
            raise ValueError(f"background is {background}: pass red, green and blue, from 0 to 1.")
        return cls(color, options)


def check_drawable(scene: js.Gaussians) -> None:
    if not isinstance(scene, js.Gaussians):
        raise TypeError(f"scene is a {type(scene).__name__}: pass js.Gaussians.")
    if scene.means.ndim != 2:
        raise ValueError(f"means has shape {list(scene.means.shape)}: pass one scene, [N, 3].")
    if not isinstance(scene.colors, js.Harmonics) and scene.colors.shape[-1] != 3:
        raise ValueError(f"colors has {scene.colors.shape[-1]} channels: the viewer shows RGB.")


class Programs:
    """One program for each size and mode, for scenes of one shape. The smallest compile first."""

    def __init__(self, scene: js.Gaussians, style: Style, on_compiled: Callable[[], None]) -> None:
        self._layout, self._style = _layout(scene), style
        self._pool = ThreadPoolExecutor(1, thread_name_prefix="jax-splat-compile")
        self._programs = {
            (level, mode): self._pool.submit(self._compile, size, mode)
            for level, size in enumerate(SIZES)
            for mode in MODES
        }
        for program in self._programs.values():
            program.add_done_callback(lambda _: on_compiled())

    def suit(self, scene: js.Gaussians) -> bool:
        return _layout(scene) == self._layout

    def largest_ready(self, level: int, mode: Mode) -> int | None:
        """The largest level, up to `level`, that can be drawn without waiting."""
        ready = (lower for lower in range(level + 1) if self._programs[lower, mode].done())
        return max(ready, default=None)

    def draw(
        self, scene: js.Gaussians, request: FrameRequest, level: int
    ) -> UInt8[np.ndarray, "H W 3"]:
        focal = request.height / (2 * math.tan(request.fov / 2))
        stretch = np.divide(SIZES[level], (request.width, request.height))
        camera = request.camera_from_world.astype(np.float32), (focal * stretch).astype(np.float32)
        program = self._programs[level, request.mode].result()
        return np.asarray(program(scene, *camera, self._style.background))

    def stop(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _compile(self, size: tuple[int, int], mode: Mode) -> jax.stages.Compiled:
        small = (jax.ShapeDtypeStruct(shape, np.float32) for shape in ((4, 4), (2,), (3,)))
        static = {"size": size, "mode": mode, "options": self._style.options}
        leaves, structure = self._layout
        return _frame.lower(jax.tree.unflatten(structure, leaves), *small, **static).compile()


def _layout(scene: js.Gaussians) -> tuple[list[jax.ShapeDtypeStruct], Any]:
    leaves, structure = jax.tree.flatten(scene)
    return [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding) for x in leaves], structure


@functools.partial(jax.jit, static_argnames=("size", "mode", "options"))
def _frame(
    scene: js.Gaussians,
    camera_from_world: Float[Array, "4 4"],
    focal: Float[Array, "2"],
    background: Float[Array, "3"],
    *,
    size: tuple[int, int],
    mode: Mode,
    options: js.Options,
) -> UInt8[Array, "H W 3"]:
    width, height = size
    out = js.render(
        scene,
        js.Camera(camera_from_world, focal, (width / 2, height / 2), height, width),
        background=background,
        depth="center" if mode == "Depth" else None,
        normal=mode == "Normal",
        options=options,
    )
    alpha = out.alpha[..., None]
    if out.depth is not None:
        picture = alpha * _greys(out.depth, out.alpha)[..., None]
    elif out.normal is not None:
        # As in a normal map: red faces right, green up and blue the viewer.
        picture = alpha * (0.5 + out.normal * np.array([0.5, -0.5, -0.5], np.float32))
    else:
        picture = alpha if mode == "Alpha" else out.image
    return jnp.broadcast_to(to_bytes(picture), (height, width, 3))


def _greys(depth: Float[Array, "H W"], alpha: Float[Array, "H W"]) -> Float[Array, "H W"]:
    """Near is white. The range comes from moments, since extremes jump as floaters pass by."""
    logs = jnp.log(jnp.where(depth > 0, depth, 1))
    weights = alpha / jnp.maximum(alpha.sum(), 1e-6)
    deviations = logs - jnp.sum(weights * logs)
    # The floor keeps rounding from showing as noise on a wall that faces the camera.
    spread = jnp.maximum(jnp.sqrt(jnp.sum(weights * deviations**2)), 1e-3)
    farness = jnp.clip(0.5 + deviations / (2 * _DEPTH_SIGMAS * spread), 0, 1)
    return 1 - (1 - _FAR_GREY) * farness
