"""The header and byte streams of Niantic's SPZ: one gzip stream up to version 3, then zstd."""

import contextlib
import gzip
import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import zstandard

from jax_splat._base.constants import rest_size
from jax_splat.io._formats.limits import check_expansion, least_stored_bytes, loaded_bytes
from jax_splat.io._scene_info import SceneInfo

MAGIC = b"NGSP"
GZIP_MAGIC = b"\x1f\x8b"
ANTIALIASED = 0x1
HAS_EXTENSIONS = 0x2

_HEADER = struct.Struct("<4sIIBBBB")
_ZSTD_TABLE_OFFSET = struct.Struct("<I12x")
_TABLE_ROW = struct.Struct("<QQ")
_EXTENSION_HEADER = struct.Struct("<II")
_MAX_EXTENSION_BYTES = 2**26
_PIECE_BYTES = 2**22


class Header(NamedTuple):
    version: int
    rows: int
    degree: int
    fraction_bits: int
    flags: int
    stream_count: int = 0

    @property
    def info(self) -> SceneInfo:
        return SceneInfo("spz", self.rows, self.degree, bool(self.flags & ANTIALIASED))

    @property
    def row_bytes(self) -> list[int]:
        """In each stream: positions, opacities, colours, scales, rotations, harmonics."""
        return [9, 1, 3, 3, 3 if self.version == 2 else 4, 3 * rest_size(self.degree)]

    @property
    def stream_bytes(self) -> list[int]:
        return [self.rows * size for size in self.row_bytes]


class Contents(NamedTuple):
    streams: list[bytearray]
    extensions: dict[int, bytes]


def read_header(path: Path) -> Header:
    """Also checks, as far as that needs no unpacking, that the file holds what it declares."""
    with _decoding(), path.open("rb") as file:
        is_gzip = file.read(2) == GZIP_MAGIC
        file.seek(0)
        start = (gzip.GzipFile(fileobj=file) if is_gzip else file).read(_HEADER.size)
        if not start.startswith(MAGIC):
            raise ValueError("it has no SPZ header: give it the suffix of its format.")
        header = Header(*_HEADER.unpack(start)[1:])
        if header.version not in ((2, 3) if is_gzip else (4,)):
            raise ValueError(
                f"it is SPZ version {header.version} {'with' if is_gzip else 'without'} gzip, and "
                "only 2 and 3 with gzip and 4 without can be read: convert it to PLY."
            )
        if header.degree > 4 or header.fraction_bits > 30:
            raise _damaged(f"degree {header.degree}, {header.fraction_bits} fractional bits")
        check_expansion(loaded_bytes(header.info), path.stat().st_size)
        if not is_gzip:
            _read_table(file, header)
            return header
        file.seek(-4, io.SEEK_END)
        recorded_size = int.from_bytes(file.read(4), "little")
    # Extensions or padding also upset the size that gzip records: only unpacking can tell.
    if recorded_size != (_HEADER.size + sum(header.stream_bytes)) % 2**32:
        read_contents(path, header)
    return header


def read_contents(path: Path, header: Header) -> Contents:
    with _decoding(), path.open("rb") as file:
        if header.version == 4:
            extensions, packed_sizes = _read_table(file, header)
            sizes = zip(packed_sizes, header.stream_bytes, strict=True)
            streams = [_unpacked_frame(file.read(packed), size) for packed, size in sizes]
        else:
            unpacked = gzip.GzipFile(fileobj=file)
            unpacked.read(_HEADER.size)
            streams = [_read_exactly(unpacked, size) for size in header.stream_bytes]
            # Reaching the end is what makes gzip test its checksum.
            extensions = unpacked.read(_MAX_EXTENSION_BYTES + 1)
            if extensions and not header.flags & HAS_EXTENSIONS:
                raise _damaged(f"more data than {header.rows:,} Gaussians take")
        has_extensions = header.flags & HAS_EXTENSIONS
        return Contents(streams, _extension_records(extensions) if has_extensions else {})


def write_gzip(file: BinaryIO, header: Header, streams: list[bytes]) -> None:
    data = b"".join([_HEADER.pack(MAGIC, *header), *streams])
    packed = gzip.compress(data, compresslevel=6, mtime=0)
    # A very regular scene packs so well that load would take it for a damaged file.
    if len(packed) < least_stored_bytes(header.info):
        packed = gzip.compress(data, compresslevel=0, mtime=0)
    file.write(packed)


def _read_table(file: BinaryIO, header: Header) -> tuple[bytes, list[int]]:
    """The extension records and each stream's packed size. Stops at the first stream."""
    file_size = file.seek(0, io.SEEK_END)
    file.seek(_HEADER.size)
    (table_start,) = _ZSTD_TABLE_OFFSET.unpack(file.read(_ZSTD_TABLE_OFFSET.size))
    if not file.tell() <= table_start <= file_size:
        raise _damaged("its table of streams lies outside the file")
    extensions = file.read(table_start - file.tell())
    table = [_TABLE_ROW.unpack(file.read(_TABLE_ROW.size)) for _ in range(header.stream_count)]
    if sum(packed for packed, _ in table) > file_size - file.tell():
        raise _damaged("its streams end past the end of the file")
    # Empty streams are not stored.
    if [size for _, size in table] != [size for size in header.stream_bytes if size]:
        raise _damaged(f"its streams do not hold {header.rows:,} Gaussians")
    packed_sizes = (packed for packed, _ in table)
    return extensions, [next(packed_sizes) if size else 0 for size in header.stream_bytes]


def _unpacked_frame(frame: bytes, size: int) -> bytearray:
    with zstandard.ZstdDecompressor().stream_reader(frame) as reader:
        data = _read_exactly(reader, size)
        if reader.read(1):
            raise _damaged("a stream is longer than declared")
    return data


def _read_exactly(source: BinaryIO | gzip.GzipFile, size: int) -> bytearray:
    """Piece by piece, so that memory follows what is there and not what was declared."""
    data = bytearray()
    while len(data) < size:
        piece = source.read(min(_PIECE_BYTES, size - len(data)))
        if not piece:
            raise _damaged("it holds fewer Gaussians than it declares")
        data += piece
    return data


def _extension_records(data: bytes) -> dict[int, bytes]:
    if len(data) > _MAX_EXTENSION_BYTES:
        raise ValueError(
            f"its extensions are past the limit of {_MAX_EXTENSION_BYTES // 2**20} MiB: "
            "export it without them."
        )
    records = {}
    end = 0
    while end < len(data):
        kind, size = _EXTENSION_HEADER.unpack_from(data, end)
        start = end + _EXTENSION_HEADER.size
        end = start + size
        if end > len(data) or kind == 0:  # No extension has type 0.
            raise _damaged("its extension records are malformed")
        records[kind] = data[start:end]
    return records


def _damaged(detail: object) -> ValueError:
    return ValueError(f"it is cut short or damaged ({detail}): copy or export it again.")


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except struct.error:
        raise _damaged("it ends inside a header") from None
    except (EOFError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
        raise _damaged(error) from None
