"""`render`, and its two halves `project` and `rasterize`."""

from jax_splat._camera import Camera
from jax_splat._ffi.draw import Background, draw_scene, draw_splats, project_scene
from jax_splat._ffi.outputs import Outputs
from jax_splat._gaussians import Gaussians
from jax_splat._motion import Motion
from jax_splat._options import DEFAULT_OPTIONS, Options
from jax_splat._probe import Probe
from jax_splat._results import Rendering, Splats
from jax_splat._window import Window


def render(
    gaussians: Gaussians,
    camera: Camera,
    *,
    background: Background = None,
    depth: str | None = None,
    normal: bool = False,
    depth_variance: bool = False,
    window: Window | None = None,
    probe: Probe | None = None,
    options: Options = DEFAULT_OPTIONS,
    motion: Motion | None = None,
) -> Rendering:
    """Draws one scene from one camera. Use `jax.vmap` for more of either.

    It is differentiable, in reverse and forward mode, with respect to every float input.

    Args:
        background: One value for each channel. Zero by default.
        depth: Also gives a depth map. `"center"` is the weighted mean of the depths of the
            Gaussians' centres, and `"surface"` that of their densest points along the pixel's ray.
            `"median"` is that point of the Gaussian at which the pixel becomes half opaque.
        normal: Also gives unit normals in the camera's frame.
        depth_variance: Also gives the weighted variance of the depths that `depth` is the mean of.
        window: Draws only this part of the image.
        probe: Changes nothing, but its gradient holds statistics for densification. See `Probe`.
        motion: Moves parts of the scene as they are drawn.
    """
    outputs = Outputs(depth, normal, depth_variance)
    return draw_scene(gaussians, camera, motion, background, outputs, window, probe, options)


def project(
    gaussians: Gaussians,
    camera: Camera,
    *,
    depth: str | None = None,
    normal: bool = False,
    depth_variance: bool = False,
    options: Options = DEFAULT_OPTIONS,
    motion: Motion | None = None,
) -> Splats:
    """The first half of `render`: each Gaussian's footprint and colour in the camera's image.

    Pass the outputs and the footprint that `rasterize` will get.
    """
    outputs = Outputs(depth, normal, depth_variance)
    return project_scene(gaussians, camera, motion, outputs, options)


def rasterize(
    splats: Splats,
    *,
    height: int,
    width: int,
    background: Background = None,
    depth: str | None = None,
    normal: bool = False,
    depth_variance: bool = False,
    window: Window | None = None,
    probe: Probe | None = None,
    options: Options = DEFAULT_OPTIONS,
) -> Rendering:
    """The second half of `render`: sorts splats by depth and blends them.

    Of `options`, `max_alpha` and `capacity` act here, `deterministic` in both, and the rest in
    `project`. The ray and surfel footprints need the same options in both.
    """
    outputs = Outputs(depth, normal, depth_variance)
    return draw_splats(splats, (height, width), background, outputs, window, probe, options)
