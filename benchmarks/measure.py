"""Time, memory and time per stage of jax-splat on a workload."""

import collections
import dataclasses
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from workloads import Workload

import jax_splat as js

# The first name that a kernel's name contains is its stage.
_STAGES = {
    "project_backward_kernel": "project backward",
    "blend_backward_kernel": "blend backward",
    "project_kernel": "project",
    "survey_kernel": "survey",
    "entries_kernel<false>": "count",
    "lay_out_kernel": "lay out",
    "entries_kernel<true>": "write lists",
    "split_kernel": "split",
    "sort_kernel": "sort",
    "blend_kernel": "blend",
    "emset": "clear",
}


@dataclasses.dataclass(frozen=True)
class Result:
    """Memory is what forward plus backward holds beyond its inputs, results included."""

    forward_ms: float
    both_ms: float
    peak_bytes: int


def milliseconds(
    run: Callable[[Any], Any],
    calls: Sequence[Any],
    wait: Callable[[Any], Any] = jax.block_until_ready,
    rounds: int = 7,
    round_seconds: float = 0.03,
) -> float:
    """Wall time per call after warm-up: queue a round of calls, wait once, take the median."""

    def one_round(repeats: int) -> float:
        result, start = None, time.perf_counter()
        for call in list(calls) * repeats:
            result = run(call)
        wait(result)
        return (time.perf_counter() - start) / (repeats * len(calls))

    one_round(1)
    repeats = max(1, round(round_seconds / len(calls) / one_round(1)))
    return 1e3 * statistics.median(one_round(repeats) for _ in range(rounds))


def cotangent_for(workload: Workload) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(workload.image_shape, np.float32)


class Ours:
    """The jitted forward pass, and forward plus backward, through the public `render`."""

    def __init__(self, workload: Workload) -> None:
        def draw(scene: js.Gaussians, camera: js.Camera) -> jax.Array:
            return js.render(scene, camera, options=workload.options).image

        def both(scene: js.Gaussians, camera: js.Camera, cotangent: jax.Array) -> Any:
            image, pull_back = jax.vjp(lambda s: forward(s, camera), scene)
            return image, pull_back(cotangent)

        forward = jax.vmap(draw, (None, 0)) if workload.batch else draw
        self.workload = workload
        self._cotangent = jax.device_put(cotangent_for(workload))
        self._forward, self._both = jax.jit(forward), jax.jit(both)

    def forward(self, camera: js.Camera) -> jax.Array:
        return self._forward(self.workload.scene, camera)

    def both(self, camera: js.Camera) -> Any:
        return self._both(self.workload.scene, camera, self._cotangent)

    def memory(self) -> Any:
        lowered = self._both.lower(self.workload.scene, self.workload.calls[0], self._cotangent)
        return lowered.compile().memory_analysis()

    def measure(self) -> Result:
        memory = self.memory()
        return Result(
            milliseconds(self.forward, self.workload.calls),
            milliseconds(self.both, self.workload.calls),
            memory.temp_size_in_bytes + memory.output_size_in_bytes,
        )

    def stage_milliseconds(self) -> dict[str, float]:
        """GPU time per call of each stage, from JAX's profiler."""
        calls = self.workload.calls * 3
        totals: dict[str, float] = collections.defaultdict(float)
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder):
                for camera in calls:
                    jax.block_until_ready(self.both(camera))
            profile = jax.profiler.ProfileData.from_file(
                str(next(Path(folder).rglob("*.xplane.pb")))
            )
        for plane in profile.planes:
            for line in plane.lines if plane.name.startswith("/device:GPU") else ():
                for event in line.events if line.name.startswith("Stream") else ():
                    stage = next((s for part, s in _STAGES.items() if part in event.name), "other")
                    totals[stage] += event.duration_ns / 1e6 / len(calls)
        return dict(totals)
