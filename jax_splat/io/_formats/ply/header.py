"""The header of any PLY file.

Errors give the cause alone: the caller adds the file's name.
"""

import codecs
import dataclasses
import re
from pathlib import Path

import numpy as np

MAX_HEADER_BYTES = 2**20

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPE_NAMES = {
    "i1": ("char", "int8"),
    "u1": ("uchar", "uint8"),
    "i2": ("short", "int16"),
    "u2": ("ushort", "uint16"),
    "i4": ("int", "int32"),
    "u4": ("uint", "uint32"),
    "i8": ("int64",),
    "u8": ("uint64",),
    "f2": ("half", "float16"),
    "f4": ("float", "float32"),
    "f8": ("double", "float64"),
}
_TYPE_CODES = {name: code for code, names in _TYPE_NAMES.items() for name in names}


@dataclasses.dataclass(frozen=True)
class Property:
    dtype: np.dtype
    length_dtype: np.dtype | None = None  # Only a list has one.


@dataclasses.dataclass(frozen=True)
class Element:
    name: str
    count: int
    properties: dict[str, Property]

    @property
    def scalars(self) -> dict[str, np.dtype]:
        """The type of each property that is not a list, in the file's order."""
        return {name: p.dtype for name, p in self.properties.items() if p.length_dtype is None}

    @property
    def has_lists(self) -> bool:
        return any(p.length_dtype is not None for p in self.properties.values())

    @property
    def least_row_bytes(self) -> int:
        """The size of a binary row whose lists are empty."""
        return sum(
            (p.dtype if p.length_dtype is None else p.length_dtype).itemsize
            for p in self.properties.values()
        )


@dataclasses.dataclass(frozen=True)
class Header:
    path: Path
    is_ascii: bool
    comments: list[str]
    elements: dict[str, Element]
    body_start: int


def read_header(path: Path) -> Header:
    """Parses the header, and checks that the file is large enough for the rows it declares."""
    with path.open("rb") as file:
        start = file.read(MAX_HEADER_BYTES)
    lines, body_start = _header_lines(start)
    encoding = None
    comments: list[str] = []
    elements: dict[str, Element] = {}
    for number, line in enumerate(lines[1:], start=2):
        keyword, *words = line.split() or [""]
        match keyword.lower(), words:
            case "", _:
                pass
            case "comment" | "obj_info", _:
                comments.append(" ".join(words))
            case "format", [name, _] if name.lower() in _BYTE_ORDERS and encoding is None:
                encoding = name.lower()
            case "element", [name, count] if re.fullmatch("[0-9]{1,20}", count):
                _add(elements, name, Element(name, int(count), {}))
            case "property", [*types, name] if encoding and elements and _are_types(types):
                last = next(reversed(elements.values()))
                _add(last.properties, name, _property(types, _BYTE_ORDERS[encoding]))
            case _:
                raise ValueError(
                    f"line {number} of its PLY header is not valid ({line[:60]!r}): "
                    "mend it, or export the file again."
                )
    if encoding is None:
        raise ValueError("its PLY header has no format line: export the file again.")
    header = Header(path, encoding == "ascii", comments, elements, body_start)
    _check_size(header)
    return header


def header_bytes(comments: list[str], elements: list[Element]) -> bytes:
    """The header of a little-endian file with no lists."""
    lines = ["ply", "format binary_little_endian 1.0", *(f"comment {text}" for text in comments)]
    for element in elements:
        lines.append(f"element {element.name} {element.count}")
        for name, dtype in element.scalars.items():
            lines.append(f"property {_TYPE_NAMES[dtype.str[1:]][0]} {name}")
    return "\n".join([*lines, "end_header", ""]).encode("ascii")


def _header_lines(start: bytes) -> tuple[list[str], int]:
    """The lines before `end_header`, and where the body starts."""
    text = start.removeprefix(codecs.BOM_UTF8).lstrip()
    first = re.match(rb"ply[ \t]*(\r*\n|\r)", text, re.IGNORECASE)
    if first is None:
        raise ValueError("it does not start with 'ply', so it is not a PLY file.")
    # Where lines end in a bare CR, an LF after the last one is already data.
    ending = rb"\r" if first[1] == b"\r" else rb"(\r*\n|\Z)"
    last = re.search(rb"[\r\n][ \t]*end_header[ \t]*" + ending, text, re.IGNORECASE)
    if last is None:
        raise ValueError(
            f"its PLY header has no end_header line in the first {MAX_HEADER_BYTES // 2**20} MiB: "
            "the file is cut short or damaged, so copy or export it again."
        )
    lines = [line.decode(errors="replace") for line in text[: last.start()].splitlines()]
    return lines, len(start) - len(text) + last.end()


def _add(named: dict, name: str, value: Element | Property) -> None:
    if name in named:
        raise ValueError(f"its PLY header declares {name!r} twice: rename one of them.")
    named[name] = value


def _are_types(words: list[str]) -> bool:
    match [word.lower() for word in words]:
        case [scalar]:
            return scalar in _TYPE_CODES
        case ["list", length, item]:
            return item in _TYPE_CODES and _TYPE_CODES.get(length, "f")[0] != "f"
    return False


def _property(types: list[str], byte_order: str) -> Property:
    dtypes = [np.dtype(byte_order + _TYPE_CODES[name.lower()]) for name in types[-2:]]
    return Property(*reversed(dtypes))


def _check_size(header: Header) -> None:
    elements = header.elements.values()
    size = header.path.stat().st_size - header.body_start
    if header.is_ascii:
        # A digit and a separator for each value; the last line needs no end.
        needed = sum(2 * element.count * len(element.properties) for element in elements) - 1
    else:
        needed = sum(element.count * element.least_row_bytes for element in elements)
    if size < needed:
        raise ValueError(
            f"its header declares rows that take {needed:,} bytes, but only {size:,} follow: "
            "the file is cut short or a count is wrong, so copy or export it again."
        )
    if header.is_ascii or any(element.has_lists and element.count for element in elements):
        return
    with header.path.open("rb") as file:
        file.seek(header.body_start + needed)
        surplus = file.read(3)
    # Anything but a final line end means that the rows are not where the header puts them.
    if surplus not in (b"", b"\n", b"\r\n"):
        raise ValueError(
            f"its header declares rows that take {needed:,} bytes, but {size:,} follow: the "
            "header is wrong or the file was saved as text, so copy or export it again."
        )
