"""`render_sharded`: a scene whose rows are spread over devices, as in Grendel."""

import dataclasses
import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, ArrayLike, Float, Int

from jax_splat._base.checks import as_leaf
from jax_splat._camera import Camera
from jax_splat._ffi.draw import Background, draw_splats, project_scene
from jax_splat._ffi.outputs import PICTURES, Outputs
from jax_splat._ffi.reverse_only import reverse_only
from jax_splat._ffi.views import check_views, split_motion
from jax_splat._gaussians import Gaussians
from jax_splat._motion import Motion
from jax_splat._options import DEFAULT_OPTIONS, Options
from jax_splat._probe import Probe
from jax_splat._results import Rendering, Splats, Stats
from jax_splat._shard import only_axis, padded_count, placed
from jax_splat._sharding.exchange import Layout, exchange, gather_views
from jax_splat._stack import pad_rows
from jax_splat._window import Window

# Sent as the opacity of a bad row. That of a culled row is 0, so radii and flags need not be sent.
_INVALID = -1.0


def render_sharded(
    gaussians: Gaussians,
    cameras: Camera,
    *,
    mesh: Mesh,
    background: Background | Float[ArrayLike, "V C"] = None,
    depth: str | None = None,
    normal: bool = False,
    depth_variance: bool = False,
    probe: Probe | None = None,
    options: Options = DEFAULT_OPTIONS,
    motion: Motion | None = None,
) -> Rendering:
    """`render` mapped over V stacked cameras, with the scene's rows spread over a mesh.

    Each device projects its own rows for every camera, and draws its own views, or its own window
    of one. Call it under `jax.jit` or eagerly, not inside `jax.shard_map`. The result is sharded by
    view if the number of devices divides V, and otherwise replicated.

    Args:
        gaussians: As `shard` gives them. Any other placement is converted at each call.
        mesh: With one axis, Auto or Explicit.
        background: One colour, or one for each view.
        probe: One for each view, as `Probe.zeros(count, views=V)` gives.
        motion: Each of its fields may have a leading axis of V. Its rows are those of `gaussians`.
    """
    only_axis(mesh)
    if jax.sharding.get_abstract_mesh().manual_axes:
        raise ValueError(
            "render_sharded is inside jax.shard_map, but it takes the whole scene: call it "
            "outside, or use render for each device's own views."
        )
    background = as_leaf(background)
    outputs = Outputs(depth, normal, depth_variance)
    views = check_views(gaussians, cameras, motion, background, outputs, None, probe, options)
    settings = _Settings(mesh, views, outputs, options)
    inputs = reverse_only("render_sharded", (gaussians, cameras, motion, background, probe))
    return _compiled(settings, *inputs)


@dataclasses.dataclass(frozen=True)
class _Settings:
    mesh: Mesh
    views: int
    outputs: Outputs
    options: Options

    @property
    def layout(self) -> Layout:
        return Layout(only_axis(self.mesh), self.mesh.size, self.views)


@functools.partial(jax.jit, static_argnums=0)
def _compiled(
    settings: _Settings,
    scene: Gaussians,
    cameras: Camera,
    motion: Motion | None,
    background: Array | None,
    probe: Probe | None,
) -> Rendering:
    mesh, layout = settings.mesh, settings.layout
    # XLA crashes on an all-to-all of no rows.
    spare = padded_count(max(scene.count, 1), mesh) - scene.count
    if spare:
        scene = pad_rows(scene, scene.count + spare)
        probe = jax.tree.map(
            lambda x: jnp.pad(x, [(0, 0), (0, spare)] + [(0, 0)] * (x.ndim - 2)), probe
        )
    split, shared = PartitionSpec(layout.axis), PartitionSpec()
    by_row, by_part = _motion_by_row(motion, spare)
    by_view = PartitionSpec(None, layout.axis)
    specs = split, shared, split, shared, shared, by_view
    inputs: tuple[Any, ...] = scene, cameras, by_row, by_part, background, probe
    on_each_device = jax.shard_map(
        functools.partial(_draw_share, settings),
        mesh=mesh,
        in_specs=specs,
        out_specs=split if layout.is_even else shared,
    )
    return on_each_device(*(placed(x, mesh, spec) for x, spec in zip(inputs, specs, strict=True)))


def _motion_by_row(motion: Motion | None, spare: int) -> tuple[Array | None, Array | None]:
    """The field with a row for each Gaussian, padded and with that axis first, and the other."""
    if motion is None:
        return None, None
    if motion.parts is None:
        rows, matrices = jnp.moveaxis(motion.world_from_part, -3, 0), None
    else:
        rows, matrices = jnp.moveaxis(motion.parts, -1, 0), motion.world_from_part
    return jnp.pad(rows, [(0, spare)] + [(0, 0)] * (rows.ndim - 1)) if spare else rows, matrices


