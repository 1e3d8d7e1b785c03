"""Draws frames at a few fixed sizes, whose programs are compiled ahead.

The page stretches a frame over its whole canvas. So a frame of any size fits a window of any
shape, if its two focal lengths undo that stretch.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, UInt8

import jax_splat as js
from jax_splat._base.pixels import to_bytes
from jax_splat._geometry.padding import lens_kind

Mode = Literal["Colour", "Depth", "Normal", "Alpha"]
MODES: tuple[Mode, ...] = get_args(Mode)
# Width and height. An index into this is a level.
SIZES = ((320, 200), (640, 400), (1280, 800), (1920, 1200), (2560, 1600))

# The grey of the farthest depths, which sets them apart from empty pixels.
_FAR_GREY = 0.15
_DEPTH_SIGMAS = 2.0
_PLAIN = ("pinhole", 0, False)


class FrameRequest(NamedTuple):
    """What a tab asks to see. The field of view is vertical, in radians.

    `photo` is the camera of a photo at which the tab stands, whose lens then takes its place.
    """

    camera_from_world: Float[np.ndarray, "4 4"]
    fov: float
    width: int
    height: int
    mode: Mode
    photo: js.Camera | None = None

    @property
    def level(self) -> int:
        """The smallest size that has a pixel for each of the window's, or else the largest."""
        covers = [width >= self.width and height >= self.height for width, height in SIZES]
        return covers.index(True) if any(covers) else len(SIZES) - 1

    def camera(self, level: int) -> js.Camera:
        """For a frame of that size. A photo's picture lies whole in the middle of the window."""
        window, (width, height) = np.array([self.width, self.height]), SIZES[level]
        if (photo := self.photo) is None:
            model, distortion, shutter = "pinhole", None, None
            focal, shift = self.height / (2 * math.tan(self.fov / 2)), 0
        else:
            model, distortion, shutter = photo.model, photo.distortion, photo.shutter
            size = np.array([photo.width, photo.height])
            zoom = np.min(window / size)
            focal, shift = (
                zoom * np.asarray(photo.focal),
                zoom * (np.asarray(photo.center) - size / 2),
            )
            if shutter is not None:  # It sweeps the window's height, and not the photo's.
                shutter = np.float32(np.asarray(shutter) * self.height / (zoom * photo.height))
        stretch = SIZES[level] / window
        leaves = self.camera_from_world, focal * stretch, (window / 2 + shift) * stretch
        pose, focal, center = (np.asarray(leaf, np.float32) for leaf in leaves)
        return js.Camera(pose, focal, center, height, width, model, distortion, shutter)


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
    """One program for each size and mode, for scenes of one shape. The smallest compile first.

    Those for other lenses than a plain pinhole compile when they are first asked for.
    """

    def __init__(self, scene: js.Gaussians, style: Style, on_compiled: Callable[[], None]) -> None:
        self._layout, self._style, self._on_compiled = _layout(scene), style, on_compiled
        # Two, so that a photo's lens does not wait for all that is compiled ahead.
        self._pools = [ThreadPoolExecutor(1, thread_name_prefix="jax-splat-compile") for _ in "12"]
        self._programs: dict[Hashable, Future[jax.stages.Compiled]] = {}
        for level in range(len(SIZES)):
            for mode in MODES:
                self._program(FrameRequest(np.eye(4), 1, 1, 1, mode), level)

    def suit(self, scene: js.Gaussians) -> bool:
        return _layout(scene) == self._layout

    def largest_ready(self, level: int, request: FrameRequest) -> int | None:
        """The largest level, up to `level`, that can be drawn without waiting."""
        self._program(request, level)
        programs = {lower: self._programs.get(_key(request, lower)) for lower in range(level + 1)}
        return max((lower for lower, own in programs.items() if own and own.done()), default=None)

    def draw(
        self, scene: js.Gaussians, request: FrameRequest, level: int
    ) -> UInt8[np.ndarray, "H W 3"]:
        program = self._program(request, level).result()
        return np.asarray(program(scene, request.camera(level), self._style.background))

    def stop(self) -> None:
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)

    def _program(self, request: FrameRequest, level: int) -> Future[jax.stages.Compiled]:
        if (key := _key(request, level)) not in self._programs:
            pool = self._pools[request.photo is not None]
            self._programs[key] = pool.submit(self._compile, request.camera(level), request.mode)
            self._programs[key].add_done_callback(lambda _: self._on_compiled())
        return self._programs[key]

    def _compile(self, camera: js.Camera, mode: Mode) -> jax.stages.Compiled:
        leaves, structure = self._layout
        small = jax.eval_shape(lambda *x: x, camera, self._style.background)
        static = {"mode": mode, "options": self._style.options}
        return _frame.lower(jax.tree.unflatten(structure, leaves), *small, **static).compile()


def _key(request: FrameRequest, level: int) -> Hashable:
    return level, request.mode, _PLAIN if request.photo is None else lens_kind(request.photo)


def _layout(scene: js.Gaussians) -> tuple[list[jax.ShapeDtypeStruct], Any]:
    leaves, structure = jax.tree.flatten(scene)
    return [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding) for x in leaves], structure


@functools.partial(jax.jit, static_argnames=("mode", "options"))
def _frame(
    scene: js.Gaussians,
    camera: js.Camera,
    background: Float[Array, "3"],
    *,
    mode: Mode,
    options: js.Options,
) -> UInt8[Array, "H W 3"]:
    out = js.render(
        scene,
        camera,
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
    return jnp.broadcast_to(to_bytes(picture), (camera.height, camera.width, 3))


def _greys(depth: Float[Array, "H W"], alpha: Float[Array, "H W"]) -> Float[Array, "H W"]:
    """Near is white. The range comes from moments, since extremes jump as floaters pass by."""
    logs = jnp.log(jnp.where(depth > 0, depth, 1))
    weights = alpha / jnp.maximum(alpha.sum(), 1e-6)
    deviations = logs - jnp.sum(weights * logs)
    # The floor keeps rounding from showing as noise on a wall that faces the camera.
    spread = jnp.maximum(jnp.sqrt(jnp.sum(weights * deviations**2)), 1e-3)
    farness = jnp.clip(0.5 + deviations / (2 * _DEPTH_SIGMAS * spread), 0, 1)
    return 1 - (1 - _FAR_GREY) * farness
