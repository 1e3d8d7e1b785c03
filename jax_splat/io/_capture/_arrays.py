"""Photos and points that are in memory already."""

import zlib
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float32, Shaped

from jax_splat import Camera
from jax_splat._base.checks import check_instance
from jax_splat._geometry.distortion import Distortion
from jax_splat.io._capture._depth_file import known_depths
from jax_splat.io._capture._lens import Lens

# Floats past this are taken to count to 255. A bright render or an HDR photo may pass 1.
_BRIGHTEST = 100


@dataclass(frozen=True, eq=False)
class Arrays:
    """Read-only copies, so that neither the caller nor a reader can change a view."""

    image: Shaped[np.ndarray, "H W C"]
    mask: Bool[np.ndarray, "H W"] | None
    depth: Float32[np.ndarray, "H W"] | None

    @classmethod
    def checked(cls, camera: Camera, image: Any, mask: Any, depth: Any) -> "Arrays":
        check_instance("camera", camera, Camera)
        if camera.camera_from_world.ndim != 2:
            raise ValueError("camera has batch axes: make a view of each, with cameras[i].")
        size = camera.height, camera.width
        image = np.atleast_3d(image) if np.ndim(image) == 2 else np.asarray(image)
        if image.ndim != 3 or image.shape[:2] != size or not image.size:
            raise ValueError(
                f"image has shape {list(image.shape)}, and the camera is {size[1]}×{size[0]}: "
                f"pass [{size[0]}, {size[1]}, C]."
            )
        if mask is not None:
            mask = _frozen(_map("mask", mask, size, jnp.bool_, "such as mask > 0"))
        if depth is not None:
            depth = _map("depth", depth, size, jnp.floating, "in the units of the poses")
            depth = _frozen(known_depths(depth))
        return cls(_levels(image, mask), mask, depth)

    def name(self, camera: Camera) -> str:
        """The same in each process, so that a run can be resumed."""
        pose = np.asarray(camera.camera_from_world).tobytes()
        return f"{zlib.crc32(self.image.data, zlib.crc32(pose)):08x}"


def lens_of_camera(camera: Camera) -> Lens:
    focal, center = (tuple(np.asarray(pair).tolist()) for pair in (camera.focal, camera.center))
    is_fisheye = camera.model == "fisheye"
    coefficients = None if camera.distortion is None else np.asarray(camera.distortion).tolist()
    distortion = Distortion.of(coefficients, fisheye=is_fisheye)._asdict()
    return Lens((camera.width, camera.height), focal, center, **distortion, fisheye=is_fisheye)


def checked_extra(extra: Any) -> Any:
    """NumPy arrays of the types that JAX will give them."""

    def checked(leaf: Any) -> np.ndarray:
        array = np.asarray(leaf)
        if not (array.dtype == bool or jnp.issubdtype(array.dtype, jnp.number)):
            raise TypeError(f"extra holds {leaf!r:.60}: pass only numbers and arrays of them.")
        return _frozen(array, jax.dtypes.canonicalize_dtype(array.dtype))

    return jax.tree.map(checked, extra)


def checked_points(points: Any, colors: Any) -> tuple[np.ndarray, np.ndarray]:
    """Points with no colours are grey."""
    points = np.asarray(np.zeros((0, 3)) if points is None else points, np.float32)
    colors = np.full(points.shape, 0.5) if colors is None else np.asarray(colors)
    if points.shape[1:] != (3,) or colors.shape != points.shape:
        raise ValueError(
            f"points has shape {list(points.shape)} and point_colors {list(colors.shape)}: pass "
            "[P, 3] for both."
        )
    return points, np.asarray(colors / 255 if colors.dtype == np.uint8 else colors, np.float32)


def _levels(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    if image.dtype == np.uint8:
        return _frozen(image)
    if not jnp.issubdtype(image.dtype, jnp.floating):
        raise TypeError(f"image is {image.dtype}: pass uint8, or floats from 0 to 1.")
    used = image if mask is None else image[mask]
    if not np.isfinite(used).all():
        raise ValueError("image has pixels that are not finite: mend them, or mask them out.")
    if image.shape[2] <= 4 and used.max(initial=0) > _BRIGHTEST:
        raise ValueError(f"image reaches {used.max():g}: pass uint8, or floats from 0 to 1.")
    return _frozen(image, np.float32)


def _map(name: str, value: Any, size: tuple[int, int], kind: type, hint: str) -> np.ndarray:
    array = np.asarray(value)
    if array.shape != size or not jnp.issubdtype(array.dtype, kind):
        raise ValueError(
            f"{name} is {array.dtype}{list(array.shape)}: pass {kind.__name__}{list(size)}, {hint}."
        )
    return array


def _frozen(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    copy = np.array(array, dtype, order="C")
    copy.flags.writeable = False
    return copy
