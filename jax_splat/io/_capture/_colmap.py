"""Picks one COLMAP model and joins it to its photos."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from jax_splat.io._capture import _colmap_binary, _colmap_text
from jax_splat.io._capture._camera_models import colmap_lens, supported_model
from jax_splat.io._capture._colmap_layout import Model, photo_folders
from jax_splat.io._capture._colmap_records import ImageRecord
from jax_splat.io._capture._folder import Folder, Match, normalized
from jax_splat.io._capture._lens import Lens
from jax_splat.io._capture._photo import Photo
from jax_splat.io._capture._point_file import read_point_file
from jax_splat.io._capture._source import (
    NO_POINTS,
    Points,
    Pose,
    PosedPhoto,
    Reconstruction,
    report_search,
)
from jax_splat.io._capture._splits import listed_splits
from jax_splat.io._messages import warn


class _Candidate(NamedTuple):
    model: Model
    cameras_file: Path
    images_file: Path
    images: list[ImageRecord]
    folder: Folder
    downscale: int
    found: dict[str, Match]


def read_colmap(models: list[Model]) -> Reconstruction:
    """Reads the model with the most images, among those whose photos are there."""
    best = max(map(_candidate, models), key=lambda one: (bool(one.found), len(one.images)))
    if not best.images:
        raise ValueError(f"{best.images_file} lists no images: run the reconstruction again.")
    if len(models) > 1:
        warn(
            best.model.folder,
            f"using this, the largest of {len(models)} COLMAP models, with {len(best.images):,} "
            "images: pass another model's folder to use that one.",
        )
    lenses = _lenses(best.cameras_file, {image.camera_id for image in best.images})
    names = [image.name for image in best.images]
    report_search(best.images_file, best.folder, names, best.found)

    has_own_folder = best.folder.root.name.lower() in ("images", "input") or best.downscale > 1
    root = best.folder.root.parent if has_own_folder else best.folder.root
    splits = listed_splits(list(map(normalized, names)), root, best.model.folder)
    photos = []
    for image in best.images:
        if match := best.found.get(image.name):
            name = match.path.relative_to(best.folder.root).as_posix()
            photo, lens = Photo.measure(match.path), lenses[image.camera_id]
            split = splits[normalized(image.name)]
            photos.append(PosedPhoto(name, photo, lens, _pose(image), None, split, image.camera_id))
    return Reconstruction(
        path=best.model.folder,
        lenses_path=best.cameras_file,
        root=root,
        photos=photos,
        points=_points(best.model.points),
        downscale=best.downscale,
    )


def _is_binary(path: Path) -> bool:
    return path.suffix.lower() == ".bin"


def _candidate(model: Model) -> _Candidate:
    if model.cameras is None or model.images is None:
        part = "images" if model.cameras else "cameras"
        raise FileNotFoundError(
            f"{model.folder} has no {part}.bin or {part}.txt: copy the whole COLMAP model."
        )
    if _is_binary(model.images):
        images = _colmap_binary.read_images(model.images)
    else:
        images = _colmap_text.read_images(model.images)
    parts = (model, model.cameras, model.images, images)
    places = photo_folders(model.folder)
    for path, downscale in places:
        folder = Folder(path)
        if found := folder.search(image.name for image in images):
            return _Candidate(*parts, folder, downscale, found)
    expected = places[0][0] if places[0][0].name.lower() == "images" else places[-1][0] / "images"
    return _Candidate(*parts, Folder(expected), 1, {})


def _lenses(path: Path, used: set[int]) -> dict[int, Lens]:
    if _is_binary(path):
        cameras = _colmap_binary.read_cameras(path)
    else:
        cameras = _colmap_text.read_cameras(path)
    lenses: dict[int, Lens] = {}
    for camera in cameras:
        if camera.id not in used:
            continue
        where = f"{path}, camera {camera.id}"
        model = supported_model(camera.model, where)
        try:
            lens = colmap_lens(model, camera.size, camera.parameters)
        except ValueError as error:
            raise ValueError(f"{where}: {error}: correct it or export the model again.") from None
        if repr(lenses.setdefault(camera.id, lens)) != repr(lens):  # NaN is unequal to itself.
            raise ValueError(f"{where} is defined twice: remove one, or give it its own number.")
    if absent := used - lenses.keys():
        raise ValueError(
            f"{path} has no camera {min(absent)}, which the images use: "
            "take all of the model's files from one reconstruction."
        )
    return lenses


@np.errstate(all="ignore")
def _pose(image: ImageRecord) -> Pose:
    """A zero quaternion gives a pose that is not finite."""
    # Imported here because it is slow to load, and scene files have no use for it.
    from scipy.spatial.transform import Rotation

    quat = np.divide(image.quat, np.abs(image.quat).max())
    if not np.isfinite(quat).all():
        return Pose(np.full((3, 3), np.nan), np.full(3, np.nan))
    rotation = Rotation.from_quat(quat, scalar_first=True).as_matrix()
    return Pose(rotation, -rotation.T @ image.translation)


def _points(path: Path | None) -> Points:
    if path is None:
        return NO_POINTS
    if path.suffix.lower() == ".ply":
        return read_point_file(path)
    if _is_binary(path):
        return _colmap_binary.read_points(path)
    return _colmap_text.read_points(path)
