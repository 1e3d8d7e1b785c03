"""What `project`, `rasterize` and `render` return."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jax_splat._base.concrete import is_concrete
from jax_splat._base.pickles import set_state
from jax_splat._base.pixels import contact_sheet
from jax_splat._camera import Camera
from jax_splat._motion import Motion


class Splats(eqx.Module):
    """Gaussians as one camera sees them, in pixels. A row that is not drawn is zero throughout.

    The ray and surfel footprints are not ellipses in the image. For them `means`, `conics`,
    `depths`, `depth_slopes`, `normals` and `period` are None, and the last five fields are set.

    Attributes:
        means: The projected centres, as `(x, y)`.
        conics: `(a, b, c)` of the inverse covariance `[[a, b], [b, c]]`, blur included.
        opacities: Between 0 and 1, antialiasing included.
        colors: As this camera sees them, with spherical harmonics evaluated.
        depths: Camera z, or the distance if depth is radial. It sets the order of blending.
        radii: Half the width and height of the footprint, rounded up. `rasterize` skips a row whose
            radius is 0, and takes the others' extents from `conics` and `opacities`.
        invalid: The rows that `project` skipped as bad, for `stats.invalid`.
        depth_slopes: How depth changes per pixel, for `depth="surface"` and `"median"`.
        normals: In the camera's frame, for `normal=True`.
        period: The number of pixels after which an equirectangular camera's picture repeats.
        world_means, log_scales, quats: The Gaussians' own.
        camera, motion: Those that `project` was given.
    """

    means: Float[Array, "*batch N 2"] | None
    conics: Float[Array, "*batch N 3"] | None
    opacities: Float[Array, "*batch N"]
    colors: Float[Array, "*batch N C"]
    depths: Float[Array, "*batch N"] | None
    radii: Int[Array, "*batch N 2"]
    invalid: Bool[Array, "*batch N"] | None = None
    depth_slopes: Float[Array, "*batch N 2"] | None = None
    normals: Float[Array, "*batch N 3"] | None = None
    period: Float[Array, "*batch"] | None = None
    world_means: Float[Array, "*batch N 3"] | None = None
    log_scales: Float[Array, "*batch N 3"] | None = None
    quats: Float[Array, "*batch N 4"] | None = None
    camera: Camera | None = None
    motion: Motion | None = None

    __setstate__ = set_state


class Stats(eqx.Module):
    """Counts for one view, as int32 that saturate.

    Attributes:
        visible: Gaussians that were not culled.
        invalid: Gaussians skipped for a NaN, a zero quaternion, or a footprint or colour that is
            not finite.
        wanted_capacity: The `Options.capacity` at which this view would be drawn fastest.
    """

    visible: Int[Array, "*batch"]
    invalid: Int[Array, "*batch"]
    wanted_capacity: Int[Array, "*batch"]

    def __repr__(self) -> str:
        if not all(map(_is_at_hand, vars(self).values())):
            return super().__repr__()
        counts = (f"{name}={np.asarray(count)}" for name, count in vars(self).items())
        return f"Stats({', '.join(counts)})"


class Rendering(eqx.Module):
    """The outputs of a render. A notebook shows the image, or a grid of a batch's first 16.

    Attributes:
        image: The blended colours, with the background already behind them.
        alpha: How much of each pixel the Gaussians cover, from 0 to 1.
        depth, normal, depth_variance: None unless they were asked for, and 0 where nothing is
            drawn.
        stats: How many Gaussians were visible or invalid.
    """

    image: Float[Array, "*batch H W C"]
    alpha: Float[Array, "*batch H W"]
    depth: Float[Array, "*batch H W"] | None
    normal: Float[Array, "*batch H W 3"] | None
    stats: Stats
    depth_variance: Float[Array, "*batch H W"] | None = None

    __setstate__ = set_state

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows."""
        return contact_sheet(self.image) if _is_at_hand(self.image) and self.image.size else None


def _is_at_hand(leaf: object) -> bool:
    """A module may also hold tracers, shapes, axes for `vmap`, or arrays of other processes."""
    if isinstance(leaf, jax.Array):
        return is_concrete(leaf) and leaf.is_fully_addressable and not leaf.is_deleted()
    return isinstance(leaf, np.ndarray | np.generic)
