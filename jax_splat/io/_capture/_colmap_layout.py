"""Where COLMAP, and the tools that run it, leave models and their photos."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from jax_splat.io._capture._folder import Folder, shrunk_folders

# Among models of equal size the earlier place wins.
_PLACES = (
    "sparse/*",
    "sparse",
    "colmap/sparse/*",
    "colmap/sparse",
    "dense/sparse/*",
    "dense/sparse",
    "dense/*/sparse/*",
    "dense/*/sparse",
    ".",
)
# Searched in turn, and only if the places above hold nothing.
_FALLBACKS = ("colmap_sparse/*", "colmap_text", "distorted/sparse/*", "[0-9]*", "[0-9]*/sparse")
_MODEL_FILE = re.compile(r"(cameras|images|points3D|rigs|frames)\.(bin|txt)", re.IGNORECASE)


class Model(NamedTuple):
    folder: Path
    cameras: Path | None
    images: Path | None
    points: Path | None


def find_models(path: Path) -> list[Model]:
    """The models at or under `path`. A folder with only half of one counts if there is no other."""
    if not path.is_dir():
        is_part = _MODEL_FILE.fullmatch(path.name)
        return [_model(path.parent, first=path.suffix.lower())] if is_part else []
    halves = []
    usual = ("*", ".") if path.name.lower() == "sparse" else _PLACES
    for patterns in (usual, *((pattern,) for pattern in _FALLBACKS)):
        models = [_model(folder) for pattern in patterns for folder in _folders(path, pattern)]
        if whole := [model for model in models if model.cameras and model.images]:
            return whole
        halves += [model for model in models if model.cameras or model.images]
    return halves[:1]


def photo_folders(model: Path) -> list[tuple[Path, int]]:
    """Where the model's photos may be, best first, and by how much those there are shrunk.

    The search ends at the model's own workspace: further up, photos with the same names have
    another distortion.
    """
    model = Path(os.path.abspath(model))
    upward = [model, *model.parents][:4]
    sparse = next((i for i, folder in enumerate(upward[:3]) if "sparse" in folder.name.lower()), 0)
    workspaces = upward[: sparse + 2]
    if workspaces[-1].name == "colmap":
        workspaces.append(workspaces[-1].parent)
    places = [
        (images, 1) for workspace in workspaces if (images := Folder(workspace).subfolder("images"))
    ]
    if workspaces[-1].name == "distorted":
        places.append((workspaces[-1].parent / "input", 1))
    shrunk = [place for workspace in workspaces for place in shrunk_folders(workspace, "images")]
    return (
        places
        + sorted(shrunk, key=lambda place: place[1])
        + [(workspace, 1) for workspace in workspaces]
    )


def _folders(root: Path, pattern: str) -> list[Path]:
    """As `root.glob`, whatever the case on disk."""
    folders = [root]
    for part in Path(pattern).parts:
        entries = (entry for folder in folders for entry in sorted(folder.iterdir()))
        folders = [e for e in entries if fnmatchcase(e.name.lower(), part) and e.is_dir()]
    return folders


def _model(path: Path, first: str = ".bin") -> Model:
    folder = Folder(path)

    def part(stem: str, suffixes: tuple[str, ...]) -> Path | None:
        return next(filter(None, (folder.file(stem + suffix) for suffix in suffixes)), None)

    order = (first, ".bin", ".txt")
    # Keep to one format where it is complete: the other may be left from an earlier run.
    complete = tuple(s for s in order if part("cameras", (s,)) and part("images", (s,)))
    order = complete + order
    return Model(
        path, part("cameras", order), part("images", order), part("points3D", (*order, ".ply"))
    )
