"""The CPU kernels on one view of "object", by vector width and cores, and on small images.

    python benchmarks/cpu.py

XLA sizes its thread pool at start-up, so each number of cores gets its own process. Linux only.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

os.environ["JAX_PLATFORMS"] = "cpu"

from measure import Ours, milliseconds, print_table
from workloads import Workload, playbot, ring

import jax_splat as js
from jax_splat._ffi import native


def _measure(cores: int, widths: list[int]) -> list[tuple[str, list[str]]]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    large = Ours(Workload(playbot(), ring()[1:2]))
    small_cameras = js.stack(ring(64, height=32, width=32, focal=25))
    small = Ours(Workload(js.select(playbot(), slice(None, None, 100)), [small_cameras]))
    rows = []
    for lanes in widths:
        native.cpu().use_lanes(lanes)
        runs = (large.forward, large), (large.both, large), (small.both, small)
        times = [milliseconds(run, side.workload.calls) for run, side in runs]
        rows.append((f"cores {cores}, lanes {lanes}", [f"{time:,.1f}" for time in times]))
    return rows


def main() -> None:
    available, widths = len(os.sched_getaffinity(0)), native.cpu().supported_lanes()
    rows = []
    for cores in sorted({1, min(2, available), available}):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rows += process.submit(
                _measure, cores, widths if cores == available else widths[:1]
            ).result()
    print_table(["forward, ms", "both, ms", "64 views of 32×32, both, ms"], rows)


if __name__ == "__main__":
    main()
