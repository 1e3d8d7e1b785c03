"""`jax-splat render`: a picture of a scene file, an orbit, a panorama, or a capture's views."""

import functools
import math
from pathlib import Path
from typing import Annotated, cast

import numpy as np
import tyro
from jaxtyping import Float

import jax_splat as js
from jax_splat._base.arguments import check_range
from jax_splat._base.progress import progress_bar
from jax_splat._base.text import printable
from jax_splat._geometry.framing import (
    AZIMUTH,
    ELEVATION,
    FOV,
    Axis,
    Subject,
    angles,
    directions,
    reaching,
)
from jax_splat.cli._flags import Factor, Footprint, Switch, color_or_none, drawing_options
from jax_splat.cli._follow import render_capture
from jax_splat.cli._frames import render_frames
from jax_splat.cli._learned_lenses import load_with_lenses_of
from jax_splat.cli._panorama import panorama_camera, panorama_size
from jax_splat.cli._pictures import Destination

Point = Annotated[tuple[float, float, float] | None, tyro.conf.arg(metavar="X Y Z")]
Degrees = Annotated[float | None, tyro.conf.arg(metavar="DEGREES")]

_MAX_FRAMES = 100_000
# Cameras are float32, and their maths squares lengths.
_MAX_COORDINATE = 1e15


class _NotGiven(str):
    """Tells a flag's default from the same value typed out."""


class _UsualSide(int):
    """The same for a size."""


_USUAL_UP = cast(Axis, _NotGiven("-y"))
_WIDTH, _HEIGHT = _UsualSide(1280), _UsualSide(720)


