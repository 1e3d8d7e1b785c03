"""`jax-splat eval`: how well a scene matches a capture's photos."""

import contextlib
import dataclasses
import json as json_module
from pathlib import Path
from typing import Annotated

import tyro

import jax_splat as js
from jax_splat.cli._flags import Color, Count, Factor, Switch, antialiasing, color_code
from jax_splat.cli._offsets import load_in_frame
from jax_splat.cli._output import check_new_folder, write_json
from jax_splat.cli._run_folder import RunFolder
from jax_splat.cli._settings import Settings
from jax_splat.cli._text import printable


def evaluate(
    scene: Annotated[Path, tyro.conf.arg(metavar="SCENE")],
    capture: Annotated[Path, tyro.conf.arg(metavar="CAPTURE")],
    /,
    *,
    output: Annotated[Path | None, tyro.conf.arg(aliases=["-o"], metavar="FOLDER")] = None,
    downscale: Factor = None,
    background: Color = None,
    test_every: Count = None,
    antialias: Switch = False,
    no_antialias: Switch = False,
    json: Switch = False,
) -> None:
    """Score a scene against a capture's held-out photos.

    For the scene.ply in a run's folder, the defaults are that run's settings.

    Args:
        scene: A .ply, .compressed.ply, .splat, .spz or .sog file, or a SOG folder.
        capture: A folder with a COLMAP model or a transforms.json.
        output: A new or empty folder for metrics.json, and each render beside its photo.
        downscale: Divides the photos' width and height. 1 unless given.
        background: A name such as white, or a code such as '#203040'. Black unless given.
        test_every: Scores every so many photos, unless the capture has its own split. 8 unless
            given, and 0 scores all.
        antialias: Draws with antialiasing. By default as the file says.
        no_antialias: Draws without it.
        json: Prints the scores as JSON, each photo's too.
    """
    chosen = {
        "downscale": downscale,
        "background": None if background is None else color_code(background),
        "test_every": test_every,
        "antialias": antialiasing(scene, antialias, no_antialias),
    }
    given = {name: value for name, value in chosen.items() if value is not None}
    settings = dataclasses.replace(_settings_beside(scene), **given)
    if output is not None:
        check_new_folder(output)
    # Here, so that the other commands start without loading the trainer.
    from jax_splat.cli._scores import scores_of, summary

    photos = js.io.load_capture(capture, downscale=settings.downscale)
    gaussians = load_in_frame(scene, photos)
    scores, pictures = scores_of(gaussians, photos, settings.recipe(photos), output)
    for picture in pictures:
        picture.result()
    scores = {"gaussians": gaussians.count} | scores
    if output is not None:
        write_json(output / "metrics.json", scores)
    if json:
        print(json_module.dumps(scores, indent=1))
        return
    print(
        f"{summary(scores)}, with --downscale {settings.downscale:g} "
        f"--background '{settings.background}' --test-every {settings.test_every}"
    )
    if output is not None:
        print(f"Wrote {printable(output)}")


def _settings_beside(scene: Path) -> Settings:
    folder = RunFolder(scene.parent)
    with contextlib.suppress(ValueError):  # The run.json may be another program's.
        if scene == folder.scene and (record := folder.read()):
            return record.settings
    return Settings()
