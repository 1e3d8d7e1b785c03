"""Whether a run fits its devices, told from shapes before anything is allocated."""

import bisect
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

import jax
from jax.sharding import Mesh

from jax_splat import plan
from jax_splat._base.constants import MAX_COUNT, rest_size
from jax_splat._geometry.padding import padded_sizes
from jax_splat.io import Capture, View
from jax_splat.train._data.split import split_views
from jax_splat.train._recipe import Recipe, outputs_of

_STRATEGY_BYTES = 100  # For each slot: statistics, random draws and indices.
_LOSS_BYTES, _GEOMETRY_LOSS_BYTES = 180, 40  # For each pixel.
_EXCHANGE_BYTES = 20  # For each number of a splat that is sent or received, with its gradient.
_FIXED_BYTES = 2**26
# The rest is lost between allocations.
_USABLE_SHARE = 0.9
_PROCESSES_PER_MACHINE = 8


def step_bytes(recipe: Recipe, slots: int, height: int, width: int, devices: int = 1) -> int:
    """An upper estimate of what one device holds during a step with Adam."""
    views, rows = recipe.views_per_step, -(-slots // devices)
    own_views = -(-views // devices)
    rest_bytes = 12 * rest_size(recipe.degree)
    row_bytes = 56 + rest_bytes
    is_lean = recipe.adam.lean and recipe.optimizer is None
    # A row, Adam's two moments, and the copy that a gradient or a refinement makes.
    held_bytes = 4 * row_bytes - 2 * rest_bytes * is_lean
    # Other optimisers, several views and several devices may need a second copy.
    held_bytes += row_bytes * (not is_lean or views > 1 or devices > 1)
    has_probe = recipe.strategy.statistics_size > 0
    outputs = dict(outputs_of(recipe), probe=has_probe)
    drawing = plan(slots, height, width, views=own_views, options=recipe.options, **outputs)
    probe_bytes = 40 * views * has_probe
    is_sloped = outputs["depth"] in ("surface", "median")
    is_projected = recipe.options.footprint == "projected"
    splat_numbers = (
        10 + 2 * is_sloped + 3 * outputs["normal"] if is_projected else 14
    ) + 3 * has_probe
    pictures = views if views % devices else own_views
    pixel_bytes = _LOSS_BYTES + _GEOMETRY_LOSS_BYTES * bool(recipe.surface or recipe.depth_maps)
    return (
        rows * (held_bytes + _STRATEGY_BYTES + probe_bytes)
        + (_EXCHANGE_BYTES * splat_numbers * own_views * slots if devices > 1 else 0)
        + drawing.residual_bytes
        + drawing.scratch_bytes
        + pixel_bytes * pictures * height * width
        + _FIXED_BYTES
    )


def spare_bytes(views: Sequence[View], recipe: Recipe, mesh: Mesh | None) -> int:
    """What a device has left beside a step. Raises if that is less than nothing."""
    device = jax.local_devices()[0] if mesh is None else mesh.local_devices[0]
    devices, sharers = (1, 1) if mesh is None else (mesh.size, len(mesh.local_devices))
    limit = (device.memory_stats() or {}).get("bytes_limit") or _host_bytes() // sharers
    usable = int(_USABLE_SHARE * limit)
    sizes = padded_sizes([view.camera for view in views])
    largest = max(sizes, key=lambda size: size.height * size.width)

    def needed(slots: int) -> int:
        return step_bytes(recipe, slots, largest.height, largest.width, devices)

    if recipe.max_gaussians <= MAX_COUNT and needed(recipe.max_gaussians) <= usable:
        return usable - needed(recipe.max_gaussians)
    most = bisect.bisect_right(range(1, MAX_COUNT + 1), usable, key=needed)
    # Two digits, so that the number still fits when it is typed in.
    unit = 10 ** max(0, len(str(most)) - 2)
    remedy = (
        f"at most {most // unit * unit:,} would fit, so lower the budget, or use more devices"
        if most
        else "none would fit, so downscale the photos or take fewer views in a step"
    )
    raise ValueError(
        f"{recipe.max_gaussians:,} Gaussians, with {recipe.views_per_step} view(s) of "
        f"{largest.width}×{largest.height} a step, do not fit in the {limit / 1e9:,.1f} GB of the "
        f"{device.device_kind}: {remedy}."
    )


def check_memory(capture: Capture, recipe: Recipe, *, mesh: Mesh | None = None) -> None:
    """Raises a ValueError, with the budget that would fit, if `fit` would run out of memory."""
    spare_bytes(split_views(capture, recipe.test_every)[0], recipe, mesh)


def host_photo_bytes() -> int:
    """A quarter of the host's memory, among as many processes as may share a machine."""
    return _host_bytes() // 4 // min(jax.process_count(), _PROCESSES_PER_MACHINE)


def _host_bytes() -> int:
    """The machine's memory, or its container's share."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError):  # No such file, or it says "max".
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total
