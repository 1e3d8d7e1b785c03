"""Time, memory and time per stage of jax-splat on a workload."""

import collections
import dataclasses
import functools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
from workloads import Workload

import jax_splat as js

# The first name that a kernel's name contains is its stage.
_STAGES = {
    "project_backward_kernel": "project backward",
    "blend_backward_kernel": "blend backward",
    "project_tangent_kernel": "project tangent",
    "blend_tangent_kernel": "blend tangent",
    "MarkListedArguments": "mark",
    "contribution_kernel": "contributions",
    "pick_kernel": "pick",
    "IntegerSums": "integers to floats",
    "FoldArguments": "camera parts",
    "SumViewsArguments": "camera parts",
    "ProbeArguments": "probe",
    "project_kernel": "project",
    "survey_kernel": "survey",
    "entries_kernel<false>": "count",
    "lay_out_kernel": "lay out",
    "entries_kernel<true>": "write lists",
    "split_kernel": "split",
    "sort_kernel": "sort",
    "blend_kernel": "blend",
    "AdditivePackArguments": "pack",
    "additive_backward_kernel": "gather",
    "adam_kernel": "Adam",
    "window_kernel": "SSIM",
    "ClearMoments": "clear",
    "emset": "clear",
    "MemcpyH2D": "upload",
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
    rounds: int = 5,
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


def print_table(names: Sequence[str], rows: Iterable[tuple[str, Sequence[str]]]) -> None:
    print("\n| | " + " | ".join(names) + " |\n" + "|---" * (len(names) + 1) + "|")
    for label, cells in rows:
        print(f"| {label} | " + " | ".join(cells) + " |")


def cotangent_for(shape: tuple[int, ...]) -> jax.Array:
    return jax.random.normal(jax.random.key(0), shape)


def stage_of(kernel_name: str) -> str:
    return next((stage for part, stage in _STAGES.items() if part in kernel_name), "other")


def stage_milliseconds(run: Callable[[Any], Any], calls: Sequence[Any]) -> dict[str, float]:
    """GPU time per call of each stage, from JAX's profiler."""
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            for call in calls:
                jax.block_until_ready(run(call))
        return stages_in_trace(folder, len(calls))


def stages_in_trace(folder: str, calls: int) -> dict[str, float]:
    totals: dict[str, float] = collections.defaultdict(float)
    profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    for plane in profile.planes:
        for line in plane.lines if plane.name.startswith("/device:GPU") else ():
            # A kernel may start early and wait, so its time counts from the previous one's end.
            ended = 0.0
            events = line.events if line.name.startswith("Stream") else ()
            for event in sorted(events, key=lambda event: event.end_ns):
                busy = event.end_ns - max(event.start_ns, ended)
                totals[stage_of(event.name)] += busy / 1e6 / calls
                ended = event.end_ns
    return dict(totals)


class Ours:
    """The jitted forward pass, and forward plus backward, through the public `render`.

    `draw(scene, cameras, **keywords)` stands in for `render` mapped over the workload's batch.
    """

    def __init__(self, workload: Workload, draw: Callable[..., js.Rendering] | None = None) -> None:
        def forward(scene: js.Gaussians, camera: js.Camera) -> Any:
            keywords = {"options": workload.options, "depth": workload.depth}
            mapped = functools.partial(draw or js.render, **keywords)
            if workload.batch and not draw:
                mapped = jax.vmap(mapped, (None, 0))
            if workload.scene.means.ndim > 2:
                mapped = jax.vmap(mapped)
            out = mapped(scene, camera)
            return out.image if out.depth is None else (out.image, out.depth)

        def both(scene: js.Gaussians, camera: js.Camera, cotangent: Any) -> Any:
            pictures, pull_back = jax.vjp(lambda s: forward(s, camera), scene)
            return pictures, pull_back(cotangent)

        self.workload = workload
        shapes = jax.eval_shape(forward, workload.scene, workload.calls[0])
        self.cotangent = jax.tree.map(lambda shape: cotangent_for(shape.shape), shapes)
        self._forward, self._both = jax.jit(forward), jax.jit(both)

    def forward(self, camera: js.Camera) -> Any:
        return self._forward(self.workload.scene, camera)

    def both(self, camera: js.Camera) -> Any:
        return self._both(self.workload.scene, camera, self.cotangent)

    def temporary_bytes(self) -> int:
        """XLA's temporaries when only the gradient is returned, as in a training step."""
        memory = self._memory(jax.jit(lambda *arguments: self._both(*arguments)[1]))
        return memory.temp_size_in_bytes

    def measure(self) -> Result:
        memory = self._memory(self._both)
        return Result(
            milliseconds(self.forward, self.workload.calls),
            milliseconds(self.both, self.workload.calls),
            memory.temp_size_in_bytes + memory.output_size_in_bytes,
        )

    def stage_milliseconds(self) -> dict[str, float]:
        return stage_milliseconds(self.both, self.workload.calls * 3)

    def _memory(self, jitted: Any) -> Any:
        lowered = jitted.lower(self.workload.scene, self.workload.calls[0], self.cotangent)
        return lowered.compile().memory_analysis()
