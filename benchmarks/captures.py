"""The default preset against the plain recipe, on captures of other kinds than bonsai.

python benchmarks/captures.py
"""

import argparse
import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from measure import print_table
from workloads import playbot, ring, shared_folder

import jax_splat as js
from jax_splat.cli._demo_capture import write_capture
from jax_splat.cli._frames import render_frames


def _real(name: str, has_points: bool = True) -> js.io.Capture:
    capture = js.io.load_capture(shared_folder(f"data/captures/{name}"), undistort="auto")
    return capture if has_points else js.io.Capture(capture.views)


def _demo() -> js.io.Capture:
    with tempfile.TemporaryDirectory() as folder:
        write_capture(Path(folder))
        views = js.io.load_capture(folder).views
        return js.io.Capture(
            js.io.View.from_arrays(view.camera, view.image(), split=view.split) for view in views
        )


def _playbot() -> js.io.Capture:
    """As Blender's scenes come: RGBA from all around, and no points."""
    lens = {"height": 400, "width": 400, "focal": 480}
    rings = ring(37, 2.6, -0.7, **lens), ring(35, 2.3, -1.5, **lens), ring(27, 1.6, -2.3, **lens)
    cameras = [camera for each in rings for camera in each]
    frames = render_frames(playbot(), js.stack(cameras), None, js.Options())
    return js.io.Capture(map(js.io.View.from_arrays, cameras, frames))


CAPTURES: dict[str, Callable[[], js.io.Capture]] = {
    "seoul_bull": lambda: _real("seoul_bull"),
    "seattle_backyard": lambda: _real("seattle_backyard"),
    "seattle_backyard, no points": lambda: _real("seattle_backyard", has_points=False),
    "kerry_park": lambda: _real("kerry_park"),
    "demo": _demo,
    "playbot": _playbot,
}
_SETTINGS = {"standard": js.train.Settings(), "plain": js.train.Settings(strategy="mcmc")}


def _cell(capture: js.io.Capture, settings: js.train.Settings, seeds: int) -> str:
    runs = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            own = dataclasses.replace(settings, seed=seed)
            runs.append(js.train.run(capture, folder, own, quiet=True).metrics())
    keys = "psnr", "ssim", "stepping_seconds"
    psnr, ssim, seconds = np.mean([[run[key] for key in keys] for run in runs], axis=0)
    return f"{psnr:.2f} dB, SSIM {ssim:.3f}, {seconds:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--captures", nargs="+", choices=CAPTURES, default=list(CAPTURES))
    parser.add_argument("--recipes", nargs="+", choices=_SETTINGS, default=list(_SETTINGS))
    parser.add_argument("--seeds", type=int, default=1)
    flags = parser.parse_args()
    rows = []
    for name in flags.captures:
        capture = CAPTURES[name]()
        rows.append((name, [_cell(capture, _SETTINGS[own], flags.seeds) for own in flags.recipes]))
    print(jax.devices()[0].device_kind)
    print_table(flags.recipes, rows)


if __name__ == "__main__":
    main()
