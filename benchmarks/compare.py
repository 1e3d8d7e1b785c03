"""jax-splat beside gsplat 1.5.3 on one GPU: time, peak memory, time per stage and the pictures.

    python benchmarks/compare.py [--workloads object field] [--output FOLDER]

The folder gets `results.json` and the chart `speed.png`.
"""

import os

# JAX and torch share the card.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import dataclasses
import json
import statistics
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tyro
from chart import draw_chart
from measure import Ours, print_table
from peer import Gsplat
from workloads import WORKLOADS, Workload

import jax_splat as js


def _compare(workload: Workload) -> dict[str, Any]:
    ours = Ours(workload)
    theirs = Gsplat(workload, ours.cotangent)
    errors = [
        float(jnp.mean((ours.forward(camera) - theirs.image(call)) ** 2))
        for call, camera in enumerate(workload.calls)
    ]
    gradient, their_gradient = ours.both(workload.calls[0])[1][0].means, theirs.mean_gradient(0)
    views, height, width = int(np.prod(workload.batch)), *workload.size
    plan = js.plan(workload.scene.count, height, width, views=views)
    return {
        "ours": dataclasses.asdict(ours.measure()),
        "gsplat": dataclasses.asdict(theirs.measure()),
        "psnr": float(-10 * np.log10(max(errors))),
        "gradient_error": float(
            jnp.linalg.norm(gradient - their_gradient) / jnp.linalg.norm(their_gradient)
        ),
        "temporary_bytes": ours.temporary_bytes(),
        "planned_bytes": plan.residual_bytes + plan.scratch_bytes,
        "allowed_bytes": views * (160 * workload.scene.count + 64 * height * width) + 32 * 10**6,
        "stages": ours.stage_milliseconds(),
    }


def _print_results(results: dict[str, dict[str, Any]]) -> None:
    def times(side: dict[str, float]) -> str:
        return f"{side['forward_ms']:.2f} / {side['both_ms']:.2f}"

    def ratio(result: dict[str, Any], key: str) -> str:
        return f"{result['gsplat'][key] / result['ours'][key]:.1f}×"

    cells = {
        "jax-splat, ms forward / both": lambda r: times(r["ours"]),
        "gsplat, ms forward / both": lambda r: times(r["gsplat"]),
        "speed over gsplat": lambda r: f"{ratio(r, 'forward_ms')} / {ratio(r, 'both_ms')}",
        "jax-splat, peak MB": lambda r: f"{r['ours']['peak_bytes'] / 1e6:,.0f}",
        "gsplat, peak MB": lambda r: f"{r['gsplat']['peak_bytes'] / 1e6:,.0f}",
        "temporaries / planned / bound, MB": lambda r: " / ".join(
            f"{r[f'{kind}_bytes'] / 1e6:,.0f}" for kind in ("temporary", "planned", "allowed")
        ),
        "lowest PSNR against gsplat, dB": lambda r: f"{r['psnr']:.0f}",
        "gradient of means, relative difference": lambda r: f"{r['gradient_error']:.0e}",
    }
    names, values = list(results), list(results.values())
    print_table(names, ((label, [cell(r) for r in values]) for label, cell in cells.items()))
    of_playbot = [result for name, result in results.items() if name != "bonsai"]
    for key in ("forward_ms", "both_ms") if of_playbot else ():
        mean = statistics.geometric_mean(r["gsplat"][key] / r["ours"][key] for r in of_playbot)
        print(f"Geometric mean without bonsai, {key.removesuffix('_ms')}: {mean:.2f}×")
    stages = dict.fromkeys(stage for result in values for stage in result["stages"])
    print_table(
        names, ((f"{s}, ms", [f"{r['stages'].get(s, 0):.3f}" for r in values]) for s in stages)
    )


def main(workloads: tuple[str, ...] = tuple(WORKLOADS), output: Path | None = None) -> None:
    if unknown := set(workloads) - set(WORKLOADS):
        raise SystemExit(f"unknown workloads {sorted(unknown)}: choose from {list(WORKLOADS)}")
    card = jax.devices("gpu")[0].device_kind
    results = {name: _compare(WORKLOADS[name]()) for name in workloads}
    print(f"{card}, JAX {jax.__version__}")
    _print_results(results)
    if output:
        output.mkdir(parents=True, exist_ok=True)
        (output / "results.json").write_text(json.dumps({"card": card, **results}, indent=1))
        draw_chart(results, card, output / "speed.png")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
