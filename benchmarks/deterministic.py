"""What `Options(deterministic=True)` and a probe cost, and whether gradients repeat.

    python benchmarks/deterministic.py

Differences are relative L2 errors from the default mode's gradient, for the worst field.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from measure import cotangent_for, milliseconds, print_table, stage_milliseconds
from workloads import WORKLOADS, Workload

import jax_splat as js

_NAMES = ("blurry", "object")
_RUNS = 20
_SCALES = (1e-8, 1.0, 1e4)
# Whether each is deterministic, and whether it has a probe.
_MODES = {
    "default": (False, False),
    "deterministic": (True, False),
    "probe": (False, True),
    "deterministic probe": (True, True),
}


@functools.partial(jax.jit, static_argnums=(0, 1))
def _both(
    deterministic: bool, has_probe: bool, scene: js.Gaussians, cotangent: Any, camera: js.Camera
) -> Any:
    def draw(scene: js.Gaussians, probe: js.Probe | None) -> jax.Array:
        options = js.Options(deterministic=deterministic)
        return js.render(scene, camera, probe=probe, options=options).image

    image, pull_back = jax.vjp(draw, scene, js.Probe.zeros(scene.count) if has_probe else None)
    return image, pull_back(cotangent)


@jax.jit
def _fingerprint(gradients: Any) -> list[jax.Array]:
    """Integer sums of the bits, weighted by position, so that little has to leave the device."""
    words = [leaf.ravel().view(jnp.uint32) for leaf in jax.tree.leaves(gradients)]
    return [jnp.sum(bits * (2 * jnp.arange(bits.size, dtype=jnp.uint32) + 1)) for bits in words]


@jax.jit
def _difference(got: Any, wanted: Any, scale: float) -> jax.Array:
    def of_field(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.linalg.norm((a - b).ravel() / scale) / jnp.linalg.norm(b.ravel() / scale)

    return jnp.stack(jax.tree.leaves(jax.tree.map(of_field, got, wanted))).max()


def report(name: str, workload: Workload) -> None:
    cotangent, camera = cotangent_for((*workload.size, 3)), workload.calls[0]

    def gradients(mode: tuple[bool, bool], scale: float = 1.0) -> Any:
        return _both(*mode, workload.scene, scale * cotangent, camera)[1]

    columns, times = [], []
    for mode in _MODES.values():
        run = functools.partial(_both, *mode, workload.scene, cotangent)
        times.append(milliseconds(run, workload.calls))
        column = {"both, ms": f"{times[-1]:.3f}", "over default": f"{times[-1] / times[0]:.2f}"}
        prints = {np.array(_fingerprint(gradients(mode))).tobytes() for _ in range(_RUNS)}
        column[f"distinct gradients in {_RUNS} runs"] = str(len(prints))
        for scale in _SCALES:
            pair = (gradients(chosen, scale)[0] for chosen in (mode, _MODES["default"]))
            column[f"difference at {scale:g}"] = f"{_difference(*pair, scale):.1e}"
        stages = stage_milliseconds(run, workload.calls)
        columns.append(column | {f"{stage}, ms": f"{ms:.3f}" for stage, ms in stages.items()})

    labels = dict.fromkeys(label for column in columns for label in column)
    rows = [(label, [column.get(label, "") for column in columns]) for label in labels]
    print_table([f"{name}, {mode}" for mode in _MODES], rows)


if __name__ == "__main__":
    print(jax.devices()[0].device_kind)
    for workload_name in _NAMES:
        report(workload_name, WORKLOADS[workload_name]())
