"""The presets' scores and times on bonsai, beside gsplat's MCMC trainer, and the chart of both.

python benchmarks/presets.py --seeds 3 --gsplat 7000 30000 --chart training.png

Each of our runs is the whole command, with an empty compilation cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from chart import draw_training_chart
from measure import print_table
from workloads import shared_folder

import jax_splat as js

Metrics = dict[str, Any]


def trained(capture: Path, *flags: object) -> Metrics:
    """The run's `metrics.json`, with the whole command's time as `seconds`."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jax_splat.cli", "train", capture, "-o", f"{folder}/out"]
        cold, start = os.environ | {"XDG_CACHE_HOME": folder}, time.monotonic()
        subprocess.run([*command, *map(str, flags)], env=cold, check=True)
        seconds = time.monotonic() - start
        return js.train.RunFolder(f"{folder}/out").metrics() | {"seconds": seconds}


def trained_by_gsplat(capture: js.io.Capture, steps: int, budget: int) -> Metrics:
    from peer_training import train

    scene, seconds = train(capture, steps, budget)
    scores = list(js.train.evaluate(scene, capture))
    means = {name: fmean(getattr(score, name) for score in scores) for name in ("psnr", "ssim")}
    return means | {"steps": steps, "gaussians": scene.count, "stepping_seconds": seconds}


def _row(runs: list[Metrics]) -> list[str]:
    def mean(key: str, form: str) -> str:
        return format(fmean(run[key] for run in runs), form) if key in runs[0] else ""

    by_seed = ", ".join(f"{run['psnr']:.2f}" for run in runs)
    sizes = [mean(key, ",.0f") for key in ("steps", "gaussians")]
    times = [mean(key, ".1f") for key in ("stepping_seconds", "seconds")]
    return [*sizes, f"{mean('psnr', '.2f')} ({by_seed})", mean("ssim", ".4f"), *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presets", nargs="*", default=["quick", "standard", "best"])
    parser.add_argument("--seeds", type=int, default=1, help="how many runs of each preset")
    parser.add_argument("--gsplat", nargs="*", type=int, default=[], metavar="STEPS")
    parser.add_argument("--chart", type=Path)
    flags = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # torch needs room too.

    folder = shared_folder("data/captures/bonsai")
    ours = {
        name: [trained(folder, "--preset", name, "--seed", seed) for seed in range(flags.seeds)]
        for name in flags.presets
    }
    capture, theirs = js.io.load_capture(folder), {}
    for steps in flags.gsplat:
        theirs[f"{steps:,} steps"] = [run := trained_by_gsplat(capture, steps, 1_000_000)]
        print(json.dumps(run), flush=True)
    rows = ours | {f"gsplat, {name}": runs for name, runs in theirs.items()}
    names = ["steps", "Gaussians", "PSNR (by seed)", "SSIM", "stepping, s", "whole command, s"]
    print_table(names, [(name, _row(runs)) for name, runs in rows.items()])
    if flags.chart:
        draw_training_chart({"jax-splat": ours, "gsplat 1.5.3, MCMC": theirs}, flags.chart)


if __name__ == "__main__":
    main()
