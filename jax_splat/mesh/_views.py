"""The views that a mesh is made from. Each is drawn when it is needed, and none is kept."""

import dataclasses
import math
from collections.abc import Generator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from rich.progress import Progress

import jax_splat as js
from jax_splat._base.checks import check_instance
from jax_splat._base.vectors import dot
from jax_splat._geometry.extent import extent_of, in_world_units
from jax_splat._geometry.framing import FOV, Subject, all_around, reaching
from jax_splat._geometry.padding import padded_with_masks
from jax_splat._geometry.unprojection import points_at
from jax_splat.io import Capture, View

_ORBIT_VIEWS, _ORBIT_SIDE = 64, 640
_LEAST_SIDE, _MOST_SIDE = 64, 4096


class Maps(NamedTuple):
    """What one camera sees.

    Attributes:
        depth: The median. It is infinite where the view is clear, and NaN where it is not used.
        points: In the world, and not finite where the depth is not.
        rays: Along which each of those is seen, in the world, at any length.
    """

    depth: Float[Array, "H W"]
    points: Float[Array, "H W 3"]
    rays: Float[Array, "H W 3"]
    colors: Float[Array, "H W 3"]


class Picture(NamedTuple):
    """The maps stand apart, so that what needs only them compiles once for all lenses."""

    camera: js.Camera
    options: js.Options
    maps: Maps


@dataclasses.dataclass(frozen=True)
class Views:
    """`photos` is empty, or has each camera's photo, whose mask counts."""

    scene: js.Gaussians
    cameras: Sequence[js.Camera]
    photos: Sequence[View]
    options: js.Options

    @classmethod
    def of(
        cls,
        scene: js.Gaussians,
        views: Capture | Sequence[js.Camera] | js.Camera | None,
        options: js.Options,
        voxel_size: float | None,
    ) -> "Views":
        if views is None:
            cameras, distance = _orbit(Subject.of(scene), voxel_size)
            return cls(scene, cameras, (), reaching(options, distance))
        if isinstance(views, js.Camera) and views.camera_from_world.ndim == 2:
            views = [views]
        photos = []
        if isinstance(views, Capture):
            photos = [view for view in views.views if view not in views.outliers]
            cameras = [view.camera for view in photos]
        else:
            cameras = list(views)
        if not cameras:
            raise ValueError("views is empty: pass some, or None for views from all around.")
        for camera in cameras:
            check_instance("a member of views", camera, js.Camera)
        if isinstance(views, Capture):
            # As in training, so that the near plane hides the same Gaussians.
            options = dataclasses.replace(options, radial=options.radial or views.needs_radial)
            options = in_world_units(options, extent_of(cameras, views.points))
        # The scene stands still, so a camera that does so too sees the same surfaces.
        return cls(scene, [dataclasses.replace(c, shutter=None) for c in cameras], photos, options)

    def some(self, count: int) -> "Views":
        """At most `count`. At random, since a stride would beat against the cameras of a rig."""
        rows = np.random.default_rng(0).permutation(len(self.cameras))[:count]
        photos = [self.photos[row] for row in rows] if self.photos else ()
        return dataclasses.replace(self, cameras=[self.cameras[row] for row in rows], photos=photos)

    def drawn(self, bar: Progress, description: str) -> Generator[Picture, None, None]:
        task = bar.add_task(description, total=len(self.cameras))
        try:
            for index, (camera, is_used) in enumerate(padded_with_masks(self.cameras)):
                if self.photos and (mask := self.photos[index].mask()) is not None:
                    is_used[: mask.shape[0], : mask.shape[1]] = mask
                # Waits, or the pictures of many views would be queued in memory at once.
                yield jax.block_until_ready(_draw(self.scene, camera, is_used, self.options))
                bar.update(task, advance=1)
        finally:
            bar.remove_task(task)


def _orbit(subject: Subject, voxel_size: float | None) -> tuple[list[js.Camera], float]:
    """A pixel is about as wide as a voxel."""
    cameras, distance = all_around(subject, _ORBIT_VIEWS, _ORBIT_SIDE)
    if voxel_size is None:
        return cameras, distance
    side = 2 * distance * math.tan(math.radians(FOV / 2)) / voxel_size
    return all_around(subject, _ORBIT_VIEWS, int(np.clip(side, _LEAST_SIDE, _MOST_SIDE)))


@jax.jit
def _draw(
    scene: js.Gaussians, camera: js.Camera, is_used: Bool[Array, "H W"], options: js.Options
) -> Picture:
    out = js.render(scene, camera, depth="median", options=options)
    assert out.depth is not None
    points, further = points_at(jnp.stack([out.depth, 2 * out.depth]), camera, options)
    is_clear = out.alpha < 0.5
    is_used &= is_clear | (out.depth > 0)
    depth = jnp.where(is_used, jnp.where(is_clear, jnp.inf, out.depth), jnp.nan)
    turn = jnp.linalg.inv(camera.camera_from_world[:3, :3])
    points, rays = (dot(turn, x[..., None, :]) for x in (points, further - points))
    points = jnp.where(jnp.isfinite(depth)[..., None], points + camera.position, jnp.nan)
    colors = out.image / jnp.maximum(out.alpha, 0.5)[..., None]
    return Picture(camera, options, Maps(depth, points, rays, colors.clip(0, 1)))
