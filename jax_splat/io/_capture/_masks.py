"""Finds the photos' masks by the names that other tools give them, and reports the rest."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jax_splat.io._capture._folder import folded, image_files
from jax_splat.io._capture._photo import Photo
from jax_splat.io._capture._source import Mask, PosedPhoto, Reconstruction
from jax_splat.io._capture._text import listing
from jax_splat.io._messages import warn

_MASK_LIKE = re.compile(r"mask|^segmentations?$", re.IGNORECASE)
# The number says how far the masks are shrunk. RealityScan's folders are .mask and _mask.
_FOLDER = re.compile(r"(?:images?)?[._-]?masks?(?:_(\d+))?", re.IGNORECASE)
# LichtFeld Studio keeps masks in these, and other tools labels or what to leave out.
_AMBIGUOUS_FOLDERS = ("segmentation", "dynamic_masks")
# Of a file, without its suffix. {} is the photo's name, with or without its own suffix.
_NAMES = ("{}.mask", "{}_mask", "{}-mask", "mask_{}")
# instant-ngp's, which marks what to ignore.
_INVERTED_NAME = "dynamic_mask_{}"


def with_masks(photos: list[PosedPhoto], source: Reconstruction) -> list[PosedPhoto]:
    """Gives each photo that has no mask yet the first that fits it."""
    search = _Search([posed.photo.path for posed in photos], source)
    photos = [replace(posed, mask=posed.mask or search.mask_of(posed.photo)) for posed in photos]
    search.report({posed.photo.path: posed.mask.photo.path for posed in photos if posed.mask})
    return photos


def fitted(mask: Photo, photo: Photo) -> Photo:
    """The mask the same way round as its photo."""
    oriented = mask.oriented_like(photo.size)
    if oriented is None or not oriented.has_aspect_of(photo.size):
        raise ValueError(
            f"{mask.path} is {mask.size[0]}×{mask.size[1]} but its photo is {photo.size[0]}×"
            f"{photo.size[1]}: give the mask the shape of the photo's stored pixels."
        )
    return oriented


class _Search:
    """Looks in the folders from the capture's down to each photo's, and in their mask folders."""

    def __init__(self, photos: list[Path], source: Reconstruction) -> None:
        self._root, self._photos = source.root.absolute(), set(photos)
        parents = {photo.parent for photo in photos}
        self._common_depth = len(Path(os.path.commonpath(parents)).parts)
        self._stems = Counter(folded(stem) for _, stem in {(p.parent, p.stem) for p in photos})
        self._errors: dict[Path, str] = {}

        beside = (file for parent in parents | {self._root} for file in image_files(parent))
        self._beside = sorted(set(beside) - self._photos)
        depth = max(len(photo.parts) for photo in photos) - len(self._root.parts)
        self._inside = {f: image_files(f, depth) for f in _mask_like_folders(self._root, parents)}
        ranks = {folder: _rank(folder.name, source.downscale) for folder in self._inside}
        self._folders = sorted((f for f in ranks if ranks[f] >= 0), key=ranks.__getitem__)
        self._files = _by_name(list(itertools.chain(self._beside, *self._inside.values())))

    def mask_of(self, photo: Photo) -> Mask | None:
        for path, marks_ignored in self._candidates(photo.path):
            try:
                return Mask(fitted(Photo.measure(path), photo), marks_ignored)
            except ValueError as error:
                self._errors[path] = str(error)
        return None

    def _candidates(self, photo: Path) -> Iterator[tuple[Path, bool]]:
        places = [(photo.parent, _INVERTED_NAME)]
        places += [(place, name) for place in self._places(photo) for name in ("{}", *_NAMES)]
        places += [(photo.parent, name) for name in _NAMES]
        for place, name in places:
            for own in (photo.name, photo.stem):
                if path := self._files.get(folded(str(place / name.format(own)))):
                    yield path, name == _INVERTED_NAME

    def _places(self, photo: Path) -> Iterator[Path]:
        """A mask folder repeats the photo's folders, less the first few if that confuses none."""
        is_unique = self._stems[folded(photo.stem)] == 1
        for folder in self._folders:
            if photo.is_relative_to(folder.parent):
                parts = photo.parent.relative_to(folder.parent).parts
                shared = max(0, self._common_depth - len(folder.parent.parts))
                for start in range((len(parts) if is_unique else shared) + 1):
                    yield folder.joinpath(*parts[start:])

    def report(self, masks: dict[Path, Path]) -> None:
        """`masks` has the mask of each photo that has one."""
        if self._errors:
            cause = next(iter(self._errors.values()))
            warn(self._root, f"not using {len(self._errors):,} of the masks, since {cause}")
        if unused := self._unused(masks):
            photo = min(self._photos)
            warn(
                self._root,
                f"not using {listing(unused)}, which may be masks: to use one for {photo.name}, "
                f"put it beside that photo as {photo.name}.mask.png, black where to ignore.",
            )
        for folder in self._folders:
            is_used = not set(masks.values()).isdisjoint(self._inside[folder])
            if is_used and folder.name.lower() in _AMBIGUOUS_FOLDERS:
                warn(folder, "ignoring what is black in these masks: if that is wrong, rename it.")

    def _unused(self, masks: dict[Path, Path]) -> list[str]:
        """Other sizes of the masks in use do not count, nor the masks of photos with no pose."""
        # Where the photos themselves have the word in their names, it says nothing.
        is_telling = not any(_MASK_LIKE.search(photo.stem) for photo in self._photos)
        files = {file for file in self._beside if is_telling and _MASK_LIKE.search(file.stem)}
        unposed = [file for file in self._beside if file not in files]
        for folder, inside in self._inside.items():
            match = _FOLDER.fullmatch(folder.name)
            if not (masks and match and match[1]):
                files.update(inside)
        files -= {*masks.values(), *self._errors}
        files -= {mask for photo in unposed for mask, _ in self._candidates(photo)}
        return sorted(file.relative_to(self._root).as_posix() for file in files)


def _mask_like_folders(root: Path, parents: set[Path]) -> list[Path]:
    """Those on the way from `root` to the folders that hold photos."""
    way = {folder for parent in parents for folder in (parent, *parent.parents)}
    entries = (e for folder in sorted(way) if folder.is_relative_to(root) for e in folder.iterdir())
    return [e for e in entries if _MASK_LIKE.search(e.name) and e not in way and e.is_dir()]


def _by_name(files: list[Path]) -> dict[str, Path]:
    """By folded path, with or without the suffix. Of files that differ only in that, a PNG wins."""
    files = sorted(files, key=lambda file: file.suffix.lower() == ".png")
    stems = {folded(str(file.with_suffix(""))): file for file in files}
    return {folded(str(file)): file for file in files} | stems


def _rank(folder: str, downscale: int) -> float:
    """Lowest for masks of the photos' size, then the largest. Negative for an unknown name."""
    if match := _FOLDER.fullmatch(folder):
        shrunk = int(match[1] or 1)
        return (0 if shrunk == downscale else shrunk) + 0.5 * (folder.lower()[:5] != "masks")
    return 1000 if folder.lower() in _AMBIGUOUS_FOLDERS else -1
