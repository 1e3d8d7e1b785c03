"""What plain and compressed PLY scenes share: how their properties are named."""

import math
import re

import numpy as np

from jax_splat._base.constants import rest_size
from jax_splat.io._formats.ply.header import Element, Header, Property


def harmonics_degree(element: Element) -> int:
    count = sum(bool(re.fullmatch(r"f_rest_\d+", name)) for name in element.properties)
    degree = math.isqrt(count // 3 + 1) - 1
    if count != 3 * rest_size(degree):
        raise ValueError(
            f"it has {count} f_rest properties, but harmonics have 0, 9, 24, 45 or 72: "
            "export the file again with all of them."
        )
    return degree


def rest_names(degree: int) -> list[str]:
    """In the file's order: all of red, then green, then blue."""
    return [f"f_rest_{index}" for index in range(3 * rest_size(degree))]


def rest_names_by_coefficient(degree: int, kept: int) -> list[str]:
    """In the order of `Harmonics.rest`, for its first `kept` coefficients."""
    names = rest_names(degree)
    return [name for k in range(kept) for name in names[k :: rest_size(degree)]]


def uniform_element(name: str, count: int, properties: list[str], dtype: str) -> Element:
    return Element(name, count, dict.fromkeys(properties, Property(np.dtype(dtype))))


def unread_names(header: Header, read: dict[str, list[str]]) -> tuple[str, ...]:
    """The properties, and the whole elements, that hold data and are not among those given."""
    names = []
    for element in header.elements.values():
        if element.count and element.name in read:
            known = set(read[element.name])
            names += [name for name in element.properties if name not in known]
        elif element.count and element.properties:
            names.append(f"element {element.name}")
    return tuple(names)
