"""What a scene's comments say about it. They began in PLY headers, and other formats carry them."""

import dataclasses
import math
import re

import numpy as np
from jaxtyping import Float64

from jax_splat._geometry.framing import Axis, nearest_axis
from jax_splat.io._scene_info import SceneInfo

# Brush and PlayCanvas write the first, Postshot the second.
_ANTIALIAS_COMMENT = "SplatRenderMode: mip"
_ANTIALIAS_MARKS = {"splatrendermode:mip", "postshot.anti_aliasing=1"}
# splat-transform reads and writes the first. The second is our own.
_FOOTPRINT_COMMENTS = {"surfel": "SplatRenderMode: 2dgs", "ray": "Footprint: ray"}
# As surveying scanners write it.
_OFFSET_KEYS = ("offsetx", "offsety", "offsetz")
# Each may be followed by a remark in parentheses.
_UP = re.compile(r"(?:(?:vertical|up)[ _-]?axis|up)[ =:]+(.[^(]*).*", re.DOTALL)


def comments_for(info: SceneInfo) -> list[str]:
    comments = [_ANTIALIAS_COMMENT] if info.antialias else []
    if info.footprint != "projected":
        comments.append(_FOOTPRINT_COMMENTS[info.footprint])
    if info.offset.any():
        comments += [f"{k} {v!r}" for k, v in zip(_OFFSET_KEYS, info.offset.tolist(), strict=True)]
    if info.up is not None:
        comments.append(f"Vertical Axis: {info.up}")  # As nerfstudio spells it.
    return comments


def with_comments(info: SceneInfo, comments: list[str]) -> SceneInfo:
    """Adds what the comments say to what the rest of the file does."""
    lines = [comment.lower().strip() for comment in comments]
    marks = set(map(_mark, comments))
    named = (name for name, comment in _FOOTPRINT_COMMENTS.items() if _mark(comment) in marks)
    footprint = next(named, info.footprint)
    return dataclasses.replace(
        info,
        # The other footprints have no antialiasing.
        antialias=footprint == "projected" and bool(info.antialias or marks & _ANTIALIAS_MARKS),
        footprint=footprint,
        offset=info.offset + _offset(lines),
        up=_up_axis(lines) or info.up,
    )


def _mark(comment: str) -> str:
    return "".join(comment.lower().split())


def _offset(lines: list[str]) -> Float64[np.ndarray, "3"]:
    offset = np.zeros(3)
    for line in lines:
        if match := re.fullmatch(r"(offset[xyz])[ =:]+(.*)", line, re.DOTALL):
            number = _number(match[2].replace(",", "."))
            if not math.isfinite(number):
                raise ValueError(f"its comment {line[:60]!r} holds no number: mend or remove it.")
            offset[_OFFSET_KEYS.index(match[1])] = number
    return offset


def _up_axis(lines: list[str]) -> Axis | None:
    """From the last comment that holds an axis's letter, with any sign, or a vector."""
    is_brush = "exported from brush" in lines
    for match in filter(None, map(_UP.fullmatch, reversed(lines))):
        words = re.findall(r"[^\s,;()\[\]]+", match[1])
        if letter := re.fullmatch(r"([+-]?)([xyz])(?:[_-]?up)?", "".join(words)):
            # Brush's y is the usual y of 3DGS, which points down.
            sign = -1 if letter[1] == "-" or (is_brush and letter[0] == "y") else 1
            return nearest_axis(sign * np.eye(3)["xyz".index(letter[2])])
        vector = np.array([_number(word) for word in words])
        if len(vector) == 3 and np.isfinite(vector).all() and vector.any():
            # Brush reverses z when it takes the vector from the cameras.
            return nearest_axis(vector * [1, 1, -1 if is_brush else 1])
    return None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
