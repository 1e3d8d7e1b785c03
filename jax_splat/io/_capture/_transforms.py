"""`transforms.json`, as Blender scripts, instant-ngp and nerfstudio write it."""

from collections.abc import Container
from pathlib import Path

from jax_splat.io._capture._folder import Folder, Match, normalized, shrunk_folders
from jax_splat.io._capture._json import shown
from jax_splat.io._capture._photo import Photo
from jax_splat.io._capture._point_file import points_beside, read_point_file
from jax_splat.io._capture._source import (
    NO_POINTS,
    Mask,
    Points,
    PosedPhoto,
    Reconstruction,
    Split,
    report_search,
)
from jax_splat.io._capture._splits import SPLIT_NAMES, one_split_each
from jax_splat.io._capture._transforms_camera import frame_camera, has_focal
from jax_splat.io._capture._transforms_frames import Frame, read_frames, split_of_file
from jax_splat.io._messages import warn


def find_transforms(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".json" else []
    folder = Folder(path)
    train, *others = (folder.file(f"transforms_{word}.json") for word in SPLIT_NAMES)
    return [file for file in (train or folder.file("transforms.json"), *others) if file]


def read_transforms(files: list[Path]) -> Reconstruction:
    """Joins the files, which lie in one folder."""
    folder = Folder(files[0].parent)
    where = files[0] if len(files) == 1 else folder.root / "transforms*.json"
    frames = [frame for file in files for frame in read_frames(file)]
    if not frames:
        raise ValueError(f"{where} lists no frames: export it again.")
    levels = [level for frame in frames for level in (frame.fields, frame.header)]
    if not any(map(has_focal, levels)):
        raise ValueError(f"{where} has no focal length: add fl_x or camera_angle_x.")
    names = [frame.name for frame in frames]
    found, downscale = _find_photos(folder, names)
    report_search(where, folder, names, found)

    uses: dict[str, list[Frame]] = {}
    claims: dict[str, set[Split]] = {}
    for frame in frames:
        if match := found.get(frame.name):
            name = match.path.relative_to(folder.root).as_posix()
            uses.setdefault(name, []).append(frame)
            claims.setdefault(name, set()).update(frame.splits)
    paths = {match.path for match in found.values()}
    photos = []
    for name, split in one_split_each(claims, where).items():
        photo = Photo.measure(folder.root / name)
        full_size = photo.size[0] * downscale, photo.size[1] * downscale
        for frame in [frame for frame in uses[name] if split in frame.splits] or uses[name]:
            lens, pose = frame_camera(frame.fields, frame.header, full_size, frame.where)
            mask = _named_mask(frame, folder, paths, downscale)
            photos.append(PosedPhoto(name, photo, lens, pose, mask, split))
    # With no size stated, shrunk photos show only in a principal point at or past their edge.
    is_sized = any("w" in level or "h" in level for level in levels)
    if not is_sized and any(p.lens.center[0] > 0.9 * p.lens.size[0] for p in photos):
        warn(where, "cx is far off centre: if the photos were shrunk, add the original w and h.")
    points = _points(frames, folder)
    return Reconstruction(
        path=where,
        lenses_path=where,
        root=folder.root,
        photos=photos,
        points=points,
        downscale=downscale,
        is_one_split=len(files) == 1 and split_of_file(files[0]) in ("test", "val"),
        frames={name: own[0] for name, own in uses.items()},
    )


def _find_photos(folder: Folder, names: list[str]) -> tuple[dict[str, Match], int]:
    """With how far they are shrunk, if only smaller copies are there, as in `images_4`."""
    if found := folder.search(names):
        return found, 1
    first, _, rest = normalized(names[0]).partition("/")
    own = folder.subfolder("images")
    places = [(own, 1)] if own and first.lower() != "images" else []
    for name in dict.fromkeys([first if rest else "images", "images"]):
        places += shrunk_folders(folder.root, name)
    for path, downscale in places:
        if found := Folder(path).search(names):
            is_guess = downscale == 1
            return {n: match._replace(is_guess=is_guess) for n, match in found.items()}, downscale
    return {}, 1


def _named_mask(
    frame: Frame, folder: Folder, paths: Container[Path], downscale: int
) -> Mask | None:
    if not (name := str(frame.fields.get("mask_path", ""))):
        return None
    first, _, rest = normalized(name).partition("/")
    if path := folder.image(name) or folder.image(f"{first}_{downscale}/{rest}"):
        return Mask(Photo.measure(path))
    match = folder.search([name]).get(name)
    # Masks are named after their photos, so the search for a missing one may end at the photo.
    if match is None or (match.is_guess and match.path in paths):
        raise FileNotFoundError(
            f"{frame.where}: the mask {shown(name)} is not in {folder.root}: "
            "put it there, or remove mask_path."
        )
    return Mask(Photo.measure(match.path))


def _points(frames: list[Frame], folder: Folder) -> Points:
    """nerfstudio writes them in the frame of the poses, with `applied_transform` applied."""
    file, header, *_ = next((f for f in frames if f.header.get("ply_file_path")), frames[0])
    if not (name := str(header.get("ply_file_path", ""))):
        return points_beside(folder)
    if match := folder.search([name]).get(name):
        return read_point_file(match.path)
    warn(file, f"no points, since {name!r} is not in {folder.root}.")
    return NO_POINTS
