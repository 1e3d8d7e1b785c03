"""What real lenses, tangents and weights cost on "object", over the plain render.

python benchmarks/features.py [lenses] [tangents] [weights]
"""

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from measure import cotangent_for, milliseconds, print_table, stage_milliseconds
from workloads import DISTORTION, playbot, ring

import jax_splat as js

_Function = Callable[..., Any]
# A hand-held camera: 2 cm and about a degree while a frame is read.
_SHUTTER = (0.02, 0.005, 0.005, 0.01, 0.02, 0.005)


def _time(function: _Function, cameras: list[js.Camera], *more: Any) -> tuple[float, str]:
    """With its longest stages, in microseconds."""
    jitted = jax.jit(function)

    def run(camera: js.Camera) -> Any:
        return jitted(playbot(), camera, *more)

    time = milliseconds(run, cameras)
    stages = sorted(stage_milliseconds(run, cameras).items(), key=lambda item: -item[1])
    return time, ", ".join(f"{name} {1e3 * ms:.0f}" for name, ms in stages if ms > 0.003)


def _print(results: dict[str, tuple[float, str]]) -> None:
    first = next(iter(results.values()))[0]
    rows = [(name, [f"{ms:.3f} ({ms / first:.2f}×)", s]) for name, (ms, s) in results.items()]
    print_table(["ms", "stages, µs"], rows)


def _image(scene: js.Gaussians, camera: js.Camera) -> jax.Array:
    return js.render(scene, camera).image


def lenses() -> None:
    def with_scene_gradient(scene: js.Gaussians, camera: js.Camera, cotangent: jax.Array) -> Any:
        image, pull_back = jax.vjp(functools.partial(_image, camera=camera), scene)
        return image, pull_back(cotangent)

    def with_all_gradients(scene: js.Gaussians, camera: js.Camera, cotangent: jax.Array) -> Any:
        image, pull_back = jax.vjp(_image, scene, camera)
        return image, pull_back(cotangent)

    changes: dict[str, dict[str, Any]] = {
        "pinhole": {},
        "distorted": {"distortion": DISTORTION},
        "rolling shutter": {"shutter": _SHUTTER},
        "both": {"distortion": DISTORTION, "shutter": _SHUTTER},
        "distorted fisheye": {"model": "fisheye", "distortion": (0.3, 0.1, 0.0, 0.0)},
        "equirectangular": {"model": "equirectangular"},
    }
    cameras = {name: [dataclasses.replace(c, **x) for c in ring()] for name, x in changes.items()}
    cotangent = cotangent_for((1080, 1920, 3))
    _print({f"{name}, forward": _time(_image, own) for name, own in cameras.items()})
    for label, both in {"scene": with_scene_gradient, "all": with_all_gradients}.items():
        _print({f"{name}, {label}": _time(both, own, cotangent) for name, own in cameras.items()})


def tangents() -> None:
    def one(scene: js.Gaussians, camera: js.Camera, tangent: js.Gaussians) -> Any:
        return jax.jvp(functools.partial(_image, camera=camera), (scene,), (tangent,))

    def of_pose(scene: js.Gaussians, camera: js.Camera) -> Any:
        def push(twist: jax.Array) -> Any:
            return jax.jvp(lambda x: _image(scene, camera.moved(x)), (jnp.zeros(6),), (twist,))

        return jax.vmap(push, out_axes=(None, 0))(np.eye(6, dtype=np.float32))

    tangent = jax.tree.map(lambda leaf: cotangent_for(leaf.shape), playbot())
    _print(
        {
            "the image": _time(_image, ring()),
            "with one tangent of every field": _time(one, ring(), tangent),
            "with the pose's six tangents": _time(of_pose, ring()),
        }
    )


def weights() -> None:
    functions = {"render": _image, "contributions": js.contributions}
    functions |= {f"pick, count={n}": functools.partial(js.pick, count=n) for n in (1, 4)}
    _print({name: _time(function, ring()) for name, function in functions.items()})


if __name__ == "__main__":
    print(jax.devices()[0].device_kind)
    for table in (lenses, tangents, weights):
        if table.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            table()
