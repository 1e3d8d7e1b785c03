"""The rows of any PLY file, as matrices with a column for each property that is not a list.

    header = read_header(path)
    header.elements["vertex"].scalars                # {"x": dtype, ...}
    read_columns(header, "vertex", ["x", "y", "z"])  # [count, 3]

Errors give the cause alone: the caller adds the file's name.
"""

import io
import itertools
import os
from collections.abc import Generator, Iterator, Sequence
from typing import BinaryIO

import numpy as np
from jaxtyping import Num
from numpy.typing import DTypeLike

from jax_splat.io._formats.ply.header import Element, Header, read_header
from jax_splat.io._messages import warn

__all__ = ["read_blocks", "read_columns", "read_header"]

# Small enough to stay in the processor's cache while its columns are picked apart.
_BLOCK_BYTES = 2**19
_MAX_LINE_LENGTH = 2**20

_Block = Num[np.ndarray, "rows properties"]


def read_columns(
    header: Header, element: str, names: Sequence[str], dtype: DTypeLike = np.float64
) -> Num[np.ndarray, "count names"]:
    """The named properties of every row. A text line that cannot be read gives NaN."""
    if not names:
        return np.empty((header.elements[element].count, 0), dtype)
    columns = column_indices(header.elements[element], names)
    blocks = [block[:, columns].astype(dtype) for block in read_blocks(header, element)]
    return np.concatenate([np.empty((0, len(names)), dtype), *blocks])


def column_indices(element: Element, names: Sequence[str]) -> list[int]:
    indices = {name: index for index, name in enumerate(element.scalars)}
    if missing := [name for name in names if name not in indices]:
        raise ValueError(
            f"its {element.name!r} element lacks {', '.join(missing[:8])}: export the file again "
            "with all its properties."
        )
    return [indices[name] for name in names]


def read_blocks(header: Header, element: str) -> Generator[_Block, None, None]:
    """Consecutive rows, in a type that holds every property."""
    wanted = header.elements[element]
    earlier = list(itertools.takewhile(lambda e: e is not wanted, header.elements.values()))
    with header.path.open("rb") as file:
        file.seek(header.body_start)
        if header.is_ascii:
            yield from _text_blocks(file, header, earlier, wanted)
            return
        for other in earlier:
            _skip(file, other)
        yield from _binary_blocks(file, wanted)


def _cut_short(element: Element) -> ValueError:
    return ValueError(
        f"it ends before the last of its {element.count:,} {element.name!r} rows: "
        "the file is cut short or the count is wrong, so copy or export it again."
    )


def _block_sizes(element: Element) -> Iterator[int]:
    step = max(1, _BLOCK_BYTES // max(1, element.least_row_bytes))
    return (min(step, element.count - start) for start in range(0, element.count, step))


def _skip(file: BinaryIO, element: Element) -> None:
    if not element.has_lists:
        file.seek(element.count * element.least_row_bytes, os.SEEK_CUR)
        return
    for rows in _block_sizes(element):
        _read_without_lists(file, element, rows)


def _binary_blocks(file: BinaryIO, element: Element) -> Iterator[_Block]:
    scalars = element.scalars
    row = np.dtype(list(scalars.items()))
    types = set(scalars.values())
    common = np.result_type(*types)
    uniform_row = np.dtype([(name, common) for name in scalars])
    for rows in _block_sizes(element):
        if element.has_lists:
            data = _read_without_lists(file, element, rows)
        else:
            data = file.read(rows * row.itemsize)
        if len(data) < rows * row.itemsize:
            raise _cut_short(element)
        if len(types) == 1:
            values = np.frombuffer(data, row[0]).astype(common, copy=False)
        else:
            values = np.frombuffer(data, row).astype(uniform_row).view(common)
        yield values.reshape(rows, -1)


def _read_without_lists(file: BinaryIO, element: Element, rows: int) -> bytes:
    end = os.fstat(file.fileno()).st_size
    kept = bytearray()
    for _, prop in itertools.product(range(rows), element.properties.values()):
        stored = prop.dtype if prop.length_dtype is None else prop.length_dtype
        data = file.read(stored.itemsize)
        if len(data) < stored.itemsize:
            raise _cut_short(element)
        if prop.length_dtype is None:
            kept += data
            continue
        size = int(np.frombuffer(data, stored)[0]) * prop.dtype.itemsize
        if not 0 <= size <= end - file.tell():
            raise _cut_short(element)
        file.seek(size, os.SEEK_CUR)
    return bytes(kept)


def _text_blocks(
    file: BinaryIO, header: Header, earlier: list[Element], element: Element
) -> Iterator[_Block]:
    with io.TextIOWrapper(file, encoding="latin-1") as text:
        lines = filter(str.strip, iter(lambda: text.readline(_MAX_LINE_LENGTH), ""))
        skipped = sum(other.count for other in earlier if other.properties)
        lines = itertools.islice(lines, skipped, None)
        last = "\n"
        for rows in _block_sizes(element):
            # Exporters that follow the system's locale write decimal commas.
            batch = [line.replace(",", ".") for line in itertools.islice(lines, rows)]
            if len(batch) < rows:
                raise _cut_short(element)
            last = batch[-1]
            yield _parsed_lines(batch, element)
        if not last[-1].isspace():
            warn(
                header.path,
                "its last line has no end, so the file may be cut short inside its last number: "
                "copy it again, or end the line if it is whole.",
            )
        following = list(header.elements.values())[len(earlier) + 1 :]
        if not any(other.count for other in following) and next(lines, "").strip("\x1a\0 \n"):
            raise ValueError(
                f"it has more lines than the {element.count:,} {element.name!r} rows that its "
                "header declares: correct the count, and keep each row on one line."
            )


def _parsed_lines(lines: list[str], element: Element) -> _Block:
    width = len(element.scalars)
    if not element.has_lists:
        try:
            block = np.loadtxt(lines, ndmin=2, comments=None)
            if block.shape == (len(lines), width):
                return block
        except ValueError:
            pass
    rows = [_parsed_line(line, element) for line in lines]
    if not any(rows) and len(rows) >= min(element.count, 100):
        raise ValueError(
            f"its {element.name!r} rows should be {width} numbers with spaces between, but one "
            f"reads {lines[0].strip()[:60]!r}: export the file again."
        )
    return np.array([row or [np.nan] * width for row in rows])


def _parsed_line(line: str, element: Element) -> list[float] | None:
    words = line.split()
    values = []
    position = 0
    try:
        for prop in element.properties.values():
            if prop.length_dtype is None:
                values.append(float(words[position]))
            else:
                position += max(0, int(words[position]))
            position += 1
    except (ValueError, IndexError):
        return None
    return values if position == len(words) else None
