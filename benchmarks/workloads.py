"""The scenes and cameras that the benchmarks draw. docs/performance.md describes each."""

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jax_splat as js

_SHARED = Path(os.environ.get("JAX_SPLAT_SHARED", Path(__file__).resolve().parents[2] / "shared"))
DISTORTION = (-0.05, 0.02, 0.001, -0.001, 0.005, 0.01, -0.005, 0.002)


@dataclasses.dataclass(frozen=True)
class Workload:
    scene: js.Gaussians  # Or a stack of scenes, each with its own cameras.
    calls: list[js.Camera]  # One camera, or one stack of cameras, for each call.
    options: js.Options = dataclasses.field(default_factory=js.Options)
    depth: str | None = None

    @property
    def batch(self) -> tuple[int, ...]:
        return self.calls[0].focal.shape[:-1]

    @property
    def size(self) -> tuple[int, int]:
        return self.calls[0].height, self.calls[0].width


def shared_folder(name: str) -> Path:
    if not (folder := _SHARED / name).is_dir():
        raise SystemExit(f"no {folder}: set JAX_SPLAT_SHARED to the folder with the test data")
    return folder


def standard_recipe(steps: int, max_gaussians: int, **fields: Any) -> js.train.Recipe:
    """As `jax-splat train` runs with these flags."""
    preset = js.train.Recipe.preset("standard")
    return dataclasses.replace(preset, steps=steps, max_gaussians=max_gaussians, **fields)


@functools.cache
def playbot() -> js.Gaussians:
    """500,000 trained Gaussians, with harmonics padded to degree 3."""
    scene = js.io.load(shared_folder("data/scenes/playbot"))
    rest = scene.colors.rest
    padded = jnp.pad(rest, ((0, 0), (0, 15 - rest.shape[1]), (0, 0)))
    return eqx.tree_at(lambda s: s.colors.rest, scene, padded)


def ring(
    count: int = 8,
    radius: float = 1.6,
    elevation: float = -0.9,
    target_y: float = -0.3,
    height: int = 1080,
    width: int = 1920,
    focal: float = 1400,
) -> list[js.Camera]:
    fov = np.degrees(2 * np.arctan(height / 2 / focal))
    eyes = [
        (radius * np.sin(angle), elevation, radius * np.cos(angle))
        for angle in 2 * np.pi * np.arange(count) / count
    ]
    aim = functools.partial(js.Camera.look_at, fov_degrees=fov, height=height, width=width)
    return [aim(eye, (0, target_y, 0), (0, -1, 0)) for eye in eyes]


def changed(scene: js.Gaussians, **fields: jax.Array) -> js.Gaussians:
    return eqx.tree_at(
        lambda s: [getattr(s, name) for name in fields], scene, list(fields.values())
    )


def with_logit(scene: js.Gaussians, logit: float) -> js.Gaussians:
    return changed(scene, opacity_logits=jnp.full(scene.count, logit, jnp.float32))


def _field() -> Workload:
    scene = playbot()
    shifts = [jnp.array([2.0 * i, 0, 2.0 * j]) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    copies = js.concatenate(changed(scene, means=scene.means + shift) for shift in shifts)
    return Workload(copies, ring(radius=3.6, elevation=-1.6, target_y=0.3))


def _blurry() -> Workload:
    scene = js.select(playbot(), slice(None, None, 5))
    return Workload(
        with_logit(changed(scene, log_scales=scene.log_scales + jnp.log(8.0)), -2.2), ring()
    )


def _veiled() -> Workload:
    # At opacity 0.0067 a footprint reaches one standard deviation: 5 units, past every corner.
    veils = with_logit(js.select(playbot(), slice(None, None, 100)), -5.0)
    veils = changed(veils, log_scales=jnp.full_like(veils.log_scales, np.log(5.0)))
    return Workload(js.concatenate([playbot(), veils]), ring())


def _shuffled() -> Workload:
    order = np.random.default_rng(0).permutation(playbot().count)
    return Workload(js.select(playbot(), order), ring())


def _bonsai() -> Workload:
    capture = js.io.load_capture(shared_folder("data/captures/bonsai"))
    scene = js.train.fit(capture, js.train.Recipe(7000, 500_000)).compact_scene()
    views = capture.views[:: len(capture.views) // 8][:8]
    return Workload(jax.device_put(scene), [jax.device_put(view.camera) for view in views])


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "object": lambda: Workload(playbot(), ring()),
    "field": _field,
    "blurry": _blurry,
    "views": lambda: Workload(playbot(), [js.stack(ring(32, height=512, width=512, focal=400))]),
    "tiny": lambda: Workload(playbot(), ring(focal=24)),
    "veiled": _veiled,
    "4k": lambda: Workload(playbot(), ring(height=2160, width=3840, focal=2800)),
    "shuffled": _shuffled,
    "bonsai": _bonsai,
}