def _own_motion(rows: Array | None, matrices: Array | None) -> Motion | None:
    if rows is None:
        return None
    if matrices is None:
        return Motion(jnp.moveaxis(rows, 0, -3))
    return Motion(matrices, jnp.moveaxis(rows, 0, -1))


def _draw_share(
    settings: _Settings,
    rows: Gaussians,
    cameras: Camera,
    motion_rows: Array | None,
    matrices: Array | None,
    background: Array | None,
    probe: Probe | None,
) -> Rendering:
    layout, height, width = settings.layout, cameras.height, cameras.width
    outputs, options = settings.outputs, settings.options
    view_motions, shared_motion = split_motion(_own_motion(motion_rows, matrices))

    def project(camera: Camera, view_motion: Motion | None) -> Splats:
        motion = eqx.combine(view_motion, shared_motion)
        return project_scene(rows, camera, motion, outputs, options, is_whitened=True)

    splats = jax.vmap(project)(cameras, view_motions)
    splats, probe = _exchanged(settings, splats, probe)
    if background is not None:
        background = layout.own(jnp.broadcast_to(background, (layout.views, background.shape[-1])))
    window = None
    if layout.windows > 1:
        step = layout.window_height(height)
        window = Window(jax.lax.axis_index(layout.axis) % layout.windows * step, 0, step, width)

    def draw(splats: Splats, background: Array | None, probe: Probe | None) -> Rendering:
        how = background, outputs, window, probe, options
        return draw_splats(splats, (height, width), *how, is_whitened=True)

    own = jax.vmap(draw)(splats, background, probe)
    return own if layout.is_even else _joined(layout, own, height)


def _exchanged(
    settings: _Settings, splats: Splats, probe: Probe | None
) -> tuple[Splats, Probe | None]:
    assert splats.invalid is not None
    fields: dict[str, Any] = dict(vars(splats))
    fields |= {"opacities": jnp.where(splats.invalid, _INVALID, splats.opacities)}
    del fields["radii"], fields["invalid"], fields["motion"]
    by_view = {name: fields.pop(name) for name in ("period", "camera")}
    # Where depths only set the order, they have no gradient.
    fixed = {} if settings.outputs.depth else {"depths": fields.pop("depths")}
    if (motion := splats.motion) is not None and motion.parts is None:
        fields["motion"] = jax.tree.map(jnp.float32, motion)
    elif motion is not None:
        by_view["matrices"] = motion.world_from_part
        # In two halves, each of which a float holds exactly.
        fixed["parts"] = jnp.float32(jnp.stack(divmod(jnp.int32(motion.parts), 2**16), axis=-1))
    probe = jax.tree.map(jnp.float32, probe)
    fields, fixed, probe = exchange(settings.layout, fields, fixed, probe)
    fields |= jax.tree.map(settings.layout.own, by_view)
    if "parts" in fixed:
        high, low = jnp.unstack(jnp.int32(fixed.pop("parts")), axis=-1)
        fields["motion"] = Motion(fields.pop("matrices"), high * 2**16 + low)
    opacities = fields["opacities"]
    radii = jnp.stack([opacities > 0] * 2, axis=-1).astype(jnp.int32)
    fields |= jax.lax.stop_gradient(fixed)
    return Splats(**fields, radii=radii, invalid=opacities == _INVALID), probe


def _joined(layout: Layout, own: Rendering, height: int) -> Rendering:
    """Whole views on every device."""

    def whole(windows: Float[Array, "V windows h *rest"]) -> Float[Array, "V H *rest"]:
        return jax.lax.collapse(windows, 1, 3)[:, :height]

    pictures = gather_views(layout, {name: getattr(own, name) for name in PICTURES})
    counts = gather_views(layout, jnp.stack(jax.tree.leaves(own.stats), axis=-1))
    visible, invalid, wanted = jnp.unstack(counts, axis=-1)
    # Every window counts the Gaussians of the whole view, but only its own list entries.
    stats = Stats(visible[:, 0], invalid[:, 0], _saturating_sum(wanted))
    return Rendering(**jax.tree.map(whole, pictures), stats=stats)


def _saturating_sum(counts: Int[Array, "V windows"]) -> Int[Array, " V"]:
    def add(total: Array, more: Array) -> Array:
        return total + jnp.minimum(more, jnp.iinfo(jnp.int32).max - total)

    return jax.lax.reduce(counts, jnp.int32(0), add, (1,))
