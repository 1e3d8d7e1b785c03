"""Small calls, where fixed costs decide: 1,000 Gaussians at 64×64, compiled, batched and eager.

    python benchmarks/small.py

Where the wall time is far above the kernels' own, the host is what bounds a call.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from measure import milliseconds, print_table, stage_milliseconds
from workloads import playbot, ring

import jax_splat as js

_BATCH = 4096


def _forward(scene: js.Gaussians, camera: js.Camera) -> jax.Array:
    return js.render(scene, camera).image


def _both(scene: js.Gaussians, camera: js.Camera) -> Any:
    image, pull_back = jax.vjp(lambda s: _forward(s, camera), scene)
    return image, pull_back(image)


def _cells(run: Callable[..., Any], scene: js.Gaussians, camera: js.Camera) -> list[str]:
    wall = milliseconds(lambda c: run(scene, c), [camera])
    stages = stage_milliseconds(lambda c: run(scene, c), [camera] * 5)
    longest = max(stages, key=lambda stage: stages[stage])
    kernels = f"{1e3 * sum(stages.values()):,.0f} ({longest} {1e3 * stages[longest]:,.0f})"
    return [f"{1e3 * wall:,.0f}", kernels]


def main() -> None:
    one = js.select(playbot(), slice(None, None, 500)), ring(height=64, width=64, focal=50)[0]
    many = jax.tree.map(lambda leaf: jnp.stack([leaf]).repeat(_BATCH, axis=0), one)
    cases = {
        "under `jit`": (jax.jit, one),
        f"{_BATCH:,} of them under `vmap`": (lambda f: jax.jit(jax.vmap(f)), many),
        "eager": (lambda f: f, one),
    }
    rows = [
        (name, [cell for f in (_forward, _both) for cell in _cells(wrap(f), *arguments)])
        for name, (wrap, arguments) in cases.items()
    ]
    print(jax.devices()[0].device_kind)
    print_table(["forward, µs", "in kernels", "both, µs", "in kernels"], rows)


if __name__ == "__main__":
    main()
