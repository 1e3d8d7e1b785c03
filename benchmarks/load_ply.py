"""Times `js.io.load` on a large PLY file against reading its bytes, and measures its memory.

    python benchmarks/load_ply.py [--gigabytes 1] [--repeats 5] [--folder DIR]

Each measurement runs in a fresh process with the file in the page cache, where reading is fastest
and the comparison hardest. Memory is the peak resident size of the whole process.
"""

import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
import tyro

import jax_splat as js
from jax_splat.io import load, save

_Result = TypeVar("_Result")

# 62 floats: degree 3, with normals.
_ROW_BYTES = 248


def write_scene(path: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    shapes = [(3,), (3,), (4,), (), (3,), (15, 3)]
    *geometry, base, rest = (rng.standard_normal((count, *shape), np.float32) for shape in shapes)
    save(path, js.Gaussians(*geometry, colors=js.Harmonics(base, rest)))


def measure(task: Callable[[Path], object], path: Path) -> tuple[float, int]:
    """Seconds, and the process's peak bytes."""
    jax.block_until_ready(jax.device_put(0.0))  # Starting the backend is not part of loading.
    start = time.perf_counter()
    result = jax.block_until_ready(task(path))
    seconds = time.perf_counter() - start
    del result
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def in_fresh_process(function: Callable[..., _Result], *args: object) -> _Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main(gigabytes: float = 1.0, repeats: int = 5, folder: Path | None = None) -> None:
    tasks = {"Path.read_bytes": Path.read_bytes, "np.fromfile": np.fromfile, "js.io.load": load}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, "scene.ply")
        in_fresh_process(write_scene, path, round(gigabytes * 1e9 / _ROW_BYTES))
        size = path.stat().st_size
        # Interleaved, so that a busy machine slows all of them alike.
        rounds = [
            [in_fresh_process(measure, task, path) for task in tasks.values()]
            for _ in range(repeats)
        ]
    print(f"{size:,} bytes, {repeats} runs each")
    for name, runs in zip(tasks, zip(*rounds, strict=True), strict=True):
        seconds, peaks = zip(*runs, strict=True)
        print(
            f"{name:<16} median {statistics.median(seconds):.2f} s "
            f"({min(seconds):.2f} to {max(seconds):.2f}), peak {max(peaks) / size:.2f}× the file"
        )


if __name__ == "__main__":
    tyro.cli(main)
