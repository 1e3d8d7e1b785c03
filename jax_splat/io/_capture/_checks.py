"""Checks each photo against its camera, and leaves out those that cannot be used."""

import re
from dataclasses import replace

import numpy as np

from jax_splat.io._capture._folder import image_files
from jax_splat.io._capture._lens import Lens
from jax_splat.io._capture._masks import fitted
from jax_splat.io._capture._source import Mask, PosedPhoto, Reconstruction
from jax_splat.io._capture._text import listing
from jax_splat.io._capture._undistortion import check_calibration
from jax_splat.io._messages import warn

_NO_PHOTO = re.compile("mask|depth|normal|confidence|segmentation", re.IGNORECASE)
_NO_POSE = "there is no finite pose"


def checked_photos(source: Reconstruction) -> list[PosedPhoto]:
    """Sorted by name, and each the same way round as its camera."""
    if normalized := [posed.name for posed in source.photos if _looks_normalized(posed.lens)]:
        warn(
            source.lenses_path,
            f"the intrinsics of {listing(normalized)} look normalised: if they are, multiply the "
            "focal length and the principal point by the photo's size, to give pixels.",
        )
    photos = sorted(map(_oriented, _usable(source)), key=lambda posed: posed.name)
    if stretched := [p.name for p in photos if not p.photo.has_aspect_of(p.lens.size)]:
        warn(
            source.path,
            f"the aspect ratio of {listing(stretched)} differs from the camera's. "
            "They are taken as stretched; if they were cropped, use the originals.",
        )
    return photos


def report_unposed(source: Reconstruction) -> None:
    """Warns if most photos have no pose, as when a reconstruction fell apart."""
    root = source.root.absolute()
    posed = {posed.photo.path for posed in source.photos}
    names = [path.relative_to(root).parts for path in posed]
    # Each top folder is searched as deep as its posed photos lie, and one level further.
    tops = {(root / name[0], len(name) - 1) if name[1:] else (root, 0) for name in names}
    files = {file for top, depth in tops for file in image_files(top, depth)}
    # By stem, so that raw files and smaller copies of a photo do not count.
    stems = {f.stem for f in files if not _NO_PHOTO.search(f.relative_to(root).as_posix())}
    unposed = sorted(stems - {path.stem for path in posed})
    if len(unposed) > len(posed):
        warn(
            source.path,
            f"it has poses for only {len(posed):,} of the {len(posed) + len(unposed):,} photos, "
            f"and none for {listing(unposed)}: unless that is meant, run the reconstruction again, "
            "with more overlap between photos.",
        )


def _looks_normalized(lens: Lens) -> bool:
    """A few pixels of focal length, with the centre in a corner or a view of nearly 180°."""
    focal = 0 if lens.panorama else max(lens.focal)
    is_cornered = max(map(abs, lens.center)) <= 1
    return 0 < focal < 10 and min(lens.size) > 4 and (is_cornered or focal < max(lens.size) / 20)


def _usable(source: Reconstruction) -> list[PosedPhoto]:
    """The photos whose pose and lens are sound, each once."""
    by_name: dict[str, PosedPhoto] = {}
    faults: dict[str, str] = {}
    for posed in source.photos:
        if fault := _fault(posed):
            faults[posed.name] = fault
            continue
        first = by_name.setdefault(posed.name, posed)
        if first.lens != posed.lens or not all(map(np.array_equal, first.pose, posed.pose)):
            raise ValueError(
                f"{source.path} gives {posed.name!r} two different cameras: remove one of them."
            )
    if faults:
        name, fault = next(iter(faults.items()))
        if not by_name:
            raise ValueError(
                f"{source.path if fault == _NO_POSE else source.lenses_path} has no usable camera. "
                f"For {name!r}, {fault}: correct it, or run the reconstruction again."
            )
        warn(
            source.path,
            f"skipped {listing(list(faults))}, whose cameras cannot be used"
            f"{'. For the first,' if len(faults) > 1 else ':'} {fault}.",
        )
    return list(by_name.values())


def _fault(posed: PosedPhoto) -> str | None:
    if not posed.pose.is_finite:
        return _NO_POSE
    try:
        check_calibration(posed.lens.resized(posed.photo.size))
    except ValueError as error:
        return str(error)
    return None


def _oriented(posed: PosedPhoto) -> PosedPhoto:
    photo = posed.photo.oriented_like(posed.lens.size)
    if photo is None:
        raise ValueError(
            f"{posed.photo.path} is {_shown(posed.photo.size)} but its camera is "
            f"{_shown(posed.lens.size)}, so it was turned after the poses were found: turn it back."
        )
    mask = posed.mask and Mask(fitted(posed.mask.photo, photo))
    return replace(posed, photo=photo, mask=mask)


def _shown(size: tuple[float, float]) -> str:
    return f"{size[0]:g}×{size[1]:g}"
