"""`find_poses`: the stages in order, each of which is done once."""

import dataclasses
import importlib.util
import os
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from jax_splat._base.arguments import argument, check_range
from jax_splat._base.checks import MAX_SIDE, static_int
from jax_splat._base.lock import locked
from jax_splat._base.text import say
from jax_splat.io._capture import listing, poses_nearby
from jax_splat.io._messages import warn
from jax_splat.io._poses._colmap import run_colmap
from jax_splat.io._poses._inputs import LEAST_PHOTOS, Input, find_input
from jax_splat.io._poses._photos import copy_photos
from jax_splat.io._poses._progress import Show, stage_progress
from jax_splat.io._poses._upright import upright_rotation
from jax_splat.io._poses._workspace import Record, Workspace

Lens = Literal["pinhole", "fisheye", "equirectangular"]

_VIDEO_SIDE, _PHOTO_SIDE = 1920, 4096
_MAX_FRAMES = 100_000
# Up to these, matching every pair costs about as much as choosing among them.
_ALL_PAIRS_OF_FRAMES, _ALL_PAIRS_OF_PHOTOS = 30, 60
# How many look-alikes each is matched with. A frame's closest ones are known already.
_SIMILAR_FRAMES, _SIMILAR_PHOTOS = 12, 25
# So many make a scene, even if they are under half of the pictures.
_ENOUGH_POSED = 20


