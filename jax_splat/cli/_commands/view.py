"""`jax-splat view`: a scene file in the browser."""

import time
from pathlib import Path
from typing import Annotated

import tyro

import jax_splat as js
from jax_splat._base.text import printable
from jax_splat._geometry.framing import Axis
from jax_splat.cli._flags import Footprint, Switch, color_or_none, drawing_options
from jax_splat.cli._learned_lenses import load_with_lenses_of
from jax_splat.cli._offsets import capture_in_frame


def view(
    scene: Annotated[Path, tyro.conf.arg(metavar="SCENE")],
    /,
    *,
    capture: Annotated[Path | None, tyro.conf.arg(metavar="CAPTURE")] = None,
    host: Annotated[str, tyro.conf.arg(metavar="ADDRESS")] = "127.0.0.1",
    port: int = 8080,
    up: Annotated[Axis | None, tyro.conf.arg(metavar="{x,-x,y,-y,z,-z}")] = None,
    background: Annotated[str, tyro.conf.arg(metavar="COLOR")] = "black",
    antialias: Switch = False,
    no_antialias: Switch = False,
    footprint: Footprint = None,
    spz_ply_axes: Switch = False,
) -> None:
    """Look at a scene in the browser, until Ctrl-C.

    Args:
        scene: A .ply, .compressed.ply, .splat, .spz, .sog or .glb file, or a SOG folder.
        capture: The capture that the scene was trained on, to jump to its cameras.
        host: The address to listen on. Whoever can reach it can see the scene.
        port: If it is busy, the next free one is taken. 0 takes any free port.
        up: The scene's axis that points up. By default as the capture's photos, or else as the
            file says, or else -y.
        background: A name such as white, or a code such as '#203040'.
        antialias: Draws with antialiasing. By default as the file says.
        no_antialias: Draws without it.
        footprint: How each Gaussian is drawn. By default as the file says.
        spz_ply_axes: SPZ files hold a PLY's axes, as splat-transform and Spark store them.
    """
    js.viewer.check_installed()
    color = color_or_none(background)
    if color is None:
        raise ValueError("the viewer cannot be transparent: pass a colour, and show Alpha in it.")
    header = js.io.info(scene)
    if up is None and capture is None:
        up = header.up
    photos = None if capture is None else load_with_lenses_of(scene, capture)
    photos = photos and capture_in_frame(photos, header.offset)
    gaussians = js.io.load(scene, spz_ply_axes=spz_ply_axes)
    if gaussians.count == 0:
        raise ValueError(f"{scene} holds no Gaussians, so there is nothing to draw.")
    with js.viewer.Viewer(
        gaussians,
        capture=photos,
        options=drawing_options(scene, antialias, no_antialias, footprint),
        background=color,
        up=up,
        title=scene.absolute().name,
        host=host,
        port=port,
    ) as viewer:
        del gaussians  # The viewer has its own copy.
        print(f"Showing {printable(scene)} at {viewer.url} (Ctrl-C stops)", flush=True)
        while True:
            # Short, since a signal that lands on another thread does not end a sleep.
            time.sleep(0.2)
