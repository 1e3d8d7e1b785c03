"""The chunks of a .glb file, and the arrays that its accessors describe."""

import json
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from jaxtyping import Integer, Num

from jax_splat.io._formats.json_fields import JsonFields, check_json_size

MAGIC = b"glTF"
COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
TYPE_OF_WIDTH = {1: "SCALAR", 3: "VEC3", 4: "VEC4"}

_VERSION = 2
_HEADER = struct.Struct("<4sII")
_CHUNK = struct.Struct("<I4s")
_JSON, _BINARY = b"JSON", b"BIN\0"
_JSON_NAME = "its glTF header"


class Glb:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            start = file.read(_HEADER.size + _CHUNK.size)
            if not start.startswith(MAGIC):
                raise ValueError("it is not a binary glTF: give it the suffix of its format.")
            if len(start) < _HEADER.size + _CHUNK.size:
                raise _damaged("it ends inside its header")
            _, version, size = _HEADER.unpack_from(start)
            json_size, kind = _CHUNK.unpack_from(start, _HEADER.size)
            if version != _VERSION:
                raise ValueError(f"it is glTF version {version}: export it as glTF 2.")
            if not len(start) + json_size <= size <= path.stat().st_size or kind != _JSON:
                raise _damaged(f"its header declares {size:,} bytes, {json_size:,} of them JSON")
            check_json_size(_JSON_NAME, json_size)
            self.fields = JsonFields(_JSON_NAME, file.read(json_size))
            binary_size, kind = _CHUNK.unpack(file.read(_CHUNK.size).ljust(_CHUNK.size))
            start = file.tell()
            end = min(start + binary_size, size) if kind == _BINARY else start
            # Mapped, so that only what is used is read.
            self._binary = np.asarray(np.memmap(file, mode="r"))[start:end]

    def accessor(self, field: str) -> str:
        """The path of the accessor whose index is in this field."""
        return self.fields.reference(field, "accessors")

    def stored(self, accessor: str, width: int) -> Num[np.ndarray, "count width"]:
        """A view of the file. It checks the accessor, and reads none of its values."""
        if self.fields.get(f"{accessor}.type") != TYPE_OF_WIDTH[width]:
            raise self.fields.wrong(f"{accessor}.type", TYPE_OF_WIDTH[width])
        count, dtype = self.fields.integer(f"{accessor}.count"), self._dtype(accessor)
        if not self.fields.has(f"{accessor}.bufferView"):
            return np.broadcast_to(np.zeros((), dtype), (min(count, 2**32), width))
        return self._rows(accessor, count, width, dtype)

    def values(self, accessor: str, width: int) -> Num[np.ndarray, "count width"]:
        values = self.stored(accessor, width)
        if self.fields.has(sparse := f"{accessor}.sparse"):
            count, dtype = self.fields.integer(f"{sparse}.count"), self._dtype(f"{sparse}.indices")
            rows = checked_rows(self._rows(f"{sparse}.indices", count, 1, dtype), len(values))
            values = values.copy()
            values[rows] = self._rows(f"{sparse}.values", count, width, values.dtype)
        if self.fields.get(f"{accessor}.normalized") is True and values.dtype.kind != "f":
            return np.maximum(values / np.float32(np.iinfo(values.dtype).max), -1)
        return values

    def _dtype(self, owner: str) -> np.dtype:
        code = self.fields.integer(f"{owner}.componentType")
        if code not in COMPONENT_TYPES:
            raise self.fields.wrong(f"{owner}.componentType", f"one of {list(COMPONENT_TYPES)}")
        return np.dtype(COMPONENT_TYPES[code])

    def _rows(
        self, owner: str, count: int, width: int, dtype: np.dtype
    ) -> Num[np.ndarray, "count width"]:
        integer = self.fields.integer
        view = self.fields.reference(f"{owner}.bufferView", "bufferViews")
        if integer(f"{view}.buffer") != 0 or self.fields.has("buffers.0.uri"):
            raise ValueError("its data is outside its binary chunk: export it as one whole .glb.")
        data = self._binary[integer(f"{view}.byteOffset", 0) :][: integer(f"{view}.byteLength")]
        data = data[integer(f"{owner}.byteOffset", 0) :]
        row_bytes = width * dtype.itemsize
        stride = integer(f"{view}.byteStride", row_bytes)
        if stride < row_bytes or (count - 1) * stride + row_bytes > len(data):
            raise _damaged(f"{owner} does not fit in {view}")
        return np.ndarray((count, width), dtype, data, strides=(stride, dtype.itemsize))


def checked_rows(indices: Num[np.ndarray, "N 1"], count: int) -> Integer[np.ndarray, " N"]:
    if indices.dtype.kind != "u" or (indices >= count).any():
        raise _damaged(f"it has indices that are not among its {count:,} rows")
    return indices[:, 0]


def write_start(file: BinaryIO, document: dict[str, Any], binary_size: int) -> None:
    """Everything before the binary chunk's data, whose size is a multiple of 4."""
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    size = _HEADER.size + 2 * _CHUNK.size + len(text) + binary_size
    if size >= 2**32:
        raise ValueError(f"it would take {size:,} bytes, past the 4 GiB of a .glb: use .ply.")
    file.write(_HEADER.pack(MAGIC, _VERSION, size) + _CHUNK.pack(len(text), _JSON) + text)
    file.write(_CHUNK.pack(binary_size, _BINARY))


def _damaged(detail: str) -> ValueError:
    return ValueError(f"it is cut short or damaged ({detail}): copy or export it again.")