def find_poses(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    lens: Lens | None = None,
    frames: int | None = None,
    max_side: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> Path:
    """Makes a COLMAP capture in `output` from a video or a folder of photos, and gives its path.

    It needs the `poses` extra. A call that was stopped or failed keeps its finished stages, and the
    next call for the same capture goes on from them.

    Args:
        lens: "pinhole" unless given, which allows for slight distortion.
        frames: The most to take from a video. By default from 60 to 1,000, by its length.
        max_side: Larger pictures are shrunk. By default 1,920 for video and 4,096 for photos.
        resume: Accepts a finished capture of the same input as it is.
        overwrite: Replaces a capture that is not resumed, once the new one is whole.
        quiet: Prints nothing, and shows no progress bar.

    Raises:
        ImportError: The extra is not installed.
        ValueError: The input or the folder is refused, or too few pictures could be posed.
        ChildProcessError: pycolmap has crashed.
    """
    options = _checked_options(lens, frames, max_side)
    path, space = Path(os.path.expanduser(source)), Workspace(Path(os.path.expanduser(output)))
    found = find_input(path)
    if frames is not None and not found.is_video:
        raise ValueError(
            f"{argument('frames')} is for a video, and {path} has photos: leave it out."
        )
    space.check_apart_from(path)
    wanted = Record(found.fingerprint(), found.is_video, options)
    if not space.path.exists():
        _check_installed()
        space.path.mkdir(parents=True)
    with locked(space.path, "finding poses"):
        if space.is_finished(wanted, resume=resume, overwrite=overwrite):
            say(f"Keeping the poses in {space.path}.", quiet=quiet)
        else:
            _check_installed()
            if path.is_dir() and (advice := poses_nearby(path)):
                warn(path, f"finding poses anew, though it may have some. {advice}")
            side = _VIDEO_SIDE if found.is_video else _PHOTO_SIDE
            record = space.start(wanted, {"lens": "pinhole", "max_side": side}, resume=resume)
            _Job(found, space, record, quiet).run()
    return space.path


def _checked_options(lens: str | None, frames: int | None, max_side: int | None) -> dict[str, Any]:
    if lens not in (None, *get_args(Lens)):
        raise ValueError(f"{argument('lens')} is {lens!r}: pass {' or '.join(get_args(Lens))}.")
    check_range("frames", frames, LEAST_PHOTOS, _MAX_FRAMES)
    check_range("max_side", max_side, 64, MAX_SIDE)
    numbers = {"frames": frames, "max_side": max_side}
    return {"lens": lens} | {name: x and static_int(name, x, 0) for name, x in numbers.items()}


def _check_installed() -> None:
    if missing := [n for n in ("pycolmap", "av", "pi_heif") if not importlib.util.find_spec(n)]:
        raise ImportError(
            f'finding poses needs {" and ".join(missing)}: run pip install ".[poses]" in '
            "jax-splat's source folder."
        )


@dataclasses.dataclass(frozen=True)
class _Job:
    source: Input
    space: Workspace
    record: Record
    quiet: bool

    def run(self) -> None:
        is_video, options = self.source.is_video, self.record.options
        if self.record.stages:
            say(f"Going on with the work in {self.space.work}.", quiet=self.quiet)
        cameras = self._stage("pictures", "Picking frames" if is_video else "Reading photos")
        names = sorted(name for camera in cameras for name in camera["names"])
        count, kind = len(names), "frames" if is_video else "photos"
        if count < LEAST_PHOTOS:
            raise ValueError(
                f"{self.source.path} has only {count} {'different' if is_video else 'readable'} "
                f"{kind}, which is too few. {self._advice()}"
            )
        self._stage("features", "Finding features", cameras=cameras, lens=options["lens"])
        if count <= (_ALL_PAIRS_OF_FRAMES if is_video else _ALL_PAIRS_OF_PHOTOS):
            self._stage("match_all", f"Matching all pairs of {kind}")
        else:
            self._stage("match_neighbors", f"Matching neighbouring {kind}")
            similar = _SIMILAR_FRAMES if is_video else _SIMILAR_PHOTOS
            self._stage("match_similar", f"Matching similar {kind}", count=similar)
        model = self._stage("reconstruct", "Finding poses")
        if model.get("only_turns"):
            raise ValueError(
                f"the {kind} of {self.source.path} were all taken from one spot, which shows no "
                "depth: walk around the subject, or step sideways between views."
            )
        posed = sorted(model["rotations"])
        share = f"{len(posed):,} of {count:,} {kind}"
        if len(posed) < max(LEAST_PHOTOS, min(_ENOUGH_POSED, count / 2)):
            raise ValueError(
                f"only {share} of {self.source.path} could be posed, which is too few. "
                f"{self._advice()} The {kind} are in {self.space.work / 'images'}."
            )
        rotation = upright_rotation(np.array([model["rotations"][name] for name in posed]))
        unposed = sorted({*names} - {*posed})
        self._stage("write_model", "Writing the model", rotation=rotation.tolist())
        self.space.publish()
        rest = f", all but {listing(unposed)}," if unposed else ""
        say(f"Posed {share}{rest} in {self.space.path}.", quiet=self.quiet)
        if len(posed) < count / 2 or (model["pieces"] > 1 and len(posed) < 0.8 * count):
            warn(self.source.path, f"only {share} are joined in the model. {self._advice()}")

    def _stage(self, name: str, title: str, /, **arguments: Any) -> Any:
        stages = self.record.stages
        if name not in stages:
            with stage_progress(title, quiet=self.quiet) as show:
                if name == "pictures":
                    stages[name] = self._copy_pictures(show)
                else:
                    count = sum(len(camera["names"]) for camera in stages["pictures"])
                    stages[name] = run_colmap(name, arguments, self.space.work, count, show)
            self.space.note(self.record)
        return stages[name]

    def _copy_pictures(self, show: Show) -> list[dict[str, Any]]:
        folder, options = self.space.new_images_folder(), self.record.options
        if not self.source.is_video:
            return copy_photos(self.source, folder, options["max_side"], show)
        from jax_splat.io._poses._frames import copy_frames  # It imports PyAV.

        return copy_frames(self.source.path, folder, options["frames"], options["max_side"], show)

    def _advice(self) -> str:
        overlap = (
            f"Move slowly in good light, or raise {argument('frames')}"
            if self.source.is_video
            else "Take sharp photos that each share two thirds of the view with the next"
        )
        is_pinhole = self.record.options["lens"] == "pinhole"
        return (
            "Walk around the subject, since turning on the spot shows no depth. "
            f"{overlap}. Keep textured things that stand still in view."
            + f" For a fisheye or an action camera, pass {argument('lens', 'fisheye')}."
            * is_pinhole
        )
