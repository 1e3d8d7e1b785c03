"""Batches of scenes, deferred gradients, half precision and many channels, on one GPU.

    python benchmarks/batches.py

It needs about 45 GB of GPU memory.
"""

import os

# JAX and torch share the card.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import functools

import jax
import jax.numpy as jnp
import numpy as np
from measure import Ours, Result, milliseconds, print_table
from peer import Gsplat
from workloads import WORKLOADS, Workload, changed, playbot, ring

import jax_splat as js


def _times(result: Result) -> list[str]:
    return [f"{result.forward_ms:.2f}", f"{result.both_ms:.2f}", f"{result.peak_bytes / 1e6:,.0f}"]


def _psnr(image: jax.Array, other: jax.Array) -> str:
    return f"{-10 * np.log10(jnp.mean((image - other) ** 2)):.0f}"


def _cast(scene: js.Gaussians, dtype: type) -> js.Gaussians:
    return jax.tree.map(lambda leaf: leaf.astype(dtype), scene)


def _predicted_scenes() -> None:
    rgb = changed(playbot(), colors=jnp.clip(0.5 + 0.2821 * playbot().colors.base, 0, 1))
    random = np.random.default_rng(0)
    subsets = [np.sort(random.choice(rgb.count, 262_144, replace=False)) for _ in range(8)]
    cameras = js.stack([js.stack(ring(height=256, width=256, focal=200))] * 8)
    workload = Workload(
        js.stack(js.select(rgb, rows) for rows in subsets), [cameras], depth="center"
    )
    ours = Ours(workload)
    theirs = Gsplat(workload, ours.cotangent)
    their_image = theirs.image(0)[..., :3]
    rows = [("gsplat", [*_times(theirs.measure()), "", ""])]
    for name, side in {
        "`vmap(render)`": ours,
        "`render_deferred`": Ours(workload, js.render_deferred),
        "`render_deferred`, patches of 128": Ours(
            workload, functools.partial(js.render_deferred, patch_size=128)
        ),
    }.items():
        extras = (
            f"{side.temporary_bytes() / 1e6:,.0f}",
            _psnr(side.forward(cameras)[0], their_image),
        )
        rows.append((name, [*_times(side.measure()), *extras]))
    print_table(["forward, ms", "both, ms", "peak MB", "temporaries, MB", "PSNR to gsplat"], rows)


def _channels() -> None:
    rows = []
    for channels in (32, 128):
        colors = jax.random.uniform(jax.random.key(0), (playbot().count, channels))
        workload = Workload(changed(playbot(), colors=colors), ring())
        ours = Ours(workload)
        theirs = Gsplat(workload, ours.cotangent)
        psnr = _psnr(ours.forward(workload.calls[0]), theirs.image(0))
        rows.append((f"{channels} channels, gsplat", [*_times(theirs.measure()), ""]))
        rows.append((f"{channels} channels, jax-splat", [*_times(ours.measure()), psnr]))
    print_table(["forward, ms", "both, ms", "peak MB", "PSNR to gsplat"], rows)


def _half_precision() -> None:
    field = WORKLOADS["field"]()
    rows = []
    for dtype in (jnp.float32, jnp.float16, jnp.bfloat16):
        ours = Ours(Workload(_cast(field.scene, dtype), field.calls))
        result, stages = ours.measure(), ours.stage_milliseconds()
        projection = [f"{stages[stage]:.3f}" for stage in ("project", "project backward")]
        rows.append((f"field, {dtype.__name__}", [*_times(result), *projection]))
    print_table(["forward, ms", "both, ms", "peak MB", "project, ms", "its backward, ms"], rows)


def _large_scenes(count: int = 32) -> None:
    field = WORKLOADS["field"]()

    @jax.jit
    def variant(scene: js.Gaussians, seed: jax.Array) -> js.Gaussians:
        shift = 0.02 * jax.random.normal(jax.random.key(seed), (3,))
        return _cast(changed(scene, means=scene.means + shift), jnp.float16)

    scenes = jax.jit(jax.vmap(variant, (None, 0)))(field.scene, jnp.arange(count))
    cameras = js.stack(field.calls * (count // len(field.calls)))
    draw = jax.jit(lambda scene, camera: js.render(scene, camera).image)
    draw_all = jax.jit(jax.vmap(draw))
    last = draw(jax.tree.map(lambda leaf: leaf[-1], scenes), field.calls[-1])
    scratch = draw_all.lower(scenes, cameras).compile().memory_analysis().temp_size_in_bytes
    each = milliseconds(functools.partial(draw_all, scenes), [cameras]) / count
    alone = milliseconds(functools.partial(draw, field.scene), field.calls)
    is_equal = bool(jnp.array_equal(draw_all(scenes, cameras)[-1], last))
    print_table(
        ["ms per scene", "one float32 scene, ms", "temporaries, MB", "last picture equals its own"],
        [
            (
                f"{count} scenes",
                [f"{each:.2f}", f"{alone:.2f}", f"{scratch / 1e6:,.0f}", str(is_equal)],
            )
        ],
    )


if __name__ == "__main__":
    print(jax.devices()[0].device_kind)
    _predicted_scenes()
    _channels()
    _half_precision()
    _large_scenes()
