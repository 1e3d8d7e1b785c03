"""The ray and surfel footprints on "object", beside the projected one and gsplat 1.5.3's.

python benchmarks/footprints.py [--no-gsplat]
"""

import os

# JAX and torch share the card.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import dataclasses
from collections.abc import Iterator

import jax
import tyro
from measure import Ours, print_table
from workloads import DISTORTION, Workload, playbot, ring

import jax_splat as js


def _rows(gsplat: bool) -> Iterator[tuple[str, list[str]]]:
    first = None
    for lens, distortion in {"pinhole": None, "distorted": DISTORTION}.items():
        cameras = [dataclasses.replace(camera, distortion=distortion) for camera in ring()]
        for footprint in ("projected", "ray", "surfel"):
            workload = Workload(playbot(), cameras, js.Options(footprint=footprint))
            ours = Ours(workload)
            own = ours.measure()
            first = first or own
            cells = [
                f"{own.forward_ms:.3f} / {own.both_ms:.3f}",
                f"{own.both_ms / first.both_ms:.2f}×",
            ]
            # Of the distorted cases, gsplat has a like for the ray footprint alone.
            if gsplat and (distortion is None or footprint == "ray"):
                from peer import Gsplat

                theirs = Gsplat(workload, ours.cotangent).measure()
                cells.append(f"{theirs.both_ms:.2f} ({theirs.both_ms / own.both_ms:.1f}×)")
            else:
                cells.append("")
            stages = sorted(ours.stage_milliseconds().items(), key=lambda item: -item[1])
            cells.append(", ".join(f"{name} {1e3 * ms:.0f}" for name, ms in stages if ms > 0.005))
            yield f"{footprint}, {lens}", cells


def main(gsplat: bool = True) -> None:
    print(jax.devices()[0].device_kind)
    names = ["ms, forward / both", "over the first", "gsplat, ms both", "stages, µs"]
    print_table(names, _rows(gsplat))


if __name__ == "__main__":
    tyro.cli(main)
