"""Cameras: x right, y down, z forward."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.core import Tracer
from jaxtyping import Array, ArrayLike, Float

from jax_splat._base.checks import MAX_SIDE, as_leaf, check_trailing_shape, static_int
from jax_splat._base.indexing import batch_member
from jax_splat._base.pickles import set_state
from jax_splat._geometry import conventions, poses
from jax_splat._geometry.lenses import lens_of
from jax_splat._geometry.projection import pixels_of, rays_of

_Coefficients = Float[ArrayLike, "*batch coefficients"] | Sequence[float] | None
_Twist = Float[ArrayLike, "*batch 6"] | Sequence[float] | None


class Camera(eqx.Module):
    """A pose, intrinsics in pixels and an image size.

    Pixel `(row, column)` is sampled at `(column + 0.5, row + 0.5)`, so the `center` of a
    symmetric camera is `(width / 2, height / 2)`.

    Attributes:
        camera_from_world: The view matrix. The camera's x points right, y down and z forward.
        focal, center: The focal lengths and the principal point, as `(x, y)` in pixels.
        model: "pinhole", "orthographic", "fisheye" or "equirectangular".
        distortion: In OpenCV's order: the first 4, 5 or 8 of `k1 k2 p1 p2 k3 k4 k5 k6` for a
            pinhole, and `k1 k2 k3 k4` for a fisheye.
        shutter: The twist, as `moved` takes it, through which the camera moves while it reads
            from the top row to the bottom. The pose is that of the middle row.
    """

    camera_from_world: Float[Array, "*batch 4 4"]
    focal: Float[Array, "*batch 2"]
    center: Float[Array, "*batch 2"]
    height: int = eqx.field(static=True)
    width: int = eqx.field(static=True)
    model: str = eqx.field(static=True)
    distortion: Float[Array, "*batch coefficients"] | None = None
    shutter: Float[Array, "*batch 6"] | None = None

    __setstate__ = set_state

    def __init__(
        self,
        camera_from_world: Float[ArrayLike, "*batch 4 4"],
        focal: Float[ArrayLike, "*batch 2"] | tuple[float, float],
        center: Float[ArrayLike, "*batch 2"] | tuple[float, float],
        height: int,
        width: int,
        model: str = "pinhole",
        distortion: _Coefficients = None,
        shutter: _Twist = None,
    ) -> None:
        self.camera_from_world = as_leaf(camera_from_world)
        self.focal = as_leaf(focal)
        self.center = as_leaf(center)
        self.height = static_int("height", height, 1, MAX_SIDE)
        self.width = static_int("width", width, 1, MAX_SIDE)
        self.model = model
        self.distortion = as_leaf(distortion)
        self.shutter = as_leaf(shutter)
        check_trailing_shape("camera_from_world", self.camera_from_world, (4, 4))
        check_trailing_shape("focal", self.focal, (2,))
        check_trailing_shape("center", self.center, (2,))
        check_trailing_shape("shutter", self.shutter, (6,))
        _check_distortion(self.distortion, model)

    @classmethod
    def from_matrices(
        cls,
        *,
        camera_from_world: Float[ArrayLike, "*batch rows 4"] | None = None,
        world_from_camera: Float[ArrayLike, "*batch rows 4"] | None = None,
        intrinsics: Float[ArrayLike, "*batch 3 3"] | Float[ArrayLike, "*batch 4"] | Sequence,
        height: int,
        width: int,
        normalized: bool = False,
        axes: str = "opencv",
        model: str = "pinhole",
        distortion: _Coefficients = None,
        shutter: _Twist = None,
    ) -> "Camera":
        """A camera from other programs' conventions. Batch axes broadcast.

        Args:
            camera_from_world, world_from_camera: Pass one, 4×4 or 3×4. The second is what data
                sets call camera-to-world.
            intrinsics: A 3×3 `K` with no skew, or `(fx, fy, cx, cy)`.
            normalized: Whether `fx` and `cx` are in widths of the image, `fy` and `cy` in heights.
            axes: The pose's camera axes: "opencv" (y down, z forward) or "opengl" (y up, z back).
                Intrinsics count from the image's top left corner with either, and `shutter` is
                along OpenCV's axes.
        """
        height = static_int("height", height, 1, MAX_SIDE)
        width = static_int("width", width, 1, MAX_SIDE)
        pose = conventions.pose(camera_from_world, world_from_camera, axes)
        focal, center = conventions.focal_and_center(intrinsics)
        try:
            jnp.broadcast_shapes(pose.shape[:-2], focal.shape[:-1])
        except ValueError:
            raise ValueError(
                f"intrinsics has batch shape {list(focal.shape[:-1])} and the pose "
                f"{list(pose.shape[:-2])}: pass one set of intrinsics, or one for each pose."
            ) from None
        unit = jnp.array([width, height] if normalized else [1, 1], jnp.float32)
        camera = cls(pose, focal * unit, center * unit, height, width, model, distortion, shutter)
        return camera._broadcast()

    @classmethod
    def look_at(
        cls,
        eye: Float[ArrayLike, "*batch 3"] | tuple[float, float, float],
        target: Float[ArrayLike, "*batch 3"] | tuple[float, float, float],
        up: Float[ArrayLike, "*batch 3"] | tuple[float, float, float],
        *,
        fov_degrees: Float[ArrayLike, "*batch"],
        height: int,
        width: int,
        model: str = "pinhole",
        distortion: _Coefficients = None,
        shutter: _Twist = None,
    ) -> "Camera":
        """A camera at `eye` that faces `target`. The field of view is vertical, before distortion.

        An orthographic camera frames the plane through `target` as a pinhole one would.
        Looking straight along `up` leaves the roll undefined; some valid roll is chosen.
        """
        height = static_int("height", height, 1, MAX_SIDE)
        width = static_int("width", width, 1, MAX_SIDE)
        fov = jnp.asarray(fov_degrees, dtype=jnp.float32)
        position, aim, upward, fovs = jnp.broadcast_arrays(
            _vector("eye", eye), _vector("target", target), _vector("up", up), fov[..., None]
        )
        if _known(jnp.any(jnp.all(position == aim, axis=-1))):
            raise ValueError("eye equals target, so the camera faces nowhere: move one of them.")
        if _known(jnp.any(jnp.all(upward == 0, axis=-1))):
            raise ValueError("up is zero: pass the direction that points up, such as (0, -1, 0).")
        lens = lens_of(model)
        widest = lens.widest_degrees
        is_narrow = fov <= widest if lens.reaches_90_degrees else fov < widest
        if _known(~jnp.all((fov > 0) & is_narrow)):
            raise ValueError(f"fov_degrees is {fov_degrees}: pass an angle between 0 and {widest}.")

        rotation = poses.facing(poses.normalized(aim - position), poses.normalized(upward))
        translation = -jnp.sum(rotation * position[..., None, :], axis=-1)
        half_angle = 0.5 * jnp.radians(fovs[..., :2])
        focal = 0.5 * height / lens.radius(half_angle)
        if not lens.is_central:
            focal = focal / jnp.linalg.norm(aim - position, axis=-1, keepdims=True)
        pose, center = poses.affine(rotation, translation), (width / 2, height / 2)
        return cls(pose, focal, center, height, width, model, distortion, shutter)._broadcast()

    @property
    def position(self) -> Float[Array, "*batch 3"]:
        """Where the camera stands in the world."""
        return poses.inverse(jnp.asarray(self.camera_from_world))[..., :3, 3]

    @property
    def intrinsics(self) -> Float[Array, "*batch 3 3"]:
        """The matrix `K`, in pixels."""
        focal, center = jnp.broadcast_arrays(self.focal, self.center)
        top = jnp.concatenate(
            [focal[..., None] * jnp.eye(2, dtype=focal.dtype), center[..., None]], -1
        )
        bottom = jnp.broadcast_to(jnp.array([0, 0, 1], top.dtype), (*top.shape[:-2], 1, 3))
        return jnp.concatenate([top, bottom], axis=-2)

    def __getitem__(self, index: Any) -> "Camera":
        """`cameras[i]` indexes the batch axes."""
        if not (batch := self._batch_shape()):
            raise TypeError("this is one camera, with no axis to index: see jax_splat.stack.")
        members = (batch_member(leaf, batch, axes, index) for leaf, axes in self._own_axes())
        return jax.tree.structure(self).unflatten(members)

    def __iter__(self) -> Iterator["Camera"]:
        return (self[i] for i in range(len(self[:].focal)))

    def moved(self, twist: Float[ArrayLike, "*batch 6"]) -> "Camera":
        """The camera after a rigid motion, given along its own axes.

        `twist[:3]` is a velocity and `twist[3:]` an angular velocity in radians, both applied for
        unit time. The map is smooth at zero: optimise a twist, not the matrix.
        """
        motion = -_vector("twist", twist, size=6)
        pose = poses.product(
            poses.exponential(motion[..., :3], motion[..., 3:]), self._affine_pose()
        )
        moved = dataclasses.replace(self, camera_from_world=pose)
        # A pose that a batch of intrinsics shares stays shared.
        return moved._broadcast(pose.shape[:-2])

    def project(
        self, points: Float[ArrayLike, "*points 3"] | Sequence
    ) -> Float[Array, "*points 2"]:
        """The pixels `(x, y)` on which points of the world land, inside the picture or not.

        A point behind a pinhole, beyond the fold of the distortion, or at the camera's centre gives
        NaN. With a shutter, each is seen from where the camera is when it reads that point's row.
        """
        self._check_single()
        array = jnp.asarray(points)
        check_trailing_shape("points", array, (3,))
        return pixels_of(self, array)

    def rays(self) -> Float[Array, "H W 3"]:
        """The unit direction of each pixel in the camera's frame, or zero where it has none.

        With a shutter, that frame is the camera's while it reads the pixel's row.
        """
        self._check_single()
        return rays_of(self, (0, 0), (self.height, self.width))

    def _check_single(self) -> None:
        if batch := self._batch_shape():
            raise ValueError(
                f"got {' × '.join(map(str, batch))} cameras where one is expected: use jax.vmap to "
                "map over cameras."
            )

    def _own_axes(self) -> list[tuple[Array, int]]:
        """Each leaf, and how many axes follow its batch axes: the pose alone is a matrix."""
        return [(leaf, 1 if i else 2) for i, leaf in enumerate(jax.tree.leaves(self))]

    def _batch_shape(self) -> tuple[int, ...]:
        shapes = [leaf.shape[:-axes] for leaf, axes in self._own_axes()]
        try:
            return jnp.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(
                f"the camera's fields have batch shapes {', '.join(map(str, map(list, shapes)))}: "
                "pass one value of each, or one for each pose."
            ) from None

    def _broadcast(self, batch: tuple[int, ...] | None = None) -> "Camera":
        """Gives every leaf these batch axes, or those of all, so that `jax.vmap` can map it."""
        batch = self._batch_shape() if batch is None else batch
        return jax.tree.structure(self).unflatten(
            jnp.broadcast_to(leaf, jnp.broadcast_shapes(leaf.shape, batch + leaf.shape[-axes:]))
            for leaf, axes in self._own_axes()
        )

    def _affine_pose(self) -> Float[Array, "*batch 4 4"]:
        # The bottom row is ignored everywhere, so it may hold anything.
        return poses.affine(self.camera_from_world[..., :3, :3], self.camera_from_world[..., :3, 3])


def _check_distortion(distortion: Any, model: str) -> None:
    counts = lens_of(model).coefficient_counts
    if distortion is not None and not counts:
        raise ValueError(f"an {model} camera has no distortion: pass distortion=None.")
    if isinstance(distortion, jax.Array) and distortion.shape[-1:] not in [(n,) for n in counts]:
        raise ValueError(
            f"distortion has shape {list(distortion.shape)}: pass "
            f"{' or '.join(map(str, counts))} coefficients for a {model}, in OpenCV's order."
        )


def _vector(name: str, value: object, size: int = 3) -> Float[Array, "*batch size"]:
    array = jnp.asarray(value, dtype=jnp.float32)
    check_trailing_shape(name, array, (size,))
    return array


def _known(condition: Array) -> bool:
    """Whether `condition` is true, where that can be told while tracing."""
    return not isinstance(condition, Tracer) and bool(condition)
