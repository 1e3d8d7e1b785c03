"""The memory and the step time of a preset with many Gaussians, on bonsai, with JAX held to 20 GB.

python benchmarks/large_training.py
"""

import argparse
import os
import subprocess
import time

import jax
from workloads import shared_folder, standard_recipe

import jax_splat as js


def _limit_jax(gigabytes: float) -> None:
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits", "--id=0"]
    total = int(subprocess.check_output(query)) * 2**20
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = str(1e9 * gigabytes / total)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gaussians", type=int, default=20_000_000)
    parser.add_argument("--gigabytes", type=float, default=20)
    parser.add_argument("--steps", type=int, default=800)
    flags = parser.parse_args()
    _limit_jax(flags.gigabytes)

    capture, marks = js.io.load_capture(shared_folder("data/captures/bonsai")), []
    recipe = standard_recipe(flags.steps, flags.gaussians)
    js.train.fit(capture, recipe, report=lambda at: marks.append((at, time.perf_counter())))
    (before, start), (last, end) = marks[-2:]
    device = jax.devices()[0]
    limit, peak = (device.memory_stats()[key] for key in ("bytes_limit", "peak_bytes_in_use"))
    print(f"{device.device_kind}, limited to {limit / 1e9:.1f} GB")
    print(f"{last.count:,} Gaussians opaque enough to draw, loss {last.loss:.4f}")
    print(f"{1e3 * (end - start) / (last.step - before.step):.1f} ms a step, at the end")
    print(f"peak {peak / 1e9:.2f} GB with the photos: {peak / flags.gaussians:.0f} bytes a slot")


if __name__ == "__main__":
    main()