def render(
    scene: Annotated[Path, tyro.conf.arg(metavar="SCENE")],
    /,
    *,
    output: Annotated[Path, tyro.conf.arg(aliases=["-o"])],
    width: int = _WIDTH,
    height: int = _HEIGHT,
    orbit: Annotated[int | None, tyro.conf.arg(metavar="FRAMES")] = None,
    capture: Annotated[Path | None, tyro.conf.arg(metavar="CAPTURE")] = None,
    downscale: Factor = None,
    undistort: Switch = False,
    panorama: Switch = False,
    fps: float = 25.0,
    up: Axis = _USUAL_UP,
    azimuth: Degrees = None,
    elevation: Degrees = None,
    distance: Annotated[float | None, tyro.conf.arg(metavar="FLOAT")] = None,
    eye: Point = None,
    target: Point = None,
    fov: Annotated[float, tyro.conf.arg(metavar="DEGREES")] = FOV,
    background: Annotated[str, tyro.conf.arg(metavar="COLOR")] = "black",
    antialias: Switch = False,
    no_antialias: Switch = False,
    footprint: Footprint = None,
    spz_ply_axes: Switch = False,
    overwrite: Switch = False,
) -> None:
    """Draw a picture of a scene, an orbit around it, a panorama, or what a capture's cameras see.

    Args:
        scene: A .ply, .compressed.ply, .splat, .spz, .sog or .glb file, or a SOG folder.
        output: A .png, .jpg, .webp or .gif file. For several: .webp, .gif, .png, or a folder.
        width: In pixels.
        height: In pixels.
        orbit: Goes once around the up axis in this many frames.
        capture: Draws a frame from each of its cameras, in place of a camera of your own.
        downscale: Divides the width and height of the capture's cameras.
        undistort: Draws through ideal lenses in place of the capture's true ones.
        panorama: Draws all around --eye, or the middle of the scene. 2048×1024 unless given.
        fps: Frames a second of an animation.
        up: The scene's axis that points up. Unless given, one that the file names comes first.
        azimuth: Moves the camera to its right around the target. 30 unless given.
        elevation: Moves the camera above the target. 20 unless given.
        distance: From the camera to the target. By default the scene fills the picture.
        eye: The camera's position, in place of azimuth, elevation and distance.
        target: The point to look at. By default the middle of the scene.
        fov: The vertical field of view.
        background: A name such as white, a code such as '#203040', or transparent.
        antialias: Draws with antialiasing. By default as the file says.
        no_antialias: Draws without it.
        footprint: How each Gaussian is drawn. By default as the file says.
        spz_ply_axes: SPZ files hold a PLY's axes, as splat-transform and Spark store them.
        overwrite: Replaces the output file if it exists.
    """
    check_range("orbit", orbit, 2, _MAX_FRAMES)
    check_range("fps", fps, 0.1, 100)
    check_range("fov", fov, 0.01, 179)
    check_range("azimuth", azimuth, -360, 360)
    check_range("elevation", elevation, -90, 90)
    check_range("distance", distance, 1 / _MAX_COORDINATE, _MAX_COORDINATE)
    for flag, point in (("eye", eye), ("target", target)):
        for value in point or ():
            check_range(flag, value, -_MAX_COORDINATE, _MAX_COORDINATE)
    if eye is not None and (azimuth, elevation, distance) != (None, None, None):
        raise ValueError("--eye replaces --azimuth, --elevation and --distance: leave those out.")
    if panorama:
        if any(x is not None for x in (orbit, capture, elevation, distance)) or fov != FOV:
            raise ValueError(
                "--panorama sees all around one point: leave out --orbit, --capture, --elevation, "
                "--distance and --fov."
            )
        height, width = panorama_size(_given(height), _given(width))
    js.plan(0, height, width)  # Refuses a bad size before the scene is read.
    color = color_or_none(background)
    options = drawing_options(scene, antialias, no_antialias, footprint)
    if capture is not None:
        placed = any(x is not None for x in (orbit, azimuth, elevation, distance, eye, target))
        if placed or (width, height, fov, up) != (_WIDTH, _HEIGHT, FOV, "-y"):
            raise ValueError(
                "--capture brings its own cameras: leave out the flags that place or size one, "
                "and use --downscale for smaller pictures."
            )
        photos = load_with_lenses_of(scene, capture, downscale, undistort=undistort)
        names = [view.name for view in photos.views]
        destination = Destination(output, len(names), fps, names)
        load = functools.partial(js.io.load_in_frame, scene, spz_ply_axes=spz_ply_axes)
        render_capture(load, photos, destination, color, options, overwrite)
        return
    if downscale is not None:
        raise ValueError("--downscale goes with --capture: use --width and --height instead.")
    if undistort:
        raise ValueError("--undistort goes with --capture: leave it out.")
    height, width = int(height), int(width)
    destination = Destination(output, orbit or 1, fps)
    destination.check(height=height, width=width, transparent=color is None, overwrite=overwrite)

    gaussians = js.io.load(scene, spz_ply_axes=spz_ply_axes)
    if isinstance(up, _NotGiven):
        up = js.io.info(scene).up or up
    if gaussians.count == 0:
        raise ValueError(f"{scene} holds no Gaussians, so there is nothing to draw.")
    subject = Subject.of(gaussians)
    if panorama:
        camera = panorama_camera(subject, eye, target, azimuth, up, height, width)
        position = np.asarray(camera.position)
        options = reaching(options, subject.distance_from(position))
        destination.write(render_frames(gaussians, js.stack([camera]), color, options))
        print(f"Wrote {printable(output)}: {width}×{height}, from --eye {_spelled(position)}")
        return
    aim = subject.middle() if target is None else np.array(target)
    if eye is not None:
        azimuth, elevation = angles(np.array(eye) - aim, up)
        distance = math.dist(eye, aim)
        if distance == 0:
            raise ValueError("--eye is at the target, so the camera faces nowhere: move one.")
    azimuth = AZIMUTH if azimuth is None else azimuth
    elevation = ELEVATION if elevation is None else elevation

    azimuths = azimuth + np.linspace(0, 360, destination.count, endpoint=False)
    outward = directions(azimuths, elevation, up)
    # At right angles to the view, so that the roll is defined straight above the target too.
    upward = directions(azimuths, elevation + 90, up)
    look_at = functools.partial(js.Camera.look_at, fov_degrees=fov, height=height, width=width)
    turned = look_at(outward, np.zeros(3), upward)
    if target is None and eye is None:
        aim = subject.target_to_center(turned)
    if distance is None:
        distance = subject.distance_to_fit(turned, aim)
    eyes = aim + distance * outward
    options = reaching(options, distance)
    frames = render_frames(gaussians, look_at(eyes, aim, upward), color, options)
    with progress_bar() as bar:
        destination.write(iter(bar.track(frames, destination.count, description="Rendering")))
    shown = f"{orbit:,} frames of " if orbit else ""
    print(
        f"Wrote {printable(output)}: {shown}{width}×{height}, "
        f"from --eye {_spelled(eyes[0])} --target {_spelled(aim)}"
    )


def _given(side: int) -> int | None:
    return None if isinstance(side, _UsualSide) else side


def _spelled(point: Float[np.ndarray, "3"]) -> str:
    # With no exponent, which would make a negative number look like a flag.
    return " ".join(np.format_float_positional(np.float32(x + 0), trim="-") for x in point)
