"""`jax-splat demo`: makes a capture of a generated scene, and trains on it."""

import itertools
import os
from pathlib import Path
from typing import Annotated

import tyro

import jax_splat as js
from jax_splat._base.text import printable
from jax_splat.cli._commands.train import train
from jax_splat.cli._demo_capture import write_capture
from jax_splat.cli._flags import Switch

_FOLDER = "jax-splat-demo"
_COUNT = 12_000
_BACKGROUND = "#12141c"


def demo(
    *,
    output: Annotated[Path | None, tyro.conf.arg(aliases=["-o"], metavar="FOLDER")] = None,
    steps: int = 1500,
    overwrite: Switch = False,
) -> None:
    """Make pictures of a generated scene and train on them. Downloads nothing.

    Args:
        output: The folder for the pictures and the run. By default a new one, here.
        steps: Of training.
        overwrite: Replaces the pictures and the run that the folder holds.
    """
    js.train.Settings(steps=steps)  # Refuses a bad number before anything is written.
    folder = _unused_folder() if output is None else output
    capture = folder / "demo-capture"
    if not overwrite and any(map(os.path.lexists, (capture, folder / "run.json"))):
        raise ValueError(f"{folder} holds a run: pass --overwrite, or choose another folder.")
    js.train.RunFolder(folder).check_can_start(overwrite=overwrite)
    print(f"Drawing a generated scene into {printable(capture)}", flush=True)
    write_capture(capture)
    train(
        capture,
        output=folder,
        steps=steps,
        max_gaussians=_COUNT,
        degree=0,  # The scene's light is baked in.
        background=_BACKGROUND,
        overwrite=overwrite,
    )


def _unused_folder() -> Path:
    names = itertools.chain([_FOLDER], (f"{_FOLDER}-{number}" for number in itertools.count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))
