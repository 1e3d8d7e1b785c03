"""What plain and compressed PLY scenes share: header comments and the layout of harmonics."""

import math
import re

import numpy as np
from jaxtyping import Float64

from jax_splat._base.constants import rest_size
from jax_splat.io._formats.ply.header import Element, Property
from jax_splat.io._scene_info import SceneInfo

# Brush and PlayCanvas write the first, Postshot the second.
_ANTIALIAS_COMMENT = "SplatRenderMode: mip"
_ANTIALIAS_MARKS = {"splatrendermode:mip", "postshot.anti_aliasing=1"}
# As surveying scanners write it.
_OFFSET_KEYS = ("offsetx", "offsety", "offsetz")


def comments_for(info: SceneInfo) -> list[str]:
    comments = [_ANTIALIAS_COMMENT] if info.antialias else []
    if info.offset.any():
        comments += [f"{k} {v!r}" for k, v in zip(_OFFSET_KEYS, info.offset.tolist(), strict=True)]
    return comments


def is_antialiased(comments: list[str]) -> bool:
    return any(comment.lower().replace(" ", "") in _ANTIALIAS_MARKS for comment in comments)


def declared_offset(comments: list[str]) -> Float64[np.ndarray, "3"]:
    offset = np.zeros(3)
    for comment in comments:
        match = re.fullmatch(r"(offset[xyz])[ =:]+(.*)", comment.lower())
        if match is None:
            continue
        key, value = match.groups()
        try:
            number = float(value.replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise ValueError(f"its comment {comment[:60]!r} holds no number: mend or remove it.")
        offset[_OFFSET_KEYS.index(key)] = number
    return offset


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
