"""How time and memory on one GPU change with batching, capacity, padding and size.

python benchmarks/scaling.py
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from measure import Ours, milliseconds, print_table
from workloads import WORKLOADS, Workload, changed, ring, with_logit

import jax_splat as js


def _batching() -> None:
    batched = WORKLOADS["views"]()
    scene, cameras = batched.scene, batched.calls[0]
    singles = [jax.tree.map(lambda leaf, i=i: leaf[i], cameras) for i in range(batched.batch[0])]
    whole, each = Ours(batched).measure(), Ours(Workload(scene, singles)).measure()

    project, project_all = jax.jit(js.project), jax.jit(jax.vmap(js.project, (None, 0)))
    forward = milliseconds(functools.partial(project_all, scene), [cameras])
    forward_each = milliseconds(functools.partial(project, scene), singles)

    # The backward pass reads the forward pass's radii, so those are made beforehand.
    def pull_back_of(project: Callable[..., js.Splats], camera: js.Camera) -> tuple[Any, Any]:
        splats, pull_back = jax.vjp(
            lambda s: eqx.filter(project(s, camera), eqx.is_inexact_array), scene
        )
        return pull_back, splats

    run = jax.jit(lambda call: call[0](call[1]))
    backward = milliseconds(run, [pull_back_of(project_all, cameras)])
    single = pull_back_of(project, singles[0])
    backward_each = milliseconds(run, [single])
    add = jax.jit(lambda total, call: jax.tree.map(jnp.add, total, run(call)[0]))
    summed_each = milliseconds(functools.partial(add, scene), [single])

    views = len(singles)
    rows = {
        "render, forward": (whole.forward_ms, views * each.forward_ms),
        "render, both": (whole.both_ms, views * each.both_ms),
        "project, forward": (forward, views * forward_each),
        "project, backward": (backward, views * summed_each),
        "the same, if the loop did not add up its gradients": (backward, views * backward_each),
    }
    print_table(
        ["vmap, ms", "loop, ms", "gain"],
        [(name, [f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}×"]) for name, (a, b) in rows.items()],
    )


def _cliffs() -> None:
    base = WORKLOADS["object"]()
    scene = base.scene
    capacity = js.plan(scene.count, 1080, 1920).capacity
    noise = 1e-3 * jax.random.normal(jax.random.key(0), (10, scene.count, 3))
    copies = [changed(scene, means=scene.means + shift) for shift in noise]
    cases = {
        "object": base,
        "8× the capacity": dataclasses.replace(base, options=js.Options(capacity=8 * capacity)),
        "as many rows again, invisible": Workload(
            js.concatenate([scene, with_logit(scene, -30)]), base.calls
        ),
        "as many rows again, visible": Workload(js.concatenate(copies[:2]), base.calls),
        "10× the Gaussians": Workload(js.concatenate(copies), base.calls),
        "10× the pixels": Workload(scene, ring(height=3415, width=6072, focal=4427)),
    }
    results = {name: dataclasses.astuple(Ours(case).measure()) for name, case in cases.items()}

    def cells(result: tuple[float, ...]) -> list[str]:
        scaled = zip(result, results["object"], (1, 1, 1e-6), (3, 3, 0), strict=True)
        return [f"{unit * x:,.{digits}f} ({x / first:.2f}×)" for x, first, unit, digits in scaled]

    print_table(
        ["forward, ms", "both, ms", "peak MB"], [(name, cells(r)) for name, r in results.items()]
    )


if __name__ == "__main__":
    print(jax.devices()[0].device_kind)
    _batching()
    _cliffs()
