"""`jax-splat demo`: makes pictures of a scene, and fits fresh Gaussians to them."""

import itertools
import os
from pathlib import Path
from typing import Annotated

import jax
import numpy as np
import tyro
from jaxtyping import Float
from PIL import Image, ImageDraw, ImageFont

import jax_splat as js
from jax_splat._framing import directions, unit_vector
from jax_splat.cli._demo_scene import knot_on_plate
from jax_splat.cli._output import check_can_write
from jax_splat.cli._pictures import Destination, Frame, to_bytes
from jax_splat.cli._progress import progress_bar
from jax_splat.cli._text import printable

_FOLDER = "jax-splat-demo"
_COUNT = 12_000
_SIDE = 192
_TRAINING_VIEWS = 60
_SCENE_RADIUS = 1.25
_REPORTS = 10


def demo(
    *,
    output: Annotated[Path | None, tyro.conf.arg(aliases=["-o"], metavar="FOLDER")] = None,
    steps: int = 1000,
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False,
) -> None:
    """Make pictures of a generated scene and fit fresh Gaussians to them. Downloads nothing.

    Args:
        output: The folder for fitted.ply and comparison.png. By default a new one, here.
        steps: Of the optimiser.
        overwrite: Replaces those two files if they exist.
    """
    if not 1 <= steps <= 10**9:
        raise ValueError(f"--steps is {steps}: pass a number from 1 to {10**9:,}.")
    # Here, so that the other commands start without loading optax.
    from jax_splat.cli._demo_fit import fit, grey_cloud, mean_psnr, render_views

    folder = _unused_folder() if output is None else output
    scene_path, picture_path = folder / "fitted.ply", folder / "comparison.png"
    if os.path.lexists(folder) and not folder.is_dir():
        raise ValueError(f"{folder} is not a folder: choose another name.")
    folder.mkdir(parents=True, exist_ok=True)
    for path in (scene_path, picture_path):
        check_can_write(path, overwrite=overwrite)

    # Steps of the golden angle spread the views evenly.
    index = np.arange(_TRAINING_VIEWS)
    training = _cameras(137.5 * index, 3 + 65 * index / _TRAINING_VIEWS)
    held_out = _cameras(np.array([20.0, 110, 200, 310]), np.array([18.0, 30, 24, 45]))
    truth = knot_on_plate()
    pictures, wanted = render_views(truth, training), render_views(truth, held_out)
    print(
        f"Fitting {_COUNT:,} Gaussians to {_TRAINING_VIEWS} pictures of {_SIDE}×{_SIDE} "
        f"on {jax.devices()[0].device_kind}, with {len(wanted)} more held out."
    )

    def report(step: int, scene: js.Gaussians) -> None:
        psnr = mean_psnr(render_views(scene, held_out), wanted)
        print(f"step {step:>{len(str(steps))}}  held-out PSNR {psnr:.1f} dB", flush=True)

    scene = start = grey_cloud(_COUNT, _SCENE_RADIUS)
    report(0, scene)
    with progress_bar() as bar:
        fitting = bar.track(fit(start, training, pictures, steps), steps, description="Fitting")
        for step, scene in enumerate(fitting, start=1):
            if step == steps or step % max(1, steps // _REPORTS) == 0:
                report(step, scene)

    js.io.save(scene_path, scene)
    columns = {"target": wanted, "fit": render_views(scene, held_out)}
    sheet = _side_by_side(
        {name: list(np.asarray(to_bytes(x[..., :3]))) for name, x in columns.items()}
    )
    Destination(picture_path).write(iter([sheet]))
    print(f"Wrote {printable(scene_path)} and {printable(picture_path)}")


def _unused_folder() -> Path:
    names = itertools.chain([_FOLDER], (f"{_FOLDER}-{number}" for number in itertools.count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))


def _cameras(azimuths: Float[np.ndarray, " V"], elevations: Float[np.ndarray, " V"]) -> js.Camera:
    eyes = 4.4 * directions(azimuths, elevations, "-y")
    up = unit_vector("-y")
    return js.Camera.look_at(eyes, (0.0, 0.1, 0.0), up, fov_degrees=32, height=_SIDE, width=_SIDE)


def _side_by_side(columns: dict[str, list[Frame]]) -> Frame:
    """Labelled pairs of pictures, two pairs to a row."""
    tiles = []
    for frames in zip(*columns.values(), strict=True):
        for name, frame in zip(columns, frames, strict=True):
            tile = Image.fromarray(frame)
            ImageDraw.Draw(tile).text((5, 3), name, fill="white", font=ImageFont.load_default(12))
            tiles.append(np.asarray(tile))
    return np.vstack([np.hstack(tiles[start : start + 4]) for start in range(0, len(tiles), 4)])
