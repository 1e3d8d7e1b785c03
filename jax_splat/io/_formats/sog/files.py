"""The files of a SOG scene, in a folder or a zip archive. No name leads outside either."""

import contextlib
import io
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
from jaxtyping import UInt8
from PIL import Image, PngImagePlugin, WebPImagePlugin
from PIL.ImageFile import ImageFile

from jax_splat.io._formats.advice import scenes_among
from jax_splat.io._formats.json_fields import check_json_size
from jax_splat.io._formats.limits import check_expansion

META_NAME = "meta.json"

# What zipfile and Pillow raise for damaged bytes.
_DAMAGE = (
    *(OSError, ValueError, EOFError, SyntaxError, RuntimeError, OverflowError),
    *(zipfile.BadZipFile, zlib.error, struct.error, Image.DecompressionBombError),
)


class Folder:
    def __init__(self, meta_path: Path) -> None:
        self._meta_path = meta_path
        # Download caches link every file, meta.json too, into one store.
        self._roots = [_real(meta_path.parent), _real(meta_path).parent]

    def meta(self) -> bytes:
        check_json_size(META_NAME, self._meta_path.stat().st_size)
        return self._meta_path.read_bytes()

    def read(self, name: str) -> bytes:
        path = _real(self._meta_path.parent / _relative(name))
        if not (path.is_relative_to(self._roots[0]) or path.parent == self._roots[1]):
            raise _outside(name)
        if not os.path.isfile(path):
            raise _missing(name)
        return path.read_bytes()


class Archive:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._size = path.stat().st_size
        with path.open("rb") as file, _decoding("the zip archive"), zipfile.ZipFile(file) as zipped:
            # Windows PowerShell writes backslashes.
            self._members = {
                PurePosixPath(member.filename.replace("\\", "/")): member
                for member in zipped.infolist()
            }
        check_expansion(sum(member.file_size for member in self._members.values()), self._size)
        # Zipping the folder, not its files, puts them one level down.
        metas = [name for name in self._members if name.name == META_NAME]
        if PurePosixPath(META_NAME) in metas:
            metas = [PurePosixPath(META_NAME)]
        if not metas and (scenes := scenes_among(map(str, self._members))):
            raise ValueError(f"it is a zip archive that holds {scenes}: unpack it and pass that.")
        if len(metas) != 1:
            raise ValueError(
                f"it holds {len(metas)} files named {META_NAME}, but a SOG archive holds one: "
                "unpack it and pass the scene inside."
            )
        self._root = metas[0].parent

    def meta(self) -> bytes:
        check_json_size(META_NAME, self._members[self._root / META_NAME].file_size)
        return self.read(META_NAME)

    def read(self, name: str) -> bytes:
        member = self._members.get(self._root / _relative(name))
        if member is None:
            raise _missing(name)
        # Only these two are unpacked a bounded piece at a time.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name!r} is not stored or deflated: unpack the archive first.")
        with (
            _decoding(repr(name)),
            zipfile.ZipFile(self._path) as zipped,
            zipped.open(member) as file,
        ):
            return file.read(member.file_size)


class Texture:
    """An image whose size is known and whose pixels are not decoded yet."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self.stored_bytes = len(data)
        self._data = data
        self._is_png = data.startswith(b"\x89PNG")
        if self._is_png:
            with _decoding(repr(name)), self._open() as image:
                self.width, self.height = image.size
        else:
            self.width, self.height = _lossless_webp_size(name, data)

    def pixels(self) -> UInt8[np.ndarray, "pixels 4"]:
        with _decoding(repr(self.name)), self._open() as image:
            return np.asarray(image.convert("RGBA")).reshape(-1, 4)

    def _open(self) -> ImageFile:
        # Not Image.open, which warns about sizes that our own limit allows.
        reader = PngImagePlugin.PngImageFile if self._is_png else WebPImagePlugin.WebPImageFile
        return reader(io.BytesIO(self._data))


@contextlib.contextmanager
def _decoding(what: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(
            f"{what} is cut short or damaged ({str(error)[:80]!r}): copy or export it again."
        ) from None


def _lossless_webp_size(name: str, data: bytes) -> tuple[int, int]:
    """From the RIFF chunks, since Pillow reserves the pixels as soon as it opens a WebP image."""
    start = 12 if data[8:12] == b"WEBP" else len(data)
    while (kind := data[start : start + 4]) not in (b"VP8 ", b"VP8L", b""):
        size = int.from_bytes(data[start + 4 : start + 8], "little")
        start += 8 + size + size % 2
    if kind == b"VP8 ":
        raise ValueError(
            f"{name!r} was saved with lossy compression, which scrambles the values in it: "
            "get the original file."
        )
    if not kind or len(data) < 8 + int.from_bytes(data[4:8], "little"):
        raise ValueError(f"{name!r} is cut short, or neither WebP nor PNG: copy it again.")
    sides = int.from_bytes(data[start + 9 : start + 13], "little")
    return (sides & 0x3FFF) + 1, (sides >> 14 & 0x3FFF) + 1


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _relative(name: str) -> PurePosixPath:
    # Windows' rules know both separators, drives and shares.
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts or "\0" in name:
        raise _outside(name)
    return PurePosixPath(*path.parts)


def _outside(name: str) -> ValueError:
    return ValueError(
        f"{name[:200]!r} leads outside the scene's folder: keep the images beside {META_NAME}."
    )


def _missing(name: str) -> ValueError:
    return ValueError(f"{name[:200]!r} is missing: keep all the images beside {META_NAME}.")
